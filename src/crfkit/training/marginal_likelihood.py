"""The likelihood of each label on its own (Kakade, Teh and Roweis 2002)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.jit import Array, implements, is_implemented
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import Changes, accumulate, add_marginal_gradient, adjust, infer, score
from crfkit.training.criteria import add_loss
from crfkit.training.lbfgs import LBFGS
from crfkit.training.trainer import Settings, obstacle_among

MAX_CLAMPED = 1000


class _Marginals(NamedTuple):
    sets: Changes
    costs: Array
    is_exact: bool = True


class _ClampedMarginals(NamedTuple):
    """For structures without `add_marginal_gradient`: an inference for each variable."""

    sets: Changes
    costs: Array
    held: Changes  # scratch rows for the same table, which allow any state
    is_exact: bool = True


@implements(add_loss, _Marginals)
def _add_loss(
    criterion: _Marginals,
    structure: Any,
    work: Any,
    weights: Array,
    example: int,
    labels: Array,
    scale: float,
    target: Array,
) -> float:
    score(structure, work, weights, example)
    return add_marginal_gradient(structure, work, weights, example, criterion.sets, criterion.costs, scale, target)


@implements(add_loss, _ClampedMarginals)
def _add_clamped_loss(
    criterion: _ClampedMarginals,
    structure: Any,
    work: Any,
    weights: Array,
    example: int,
    labels: Array,
    scale: float,
    target: Array,
) -> float:
    sets, costs, held, _ = criterion
    loss, total, free = 0.0, 0.0, len(sets.table) - 1
    for variable in range(structure.example_offsets[example], structure.example_offsets[example + 1]):
        if costs[variable] and sets.rows[variable] != free:
            held.rows[variable] = sets.rows[variable]
            score(structure, work, weights, example)
            loss -= costs[variable] * (
                adjust(structure, work, example, held) + infer(structure, work, weights, example)
            )
            accumulate(structure, work, weights, example, labels, -scale * costs[variable], target)
            held.rows[variable], total = free, total + costs[variable]
    score(structure, work, weights, example)
    loss += total * infer(structure, work, weights, example)
    accumulate(structure, work, weights, example, labels, scale * total, target)
    return loss


@dataclass(frozen=True)
class MarginalLikelihood(LBFGS):
    """Minimises -sum log p(label | x) and the penalties, by L-BFGS. `class_weight` gives each label's term a cost."""

    def obstacle(self, problem: Problem, settings: Settings) -> str | None:
        is_linear = is_implemented(add_marginal_gradient, type(problem.structure))
        if not is_linear and np.diff(problem.structure.example_offsets).max() > MAX_CLAMPED:
            return f"takes examples of over {MAX_CLAMPED:,} labels only in a first-order chain"
        return obstacle_among(problem, settings, "locally normalised model", "approximate inference")

    def criterion(self, problem: Problem) -> Any:
        sets, costs = problem.known_sets(), problem.variable_weights()
        if is_implemented(add_marginal_gradient, type(problem.structure)):
            return _Marginals(sets, costs)
        return _ClampedMarginals(sets, costs, sets._replace(rows=np.full_like(sets.rows, len(sets.table) - 1)))
