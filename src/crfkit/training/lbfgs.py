"""Penalised maximum likelihood by L-BFGS, or OWL-QN when there is an L1 penalty."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory
from crfkit.structures.problem import Problem
from crfkit.training.criteria import likelihood_criterion
from crfkit.training.likelihood import Terms
from crfkit.training.preconditioning import scales_from_counts, scales_from_gradients
from crfkit.training.quasi_newton import QuasiNewton
from crfkit.training.sharded_likelihood import likelihood_of
from crfkit.training.trainer import Iterate, Run, Settings

_MAX_ITER = 2000
_TOL = 3e-5
_MIN_WINDOW = 5
_RESCALE_AFTER = 15
_INEXACT_TRIALS = 6


def remaining_decrease(losses: list[float], min_window: int) -> float:
    """How far the loss may still fall, if it goes on slowing at the rate of its last two windows.

    The longer a run, the longer it can stall without being done, so the windows grow with it.
    """
    window = max(min_window, len(losses) // 10)
    if len(losses) <= 2 * window:
        return np.inf
    earlier, recent = -np.diff(losses[-1 - 2 * window :: window])
    rate = min(recent / earlier, 0.95)
    return recent * max(1, rate / (1 - rate))


@dataclass(frozen=True)
class LBFGS:
    """`memory` is the number of curvature pairs; by default more are kept when the weights are few.

    CRFsuite's stopping rules can be added: the loss has fallen by less than the fraction `delta` in `period`
    iterations, or the gradient's norm is at most `epsilon` times that of the weights.
    """

    takes_shards: ClassVar[bool] = True

    memory: int | None = None
    max_trials: int = 20
    period: int | None = None
    delta: float = 1e-5
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        check_number("memory", self.memory, 1, whole=True, optional=True)
        check_number("max_trials", self.max_trials, 1, whole=True)
        check_number("period", self.period, 0, whole=True, optional=True)
        check_number("delta", self.delta, 0)
        check_number("epsilon", self.epsilon, 0)

    def criterion(self, problem: Problem) -> Any:
        return likelihood_criterion(problem)

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        n_weights, n_tokens = len(problem.slots), problem.n_variables
        # Each pair saves passes over the data, and costs a sweep over the weights.
        memory = self.memory or int(np.clip(32 * n_tokens / (n_weights + 1), 10, 64))
        require_memory((2 * memory + 10) * n_weights * np.dtype(problem.dtype).itemsize, f"{n_weights:,} weights")
        likelihood = likelihood_of(problem, executor, lambda shard: Terms(self.criterion(shard)))
        scales, centre = scales_from_counts(problem), problem.centre
        # The optimiser sees each weight's distance from the prior.
        offset, moved = (None, None) if problem.prior is None else (problem.padded(centre), problem.padded(centre))

        def objective(weights: Array, squared: bool = False) -> tuple[float, Array]:
            return likelihood(weights if offset is None else np.add(weights, offset, out=moved), squared)

        def current() -> Array:
            return optimiser.weights() + centre.astype(problem.dtype)

        optimiser = QuasiNewton(objective, problem, settings.c1, settings.c2, start - centre, scales, memory, executor)
        max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol
        losses: list[float] = []
        while True:
            losses.append(optimiser.loss)
            record = {
                "loss": optimiser.loss,
                "gradient_norm": optimiser.gradient_norm,
                "weight_norm": optimiser.weight_norm,
                "active_weights": optimiser.n_active,
                "step": optimiser.step,
                "trials": optimiser.n_trials,
            }
            yield Iterate(record, current)
            # Without L2 the loss falls in fits and starts.
            if remaining_decrease(losses, _MIN_WINDOW if settings.c2 else 5 * _MIN_WINDOW) <= tol * optimiser.loss:
                loss = "loss" if likelihood.is_exact else "loss, by approximate inference,"
                return f"converged: the {loss} is estimated to be within {100 * tol:g}% of its minimum"
            if (
                self.period
                and len(losses) > self.period
                and losses[-1 - self.period] < (1 + self.delta) * optimiser.loss
            ):
                return f"converged: the loss fell by less than {100 * self.delta:g}% in {self.period} iterations"
            if optimiser.gradient_norm <= self.epsilon * max(1, optimiser.weight_norm):
                return "converged: the gradient has vanished"
            if settings.n_done + len(losses) > max_iter:
                return f"reached the limit of {max_iter} iterations (max_iter)"
            if len(losses) == _RESCALE_AFTER + 1:
                weights = optimiser.weights()
                squares = objective(problem.padded(weights), squared=True)[1].sum(axis=0)[problem.slots]
                optimiser.restart(weights, scales_from_gradients(problem, squares, settings.c2))
            # An approximate loss has small jumps, so that ever shorter steps would gain nothing.
            if not optimiser.advance(self.max_trials if likelihood.is_exact else min(self.max_trials, _INEXACT_TRIALS)):
                if likelihood.is_exact:
                    return "converged: no step lowers the loss any further"
                return "stopped: inference is approximate, and its gradient no longer leads downhill"
