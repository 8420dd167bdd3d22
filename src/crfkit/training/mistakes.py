"""The loop of the trainers that decode each example and learn from its mistakes.

A trainer supplies a rule: a NamedTuple for which it implements `plan_update`.
"""

from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.jit import Array, kernel, step
from crfkit.runtime.memory import aligned_zeros
from crfkit.structures.protocol import Problem, decode, list_difference, load_weights, score
from crfkit.training.trainer import Iterate, Run, Settings

_MAX_ITER = 30


class Mistake(NamedTuple):
    """`counts` are the features of the right labelling less those of the best, each index once.

    A weight stands for `copies[index]` weights of the model, which is 0 where there is none.
    """

    indexes: Array
    counts: Array
    copies: Array
    shortfall: float  # how far the best labelling outscores the right one
    n_errors: int
    length: int
    weight: float


@step
def plan_update(rule: Any, mistake: Mistake) -> float:
    """Overwrite each count with the change to each copy of its weight, and return the mistake's loss."""
    raise NotImplementedError


class _State(NamedTuple):
    """The mean of the weights over n visits is weights - weighted / n, where `weighted` sums visit * update."""

    weights: Array
    weighted: Array
    copies: Array
    sums: Array
    best: Array
    indexes: Array
    counts: Array


@kernel
def _consolidate(state: _State, size: int) -> tuple[int, float]:
    """Add up recurring indexes and drop what cancels or does not exist. Return the size and the shortfall."""
    for k in range(size):
        state.sums[state.indexes[k]] += state.counts[k]
    kept, shortfall = 0, 0.0
    for k in range(size):
        index = state.indexes[k]
        count, state.sums[index] = state.sums[index], 0
        state.indexes[kept], state.counts[kept] = index, count
        shortfall -= count * state.weights[index]
        kept += (count != 0) & (state.copies[index] != 0)
    return kept, shortfall


@kernel
def _visit(
    structure: Any,
    work: Any,
    rule: Any,
    state: _State,
    labels: Array,
    example_weights: Array,
    order: Array,
    visits: int,
) -> float:
    loss, offsets = 0.0, structure.example_offsets
    load_weights(structure, work, state.weights, False)
    for visit in range(len(order)):
        example = order[visit]
        score(structure, work, state.weights, example)
        decode(structure, work, state.weights, example, state.best)
        n_errors, length, weight = 0, offsets[example + 1] - offsets[example], example_weights[example]
        for variable in range(offsets[example], offsets[example + 1]):
            n_errors += state.best[variable] != labels[variable]
        if n_errors:
            size = list_difference(structure, example, labels, state.best, state.indexes, state.counts)
            size, shortfall = _consolidate(state, size)
            mistake = Mistake(state.indexes[:size], state.counts, state.copies, shortfall, n_errors, length, weight)
            loss += weight * plan_update(rule, mistake)
            for k in range(size):
                index = state.indexes[k]
                update = state.counts[k] * state.copies[index]
                state.weights[index] += update
                state.weighted[index] += update * (visits + visit)
            load_weights(structure, work, state.weights, False)
    return loss


def learn_from_mistakes(problem: Problem, settings: Settings, start: Array, rule: Any, averaging: bool) -> Run:
    """Stops when the loss of a pass, per example, is at most `tol`."""
    structure, slots, n_examples = problem.structure, problem.slots, len(problem.example_weights)
    weights, room = problem.padded(start), structure.max_listed()
    scratch = (
        aligned_zeros(problem.size, problem.dtype),
        problem.labels.copy(),
        np.empty(room, np.uint32),
        np.empty(room),
    )
    state = _State(weights, np.zeros(problem.size), problem.padded(problem.copies), *scratch)
    work, random = structure.workspace(0, n_examples), np.random.default_rng(settings.random_state)
    max_iter, visits = settings.max_iter or _MAX_ITER, 0

    def current() -> Array:
        return (weights[slots] - averaging * state.weighted[slots] / max(visits, 1)).astype(problem.dtype)

    yield Iterate({"loss": np.inf}, current)
    for _ in range(max_iter):
        order = random.permutation(n_examples)
        loss = float(_visit(structure, work, rule, state, problem.labels, problem.example_weights, order, visits))
        # After a clean pass nothing changes again, so the average may skip to the end.
        visits = visits + n_examples if loss else max_iter * n_examples
        yield Iterate({"loss": loss}, current)
        if loss <= (settings.tol or 0) * problem.example_weights.sum():
            return "converged: the mean loss is within tol" if loss else "converged: a pass made no mistakes"
    return f"reached the limit of {max_iter} passes (max_iter)"
