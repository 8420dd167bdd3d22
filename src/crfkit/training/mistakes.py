"""The loop of the trainers that decode each example and learn from its mistakes.

A trainer supplies a rule: a NamedTuple for which it implements `plan_update`.
"""

from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.jit import Array, kernel, step
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import NO_CHANGES, Changes, decode, load_weights, score_changed
from crfkit.training.differences import Differ, find_difference
from crfkit.training.trainer import Iterate, Run, Settings, obstacle_among

MAX_PASSES = 30


class Unpenalised:
    """A trainer that passes over c2."""

    def obstacle(self, problem: Problem, settings: Settings) -> str | None:
        return obstacle_among(problem, settings, "locally normalised model", "L1 penalty (c1)")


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
    pending: Array  # if not empty, it takes the updates
    labels: Array
    candidates: Changes
    costs: Changes
    example_weights: Array
    label_weights: Array
    best: Array
    differ: Differ


@kernel
def _visit(structure: Any, work: Any, rule: Any, state: _State, order: Array, visits: int) -> float:
    loss, offsets, weights, labels = 0.0, structure.example_offsets, state.weights, state.labels
    indexes, counts, copies = state.differ.listing.indexes, state.differ.listing.counts, state.differ.copies
    load_weights(structure, work, weights, False)
    for visit in range(len(order)):
        example = order[visit]
        if len(state.candidates.rows):
            score_changed(structure, work, weights, example, state.candidates)
            decode(structure, work, weights, example, labels)
        score_changed(structure, work, weights, example, state.costs)
        decode(structure, work, weights, example, state.best)
        n_errors, length, gravity = 0, offsets[example + 1] - offsets[example], 0.0
        for variable in range(offsets[example], offsets[example + 1]):
            if state.best[variable] != labels[variable]:
                n_errors, gravity = n_errors + 1, gravity + state.label_weights[variable]
        if not gravity:
            continue
        weight = state.example_weights[example] * (gravity / n_errors)
        size, shortfall = find_difference(structure, example, labels, state.best, weights, state.differ)
        loss += weight * plan_update(rule, Mistake(indexes[:size], counts, copies, shortfall, n_errors, length, weight))
        for k in range(size):
            index, update = indexes[k], counts[k] * copies[indexes[k]]
            if len(state.pending):
                state.pending[index] += update
            else:
                weights[index] += update
                state.weighted[index] += update * (visits + visit)
        load_weights(structure, work, weights, False)
    return loss


def learn_from_mistakes(
    problem: Problem,
    settings: Settings,
    start: Array,
    rule: Any,
    averaging: bool,
    whole_pass: bool = False,
    margin: bool = False,
) -> Run:
    """Stops when the loss of a pass, per example, is at most `tol`. With partial labels, the right labelling is the
    best that they allow. A mistake weighs the mean of the weights of the labels that it missed.

    With `margin`, a wrong labelling counts as best if it is behind by less than its number of errors.
    """
    structure, slots, weights = problem.structure, problem.slots, problem.padded(start)
    weighted, pending = np.zeros(problem.size), np.zeros(problem.size * whole_pass)
    labels = problem.labels.copy()
    costs = Changes.hamming(structure.n_states, labels) if margin else NO_CHANGES
    given = labels, problem.candidates or NO_CHANGES, costs, problem.example_weights, problem.variable_weights()
    state = _State(weights, weighted, pending, *given, problem.labels.copy(), Differ.of(problem))
    arrays = {name: part for name, part in rule._asdict().items() if isinstance(part, np.ndarray)}
    saved = settings.restore(weights=weights, weighted=weighted, visits=(visits := np.zeros(1, np.int64)), **arrays)
    work, max_iter = structure.workspace(0, len(problem.example_weights)), settings.max_iter or MAX_PASSES

    def current() -> Array:
        return (weights[slots] - averaging * weighted[slots] / max(visits[0], 1)).astype(problem.dtype)

    yield Iterate({"loss": np.inf}, current, saved)
    for _, order in settings.passes(problem, MAX_PASSES):
        loss = float(_visit(structure, work, rule, state, order, int(visits[0])))
        if whole_pass:
            weights += pending / len(order)
            weighted += pending * (visits[0] / len(order))
            pending.fill(0)
        # After a clean pass nothing changes again, so the average may skip to the end.
        visits[0] = visits[0] + len(order) if loss else max_iter * len(order)
        yield Iterate({"loss": loss}, current, saved)
        if loss <= (settings.tol or 0) * problem.example_weights.sum():
            return "converged: the mean loss is within tol" if loss else "converged: a pass made no mistakes"
    return f"reached the limit of {max_iter} passes (max_iter)"
