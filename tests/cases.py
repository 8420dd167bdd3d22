"""A small model of every kind, with its data."""

import random
from dataclasses import dataclass, replace

import numpy as np
import pytest
from oracle import LISTED
from samples import noisy_dicts, same_hint, segment_size, with_columns, with_graphs, with_trees
from sklearn.base import clone

from crfkit import ChainCRF, FactorialCRF, GraphCRF, SemiMarkovCRF, SkipChainCRF, TreeCRF
from crfkit.runtime.executor import Threads
from crfkit.training import likelihood
from crfkit.training.criteria import Joint
from crfkit.training.trainer import Iterate

IOB2 = ["O", "B-X", "I-X", "B-Y", "B-X"]


@dataclass
class Case:
    estimator: object
    labels: object = "abc"
    max_length: int = 5
    n: int = 30
    shape: object = None
    signed: bool = True

    def data(self, seed=0):
        X, y = noisy_dicts(self.labels, self.n, self.max_length, seed, self.signed)
        rngs = [random.Random(seed)] * self.n
        return tuple(map(list, zip(*map(self.shape, X, y, rngs), strict=True))) if self.shape else (X, y)

    def fit(self, **parameters):
        return clone(self.estimator).set_params(**parameters).fit(*self.data())

    def random_model(self, scale):
        model = self.fit(max_iter=1).model_
        return replace(model, weights=np.random.default_rng(1).normal(0, scale, len(model.weights)))

    def problem(self, dtype, y=None, **parameters):
        """What the estimator hands to a trainer."""
        problems = []

        class Capture:
            def run(self, problem, settings, start, executor):
                problems.append(problem)
                yield Iterate({"loss": 0.0}, lambda: start)
                return "captured"

        estimator = clone(self.estimator).set_params(
            trainer=Capture(), tol=1e-9 if dtype == np.float64 else None, **parameters
        )
        estimator.fit(self.data()[0], y or self.data()[1], sample_weight=np.linspace(0.5, 2, self.n))
        assert problems[0].dtype == dtype
        return problems[0]


CASES = {
    "chain": Case(ChainCRF()),
    "chain-2-labels": Case(ChainCRF(boundary_weights=False, all_possible_transitions=False), "ab", 8),
    "chain-edges": Case(ChainCRF(edge_features=["hint", "size", "rare", "twin"])),
    "chain-all-pairs": Case(ChainCRF(edge_features=True, all_possible_states=True), max_length=4, n=10),
    "chain-iob2": Case(ChainCRF(edge_features=["odd"]), IOB2, 4),
    "chain-iobes": Case(ChainCRF(), ["O", "S-X", "S-X", "S-Y", "B-X", "E-X"], 4),
    "chain-19-labels": Case(ChainCRF(), range(19), 3, 90),
    "chain-61-labels": Case(ChainCRF(edge_features=["odd"]), range(61), 2, 300),
    "chain-67-labels": Case(ChainCRF(), range(67), 2, 400),
    "order-2": Case(ChainCRF(order=2, edge_features=["odd"]), max_length=6),
    "order-2-iob2": Case(ChainCRF(order=2, all_possible_transitions=False), IOB2, 5),
    "order-2-67-labels": Case(ChainCRF(order=2), range(67), 2, 400),
    "semi": Case(
        SemiMarkovCRF(
            edge_features=["odd"], word_key="hint", word_lists={"listed": LISTED}, segment_features=segment_size
        ),
        IOB2,
        5,
    ),
    "semi-cut-runs": Case(SemiMarkovCRF(max_length={"a": 2, "b": 1}, word_key="hint"), "aaabc", 6),
    "semi-iob1": Case(SemiMarkovCRF(), ["O", *["I-X"] * 6, "I-Y", "B-X"], 4),
    "semi-iobes": Case(SemiMarkovCRF(max_length=4), ["O", "S-X", "S-X", "S-X", "B-X", "E-X"], 4),
    "semi-40-labels": Case(SemiMarkovCRF(), range(40), 2, 300),
    "tree": Case(TreeCRF(edge_features=["odd"]), shape=with_trees),
    "skip": Case(SkipChainCRF(link_key=same_hint, max_skips=2, edge_features=["odd"]), IOB2, 4),
    "factorial": Case(FactorialCRF(edge_features=["size"]), IOB2, 3, shape=with_columns),
    "graph": Case(GraphCRF(), shape=with_graphs),
    "graph-symmetric": Case(GraphCRF(symmetric=True, edge_features=["hint"]), shape=with_graphs),
}
SMALL = ("chain", "chain-edges", "chain-iob2", "order-2", "semi", "tree", "skip", "factorial", "graph-symmetric")
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
small_cases = pytest.mark.parametrize("case", [CASES[name] for name in SMALL], ids=SMALL)


def loss_and_gradient(problem, weights, n_jobs=1, criterion=None):
    with Threads(n_jobs) as threads:
        loss, parts = likelihood.Likelihood(problem, threads, criterion or Joint())(problem.padded(weights))
    return loss, parts.sum(axis=0)[problem.slots]


def check_gradient(problem, criterion, weights):
    """Against finite differences. Returns the loss."""
    (loss, gradient), direction = (
        loss_and_gradient(problem, weights, 1, criterion),
        np.random.default_rng(5).normal(size=len(weights)),
    )
    up, down = (loss_and_gradient(problem, weights + step * direction, 1, criterion)[0] for step in (1e-5, -1e-5))
    assert gradient @ direction == pytest.approx((up - down) / 2e-5, rel=1e-5, abs=1e-4)
    return loss


def named(*names):
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)
