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
from crfkit.runtime.simd import load, maximum, splat, store, total, where_positive
from crfkit.structures.problem import Unknowns
from crfkit.training.curvature import BLOCK, LANES, WIDTH, Curvature, add_products, combine

# From padded weights to the loss, and rows whose sum is its padded gradient.
Objective = Callable[[Array], tuple[float, Array]]

_MIN_BLOCKS_PER_THREAD = 16
_SUFFICIENT_DECREASE = 1e-4


class _State(NamedTuple):
    """`gradient` is that of the smooth part; `pseudo` is the subgradient of least norm."""

    c1: float
    c2: float
    slots: Array
    weights: Array
    scales: Array
    shares: Array  # 1 / copies: k twins that share a weight w have the squared norm w^2 / k
    copies: Array
    point: Array
    trial: Array
    gradient: Array
    pseudo: Array
    direction: Array


@kernel
def _try_step(
    state: _State, history: Array, coefficients: Array, scale: float, step: float, scratch: Array, first: int, last: int
) -> tuple[float, float]:
    """Move `trial` and `weights`, along a new direction unless `scale` is 0. Return the penalty and the
    change that the gradient predicts."""
    penalty = predicted = 0.0
    for block in range(first, last):
        start = block * BLOCK
        if scale:
            combine(history[block], coefficients, scale, state.pseudo, state.direction, start)
        penalties = changes = zero = splat(scratch, 0, LANES)
        for at in range(start, start + BLOCK, WIDTH):
            old, slope = load(state.point, at, LANES), load(state.pseudo, at, LANES)
            new = old + load(state.direction, at, LANES) * step
            if state.c1:
                # A weight stops at zero rather than cross it, and leaves zero only downhill.
                orthant = where_positive(old, 1, where_positive(zero - old, -1, zero - slope))
                new = where_positive(new * orthant, new, 0)
            weight = new * load(state.scales, at, LANES)
            size = maximum(weight, zero - weight)
            penalties = penalties + size * (size * load(state.shares, at, LANES) * state.c2 + state.c1)
            changes = changes + slope * (new - old)
            store(state.trial, at, new)
            store(scratch, at - start, weight)
        for k in range(min(BLOCK, len(state.slots) - start)):
            state.weights[state.slots[np.uint64(start + k)]] = scratch[k]
        penalty, predicted = penalty + float(total(penalties)), predicted + float(total(changes))
    return penalty, predicted


@kernel
def _accept_step(
    state: _State, gradients: Array, history: Array, pair: int, products: Array, scratch: Array, first: int, last: int
) -> tuple[float, float, float]:
    """Make `trial` the point, store its pair, and add up the rows' products.

    Return the squared norms of the pseudo-gradient and the weights, and how many weights are not zero.
    """
    steepness = size = active = 0.0
    for block in range(first, last):
        rows, start = history[block], block * BLOCK
        for k in range(min(BLOCK, len(state.slots) - start)):
            summed, slot = 0.0, state.slots[np.uint64(start + k)]
            for shard in range(len(gradients)):
                summed += gradients[shard, slot]
            scratch[k] = summed
        slopes = sizes = actives = zero = splat(scratch, 0, LANES)
        for k in range(0, BLOCK, WIDTH):
            at = start + k
            new, scale = load(state.trial, at, LANES), load(state.scales, at, LANES)
            each = new * scale * load(state.shares, at, LANES)
            pseudo = gradient = (load(scratch, k, LANES) + each * (2 * state.c2)) * scale
            if state.c1:
                above, below = gradient + scale * state.c1, gradient - scale * state.c1
                at_zero = where_positive(below, below, where_positive(above, 0, above))
                pseudo = where_positive(new, above, where_positive(zero - new, below, at_zero))
            store(rows, 2 * pair * BLOCK + k, new - load(state.point, at, LANES))
            store(rows, (2 * pair + 1) * BLOCK + k, gradient - load(state.gradient, at, LANES))
            store(state.point, at, new)
            store(state.gradient, at, gradient)
            store(state.pseudo, at, pseudo)
            slopes, sizes = slopes + pseudo * pseudo, sizes + each * new * scale
            actives = actives + where_positive(maximum(new, zero - new), load(state.copies, at, LANES), 0)
        add_products(rows, pair, state.pseudo, start, products[0], products[1])
        steepness, size, active = steepness + total(slopes), size + total(sizes), active + total(actives)
    return steepness, size, active


class QuasiNewton:
    def __init__(
        self,
        objective: Objective,
        problem: Unknowns,
        c1: float,
        c2: float,
        start: Array,
        scales: Array,
        memory: int,
        executor: Executor,
    ) -> None:
        n_blocks, dtype = -(-len(problem.slots) // BLOCK), problem.dtype
        n_threads = max(1, min(executor.n_workers, n_blocks // _MIN_BLOCKS_PER_THREAD))
        ranges = balanced_ranges(np.arange(n_blocks + 1), n_threads) or [(0, 0)]
        self._run = partial(executor.run, shards=[(aligned_zeros(BLOCK, dtype), *blocks) for blocks in ranges])
        self._objective, self._curvature = objective, Curvature(n_blocks, memory, dtype)
        vectors = aligned_zeros(8 * n_blocks * BLOCK, dtype).reshape(8, n_blocks * BLOCK)
        self._state = _State(float(c1), float(c2), problem.slots, aligned_zeros(problem.size, dtype), *vectors)
        vectors[1:3, : len(start)] = 1 / problem.copies, problem.copies
        self.restart(start, scales)
        self.step, self.n_trials = 0.0, 0

    def restart(self, start: Array, scales: Array) -> None:
        state = self._state
        state.scales[: len(start)], state.point[: len(start)] = scales, start / scales
        self.loss, _, gradients = self._evaluate(0.0, np.zeros(0), 0.0)
        self._accept(gradients)
        self._curvature.clear()

    def weights(self) -> Array:
        return (self._state.point * self._state.scales)[: len(self._state.slots)]

    def _evaluate(self, scale: float, coefficients: Array, step: float) -> tuple[float, float, Array]:
        parts = self._run(
            lambda blocks: _try_step(self._state, self._curvature.rows, coefficients, scale, step, *blocks)
        )
        penalty, predicted = map(sum, zip(*parts, strict=True))
        loss, gradients = self._objective(self._state.weights)
        return float(loss + penalty), predicted, gradients

    def _accept(self, gradients: Array) -> None:
        pair, n_rows = self._curvature.make_room()

        def accept(blocks: tuple[Array, int, int]) -> tuple[Any, ...]:
            products = np.zeros((2, n_rows))
            return products, *_accept_step(self._state, gradients, self._curvature.rows, pair, products, *blocks)

        products, steepness, size, active = map(sum, zip(*self._run(accept), strict=True))
        self.n_active = round(active)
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
            loss, predicted, gradients = self._evaluate(0.0 if trial else float(scale), coefficients, self.step)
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
