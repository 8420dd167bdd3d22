"""Besag's pseudo-likelihood (1975), which needs no inference."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from crfkit.runtime.jit import Array, implements, is_implemented
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import add_pseudo_gradient, score
from crfkit.training.criteria import add_loss
from crfkit.training.lbfgs import LBFGS
from crfkit.training.trainer import Settings, obstacle_among


class _Conditionals(NamedTuple):
    is_exact: bool = True


@implements(add_loss, _Conditionals)
def _add_loss(
    _: _Conditionals,
    structure: Any,
    work: Any,
    weights: Array,
    example: int,
    labels: Array,
    scale: float,
    target: Array,
) -> float:
    score(structure, work, weights, example)
    return add_pseudo_gradient(structure, work, weights, example, labels, scale, target)


@dataclass(frozen=True)
class PseudoLikelihood(LBFGS):
    """Minimises -sum log p(label | its neighbours' labels, x) and the penalties, by L-BFGS."""

    def obstacle(self, problem: Problem, settings: Settings) -> str | None:
        if not is_implemented(add_pseudo_gradient, type(problem.structure)):
            return "is not defined for second-order and semi-Markov models"
        return obstacle_among(problem, settings, "locally normalised model", "partial labels", "class weights")

    def criterion(self, problem: Problem) -> Any:
        return _Conditionals()
