"""Weighs the built-in features and the default penalty. It uses training files only, split three to one."""

import random
from argparse import Namespace
from statistics import mean

from benchmarks import corpora
from benchmarks.timing import print_table
from crfkit import ChainCRF, evaluate
from crfkit.features.default import feature_groups, template_of


def _split(data: corpora.Labelled, n_train: int | None = None, *, shuffle: bool = False):
    pairs = list(zip(*data, strict=True))
    if shuffle:
        random.Random(1).shuffle(pairs)
    train, dev = pairs[: 3 * len(pairs) // 4], pairs[3 * len(pairs) // 4 :]
    train = random.Random(0).sample(train, n_train) if n_train else train
    return list(zip(*train, strict=True)), list(zip(*dev, strict=True))


def defaults(options: Namespace) -> None:
    splits = {
        "Chunks 2,000": _split(corpora.conll(), 2000),
        "Chunks 300": _split(corpora.conll(), 300),
        "UPOS": _split(corpora.ewt(label="UPOS")),
        "XPOS 300": _split(corpora.ewt(), 300),
        "wikigold": _split(corpora.wikigold()),
        "wikigold 300": _split(corpora.wikigold(), 300),
        "SEC": _split(corpora.sec()),
        "Addresses 300": _split(corpora.usaddress(), 300, shuffle=True),
        "Cora 300": _split(corpora.cora(), 300, shuffle=True),
    }

    def row(name, without=None, **parameters):
        scores = []
        for train, (X, y) in splits.values():
            groups = feature_groups(range(2 if isinstance(X[0][0], tuple) else 1))
            template = template_of(rules for group, rules in groups.items() if group != without)
            scores.append(100 * evaluate(y, ChainCRF(template, **parameters).fit(*train).predict(X)).headline)
        return name, *(f"{score:.1f}" for score in scores), f"{mean(scores):.2f}"

    def rows():
        yield row("Defaults")
        yield from (row(f"`c2={c2}`", c2=c2) for c2 in (0.01, 0.2, 1))
        yield from (row(f"Without {group}", group) for group in feature_groups([0]))

    print_table("The defaults, on development splits", ("", *splits, "Mean"), rows())
