"""Sums and products of probabilities (REAL), of their logarithms (LOG), or with max for the sum (MAX).

An algorithm that is written with these gives marginals quickly, marginals for any scores, and the best labelling.
The REAL pass adds `floor_of` to all that it stores, which exceeds anything lost to underflow. Its values are then
upper bounds, and the floor's share of the whole is the floor times the sum of their derivatives, the exposure.
Where that is not negligible, the LOG pass takes over. An inlined kernel that is given its ring as a constant
is compiled for that ring alone.
"""

import math
from typing import Any

from crfkit.inference.lattice import FACTORS, SCORES
from crfkit.inference.rows import peak
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import Lanes, exp, largest, load, log, maximum, store, total, width

REAL, LOG, MAX = range(3)


@inlined
def zero(ring: int) -> float:
    return 0.0 if ring == REAL else -math.inf


@inlined
def one(ring: int) -> float:
    return 1.0 if ring == REAL else 0.0


@inlined
def transition_kind(ring: int) -> int:
    return FACTORS if ring == REAL else SCORES


@inlined
def floor_of(ring: int, like: Array) -> float:
    """Its square is not denormal, because denormal numbers are slow."""
    return 0.0 if ring != REAL else 1e-18 if like.itemsize == 4 else 1e-150


@inlined
def is_trusted(ring: int, exposure: float, like: Array) -> bool:
    return ring != REAL or exposure * floor_of(ring, like) < (1e-6 if like.itemsize == 4 else 1e-30)


@kernel
def _log_plus(left: Any, right: Any) -> Any:
    top = maximum(left, right)
    return top + log(exp(left - top) + exp(right - top))


@kernel
def _log_total(vector: Any) -> float:
    return largest(vector) + log(total(exp(vector - largest(vector))))


@inlined
def plus(ring: int, left: Any, right: Any) -> Any:
    return left + right if ring == REAL else maximum(left, right) if ring == MAX else _log_plus(left, right)


@inlined
def times(ring: int, left: Any, right: Any) -> Any:
    return left * right if ring == REAL else left + right


@inlined
def add_product(ring: int, base: Any, left: Any, right: Any) -> Any:
    return base + left * right if ring == REAL else plus(ring, base, left + right)


@inlined
def sum_lanes(ring: int, vector: Any) -> float:
    return total(vector) if ring == REAL else largest(vector) if ring == MAX else _log_total(vector)


@inlined
def inverse(ring: int, value: float) -> float:
    return 1 / value if ring == REAL else -value if value > -math.inf else 0.0


@inlined
def from_score(ring: int, score: Any) -> Any:
    """For scores up to 0."""
    return exp(score) if ring == REAL else score


@inlined
def to_score(ring: int, value: float) -> float:
    return math.log(value) if ring == REAL else value


@inlined
def to_probability(ring: int, value: Any) -> Any:
    return value if ring == REAL else exp(value)


@inlined
def rescale(ring: int, array: Array, start: int, count: int, scale: float, lanes: Lanes) -> float:
    """Multiply by `scale` and add the floor. Return the plain sum, which is the exposure of REAL derivatives."""
    floor, mass = floor_of(ring, array), 0.0
    for at in range(start, start + count, width(lanes)):
        scaled = times(ring, load(array, at, lanes), scale) + floor
        store(array, at, scaled)
        mass += total(scaled)
    return mass


@inlined
def normalise(ring: int, array: Array, start: int, count: int, lanes: Lanes) -> float:
    """Add the floor, divide by the largest value, and return that."""
    floor = floor_of(ring, array)
    top = float(peak(array, start, count, lanes)) + floor
    scale = inverse(ring, top)
    for at in range(start, start + count, width(lanes)):
        store(array, at, times(ring, load(array, at, lanes) + floor, scale))
    return top
