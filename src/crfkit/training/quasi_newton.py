"""Minimises loss(w) + c1 |w|_1 + c2 |w|^2 by L-BFGS, which becomes OWL-QN when c1 > 0.

It works on z = w / scale, which evens out the curvature. It departs from Andrew and Gao's OWL-QN in one
way: only weights at zero must move down their pseudo-gradient. Holding every weight to that discards
most of what the curvature pairs know, and takes several times more iterations.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros, balanced_ranges
from crfkit.structures.protocol import Problem
from crfkit.training.curvature import BLOCK, Curvature, add_products, combine

# From padded weights to the loss, and rows whose sum is its padded gradient.
Objective = Callable[[Array], tuple[float, Array]]

_MIN_BLOCKS_PER_THREAD = 16
_SUFFICIENT_DECREASE = 1e-4


class _State(NamedTuple):
    """`gradient` is that of the smooth part; `pseudo` is the subgradient of least norm."""

    c1: float
    c2: float
    slots: Array
    scales: Array
    weights: Array
    point: Array
    trial: Array
    gradient: Array
    pseudo: Array
    direction: Array


@kernel
def _try_step(
    state: _State, history: Array, coefficients: Array, scale: float, step: float, first: int, last: int
) -> tuple[float, float]:
    """Move `trial` and `weights`, along a new direction unless `scale` is 0. Return the penalty and the
    change that the gradient predicts."""
    penalty = predicted = 0.0
    for block in range(first, last):
        if scale:
            combine(history[block], coefficients, scale, state.pseudo, state.direction, block * BLOCK)
        for index in range(block * BLOCK, min((block + 1) * BLOCK, len(state.slots))):
            i = np.uint64(index)
            old, slope = state.point[i], state.pseudo[i]
            new = old + step * state.direction[i]
            # Under L1, a weight stops at zero rather than cross it, and leaves zero only downhill.
            orthant = old - slope * (old == 0)
            state.trial[i] = new * ((state.c1 == 0) | (new * orthant > 0))
            state.weights[state.slots[i]] = weight = state.trial[i] * state.scales[i]
            penalty += (state.c1 + state.c2 * abs(weight)) * abs(weight)
            predicted += float(slope) * (state.trial[i] - old)
    return penalty, predicted


@kernel
def _accept_step(
    state: _State, gradients: Array, history: Array, pair: int, products: Array, first: int, last: int
) -> tuple[float, float, int]:
    """Make `trial` the point, store its pair, and add up the rows' products.

    Return the squared norms of the pseudo-gradient and the weights, and how many weights are not zero.
    """
    steepness, size, active = 0.0, 0.0, 0
    for block in range(first, last):
        rows = history[block]
        for k in range(min(BLOCK, len(state.slots) - block * BLOCK)):
            i = np.uint64(block * BLOCK + k)
            new, scale = state.trial[i], float(state.scales[i])
            gradient = 2 * state.c2 * scale * new
            for shard in range(len(gradients)):
                gradient += gradients[shard, state.slots[i]]
            gradient *= scale
            rows[np.uint64(2 * pair * BLOCK + k)] = new - state.point[i]
            rows[np.uint64((2 * pair + 1) * BLOCK + k)] = gradient - state.gradient[i]
            limit = state.c1 * scale
            pull = math.copysign(limit, new) * (new != 0) - min(max(gradient, -limit), limit) * (new == 0)
            state.point[i], state.gradient[i], state.pseudo[i] = new, gradient, gradient + pull
            steepness += (gradient + pull) ** 2
            size += (scale * new) ** 2
            active += new != 0
        add_products(rows, pair, state.pseudo, block * BLOCK, products[0], products[1])
    return steepness, size, active


class QuasiNewton:
    def __init__(
        self,
        objective: Objective,
        problem: Problem,
        c1: float,
        c2: float,
        start: Array,
        memory: int,
        executor: Executor,
    ) -> None:
        n_blocks = -(-len(problem.slots) // BLOCK)
        n_threads = (
            1
            if n_blocks < 2 * _MIN_BLOCKS_PER_THREAD
            else min(executor.n_workers, n_blocks // _MIN_BLOCKS_PER_THREAD)
        )
        self._run = partial(executor.run, shards=balanced_ranges(np.arange(n_blocks + 1), n_threads))
        self._objective, self._curvature = objective, Curvature(n_blocks, memory, problem.dtype)
        vectors = aligned_zeros(5 * n_blocks * BLOCK, problem.dtype).reshape(5, n_blocks * BLOCK)
        weights = aligned_zeros(problem.size, problem.dtype)
        self._state = _State(
            float(c1), float(c2), problem.slots, problem.scales.astype(problem.dtype), weights, *vectors
        )
        self._state.point[: len(start)] = start / problem.scales
        self.loss, _, gradients = self._evaluate(0.0, np.zeros(0), 0.0)
        self._accept(gradients)
        self._curvature.clear()
        self.step, self.n_trials = 0.0, 0

    def weights(self) -> Array:
        return self._state.point[: len(self._state.slots)] * self._state.scales

    def _evaluate(self, scale: float, coefficients: Array, step: float) -> tuple[float, float, Array]:
        parts = self._run(
            lambda blocks: _try_step(self._state, self._curvature.rows, coefficients, scale, step, *blocks)
        )
        penalty, predicted = map(sum, zip(*parts, strict=True))
        loss, gradients = self._objective(self._state.weights)
        return float(loss + penalty), predicted, gradients

    def _accept(self, gradients: Array) -> None:
        pair, n_rows = self._curvature.make_room()

        def accept(blocks: tuple[int, int]) -> tuple[Any, ...]:
            products = np.zeros((2, n_rows))
            return products, *_accept_step(
                self._state, gradients, self._curvature.rows, pair, products, *blocks
            )

        products, steepness, size, self.n_active = map(sum, zip(*self._run(accept), strict=True))
        self._curvature.admit(pair, *np.asarray(products))
        self.gradient_norm, self.weight_norm = math.sqrt(steepness), math.sqrt(size)

    def advance(self, max_trials: int) -> bool:
        """Take one step. False if none lowers the loss, even straight downhill."""
        if self._curvature and self._search(*self._curvature.direction(), max_trials):
            return True
        self._curvature.clear()
        return self.gradient_norm > 0 and self._search(-1 / self.gradient_norm, np.zeros(0), max_trials)

    def _search(self, scale: float, coefficients: Array, max_trials: int) -> bool:
        self.step = 1.0
        for trial in range(max_trials):
            loss, predicted, gradients = self._evaluate(
                0.0 if trial else float(scale), coefficients, self.step
            )
            if loss < self.loss + _SUFFICIENT_DECREASE * min(predicted, 0):
                self.loss, self.n_trials = loss, trial + 1
                self._accept(gradients)
                return True
            if abs(predicted) < 1e-3 * np.finfo(gradients.dtype).eps * self.loss:
                break
            # The minimum of the parabola through what is known, kept within safe bounds.
            excess = loss - self.loss - predicted
            self.step *= min(max(-predicted / (2 * excess), 0.1), 0.5) if predicted < 0 < excess else 0.25
        return False
