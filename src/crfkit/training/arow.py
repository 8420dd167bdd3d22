"""Adaptive regularisation of weights (Crammer, Kulesza and Dredze 2009), with a diagonal covariance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crfkit.runtime.checks import check_positive
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, implements
from crfkit.structures.problem import Problem
from crfkit.training.mistakes import Mistake, Unpenalised, learn_from_mistakes, plan_update
from crfkit.training.trainer import Run, Settings


class _ConfidenceRule(NamedTuple):
    gamma: float
    by_precision: bool
    variances: Array


@implements(plan_update, _ConfidenceRule)
def _plan_update(rule: _ConfidenceRule, mistake: Mistake) -> float:
    """Each weight moves in proportion to its variance, which then shrinks."""
    cost, spread = mistake.shortfall + mistake.n_errors, rule.gamma
    for k in range(len(mistake.indexes)):
        index = mistake.indexes[k]
        spread += (mistake.counts[k] * mistake.weight) ** 2 * rule.variances[index] * mistake.copies[index]
    for k in range(len(mistake.indexes)):
        index, count = mistake.indexes[k], mistake.counts[k] * mistake.weight
        mistake.counts[k] = cost / spread * rule.variances[index] * count
        share = rule.variances[index] * count**2
        rule.variances[index] *= rule.gamma / (rule.gamma + share) if rule.by_precision else 1 - share / spread
    return cost


@dataclass(frozen=True)
class AROW(Unpenalised):
    """`variance` is each weight's at the start. A larger `gamma` makes smaller changes. It has no penalties.

    With `margin` it also learns from labellings that come too close to the right one.
    `by_precision` keeps the diagonal of the covariance's inverse, as CRFsuite does. That overfits more.
    """

    variance: float = 1.0
    gamma: float = 1.0
    averaging: bool = True
    margin: bool = True
    by_precision: bool = False

    def __post_init__(self) -> None:
        check_positive("variance", self.variance)
        check_positive("gamma", self.gamma)

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        rule = _ConfidenceRule(
            float(self.gamma), bool(self.by_precision), np.full(problem.size, self.variance, problem.dtype)
        )
        return learn_from_mistakes(problem, settings, start, rule, self.averaging, margin=self.margin)
