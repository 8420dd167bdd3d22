"""Answers by enumeration, from a model's named weights alone."""

from itertools import pairwise, product

import numpy as np
from scipy.special import logsumexp


def attributes(item):
    return [(f"{key}:{value}", 1.0) if isinstance(value, str) else (key, float(value)) for key, value in item.items()]


def is_valid(scheme, labels):
    for before, after in pairwise(["O", *labels, "O"]):
        same_type = before != "O" and before[1:] == after[1:]
        if scheme == "IOB2" and after[0] == "I" and not same_type:
            return False
        if scheme == "IOB1" and after[0] == "B" and not same_type:
            return False
        is_open, joins = before[0] in "BIM", after[0] in "IMEL"
        if scheme == "IOBES" and (is_open != joins or (joins and not same_type)):
            return False
    return True


def chain_score(model, items, labels):
    if model.span_scheme and not is_valid(model.span_scheme, labels):
        return -np.inf
    score = sum(model.transition_features_.get(pair, 0) for pair in pairwise([None, *labels, None]))
    for t, item in enumerate(items):
        for name, value in attributes(item):
            score += value * model.state_features_.get((name, labels[t]), 0)
            score += value * model.edge_features_.get((name, labels[t - 1], labels[t]), 0) if t else 0
    return score


class Enumeration:
    def __init__(self, model, items, score=chain_score):
        self.labellings = [list(labels) for labels in product(model.classes_, repeat=len(items))]
        self.scores = np.array([score(model, items, labels) for labels in self.labellings])
        self.log_z = logsumexp(self.scores)
        self.best = self.labellings[self.scores.argmax()]
        self.marginals = [dict.fromkeys(model.classes_, 0.0) for _ in items]
        for labels, probability in zip(self.labellings, np.exp(self.scores - self.log_z), strict=True):
            for row, label in zip(self.marginals, labels, strict=True):
                row[label] += probability
