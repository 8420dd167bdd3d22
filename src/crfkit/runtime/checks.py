"""Checks of numeric parameters."""

import math
from numbers import Integral, Real
from typing import Any


def check_number(name: str, value: Any, lowest: float, *, whole: bool = False, optional: bool = False) -> None:
    if optional and value is None:
        return
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral if whole else Real)
        or not lowest <= float(value) < math.inf
    ):
        raise ValueError(f"{name} must be {'an integer' if whole else 'a finite number'} >= {lowest:g}, not {value!r}")


def check_positive(name: str, value: Any) -> None:
    check_number(name, value, 0)
    if value == 0:
        raise ValueError(f"{name} must be above 0")
