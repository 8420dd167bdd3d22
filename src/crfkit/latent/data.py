"""Users' data as checked arrays: a table of rows, or series of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.arrays import column_names
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of

# Sums of squares must not overflow.
_LARGEST = 1e100
_CELLS_AT_ONCE = 1 << 21


def numbers(given: Any, name: str) -> Array:
    try:
        if (array := np.asarray(_plain(given))).dtype.kind not in "cmM":
            return np.asarray(array, np.float64, order="C")
    except (TypeError, ValueError):
        pass
    for column, values in given.items() if hasattr(given, "columns") and hasattr(given, "items") else ():
        numbers(values, f"the column {column!r} of {name}")
    raise DataTypeError(f"{name} must hold real numbers" + ", in rows of equal length" * (not hasattr(given, "dtype")))


def _plain(given: Any) -> Any:
    """Dense, and with NaN for what is missing."""
    if isinstance(given, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(given), np.nan, given.data)
    if hasattr(given, "isna"):
        return given.to_numpy(na_value=np.nan)
    return given.toarray() if hasattr(given, "toarray") else given


def names_of(X: Any) -> tuple[str, ...]:
    """Of the columns of a data frame, or of the first in a list. Other data has none."""
    return column_names(X[0] if isinstance(X, list | tuple) and X else X) or ()


def check_names(X: Any, names: tuple[str, ...], name: str = "X") -> None:
    """Answers are arrays in the model's order, so a frame in another order is refused and not rearranged."""
    for at, (given, wanted) in enumerate(zip(column_names(X) or (), names, strict=False)):
        if given != wanted:
            raise DataError(f"column {at} of {name} is {given!r}, where {wanted!r} is expected")


def table(X: Any, n_columns: int | None, *, missing: bool = False, binary: bool = False, name: str = "X") -> Array:
    """NaN is a missing value, where those are allowed."""
    rows = numbers(X, name)
    if rows.ndim != 2 or not rows.size:
        raise DataError(f"{name} must have rows and columns, at least one of each, not the shape {rows.shape}")
    if n_columns not in (None, rows.shape[1]):
        raise DataError(f"{name} has {rows.shape[1]} columns, and the model has {n_columns}")
    is_good = (rows == 0) | (rows == 1) if binary else np.abs(rows) <= _LARGEST
    if not is_good.all():
        for row, column in np.argwhere(~(is_good | (np.isnan(rows) & missing)))[:1]:
            rule = "values must be 0 or 1" if binary else f"values must be within ±{_LARGEST:g}"
            rule = "no value may be missing here" if np.isnan(rows[row, column]) else rule
            raise DataError(f"{name} has {rows[row, column]:g} at row {row}, column {column}; {rule}")
    return rows


class Series(NamedTuple):
    """Series end to end. `form` is how they were given: "one", "stack" or "list"."""

    rows: Array
    offsets: Array
    form: str

    @classmethod
    def of(cls, X: Any, n_columns: int | None, *, missing: bool = False, names: tuple[str, ...] = ()) -> "Series":
        check_names(X, names := names or names_of(X))
        is_list = isinstance(X, list | tuple) and len(X) > 0 and numbers(X[0], "series 0").ndim == 2
        X = X if is_list else numbers(X, "X (one series, or a list of series of steps by columns)")
        if not is_list and (X.ndim != 3 or not len(X)):
            rows = table(X[:, None] if X.ndim == 1 else X, n_columns, missing=missing)
            return cls(rows, np.array([0, len(rows)]), "one")
        parts = []
        for number, each in enumerate(X):
            check_names(each, names, f"series {number}")
            parts.append(table(each, n_columns, missing=missing, name=f"series {number}"))
            n_columns = parts[0].shape[1]
        return cls(np.concatenate(parts), offsets_of(list(map(len, parts))), "list" if is_list else "stack")

    def split(self, by_step: Array) -> list[Array]:
        return np.split(by_step, self.offsets[1:-1])

    def shaped(self, by_step: Array) -> Any:
        """In the form in which the series were given."""
        if self.form == "stack":
            return by_step.reshape(len(self.offsets) - 1, -1, *by_step.shape[1:])
        return by_step if self.form == "one" else self.split(by_step)

    def place(self, step: int) -> str:
        number = self.offsets.searchsorted(step, "right") - 1
        return f"step {step - self.offsets[number]}" + f" of series {number}" * (self.form != "one")


def location_and_scale(rows: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation. A constant column borrows the largest deviation, or 1."""
    for column in np.flatnonzero(np.isnan(rows).all(axis=0))[:1]:
        raise DataError(f"column {column} has no values to learn from")
    centre, scale = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)
    varies = (np.nanmax(rows, axis=0) > np.nanmin(rows, axis=0)) & (scale > 1 / _LARGEST)
    return centre, np.where(varies, scale, scale[varies].max() if varies.any() else 1.0)


def patterns(rows: Array) -> Iterator[tuple[Array, Array]]:
    """Each set of columns that are present together, as a mask, and the numbers of the rows that have just those."""
    is_seen = ~np.isnan(rows)
    if is_seen.all():
        yield is_seen[0], np.arange(len(rows))
        return
    packed = np.packbits(is_seen, axis=1)
    _, kinds, counts = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True, return_counts=True)
    for group in np.split(kinds.argsort(kind="stable"), counts.cumsum()[:-1]):
        yield is_seen[group[0]], group


def batches(rows: Array, cells_per_row: int) -> list[Array]:
    """Few enough rows at a time to keep working arrays small."""
    size = 1 + _CELLS_AT_ONCE // cells_per_row
    return [rows[first : first + size] for first in range(0, len(rows), size)]
