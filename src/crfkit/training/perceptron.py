"""The averaged and the voted perceptron (Collins 2002)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, implements
from crfkit.structures.problem import Problem
from crfkit.training.mistakes import MAX_PASSES, Mistake, Unpenalised, learn_from_mistakes, plan_update
from crfkit.training.trainer import Run, Settings

_MAX_WHOLE_PASSES = 500
_SHARE_OF_START = 0.1


class _PerceptronRule(NamedTuple):
    rate: Array


@implements(plan_update, _PerceptronRule)
def _plan_update(rule: _PerceptronRule, mistake: Mistake) -> float:
    for k in range(len(mistake.indexes)):
        mistake.counts[k] *= rule.rate[0] * mistake.weight
    return mistake.n_errors / mistake.length


@dataclass(frozen=True)
class Perceptron(Unpenalised):
    """Its loss is the sum over a pass of each example's share of wrong labels. It has no penalties.

    With `whole_pass`, the weights stand still during a pass, and then take the mean of its updates.
    """

    whole_pass: bool = False

    def _max_iter(self, settings: Settings) -> int:
        return settings.max_iter or (_MAX_WHOLE_PASSES if self.whole_pass else MAX_PASSES)

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        settings = replace(settings, max_iter=self._max_iter(settings))
        # From zero the size of the steps makes no difference. From other weights, steps of 1 would swamp them.
        rate = _SHARE_OF_START * float(np.abs(start / problem.copies)[start != 0].mean()) if start.any() else 1.0
        return learn_from_mistakes(
            problem, settings, start, _PerceptronRule(np.array([rate])), True, bool(self.whole_pass)
        )


@dataclass(frozen=True)
class VotedPerceptron(Perceptron):
    """The passes are cut into at most `n_snapshots` equal stretches, and the mean weights of each get a vote."""

    n_snapshots: int = 10

    def __post_init__(self) -> None:
        check_number("n_snapshots", self.n_snapshots, 1, whole=True)

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        max_iter, n_examples = self._max_iter(settings), np.count_nonzero(problem.example_weights)
        n_snapshots, run = min(self.n_snapshots, max_iter), super().run(problem, settings, start, executor)
        sums, lengths = np.zeros((n_snapshots, len(start))), np.zeros(n_snapshots, np.int64)
        saved = settings.restore(sums=sums, lengths=lengths)

        def voters() -> Array:
            return (sums[lengths > 0] / lengths[lengths > 0, None]).astype(problem.dtype)

        while True:
            try:
                iterate = next(run)
            except StopIteration as stop:
                return stop.value
            new = np.arange(lengths.sum(), iterate.state["visits"][0] // n_examples)
            if len(new):
                mean = (iterate.weights() * float(new[-1] + 1) - sums.sum(axis=0)) / len(new)
                for snapshot, count in zip(*np.unique(new * n_snapshots // max_iter, return_counts=True), strict=True):
                    sums[snapshot] += count * mean
                    lengths[snapshot] += count
            yield iterate._replace(state={**iterate.state, **saved}, voters=voters)
