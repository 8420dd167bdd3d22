"""SIMD vectors for kernels. These bodies run uncompiled; `simd_lowering` has their machine code.

A vector has the float type of the array that it was loaded from. It supports +, -, * and / with another
vector, or with a scalar on the right. `maximum`, `exp` and `log` also take scalars. Arrays are flat and contiguous.
An array of uint16 holds bfloat16 numbers, the upper halves of float32, and is loaded and stored as float32.
"""

from typing import Any

import numpy as np

from crfkit.runtime.jit import Array

Vector = Any

# A tuple of length k stands for 2, 4, 8, 16, 24, ... lanes: a tuple's length is known at compile time.
Lanes = tuple[int, ...]


def stride_for(n_labels: int) -> int:
    """The padded length of a row. Each vector width is compiled separately, so there are few."""
    # Rows that lie a power of two apart would compete for a few sets of the cache.
    multiple = 32 if n_labels <= 192 else 48
    return next((size for size in (8, 16, 24, 32, 48) if n_labels <= size), -(-n_labels // multiple) * multiple)


def lanes_for(stride: int, dtype: Any) -> Lanes:
    """The widest vector of at most 256 bytes that divides a row."""
    return lanes_of(
        max(
            size
            for size in (2, 4, 8, 16, 24, 32, 48, 64)
            if stride % size == 0 and size * np.dtype(dtype).itemsize <= 256
        )
    )


def lanes_of(count: int) -> Lanes:
    return (0,) * (count // 8 + 2 if count >= 8 else count // 2)


def width(lanes: Lanes) -> int:
    return 8 * len(lanes) - 16 if len(lanes) > 2 else 2 * len(lanes)


def load(array: Array, index: int, lanes: Lanes) -> Vector:
    vector = array[index : index + width(lanes)].reshape(width(lanes)).copy()
    return (vector.astype(np.uint32) << 16).view(np.float32) if array.dtype == np.uint16 else vector


def store(array: Array, index: int, vector: Vector) -> None:
    if array.dtype == np.uint16:
        vector = (vector.astype(np.float32).view(np.uint32) + 0x8000) >> 16
    array[index : index + len(vector)] = vector


def splat(like: Array, value: float, lanes: Lanes) -> Vector:
    """`value` in every lane, in the float type of `like`."""
    return np.full(width(lanes), value, like.dtype)


def maximum(left: Vector, right: Vector) -> Vector:
    """Where `left` is NaN, it gives `right`."""
    return np.fmax(left, right)


def where_positive(test: Vector, chosen: Vector, otherwise: Vector) -> Vector:
    """`chosen` and `otherwise` may be scalars."""
    return np.array(np.where(test > 0, chosen, otherwise), test.dtype)


def total(vector: Vector) -> float:
    return vector.sum()


def largest(vector: Vector) -> float:
    return vector.max()


def find(vector: Vector, value: float) -> int:
    """The first lane that equals `value`; there must be one."""
    return int((vector == value).argmax())


def exp(vector: Vector) -> Vector:
    """For arguments up to 0. NaN, as from -inf minus -inf, gives 0; so may a result near underflow."""
    return np.nan_to_num(np.exp(vector))


def log(vector: Vector) -> Vector:
    """For 0, which gives -inf, and for positive numbers that are not denormal."""
    return np.log(vector)


def prefetch(array: Array, index: int) -> None:
    """Start fetching an element into the cache. The index may be out of range."""
