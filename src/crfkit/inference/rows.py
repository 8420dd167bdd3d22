"""Operations on rows of scores or probabilities.

A row holds one number per label, padded to `stride`, a multiple of the vector width. Padding is -inf among
scores and 0 among probabilities.
"""

import math
from typing import Any

import numpy as np

from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import Lanes, exp, largest, load, log, maximum, splat, store, total, width


@inlined
def fill(array: Array, start: int, count: int, value: float, lanes: Lanes) -> None:
    for at in range(start, start + count, width(lanes)):
        store(array, at, splat(array, value, lanes))


@inlined
def copy(source: Array, start: int, count: int, target: Array, to: int, lanes: Lanes) -> None:
    for k in range(0, count, width(lanes)):
        store(target, to + k, load(source, start + k, lanes))


@inlined
def add_scaled(source: Array, start: int, count: int, scale: float, target: Array, to: int, lanes: Lanes) -> None:
    for k in range(0, count, width(lanes)):
        store(target, to + k, load(target, to + k, lanes) + load(source, start + k, lanes) * scale)


@inlined
def multiply(array: Array, start: int, count: int, scale: float, lanes: Lanes) -> None:
    for at in range(start, start + count, width(lanes)):
        store(array, at, load(array, at, lanes) * scale)


@inlined
def peak(array: Array, start: int, count: int, lanes: Lanes) -> float:
    best = load(array, start, lanes)
    for at in range(start + width(lanes), start + count, width(lanes)):
        best = maximum(best, load(array, at, lanes))
    return largest(best)


@inlined
def centre(array: Array, start: int, count: int, lanes: Lanes) -> float:
    """Subtract the largest of some scores from all of them, and return it."""
    top = peak(array, start, count, lanes)
    if top > -math.inf:
        for at in range(start, start + count, width(lanes)):
            store(array, at, load(array, at, lanes) - top)
    return top


@kernel
def centre_rows(scores: Array, start: int, n_rows: int, stride: int, lanes: Lanes) -> float:
    removed = 0.0
    for row in range(n_rows):
        removed += float(centre(scores, start + row * stride, stride, lanes))
    return removed


@kernel
def adjust_rows(scores: Array, table: Array, rows: Array, stride: int, lanes: Lanes) -> float:
    """Add table[rows[k]] to row k, and centre again."""
    for row in range(len(rows)):
        chosen = np.uint64(rows[row])
        for label in range(table.shape[1]):
            scores[np.uint64(row * stride + label)] += table[chosen, np.uint64(label)]
    return centre_rows(scores, 0, len(rows), stride, lanes)


@kernel
def copy_probabilities(rows: Array, start: int, stride: int, target: Array) -> None:
    """Fill a two-dimensional array. What is left of a floor reads as 0, so that what is forbidden has none."""
    for row in range(len(target)):
        for label in range(target.shape[1]):
            probability = rows[start + row * stride + label]
            target[row, label] = min(probability, 1.0) if probability > 1e-100 else 0.0


@inlined
def exponentiate(array: Array, start: int, count: int, to: int, lanes: Lanes) -> float:
    """Write exp(score - largest score) at `to`, and return the largest score."""
    top = peak(array, start, count, lanes)
    for k in range(0, count, width(lanes)):
        store(array, to + k, exp(load(array, start + k, lanes) - top))
    return top


@inlined
def max_plus(row: Array, start: int, matrices: Array, column: int, count: int, stride: int, lanes: Lanes) -> Any:
    """One vector of max_i (row[i] + matrix[i, :]). `count` is even, so that two chains can overlap."""
    even = odd = splat(matrices, -math.inf, lanes)
    for i in range(0, count, 2):
        even = maximum(even, load(matrices, column + i * stride, lanes) + row[np.uint64(start + i)])
        odd = maximum(odd, load(matrices, column + (i + 1) * stride, lanes) + row[np.uint64(start + i + 1)])
    return maximum(even, odd)


@inlined
def row_times(row: Array, start: int, matrices: Array, column: int, count: int, stride: int, lanes: Lanes) -> Any:
    """One vector of row @ matrix. `count` is even, so that two chains of additions can overlap."""
    even = odd = splat(matrices, 0, lanes)
    for i in range(0, count, 2):
        even = even + load(matrices, column + i * stride, lanes) * row[np.uint64(start + i)]
        odd = odd + load(matrices, column + (i + 1) * stride, lanes) * row[np.uint64(start + i + 1)]
    return even + odd


@kernel
def log_times(row: Array, start: int, matrices: Array, column: int, count: int, stride: int, lanes: Lanes) -> Any:
    """One vector of log sum_i exp(row[i] + matrix[i, :])."""
    top, mass = max_plus(row, start, matrices, column, count, stride, lanes), splat(matrices, 0, lanes)
    for i in range(count):
        mass = mass + exp(load(matrices, column + i * stride, lanes) + row[start + i] - top)
    return top + log(mass)


@inlined
def softmax(array: Array, start: int, count: int, lanes: Lanes) -> float:
    """Turn scores into probabilities, and return their log-sum-exp."""
    top, mass = exponentiate(array, start, count, start, lanes), 0.0
    for at in range(start, start + count, width(lanes)):
        mass += float(total(load(array, at, lanes)))
    if mass == 0:
        return -math.inf
    multiply(array, start, count, 1 / mass, lanes)
    return top + math.log(mass)
