"""A problem whose examples lie in shards, on disk or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from crfkit.runtime.jit import Array
from crfkit.runtime.stores import Store, combined
from crfkit.structures.problem import Problem, Unknowns

R = TypeVar("R")


class ProblemShard(NamedTuple):
    """It has only the weights of its own attributes, which keeps them in the cache. They are those at `indexes`."""

    problem: Problem
    indexes: Array


@dataclass(frozen=True, kw_only=True)
class ShardedProblem(Unknowns):
    """Its weights have no padding between them."""

    store: Store
    shards: Any
    n_examples: int
    n_variables: int

    def each(self, function: Callable[[Problem], R]) -> list[R]:
        return combined(self.store, partial(_listed, function), _joined, self.shards)


def _listed(function: Callable[[Problem], R], shard: ProblemShard) -> list[R]:
    return [function(shard.problem)]


def _joined(lists: list[list[R]]) -> list[R]:
    return list(chain.from_iterable(lists))
