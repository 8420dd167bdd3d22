"""A criterion and its gradient, summed over shards on several threads."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros, balanced_ranges, round_up
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import load_weights, transfer
from crfkit.training.criteria import add_loss

# Below this a thread costs more to wake than it saves.
_MIN_SHARD_TOKENS = 1000

# A shard's gradient is summed in its own precision, so it must not be too long; it also bounds Ctrl-C's delay.
_MAX_SHARD_TOKENS = 1 << 19


@kernel
def _evaluate_shard(
    criterion: Any,
    structure: Any,
    work: Any,
    weights: Array,
    labels: Array,
    example_weights: Array,
    first: int,
    last: int,
    gradient: Array,
    scratch: Array,
) -> float:
    """Given `scratch`, it sums the squares of the examples' gradients."""
    load_weights(structure, work, weights, True)
    loss = 0.0
    for example in range(first, last):
        weight = example_weights[example]
        if not weight:
            continue
        scale, target = (math.sqrt(weight), scratch) if len(scratch) else (weight, gradient)
        loss += weight * add_loss(criterion, structure, work, weights, example, labels, scale, target)
        if len(scratch):
            transfer(structure, example, scratch, scratch, gradient)
    return loss


class Terms(NamedTuple):
    """What is summed. With `groups`, a number for each example, the sum can be taken over one group."""

    criterion: Any
    groups: Array | None = None


class Likelihood:
    """Shards are fixed and summed in order, so that the same number of workers gives the same bits."""

    def __init__(self, problem: Problem, executor: Executor, criterion: Any, groups: Array | None = None) -> None:
        self._problem, self._executor, self._criterion, self._groups = problem, executor, criterion, groups
        structure = problem.structure
        n_tokens = int(structure.example_offsets[-1])
        n_workers = 1 if n_tokens < 2 * _MIN_SHARD_TOKENS else min(executor.n_workers, n_tokens // _MIN_SHARD_TOKENS)
        n_rounds = -(-n_tokens // (n_workers * _MAX_SHARD_TOKENS))
        shards = balanced_ranges(structure.example_offsets, n_workers * n_rounds)
        self._rounds = [shards[at : at + n_workers] for at in range(0, len(shards), n_workers)]
        row = round_up(problem.size, 16)
        self._gradients = aligned_zeros(len(self._rounds[0]) * row, problem.dtype).reshape(-1, row)
        self._work = [structure.workspace(0, len(problem.example_weights)) for _ in self._rounds[0]]
        self._carried = np.zeros(row) if len(self._rounds) > 1 else None

    @property
    def is_exact(self) -> bool:
        return self._criterion.is_exact

    def _example_weights(self, group: int | None) -> Array:
        weights = self._problem.example_weights
        return weights if group is None else weights * (self._groups == group)

    def observed_counts(self, group: int | None = None) -> Array:
        return replace(self._problem, example_weights=self._example_weights(group)).observed_counts()

    def __call__(self, weights: Array, squared: bool = False, group: int | None = None) -> tuple[float, Array]:
        """The loss at padded `weights`, and rows whose sum is its padded gradient, or that of the examples' squares."""
        problem, example_weights, loss = self._problem, self._example_weights(group), 0.0

        def evaluate(task: tuple[int, tuple[int, int]]) -> float:
            worker, shard = task
            work, gradient = self._work[worker], self._gradients[worker]
            gradient.fill(0)
            scratch = aligned_zeros(len(gradient) * squared, problem.dtype)
            return _evaluate_shard(
                self._criterion,
                problem.structure,
                work,
                weights,
                problem.labels,
                example_weights,
                *shard,
                gradient,
                scratch,
            )

        if self._carried is None:
            return sum(self._executor.run(evaluate, list(enumerate(self._rounds[0])))), self._gradients
        self._carried.fill(0)
        for shards in self._rounds:
            loss += sum(self._executor.run(evaluate, list(enumerate(shards))))
            for gradient in self._gradients[: len(shards)]:
                self._carried += gradient
        self._gradients[0][:] = self._carried
        return loss, self._gradients[:1]
