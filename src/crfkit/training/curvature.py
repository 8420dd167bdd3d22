"""The memory of L-BFGS, in the form that needs two sweeps over it per iteration.

All dot products among the stored steps s and gradient changes y are kept, so the two-loop recursion runs
on coefficients alone (Byrd, Nocedal and Schnabel 1994). The vectors are stored in blocks, with all the
rows of a block side by side, so that a sweep reads memory in order and threads can share it out.
"""

from typing import Any

import numpy as np

from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.runtime.simd import lanes_of, load, prefetch, splat, store, total

BLOCK = 1024
LANES, WIDTH = lanes_of(32), 32
_AHEAD = 4 * BLOCK

# The usual scale, s.y / y.y of the last pair, reflects the stiff directions that the pairs already cover. A bolder one,
# steadied over a few pairs, saves about a tenth of the passes.
_BOLDNESS, _RECENT = 1.75, 4


class Curvature:
    """Pair k is the rows 2k (its s) and 2k + 1 (its y)."""

    def __init__(self, n_blocks: int, capacity: int, dtype: Any) -> None:
        # Sweeps are bound by memory, and a model of the curvature loses nothing by bfloat16.
        storage = np.uint16 if dtype == np.float32 else dtype
        self.rows = aligned_zeros(n_blocks * 2 * capacity * BLOCK, storage).reshape(n_blocks, 2 * capacity * BLOCK)
        self._capacity = capacity
        self._pairs: list[int] = []
        self._step_by_change = np.zeros((capacity, capacity))
        self._change_by_change = np.zeros((capacity, capacity))
        self._by_gradient = np.zeros(0)

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def clear(self) -> None:
        self._pairs.clear()

    def make_room(self) -> tuple[int, int]:
        """The pair to write next, and how many rows are then in use."""
        if len(self._pairs) == self._capacity:
            self._pairs.pop(0)
        free = min(set(range(self._capacity)).difference(self._pairs))
        return free, 2 * max([free, *self._pairs]) + 2

    def admit(self, pair: int, by_change: Array, by_gradient: Array) -> None:
        """Given every row's products with the new y and with the new gradient."""
        used = len(by_change) // 2
        self._by_gradient = by_gradient
        self._step_by_change[:used, pair] = by_change[0::2]
        self._change_by_change[:used, pair] = self._change_by_change[pair, :used] = by_change[1::2]
        if by_change[2 * pair] > 0 and by_change[2 * pair + 1] > 0:
            self._pairs.append(pair)

    def direction(self) -> tuple[float, Array]:
        """The quasi-Newton direction, as a coefficient for the gradient and one for each row."""
        coefficients = np.zeros(2 * max(self._pairs) + 2)
        products = self._step_by_change, self._change_by_change, self._by_gradient
        return -_two_loops(np.array(self._pairs), *products, coefficients), coefficients


@kernel
def _two_loops(pairs: Array, s_y: Array, y_y: Array, by_gradient: Array, coefficients: Array) -> float:
    """Fill in the coefficients, and return the scale of the directions that no pair covers."""
    n, scale = len(pairs), 0.0
    for pair in pairs[-_RECENT:]:
        scale += _BOLDNESS * s_y[pair, pair] / y_y[pair, pair] / min(n, _RECENT)
    for k in range(n - 1, -1, -1):
        alpha = by_gradient[2 * pairs[k]]
        for later in pairs[k + 1 :]:
            alpha -= s_y[pairs[k], later] * coefficients[2 * later + 1]
        coefficients[2 * pairs[k] + 1] = alpha / s_y[pairs[k], pairs[k]]
    for k in range(n):
        pair = pairs[k]
        beta = scale * by_gradient[2 * pair + 1]
        for other in pairs:
            beta -= scale * y_y[pair, other] * coefficients[2 * other + 1]
        for earlier in pairs[:k]:
            beta -= s_y[earlier, pair] * coefficients[2 * earlier]
        coefficients[2 * pair] = beta / s_y[pair, pair] - coefficients[2 * pair + 1]
    for pair in pairs:
        coefficients[2 * pair + 1] *= scale
    return scale


@kernel
def add_products(rows: Array, pair: int, gradient: Array, at: int, by_change: Array, by_gradient: Array) -> None:
    """For one block, which starts at gradient[at]."""
    for row in range(0, len(by_change), 2):
        s_y = s_g = y_y = y_g = splat(gradient, 0, LANES)
        for k in range(0, BLOCK, WIDTH):
            s, y = load(rows, row * BLOCK + k, LANES), load(rows, (row + 1) * BLOCK + k, LANES)
            new_y, g = load(rows, (2 * pair + 1) * BLOCK + k, LANES), load(gradient, at + k, LANES)
            s_y, s_g, y_y, y_g = s_y + s * new_y, s_g + s * g, y_y + y * new_y, y_g + y * g
            prefetch(rows, row * BLOCK + k + _AHEAD)
            prefetch(rows, (row + 1) * BLOCK + k + _AHEAD)
        by_change[row] += total(s_y)
        by_change[row + 1] += total(y_y)
        by_gradient[row] += total(s_g)
        by_gradient[row + 1] += total(y_g)


@kernel
def combine(rows: Array, coefficients: Array, scale: float, gradient: Array, direction: Array, at: int) -> None:
    """For one block, which starts at direction[at]."""
    for k in range(at, at + BLOCK, WIDTH):
        store(direction, k, load(gradient, k, LANES) * scale)
    for row in range(0, len(coefficients), 2):
        of_step, of_change = coefficients[row], coefficients[row + 1]
        for k in range(0, BLOCK, WIDTH):
            partial = load(direction, at + k, LANES) + load(rows, row * BLOCK + k, LANES) * of_step
            store(direction, at + k, partial + load(rows, (row + 1) * BLOCK + k, LANES) * of_change)
            prefetch(rows, row * BLOCK + k + _AHEAD)
            prefetch(rows, (row + 1) * BLOCK + k + _AHEAD)
