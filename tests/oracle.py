"""Answers by enumeration, from a model's named weights alone."""

from itertools import combinations, pairwise, product

import numpy as np
from scipy.special import logsumexp

LISTED = ["0 1", "1", "2 2 0"]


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


def memm_score(model, items, labels):
    def step(t, label):
        previous, ends = labels[t - 1] if t else None, t + 1 == len(items)
        if model.span_scheme and not is_valid(model.span_scheme, [*labels[:t], label]):
            return -np.inf
        score = model.transition_features_.get((previous, label), 0) + ends * model.transition_features_.get(
            (label, None), 0
        )
        weights = (
            (value, model.state_features_.get((name, label), 0) + model.edge_features_.get((name, previous, label), 0))
            for name, value in attributes(items[t])
        )
        return score + sum(value * weight for value, weight in weights)

    if model.span_scheme and not is_valid(model.span_scheme, labels):
        return -np.inf
    return sum(
        step(t, label) - np.logaddexp.reduce([step(t, each) for each in model.labels]) for t, label in enumerate(labels)
    )


def second_order_score(model, items, labels):
    triples = model.weights_of("triples")
    return chain_score(model, items, labels) + sum(triples.get(tuple(labels[t : t + 3]), 0) for t in range(len(labels)))


def segments_of(model, labels):
    """(start, end, type), with runs of a plain label cut at its greatest length."""
    segments, is_tagged = [], model.span_scheme not in (None, "IO")
    for t, label in enumerate(labels):
        kind = label[2:] or "O" if model.span_scheme else label
        joins = t and kind == segments[-1][2] != "O"
        if joins and (label[0] in "IE" if is_tagged else t - segments[-1][0] < model.max_lengths_[kind]):
            segments[-1] = (segments[-1][0], t + 1, kind)
        else:
            segments.append((t, t + 1, kind))
    return segments


def semi_markov_score(model, items, labels):
    segments = segments_of(model, labels)
    if (model.span_scheme and not is_valid(model.span_scheme, labels)) or any(
        end - start > model.max_lengths_[kind] for start, end, kind in segments
    ):
        return -np.inf
    lengths, own = model.weights_of("lengths"), model.weights_of("segment_features")
    score = sum(
        model.transition_features_.get(pair, 0) for pair in pairwise([None, *(kind for *_, kind in segments), None])
    )
    for number, (start, end, kind) in enumerate(segments):
        for role, t in [("first", start), ("last", end - 1), *(("any", t) for t in range(start, end))]:
            score += sum(
                value * model.state_features_.get((name, role, kind), 0) for name, value in attributes(items[t])
            )
        for name, value in attributes(items[start]) if number else ():
            score += value * model.edge_features_.get((name, segments[number - 1][2], kind), 0)
        text = " ".join(item["hint"] for item in items[start:end])
        whole = {
            f"segment text:{text}": 1,
            "segment in:listed": text in LISTED,
            **(model.function(items, start, end) if model.function else {}),
        }
        score += lengths.get((end - start, kind), 0) + sum(
            value * own.get((name, kind), 0) for name, value in attributes(whole)
        )
    return score


def graph_edges(model, example):
    """The nodes, and each edge as its type, its two variables, and its attributes as (name, value, slot)."""

    def lent(item, slot):
        return [(name, value, slot) for name, value in attributes(item)]

    if model.kind in ("tree", "graph"):
        nodes, edges = example.nodes, []
        pairs = example.edges if model.kind == "graph" else list(zip(example.parents, range(len(nodes)), strict=True))
        for k, (a, b) in enumerate(pairs):
            kind = example.edge_types[k] if example.edge_types else "edge"
            own = {
                f"{kind} feature:{key}": value
                for key, value in (example.edge_features[k] if example.edge_features else {}).items()
            }
            features = (
                lent(own, "edge") + lent(nodes[b], "edge") + lent(nodes[a], "edge") * model.layout.wiring.is_symmetric
            )
            edges += [(kind, a, b, features)] * (a >= 0)
        return nodes, edges
    if model.kind == "factorial":
        n, times = len(model.classes_), range(len(example))
        edges = [
            (f"next in {c}", (t - 1) * n + c, t * n + c, lent(example[t], f"next in {c}"))
            for t in times[1:]
            for c in range(n)
        ]
        return example, edges + [
            (f"{a} with {b}", t * n + a, t * n + b, []) for t in times for a, b in combinations(range(n), 2)
        ]
    edges = [("next", t - 1, t, lent(example[t], "next")) for t in range(1, len(example))]
    for t, item in enumerate(example):
        for s in [s for s in range(t) if model.function(example[s]) == model.function(item)][
            -model.layout.wiring.max_skips :
        ]:
            edges.append(("skip", s, t, lent(example[s], "skip, earlier end") + lent(item, "skip, later end")))
    return example, edges


def graph_score(model, example, labels):
    (nodes, edges), n, links = graph_edges(model, example), len(model.label_columns), model.transition_features_
    columns, schemes = (zip(*labels, strict=True), model.span_scheme) if n > 1 else ([labels], [model.span_scheme])
    if any(scheme and not is_valid(scheme, column) for column, scheme in zip(columns, schemes, strict=True)):
        return -np.inf
    states, score = [state for label in labels for state in (enumerate(label) if n > 1 else [label])], 0.0
    chained = [(a, b) for kind, a, b, _ in edges if model.kind == "tree" or kind.startswith("next")]
    for k, state in enumerate(states):
        score += sum(value * model.state_features_.get((name, state), 0) for name, value in attributes(nodes[k // n]))
        score += links.get((None, None, state), 0) * all(k != b for _, b in chained)
        score += links.get((None, state, None), 0) * all(k != a for a, _ in chained)
    for kind, a, b, features in edges:
        for pair in [(states[a], states[b]), *[(states[b], states[a])] * model.layout.wiring.is_symmetric]:
            score += links.get((kind, *pair), 0)
            score += sum(value * model.edge_features_.get((name, slot, *pair), 0) for name, value, slot in features)
    return score


SCORES = {
    "chain": chain_score,
    "memm": memm_score,
    "second-order": second_order_score,
    "semi-markov": semi_markov_score,
}


class Enumeration:
    def __init__(self, model, example, holds=lambda labels: True):
        length, columns = len(getattr(example, "nodes", example)), model.label_columns
        choices = list(product(*columns)) if len(columns) > 1 else model.classes_
        self.labellings = [list(labels) for labels in product(choices, repeat=length)]
        self.scores = np.array(
            [
                SCORES.get(model.kind, graph_score)(model, example, labels) if holds(labels) else -np.inf
                for labels in self.labellings
            ]
        )
        self.log_z = logsumexp(self.scores)
        if self.log_z == -np.inf:
            return
        self.best, self.probabilities = self.labellings[self.scores.argmax()], np.exp(self.scores - self.log_z)
        rows = [tuple(dict.fromkeys(labels, 0.0) for labels in columns) for _ in range(length)]
        for labels, probability in zip(self.labellings, self.probabilities, strict=True):
            for row, label in zip(rows, labels, strict=True):
                for marginal, each in zip(row, label if len(columns) > 1 else [label], strict=True):
                    marginal[each] += probability
        self.marginals = rows if len(columns) > 1 else [row[0] for row in rows]
