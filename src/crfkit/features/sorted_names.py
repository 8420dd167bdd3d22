"""Finds names where kernels are not compiled. A dict of them all would take ten times as long to make."""

import numpy as np

from crfkit.runtime.jit import Array
from crfkit.runtime.memory import select_runs
from crfkit.runtime.names import Names
from crfkit.runtime.rawbytes import MULTIPLIER


def _signatures(names: Names) -> Array:
    """Of each name's length, and its first and last eight bytes."""
    words = np.ndarray(len(names.text) - 7, "<u8", names.text, strides=(1,))
    starts, lengths = names.offsets[:-1], np.diff(names.offsets)
    mask = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64).take(lengths, mode="clip")
    heads, tails = words[starts] & mask, words[starts + (lengths - 8).clip(0)] & mask
    return (heads + lengths.astype(np.uint64)) * np.uint64(MULTIPLIER) + tails


class SortedNames:
    def __init__(self, names: Names) -> None:
        signatures = _signatures(names)
        self._names, self._order = names, np.argsort(signatures)
        self._signatures = signatures[self._order]

    def find(self, names: Names) -> Array:
        wanted = np.unique(_signatures(names))
        runs = np.column_stack([self._signatures.searchsorted(wanted, side) for side in ("left", "right")]).ravel()
        candidates = self._order[select_runs(runs, np.arange(0, len(runs), 2))[1]]
        numbers = dict(zip(self._names.select(candidates).pieces(), candidates.tolist(), strict=True))
        return np.array([numbers.get(name, -1) for name in names.pieces()], np.int32)
