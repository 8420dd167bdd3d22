"""Expectation maximisation, for any model that can supply its two steps."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from crfkit.runtime.checks import check_number

P = TypeVar("P")
S = TypeVar("S")


class Fit(NamedTuple):
    """`history` has the `iteration`, `loss` and `seconds` of each step, and `loss` is that of `parameters`."""

    parameters: Any
    loss: float
    history: list[dict[str, float]]
    stop_reason: str


def check_stopping(max_iter: int, tol: float) -> None:
    check_number("max_iter", max_iter, 1, whole=True)
    check_number("tol", tol, 0)


def out_of_iterations(max_iter: int) -> str:
    return f"reached the limit of {max_iter} iterations (max_iter)"


def run_em(
    start: P, expect: Callable[[P], tuple[S, float]], maximise: Callable[[S], P], max_iter: int, tol: float | None
) -> Fit:
    """`expect` gives expected statistics and the loss of the parameters, and `maximise` the best parameters for those.

    It has converged when the loss falls by at most `tol`, as a fraction, in each of two steps, the second fall being
    no larger. Falls that are small but growing mean that it is still leaving a saddle point. Steps that sample
    have a noisy loss, so they give None for `tol`, and all `max_iter` are taken.
    """
    check_stopping(max_iter, 0 if tol is None else tol)
    began, parameters, history = time.perf_counter(), start, []
    (statistics, loss), last_fall = expect(start), math.inf
    for iteration in range(1, max_iter + 1):
        parameters, previous = maximise(statistics), loss
        statistics, loss = expect(parameters)
        history.append({"iteration": iteration, "loss": loss, "seconds": time.perf_counter() - began})
        fall = max(previous - loss, 0.0)
        if tol is not None and fall <= last_fall <= tol * abs(loss):
            return Fit(parameters, loss, history, f"converged: the loss fell by at most {tol:g} of itself")
        last_fall = fall
    sampled = f"took all max_iter={max_iter} steps: a fit by sampling has no test of convergence"
    return Fit(parameters, loss, history, sampled if tol is None else out_of_iterations(max_iter))
