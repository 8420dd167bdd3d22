"""L2-penalised likelihood by stochastic gradient descent, with Bottou's schedule and rate calibration."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.structures.protocol import Problem, load_weights, transfer
from crfkit.training.likelihood import Joint, add_loss
from crfkit.training.trainer import Iterate, Run, Settings, check_number, check_positive

_MAX_ITER = 100
_TOL = 1e-4

# The penalty shrinks every weight at every step. That is put off until it amounts to this factor.
_SHRINK_AT = 0.99


class _State(NamedTuple):
    weights: Array
    update: Array
    copies: Array
    labels: Array
    example_weights: Array
    decay: float
    criterion: Joint


@kernel
def _visit(structure: Any, work: Any, state: _State, order: Array, first_rate: float, visits: int) -> float:
    """The rate at visit t is 1 / (1 / first_rate + decay * t)."""
    loss, shrink, weights = 0.0, 1.0, state.weights
    for visit in range(len(order)):
        example, rate = order[visit], first_rate / (1 + first_rate * state.decay * (visits + visit))
        shrink *= max(1 - rate * state.decay, 0.0)
        if shrink < _SHRINK_AT or visit + 1 == len(order):
            for index in range(len(weights)):
                weights[index] *= shrink
            shrink = 1.0
        weight = state.example_weights[example]
        load_weights(structure, work, weights, True)
        loss += weight * add_loss(
            state.criterion, structure, work, weights, example, state.labels, -rate * weight, state.update
        )
        transfer(structure, example, state.update, state.copies, weights)
    return loss


@dataclass(frozen=True)
class SGD:
    """The first rate is the best for one pass over `calibration_samples` examples. Candidates go up from
    `calibration_eta` by the factor `calibration_rate`, then down, `calibration_candidates` each way.

    It stops when the loss has fallen by less than the fraction `tol` in `period` passes.
    """

    period: int = 10
    calibration_eta: float = 0.1
    calibration_rate: float = 2.0
    calibration_samples: int = 1000
    calibration_candidates: int = 10
    calibration_max_trials: int = 20

    def __post_init__(self) -> None:
        check_positive("calibration_eta", self.calibration_eta)
        check_positive("calibration_rate", self.calibration_rate)
        for name in ("period", "calibration_samples", "calibration_candidates", "calibration_max_trials"):
            check_number(name, getattr(self, name), 1, whole=True)

    def _calibrate(self, loss_at: Callable[[float], float]) -> float:
        losses, untrained = dict[float, float](), loss_at(0.0)
        for direction, first in ((1, 0), (-1, -1)):
            n_good, previous = 0, math.inf
            for power in range(first, direction * self.calibration_max_trials, direction):
                if len(losses) == self.calibration_max_trials or n_good == self.calibration_candidates:
                    break
                rate = self.calibration_eta * float(self.calibration_rate) ** power
                losses[rate] = loss = loss_at(rate)
                n_good += loss < untrained
                # Upwards, a rate that does harm ends the search; either way, so does passing the best.
                if (direction == 1 and loss >= untrained) or previous < min(loss, untrained):
                    break
                previous = loss
        return min(losses, key=losses.__getitem__)

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        if settings.c1:
            raise ValueError("sgd has no L1 penalty; leave c1 at 0, or use lbfgs")
        n_examples, random = len(problem.example_weights), np.random.default_rng(settings.random_state)
        weights, update = problem.padded(start), aligned_zeros(problem.size, problem.dtype)
        decay = 2 * float(settings.c2) / n_examples
        state = _State(
            weights,
            update,
            problem.padded(problem.copies),
            problem.labels,
            problem.example_weights,
            decay,
            Joint(problem.structure.is_exact),
        )
        work, sample = (
            problem.structure.workspace(0, n_examples),
            random.permutation(n_examples)[: self.calibration_samples],
        )

        def one_pass(order: Array, rate: float, visits: int) -> tuple[float, Array]:
            with np.errstate(over="ignore", invalid="ignore"):
                loss = _visit(problem.structure, work, state, order, rate, visits)
                found = weights[problem.slots]
                loss += decay * len(order) / 2 * float((found**2 / problem.copies).sum(dtype=np.float64))
            return (float(loss) if math.isfinite(loss) else math.inf), found

        def loss_at(rate: float) -> float:
            loss = one_pass(sample, rate, 0)[0]
            weights[:], update[:] = problem.padded(start), 0
            return loss

        best, losses = start, [math.inf]
        yield Iterate({"loss": math.inf}, lambda: best)
        rate, max_iter = self._calibrate(loss_at), settings.max_iter or _MAX_ITER
        for done in range(max_iter):
            loss, found = one_pass(random.permutation(n_examples), rate, done * n_examples)
            if loss == math.inf:
                raise ValueError("sgd diverged; scale the features down, or use lbfgs")
            best = found if loss < min(losses) else best
            losses.append(loss)
            yield Iterate({"loss": min(losses), "rate": rate / (1 + rate * decay * (done + 1) * n_examples)}, best.copy)
            tol = _TOL if settings.tol is None else settings.tol
            if done >= self.period and losses[-1 - self.period] - loss < tol * loss:
                return f"converged: the loss fell by less than {100 * tol:g}% in {self.period} passes"
        return f"reached the limit of {max_iter} passes (max_iter)"
