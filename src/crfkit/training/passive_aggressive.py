"""Passive-aggressive learning (Crammer, Dekel, Keshet, Shalev-Shwartz and Singer 2006)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from crfkit.runtime.checks import check_positive
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, implements
from crfkit.structures.problem import Problem
from crfkit.training.mistakes import Mistake, Unpenalised, learn_from_mistakes, plan_update
from crfkit.training.trainer import Run, Settings


class _MarginRule(NamedTuple):
    longest_step: float
    softening: float
    error_sensitive: bool


@implements(plan_update, _MarginRule)
def _plan_update(rule: _MarginRule, mistake: Mistake) -> float:
    """The smallest change that puts the right labelling ahead by its margin."""
    cost = mistake.shortfall + (math.sqrt(mistake.n_errors) if rule.error_sensitive else 1.0)
    norm = rule.softening
    for k in range(len(mistake.indexes)):
        norm += mistake.counts[k] ** 2 * mistake.copies[mistake.indexes[k]]
    for k in range(len(mistake.indexes)):
        mistake.counts[k] *= min(cost / norm, rule.longest_step) * mistake.weight
    return cost


@dataclass(frozen=True)
class PassiveAggressive(Unpenalised):
    """`variant` 0 has no slack, 1 caps each step at `c`, and 2 softens it by 1 / 2c. It has no penalties.

    The margin is the square root of the number of wrong labels if `error_sensitive`, and otherwise 1.
    """

    variant: int = 1
    c: float = 1.0
    error_sensitive: bool = True
    averaging: bool = True

    def __post_init__(self) -> None:
        check_positive("c", self.c)
        if self.variant not in (0, 1, 2):
            raise ValueError(f"variant must be 0, 1 or 2, not {self.variant!r}")

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        longest_step = float(self.c) if self.variant == 1 else math.inf
        rule = _MarginRule(longest_step, 0.5 / float(self.c) if self.variant == 2 else 0.0, bool(self.error_sensitive))
        return learn_from_mistakes(problem, settings, start, rule, self.averaging)
