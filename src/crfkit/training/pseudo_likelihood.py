"""Besag's pseudo-likelihood (1975), which needs no inference."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from crfkit.runtime.jit import Array, implements, is_implemented
from crfkit.structures.protocol import Problem, add_pseudo_gradient, score
from crfkit.training.lbfgs import LBFGS
from crfkit.training.likelihood import add_loss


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

    def criterion(self, problem: Problem) -> Any:
        if not is_implemented(add_pseudo_gradient, type(problem.structure)):
            raise ValueError(
                "pseudo_likelihood is defined for first-order chains, trees, skip chains, factorial models and "
                "graphs; this model takes lbfgs, sgd, perceptron, passive_aggressive and arow"
            )
        return _Conditionals()
