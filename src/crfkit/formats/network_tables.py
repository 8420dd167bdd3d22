"""What a network's file holds, as plain data."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from crfkit.errors import DataError

MAX_STATES = 100_000
MAX_CELLS = 1 << 27
MAX_AXES = 63


class Tables(NamedTuple):
    """Each table has an axis for each variable of its scope. In a directed network, the child comes last."""

    is_directed: bool
    states: dict[Any, Sequence[Any]]
    scopes: list[Sequence[Any]]
    tables: list[Any]


def require_table_fits(shape: Iterable[int], owner: str) -> None:
    shape = list(shape)
    if len(shape) > MAX_AXES or math.prod(shape) > MAX_CELLS:
        raise DataError(f"{owner} would pass the limit of {MAX_CELLS:,} entries or {MAX_AXES} variables")
