"""Kernels that condition a Gaussian through a root U of its covariance U'U, which so can never turn negative.

A matrix is flat. It is padded with zeros to an even number of rows, each a whole number of vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from crfkit.inference.rows import fill, row_times
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import Lanes, lanes_of, load, splat, store, width

LANES, WIDTH = lanes_of(8), 8
_DOUBLE_LANES = lanes_of(16)

# A variance this small counts as 0, which keeps slow denormal numbers out.
_NOTHING = 1e-290
_SETTLED = 1e-14


class Stage(NamedTuple):
    """y = B z + noise, where z = U'e and e is standard normal. y has `size` entries, in rows of `stride`.

    Reflections turn [[root of the noise, 0], [U B', I]] into [[root, gain], [0, rest]]. Then y = root'a, and
    e = gain'a + rest'b, where a and b are independent and standard normal. Nothing is inverted.
    """

    size: int
    stride: int
    matrix: Array  # B'
    noise: Array
    root: Array
    gain: Array
    mixed: Array  # U B'
    rest: Array


class _Mirror(NamedTuple):
    """Householder's reflection of (head, n entries of column) onto (norm, zeros)."""

    head: float
    column: Array
    n: int
    norm: float


@inlined
def even(count: int) -> int:
    return count + count % 2


@inlined
def _multiply(
    left: Array, down: int, across: int, right: Array, n: int, stride: int, target: Array, lanes: Lanes
) -> None:
    for column in range(0, stride, width(lanes)):
        for i in range(0, n, 2):
            upper = lower = splat(right, 0, lanes)
            for k in range(n):
                row, at = load(right, k * stride + column, lanes), i * down + k * across
                upper, lower = upper + row * left[np.uint64(at)], lower + row * left[np.uint64(at + down)]
            store(target, i * stride + column, upper)
            store(target, (i + 1) * stride + column, lower)


@kernel
def multiply(left: Array, down: int, across: int, right: Array, n: int, stride: int, target: Array) -> None:
    """target = left @ right, for n rows of each. Entry (i, k) of `left` is at i * down + k * across."""
    if stride % (2 * WIDTH):
        _multiply(left, down, across, right, n, stride, target, LANES)
    else:
        _multiply(left, down, across, right, n, stride, target, _DOUBLE_LANES)


@kernel
def set_identity(matrix: Array, n: int, stride: int) -> None:
    fill(matrix, 0, even(n) * stride, 0.0, LANES)
    for i in range(n):
        matrix[i * stride + i] = 1


@inlined
def _reflect(top: Array, row: int, bottom: Array, first: int, stride: int, mirror: _Mirror, lanes: Lanes) -> None:
    """Apply it to the row of `top` that starts at `row`, over all of `bottom`, from the column `first` on."""
    head, column, n, norm = mirror
    shrink, share = 1 / norm, 1 / (head + norm)
    for j in range(first - first % width(lanes), stride, width(lanes)):
        old = load(top, row + j, lanes)
        new = (old * head + row_times(column, 0, bottom, j, even(n), stride, lanes)) * shrink
        store(top, row + j, new)
        change = (old + new) * -share
        for i in range(n):
            store(bottom, i * stride + j, load(bottom, i * stride + j, lanes) + change * column[np.uint64(i)])


@kernel
def triangularise(stage: Stage, n: int, stride: int, column: Array) -> None:
    """The caller has filled `root` and `mixed`. z has n entries, in rows of `stride`."""
    fill(stage.gain, 0, stage.size * stride, 0.0, LANES)
    set_identity(stage.rest, n, stride)
    for k in range(stage.size):
        head, tail = stage.root[k * stage.stride + k], 0.0
        for i in range(n):
            column[np.uint64(i)] = value = stage.mixed[np.uint64(i * stage.stride + k)]
            tail += value * value
        if not tail <= _NOTHING:
            mirror = _Mirror(head, column, n, math.sqrt(head * head + tail))
            _reflect(stage.root, k * stage.stride, stage.mixed, k, stage.stride, mirror, LANES)
            if stride % (2 * WIDTH):
                _reflect(stage.gain, k * stride, stage.rest, 0, stride, mirror, LANES)
            else:
                _reflect(stage.gain, k * stride, stage.rest, 0, stride, mirror, _DOUBLE_LANES)


@kernel
def leave_out(stage: Stage, k: int, n: int) -> None:
    """Make entry k of y a standard normal that is independent of all else, and rotate its row into the later ones."""
    root, stride, row = stage.root, stage.stride, k * stage.stride
    for j in range(k + 1, stage.size):
        if root[row + j]:
            norm = math.sqrt(root[j * stride + j] ** 2 + root[row + j] ** 2)
            cosine, sine = root[j * stride + j] / norm, root[row + j] / norm
            for at in range(j, stage.size):
                kept, dropped = root[j * stride + at], root[row + at]
                root[j * stride + at], root[row + at] = cosine * kept + sine * dropped, cosine * dropped - sine * kept
    for j in range(stage.size):
        root[row + j] = root[j * stride + k] = 0
    root[row + k] = 1
    for i in range(n):
        stage.mixed[i * stride + k] = 0


@kernel
def is_settled(new: Array, old: Array, n: int, stride: int) -> bool:
    """Whether they differ by rounding alone."""
    for i in range(n):
        for j in range(n):
            at = i * stride + j
            if not abs(new[at] - old[at]) <= _SETTLED * (abs(new[at]) + new[j * stride + j]):
                return False
    return True
