"""The trainers' L-BFGS, for any smooth loss of a vector."""

import time
from collections.abc import Callable

import numpy as np

from crfkit.networks.em import Fit, out_of_iterations
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.problem import Unknowns
from crfkit.training.quasi_newton import QuasiNewton

# From a vector to the loss and its gradient.
Loss = Callable[[Array], tuple[float, Array]]

_MEMORY, _MAX_TRIALS, _PERIOD = 20, 30, 10


def minimise(loss: Loss, start: Array, c2: float, max_iter: int, tol: float) -> Fit:
    """Of loss + c2 |vector|^2, which never ends higher than it starts."""

    def objective(vector: Array) -> tuple[float, Array]:
        value, gradient = loss(vector)
        return value, gradient[None]

    began, history, ones = time.perf_counter(), list[dict[str, float]](), np.ones(len(start))
    # No weight is padding, and none is shared.
    slots = np.arange(len(start), dtype=np.uint32)
    unknowns = Unknowns(slots=slots, counts=ones, units=ones, copies=ones, size=len(start), dtype=np.float64)
    optimiser = QuasiNewton(objective, unknowns, 0.0, c2, start, ones, min(_MEMORY, max_iter + 1), Threads(1))
    reason = out_of_iterations(max_iter)
    for iteration in range(1, max_iter + 1):
        if not optimiser.advance(_MAX_TRIALS):
            reason = "converged: no step lowers the loss"
            break
        history.append({"iteration": iteration, "loss": optimiser.loss, "seconds": time.perf_counter() - began})
        if iteration > _PERIOD and history[-1 - _PERIOD]["loss"] - optimiser.loss <= tol * abs(optimiser.loss):
            reason = f"converged: the loss fell by at most {tol:g} of itself in {_PERIOD} iterations"
            break
    return Fit(optimiser.weights(), optimiser.loss, history, reason)
