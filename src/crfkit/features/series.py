"""Numeric series: columns that are standardised, lagged and binned, by figures that the model stores."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.arrays import dense_entries, ordered_columns
from crfkit.features.batch import MAX_VALUE, Batch
from crfkit.features.items import MISSING, check_values, is_missing
from crfkit.features.rules import MAX_OFFSET
from crfkit.features.shard import Chunk, Shard, joined
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, owners
from crfkit.runtime.names import Names

MAX_BINS = 1000
_FEW_CATEGORIES = 10


@dataclass(frozen=True)
class NumericFeatures:
    """How arrays and data frames become features. Tokens also get a bias, and a column of text holds categories.

    Parameters
    ----------
    standardize : bool
        Subtract each column's mean and divide by its standard deviation. Columns of 0 and 1 stay as they are.
    lags : list of int
        Add each column's value this many steps earlier, or if negative, later. Past either end it counts as 0.
    bins : int
        Add which of this many equally full ranges each value is in.
    missing : bool
        Accept NaN and None. Such a value counts as 0 after standardising, and adds an attribute of its own.
    """

    standardize: bool = True
    lags: Sequence[int] = ()
    bins: int = 0
    missing: bool = False

    def __post_init__(self) -> None:
        lags: Any = [self.lags] if isinstance(self.lags, Integral) else list(self.lags)
        if not all(isinstance(lag, Integral) and 0 < abs(int(lag)) <= MAX_OFFSET for lag in lags):
            raise ValueError(
                f"lags must be integers other than 0, from -{MAX_OFFSET} to {MAX_OFFSET}, not {self.lags!r}"
            )
        check_number("bins", self.bins, 0, whole=True)
        if self.bins > MAX_BINS:
            raise ValueError(f"bins must be at most {MAX_BINS:,}, not {self.bins!r}")
        vars(self).update(
            standardize=bool(self.standardize),
            lags=tuple(dict.fromkeys(map(int, lags))),
            bins=int(self.bins),
            missing=bool(self.missing),
        )


class Column(NamedTuple):
    name: str
    is_text: bool = False
    centre: float = 0.0
    scale: float = 1.0
    edges: Sequence[float] = ()


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_)


def cells_of(chunk: Chunk, n_columns: int, names: tuple[str, ...] | None) -> Array:
    parts = [(each, number) for each, number in zip(chunk.sequences, chunk.numbers, strict=True) if np.shape(each)[0]]
    for each, number in parts:
        if hasattr(each, "tocsr"):
            raise DataTypeError(f"sequence {number} is sparse, and numeric features need dense arrays or data frames")
    return np.concatenate([ordered_columns(*part, n_columns, names) for part in parts] or [np.zeros((0, n_columns))])


def column_numbers(cells: Array, name: str, chunk: Chunk) -> Array:
    """With NaN for what is missing."""
    if cells.dtype.kind not in "biuf":
        for token, value in enumerate(cells):
            if not (_is_number(value) or is_missing(value)):
                raise DataTypeError(f"{chunk.place(token)}: column {name} holds {value!r:.40}, not a number")
        cells = np.array([np.nan if is_missing(value) else value for value in cells])
    values = cells.astype(np.float64)
    if not np.abs(values).max(initial=0) <= MAX_VALUE:
        check_values(np.where(np.isnan(values), 0, values), lambda token: f"{chunk.place(token)}: column {name}")
    return values


def _fitted_column(name: str, cells: Array, options: NumericFeatures, chunk: Chunk) -> Column:
    if cells.dtype.kind not in "biuf":
        given = [value for value in cells if not is_missing(value)]
        if 2 * sum(isinstance(value, str) for value in given) > len(given):
            if len(given) >= 2 * _FEW_CATEGORIES and 2 * len(set(given)) > len(given):
                example = next(value for value in given if isinstance(value, str))
                raise DataError(
                    f"column {name} holds text, such as {example!r:.40}, that is different in most rows. If these are "
                    "numbers, write them without units or thousands separators; otherwise leave it out, with --columns"
                )
            return Column(name, is_text=True)
    values = column_numbers(cells, name, chunk)
    values = values[~np.isnan(values)]
    if ((values == 0) | (values == 1)).all():
        return Column(name)
    edges = (
        np.unique(np.quantile(values, np.arange(1, options.bins) / options.bins)).tolist() if options.bins > 1 else []
    )
    spread = float(values.std()) if np.ptp(values) else abs(float(values[0]))
    return Column(name, False, *((float(values.mean()), spread or 1.0) if options.standardize else (0.0, 1.0)), edges)


def is_badly_scaled(chunk: Chunk, n_columns: int, names: tuple[str, ...] | None) -> bool:
    """Whether dense numbers lie so that one penalty and one step size cannot suit them all."""
    if any(hasattr(each, "tocsr") for each in chunk.sequences):
        return False
    cells = cells_of(chunk, n_columns, names)
    if cells.dtype.kind == "O" and all(map(_is_number, cells.flat)):
        cells = cells.astype(np.float64)
    if cells.dtype.kind not in "iuf" or not np.abs(cells).max(initial=0).item() <= MAX_VALUE:
        return False
    # A column that is mostly 0 is judged by the size of its other values.
    counts, spreads = np.count_nonzero(cells, axis=0), cells.std(axis=0, dtype=np.float64)
    varies = np.ptp(cells, axis=0) > 0
    sizes = np.sqrt(np.square(cells, dtype=np.float64).sum(axis=0)[varies] / counts[varies])
    is_offset = (sizes > 30 * spreads[varies]) & np.any((cells != 0) & (cells != 1), axis=0, keepdims=True)[0, varies]
    return bool(len(sizes) and (sizes.max() > min(1e3, 300 * sizes.min()) or sizes.max() < 1e-2 or is_offset.any()))


@dataclass(frozen=True)
class Series:
    options: NumericFeatures
    columns: tuple[Column, ...]

    @staticmethod
    def fitted(options: NumericFeatures, chunk: Chunk, n_columns: int, names: tuple[str, ...] | None) -> "Series":
        cells = cells_of(chunk, n_columns, names)
        return Series(
            options,
            tuple(_fitted_column(names[k] if names else str(k), cells[:, k], options, chunk) for k in range(n_columns)),
        )

    def refitted(self, cells: Array) -> "Series":
        """To other rows. An error counts them as one sequence."""
        chunk, pairs = Chunk([cells], [0], offsets_of([len(cells)])), zip(self.columns, cells.T, strict=True)
        return Series(self.options, tuple(_fitted_column(each.name, own, self.options, chunk) for each, own in pairs))

    def to_json(self) -> dict[str, Any]:
        return {"options": asdict(self.options), "columns": self.columns}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Series":
        columns = [
            Column(str(name), bool(text), float(centre), float(scale), list(map(float, edges)))
            for name, text, centre, scale, edges in data["columns"]
        ]
        return Series(NumericFeatures(**data["options"]), tuple(columns))

    def encode(self, chunk: Chunk, names: tuple[str, ...] | None) -> Shard:
        cells, sequences = cells_of(chunk, len(self.columns), names), owners(chunk.offsets)
        tokens, indicators = np.arange(len(cells)), list[Shard]()
        dense, dense_names = [np.ones(len(cells))], ["bias"]
        for column, given in zip(self.columns, cells.T, strict=True):
            if column.is_text:
                absent = np.array(list(map(is_missing, given)), bool)
                texts = [f"{value:g}" if _is_number(value) else str(value) for value in given]
                kinds, ids = np.unique(np.array(texts, object), return_inverse=True)
            else:
                values = column_numbers(given, column.name, chunk)
                absent, ids = np.isnan(values), np.searchsorted(column.edges, values)
                kinds = np.array([f"bin {k}" for k in range(len(column.edges) + 1 if column.edges else 0)])
                values = np.where(absent, 0, (values - column.centre) / column.scale)
                check_values(
                    values, lambda token, name=column.name: f"{chunk.place(token)}: column {name}, standardised,"
                )
                for lag in (0, *self.options.lags):
                    source = (tokens - lag).clip(0, max(len(tokens) - 1, 0))
                    dense.append(
                        values[source] * ((source == tokens - lag) & (sequences[source] == sequences))
                        if lag
                        else values
                    )
                    dense_names.append(f"{column.name}:lag {lag}" if lag else column.name)
            if absent.any() and not self.options.missing:
                raise DataError(
                    f"{chunk.place(int(absent.argmax()))}: column {column.name} has no value; "
                    "to accept that, train with NumericFeatures(missing=True), or --missing"
                )
            if (has_entry := absent | bool(len(kinds))).any():
                attributes = np.where(absent, len(kinds), ids)[has_entry].astype(np.int32)
                own = Names.of([f"{column.name}:{kind}" for kind in (*kinds.tolist(), MISSING)])
                indicators.append(Shard(Batch(chunk.offsets, offsets_of(has_entry), attributes), own))
        offsets, attributes, values = dense_entries(np.column_stack(dense))
        return joined([Shard(Batch(chunk.offsets, offsets, attributes, values), Names.of(dense_names)), *indicators])
