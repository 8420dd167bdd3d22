"""Rows of numbers as dicts, made at compiled speed."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.pyobjects import clear_error, list_item, set_float


def _fill(dicts: int, keys: int, rows: Array) -> bool:
    for row in range(len(rows)):
        target = list_item(dicts, row)
        for column in range(rows.shape[1]):
            if not set_float(target, list_item(keys, column), rows[row, column]):
                return not clear_error(0)
    return True


_fill_holding_the_gil = kernel(_fill, nogil=False)


def dicts_of(keys: Sequence[Any], rows: Array) -> list[dict[Any, float]]:
    """`rows` is contiguous, and has a column for each key."""
    keys, dicts = list(keys), list(map(dict.copy, repeat(dict.fromkeys(keys, 0.0), len(rows))))
    if not _fill_holding_the_gil(id(dicts), id(keys), rows):
        raise MemoryError
    return dicts
