"""L2-penalised likelihood by stochastic gradient descent, with Bottou's schedule and rate calibration."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.checks import check_number, check_positive
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import load_weights, transfer
from crfkit.training.criteria import add_loss, likelihood_criterion
from crfkit.training.trainer import Iterate, Run, Settings, obstacle_among

_MAX_ITER = 100
_TOL = 1e-4

# The penalty shrinks every weight at every step. That is put off until it amounts to this factor.
_SHRINK_AT = 0.99

# Loading the transitions costs as much as several tokens, so short examples share one load of about this many.
_RELOAD_AFTER = 16


class _State(NamedTuple):
    weights: Array
    update: Array
    copies: Array
    labels: Array
    example_weights: Array
    decay: float
    criterion: Any
    centre: Array


@kernel
def _visit(structure: Any, work: Any, state: _State, order: Array, first_rate: float, visits: int) -> float:
    """The rate at visit t is 1 / (1 / first_rate + decay * t)."""
    loss, shrink, weights, age = 0.0, 1.0, state.weights, 0
    for visit in range(len(order)):
        example, rate = order[visit], first_rate / (1 + first_rate * state.decay * (visits + visit))
        shrink *= max(1 - rate * state.decay, 0.0)
        if shrink < _SHRINK_AT or visit + 1 == len(order):
            for index in range(len(weights)):
                weights[index] = state.centre[index] + (weights[index] - state.centre[index]) * shrink
            shrink = 1.0
        weight = state.example_weights[example]
        if not visit or age >= _RELOAD_AFTER:
            load_weights(structure, work, weights, True)
            age = 0
        age += structure.example_offsets[example + 1] - structure.example_offsets[example]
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

    def obstacle(self, problem: Problem, settings: Settings) -> str | None:
        return obstacle_among(problem, settings, "L1 penalty (c1)")

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        examples, centre = np.flatnonzero(problem.example_weights), problem.centre.astype(problem.dtype)
        weights, update, n_examples = problem.padded(start), aligned_zeros(problem.size, problem.dtype), len(examples)
        decay, copies = 2 * float(settings.c2) / n_examples, problem.padded(problem.copies)
        criterion = likelihood_criterion(problem)
        state = _State(
            weights, update, copies, problem.labels, problem.example_weights, decay, criterion, problem.padded(centre)
        )
        work = problem.structure.workspace(0, len(problem.example_weights))
        sample = np.random.default_rng(settings.random_state).permutation(examples)[: self.calibration_samples]
        # Over a handful of visits, any step looks worse than none.
        sample = np.resize(sample, max(len(sample), min(self.calibration_samples, 100)))

        def one_pass(order: Array, rate: float, visits: int) -> tuple[float, Array]:
            with np.errstate(over="ignore", invalid="ignore"):
                loss = _visit(problem.structure, work, state, order, rate, visits)
                found = weights[problem.slots]
                loss += decay * len(order) / 2 * problem.squared_norm(found)
            return (float(loss) if math.isfinite(loss) else math.inf), found

        def loss_at(rate: float) -> float:
            loss = one_pass(sample, rate, 0)[0]
            weights[:], update[:] = problem.padded(start), 0
            return loss

        max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol
        best, losses, rate = start, [math.inf], np.zeros(1)
        saved = settings.restore(weights=weights, rate=rate)
        losses += [record["pass_loss"] for record in settings.resumed.history] if settings.resumed else []
        yield Iterate({"loss": math.inf}, lambda: best)
        rate[0] = first_rate = float(rate[0]) or self._calibrate(loss_at)
        for done, order in settings.passes(problem, _MAX_ITER):
            loss, found = one_pass(order, first_rate, done * n_examples)
            if loss == math.inf:
                raise ValueError("sgd diverged; scale the features down, or use lbfgs")
            best = found if loss < min(losses) else best
            losses.append(loss)
            last_rate = first_rate / (1 + first_rate * decay * (done + 1) * n_examples)
            record = {"loss": min(losses), "pass_loss": loss, "rate": last_rate}
            yield Iterate(record, best.copy, saved)
            if done >= self.period and losses[-1 - self.period] - loss < tol * loss:
                return f"converged: the loss fell by less than {100 * tol:g}% in {self.period} passes"
        return f"reached the limit of {max_iter} passes (max_iter)"
