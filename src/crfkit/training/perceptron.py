"""The averaged perceptron (Collins 2002)."""

from dataclasses import dataclass
from typing import NamedTuple

from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, implements
from crfkit.structures.protocol import Problem
from crfkit.training.mistakes import Mistake, learn_from_mistakes, plan_update
from crfkit.training.trainer import Run, Settings


class _PerceptronRule(NamedTuple):
    rate: float


@implements(plan_update, _PerceptronRule)
def _plan_update(rule: _PerceptronRule, mistake: Mistake) -> float:
    for k in range(len(mistake.indexes)):
        mistake.counts[k] *= rule.rate * mistake.weight
    return mistake.n_errors / mistake.length


@dataclass(frozen=True)
class Perceptron:
    """Its loss is the sum over a pass of each example's share of wrong labels. It has no penalties."""

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        return learn_from_mistakes(problem, settings, start, _PerceptronRule(1.0), averaging=True)
