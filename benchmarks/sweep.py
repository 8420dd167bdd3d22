"""Training and tagging on made-up data of many shapes, beside sklearn-crfsuite."""

from argparse import Namespace
from functools import partial
from typing import NamedTuple

import sklearn_crfsuite

from benchmarks.made_up import as_features, tagged_text
from benchmarks.timing import duration, print_table, race
from benchmarks.training import AS_CRFSUITE
from crfkit import ChainCRF


class Shape(NamedTuple):
    n_labels: int = 5
    n_tokens: int = 30_000
    length: int = 25
    form: str = "sparse"
    c1: float = 0
    c2: float = 1

    def __str__(self) -> str:
        penalty = f"c1={self.c1:g}, c2={self.c2:g}"
        return f"{self.n_labels} | {self.n_tokens // self.length:,} × {self.length:,} | {self.form} | {penalty}"


SHAPES = [
    Shape(2),
    Shape(),
    Shape(50, 15_000),
    Shape(500, 2_000),
    Shape(length=5),
    Shape(2, 100_000, 100_000),
    Shape(n_tokens=1_250),
    Shape(form="dense"),
    Shape(50, 5_000, form="dense"),
    Shape(form="mixed"),
    Shape(n_tokens=15_000, c1=1, c2=0),
    Shape(50, 5_000, c1=0.1, c2=0.1),
]


def _row(shape: Shape, rounds: int) -> list[str]:
    X, y = tagged_text(*shape[:3])
    X, penalties = as_features(X, y, shape.form), {"c1": shape.c1, "c2": shape.c2}
    # By default the peer drops the features whose values sum to less than 0.
    rivals = [
        sklearn_crfsuite.CRF(min_freq=-1e30, **penalties),
        *(ChainCRF(n_jobs=n, **penalties, **AS_CRFSUITE) for n in (2, 1)),
    ]
    seconds, ratios, (peer, ours, _) = race(*(partial(crf.fit, X, y) for crf in rivals), rounds=rounds)
    excess = ours.loss_ / peer.training_log_.last_iteration["loss"] - 1
    cells = [
        str(shape),
        duration(seconds[0]),
        f"{duration(seconds[1])}, **{ratios[1]:.1f}×**",
        f"{ratios[2]:.1f}×",
        f"{excess:+.3%}",
    ]
    test = tagged_text(shape.n_labels, min(shape.n_tokens, max(shape.length, 20_000)), shape.length, seed=1)
    test = as_features(*test, shape.form)
    for ask in (
        lambda crf: crf.predict(test),
        lambda crf: crf.predict_marginals(test),
        lambda crf: [crf.predict([items]) for items in test],
    ):
        cells.append(f"{race(partial(ask, peer), partial(ask, ours), rounds=max(rounds, 3)).ratios[1]:.1f}×")
    return cells


def sweep(options: Namespace) -> None:
    headings = "Labels", "Sequences", "Features", "Penalty", "Peer's fit", "Ours", "1 core", "Our loss"
    rows = (_row(shape, options.rounds) for shape in SHAPES)
    print_table("Shapes of data", (*headings, "`predict`", "Marginals", "One a call"), rows)
