"""Rows of numbers, and perhaps some text, from a table in a file."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_MISSING = {"", "?", "-", "na", "n/a", "#n/a", "null", "none"}
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
# `float` knows the digits of every script, but not the minus sign, or full-width signs and points.
_SIGNS = str.maketrans("\u2212\uff0d\uff0b\uff0e", "--+.")


class Table(list[tuple[Any, ...]]):
    """As much of a data frame as encoding needs."""

    def __init__(self, rows: Iterable[tuple[Any, ...]], columns: Iterable[Any]) -> None:
        super().__init__(rows)
        self.columns = list(columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        cells = np.array(self[:], object).reshape(self.shape)
        return cells.astype(np.float64) if set(map(type, cells.flat)) <= {float} else cells


def _cell(text: str, delimiter: str) -> float | str:
    if text.casefold() in _MISSING:
        return math.nan
    plain = text if text.isascii() else text.translate(_SIGNS)
    try:
        return float(plain.replace(",", ".") if delimiter != "," and _DECIMAL_COMMA.fullmatch(plain) else plain)
    except ValueError:
        return text


def parse_cells(fields: Sequence[str], delimiter: str) -> tuple[float | str, ...]:
    """Numbers, NaN for what is missing, and text for the rest. A comma that parts no fields may be decimal."""
    try:
        return tuple(map(float, fields))
    except ValueError:
        return tuple(_cell(text, delimiter) for text in fields)
