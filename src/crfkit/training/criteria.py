"""What batch trainers and SGD minimise, one example at a time."""

import math
from typing import Any, NamedTuple

from crfkit.runtime.jit import Array, implements, step
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import (
    Changes,
    accumulate,
    add_local_gradient,
    adjust,
    infer,
    score,
    score_changed,
    score_labelling,
)


class Joint(NamedTuple):
    """The criterion -log p(labels | x)."""

    is_exact: bool = True


@step
def add_loss(
    criterion: Any, structure: Any, work: Any, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    """Return one example's loss, and add `scale` times its gradient to `target`."""
    raise NotImplementedError


@implements(add_loss, Joint)
def _add_joint_loss(
    criterion: Joint,
    structure: Any,
    work: Any,
    weights: Array,
    example: int,
    labels: Array,
    scale: float,
    target: Array,
) -> float:
    score(structure, work, weights, example)
    loss = infer(structure, work, weights, example) - score_labelling(structure, work, weights, example, labels)
    if loss < 0 and not criterion.is_exact:
        # The labels alone are then a better estimate of Z. Without this, training would chase the error.
        return 0.0
    accumulate(structure, work, weights, example, labels, scale, target)
    return loss


class Partial(NamedTuple):
    """-log p(each label is in its set | x), where labels have weights.

    For each weight, from the highest down, it counts the labels of at least that weight, times the step to the next.
    That is the weighted log loss if the labels are independent, and `Joint` if they all weigh 1.
    """

    sets: Changes
    label_weights: Array
    held: Changes  # scratch rows for the same table
    offsets: Changes
    is_exact: bool


@implements(add_loss, Partial)
def _add_partial_loss(
    criterion: Partial,
    structure: Any,
    work: Any,
    weights: Array,
    example: int,
    labels: Array,
    scale: float,
    target: Array,
) -> float:
    sets, label_weights, held, offsets, is_exact = criterion
    first, last, free = structure.example_offsets[example], structure.example_offsets[example + 1], len(sets.table) - 1
    level, total, loss = math.inf, 0.0, 0.0
    while level > 0:
        lower, is_complete = 0.0, True
        for variable in range(first, last):
            weight = label_weights[variable] if sets.rows[variable] != free else 0.0
            held.rows[variable] = sets.rows[variable] if weight >= level else free
            is_complete &= held.rows[variable] == labels[variable]
            lower = max(lower, weight) if weight < level else lower
        if level < math.inf:
            share, removed = level - lower, score_changed(structure, work, weights, example, offsets)
            if is_complete:
                log_mass = removed + score_labelling(structure, work, weights, example, labels)
            else:
                # The counts of `labels` cancel against those in the last step.
                log_mass = removed + adjust(structure, work, example, held) + infer(structure, work, weights, example)
                accumulate(structure, work, weights, example, labels, -scale * share, target)
            loss, total = loss - share * log_mass, total + share
        level = lower
    if total:
        loss += total * (
            score_changed(structure, work, weights, example, offsets) + infer(structure, work, weights, example)
        )
        accumulate(structure, work, weights, example, labels, scale * total, target)
    return loss if is_exact else max(loss, 0.0)


class Local(NamedTuple):
    """The likelihood of a locally normalised model."""

    is_exact: bool = True


@implements(add_loss, Local)
def _add_local_loss(
    _: Local, structure: Any, work: Any, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    score(structure, work, weights, example)
    return add_local_gradient(structure, work, weights, example, labels, scale, target)


def likelihood_criterion(problem: Problem) -> Any:
    if problem.is_local:
        return Local()
    if problem.candidates is None and problem.label_weights is None and not len(problem.offsets.rows):
        return Joint(problem.structure.is_exact)
    sets = problem.known_sets()
    return Partial(
        sets,
        problem.variable_weights(),
        sets._replace(rows=sets.rows.copy()),
        problem.offsets,
        problem.structure.is_exact,
    )
