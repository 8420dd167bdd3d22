"""A `Likelihood` for each shard of a store, summed."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from crfkit.runtime.agreement import summed
from crfkit.runtime.executor import Executor, Threads
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.runtime.stores import combined
from crfkit.structures.problem import Problem
from crfkit.structures.sharded_problem import ProblemShard, ShardedProblem
from crfkit.training.likelihood import Likelihood, Terms


@kernel
def _add_from(source: Array, sources: Array, target: Array, targets: Array) -> None:
    for k in range(len(sources)):
        target[targets[k]] += source[sources[k]]


def _terms_of(terms_of: Callable[[Problem], Terms], shard: ProblemShard) -> Terms:
    return terms_of(shard.problem)


def _evaluate_lane(weights: Array, squared: bool, group: int | None, lane: Iterator[Any]) -> tuple[float, Array]:
    loss, gradient = 0.0, np.zeros(len(weights))
    for (problem, indexes), terms in lane:
        own = aligned_zeros(problem.size, problem.dtype)
        _add_from(weights, indexes, own, problem.slots)
        part, rows = Likelihood(problem, Threads(1), *terms)(own, squared, group)
        _add_from(rows[0], problem.slots, gradient, indexes)
        loss += part
    return loss, gradient.astype(weights.dtype)


def _added(parts: list[tuple[float, Array]]) -> tuple[float, Array]:
    losses, gradients = zip(*parts, strict=True)
    return sum(losses), summed(gradients)


def _count_lane(size: int, group: int | None, lane: Iterator[Any]) -> Array:
    counts = np.zeros(size)
    for (problem, indexes), terms in lane:
        counts[indexes] += Likelihood(problem, Threads(1), *terms).observed_counts(group)
    return counts


class ShardedLikelihood:
    def __init__(self, problem: ShardedProblem, terms_of: Callable[[Problem], Terms]) -> None:
        self._store, self._n_weights = problem.store, len(problem.slots)
        self._kept = problem.shards, self._store.map(partial(_terms_of, terms_of), problem.shards)
        self.is_exact = combined(self._store, attrgetter("criterion.is_exact"), all, self._kept[1])

    def __call__(self, weights: Array, squared: bool = False, group: int | None = None) -> tuple[float, Array]:
        loss, gradient = self._store.fold(partial(_evaluate_lane, weights, squared, group), _added, *self._kept)
        return loss, np.require(gradient, requirements="W")[None]

    def observed_counts(self, group: int | None = None) -> Array:
        return self._store.fold(partial(_count_lane, self._n_weights, group), summed, *self._kept)


def likelihood_of(
    problem: Any, executor: Executor, terms_of: Callable[[Problem], Terms]
) -> Likelihood | ShardedLikelihood:
    """For a problem of either kind. `terms_of` runs where the examples are."""
    if isinstance(problem, ShardedProblem):
        return ShardedLikelihood(problem, terms_of)
    return Likelihood(problem, executor, *terms_of(problem))
