"""Arrays laid out for SIMD loads, and the offset arrays that describe ragged data."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from crfkit.runtime.jit import Array

CACHE_LINE = 64


def aligned_zeros(size: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + n_bytes].view(dtype)


def scatter(values: Array, indexes: Array, size: int, dtype: Any) -> Array:
    result = aligned_zeros(size, dtype)
    result[indexes] = values
    return result


def physical_memory() -> float:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else np.inf


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse before allocating: systems that overcommit would kill the process later instead."""
    if n_bytes > (total := physical_memory()):
        raise MemoryError(f"{purpose} need about {n_bytes / 1e9:,.1f} GB, and this machine has {total / 1e9:,.1f} GB")


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def offsets_of(lengths: Sequence[int] | Array) -> Array:
    """Where each of some consecutive runs starts, followed by where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def join_offsets(parts: Sequence[Array]) -> Array:
    return offsets_of(np.concatenate([np.diff(part) for part in parts]))


def owners(offsets: Array) -> Array:
    """For each element, the number of the run that it is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def select_runs(offsets: Array, chosen: Array) -> tuple[Array, Array]:
    """The offsets of the chosen runs when laid end to end, and the indexes of their elements."""
    starts = offsets[chosen]
    lengths = offsets[chosen + 1] - starts
    selected = offsets_of(lengths)
    return selected, np.repeat(starts - selected[:-1], lengths) + np.arange(selected[-1])


def balanced_ranges(offsets: Array, count: int) -> list[tuple[int, int]]:
    """At most `count` ranges of consecutive runs, with about equally many elements in each."""
    inner = np.searchsorted((offsets[:-1] + offsets[1:]) / 2, np.linspace(0, offsets[-1], count + 1)[1:-1])
    cuts = sorted({0, *inner.tolist(), len(offsets) - 1})
    return list(itertools.pairwise(cuts))
