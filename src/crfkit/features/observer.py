"""Tokens as observations of variables, each categorical or Gaussian, for the models that generate them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.inputs import Inputs
from crfkit.features.items import MISSING
from crfkit.features.series import column_numbers
from crfkit.features.shard import Chunk, Shard, joined
from crfkit.features.transforms import shape
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, owners, require_memory
from crfkit.runtime.names import Names

ABSENT = "(absent)"


class Categorical(NamedTuple):
    """Read from a column, its values are that column's. Read from attributes, they are those attributes' names.

    Words also have signatures among their values, which stand for the words that are not there.
    """

    name: str
    column: int
    values: list[Any]
    are_words: bool = False


class Gaussian(NamedTuple):
    name: str
    column: int
    centre: float
    scale: float


class Observations(NamedTuple):
    """Categories are numbered through all variables. `numbers` has a standardised row for each Gaussian, with NaN
    where it is missing."""

    categories: Batch
    numbers: Array

    def moments(self) -> Array:
        """For each token: the numbers, their squares, and whether each is there."""
        numbers = np.nan_to_num(self.numbers)
        return np.vstack([numbers, numbers * numbers, ~np.isnan(self.numbers)]).T


def signatures(word: str) -> Iterator[str]:
    """From the most telling to the least."""
    yield from (f"(unknown {shape(word)} {word[-size:].lower()})" for size in (3, 2, 1) if len(word) > size)
    yield from (f"(unknown {shape(word)})", "(unknown)")


def distinct(column: Any) -> tuple[list[Any], Array]:
    """Values that include those of the column, and each token's place among them."""
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "biuf":
        numbers: dict[Any, int] = defaultdict(count().__next__)
        places = np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))
        return [each.item() if isinstance(each, np.generic) else each for each in numbers], places
    if (
        column.dtype.kind in "iu"
        and len(column)
        and (low := int(column.min())) + len(column) > (high := int(column.max()))
    ):
        return list(range(low, high + 1)), column - low
    values, places = np.unique(column, return_inverse=True)
    return values.tolist(), places


def as_column(sequence: Any) -> Any:
    """A sequence of single numbers as an array of one column."""
    if type(sequence) is list and isinstance(next((each for each in sequence if each is not None), None), Real):
        sequence = np.array([np.nan if each is None else each for each in sequence])
    elif hasattr(sequence, "to_frame") and sequence.dtype.kind in "biuf":
        sequence = sequence.to_numpy()
    return (
        sequence[:, None]
        if isinstance(sequence, np.ndarray) and sequence.ndim == 1 and sequence.dtype.kind in "biuf"
        else sequence
    )


@dataclass(frozen=True)
class Observer:
    """A category that training never saw is a missing observation, unless it is a word with a signature."""

    reads_columns: bool
    categoricals: tuple[Categorical, ...]
    gaussians: tuple[Gaussian, ...]

    @property
    def variables(self) -> list[Any]:
        return [*self.categoricals, *self.gaussians]

    @cached_property
    def offsets(self) -> Array:
        """Where each variable's categories start."""
        return offsets_of([len(each.values) for each in self.categoricals])

    @cached_property
    def names(self) -> Names:
        """Of the attributes: the categories, and then the columns of `Observations.moments`."""
        categories = [
            f"{each.name}:{value}" if self.reads_columns else value
            for each in self.categoricals
            for value in each.values
        ]
        return Names.of(
            categories + [f"{each.name}{end}" for end in ("", " squared", " observed") for each in self.gaussians]
        )

    @cached_property
    def _numberings(self) -> list[dict[Any, int]]:
        return [
            dict(zip(each.values, count(start)))
            for each, start in zip(self.categoricals, self.offsets.tolist(), strict=False)
        ]

    def number_of(self, variable: int, value: Any) -> int:
        numbers = self._numberings[variable]
        if value in numbers or not (self.categoricals[variable].are_words and isinstance(value, str)):
            return numbers.get(value, -1)
        return next((numbers[each] for each in signatures(value) if each in numbers), -1)

    def _standardised(self, numbers: Array) -> Array:
        for row, gaussian in zip(numbers, self.gaussians, strict=True):
            row -= gaussian.centre
            row /= gaussian.scale
        return numbers

    def of_columns(self, columns: Sequence[Any], chunk: Chunk) -> Observations:
        n_tokens = int(chunk.offsets[-1])
        codes, numbers = (
            np.empty((n_tokens, len(self.categoricals)), np.int32),
            np.empty((len(self.gaussians), n_tokens)),
        )
        for k, variable in enumerate(self.categoricals):
            values, places = distinct(columns[variable.column])
            codes[:, k] = np.array([self.number_of(k, value) for value in values], np.int32).take(places)
        for row, gaussian in zip(numbers, self.gaussians, strict=True):
            row[:] = column_numbers(columns[gaussian.column], gaussian.name, chunk)
        batch = Batch(chunk.offsets, np.arange(n_tokens + 1) * codes.shape[1], codes.ravel())
        return Observations(
            batch.keep_entries(codes.ravel() >= 0) if codes.min(initial=0) < 0 else batch, self._standardised(numbers)
        )

    @cached_property
    def _inputs(self) -> Inputs:
        """The categories, the Gaussians, and the marks that each Gaussian and each categorical is missing."""
        marks = [f"{each.name}:{MISSING}" for each in list[Any]([*self.gaussians, *self.categoricals])]
        return Inputs(
            Names.of(
                [
                    *(value for each in self.categoricals for value in each.values),
                    *(each.name for each in self.gaussians),
                    *marks,
                ]
            )
        )

    def of_attributes(self, shard: Shard) -> Observations:
        batch, n, d = self._inputs.of(shard), int(self.offsets[-1]), len(self.gaussians)
        batch = batch if batch.values is None else batch.keep_entries(batch.values != 0)
        tokens, ids = owners(batch.token_offsets), batch.attributes
        optional = np.flatnonzero([each.values[-1] == f"{each.name}:{ABSENT}" for each in self.categoricals])
        require_memory(
            batch.n_tokens * (40.0 * d + 9 * len(self.categoricals)), f"{d + len(self.categoricals):,} variables"
        )
        numbers, is_absent = np.zeros((batch.n_tokens, d)), np.ones((batch.n_tokens, len(self.categoricals) + 1), bool)
        own = (n <= ids) & (ids < n + 2 * d)
        np.add.at(
            numbers,
            (tokens[own], (ids[own] - n) % max(d, 1)),
            np.where(ids[own] < n + d, batch.values_or_ones()[own], np.nan),
        )
        is_absent[
            tokens,
            np.concatenate([owners(self.offsets), [-1] * 2 * d, np.arange(len(self.categoricals))]).astype(int)[ids],
        ] = False
        holders, variables = np.nonzero(is_absent[:, optional])
        absences = Batch(
            batch.example_offsets,
            holders.searchsorted(np.arange(batch.n_tokens + 1)),
            (self.offsets[optional[variables] + 1] - 1).astype(np.int32),
        )
        given = batch.keep_entries(ids < n)
        parts = [
            Shard(each, Names.of([]))
            for each in (Batch(given.example_offsets, given.token_offsets, given.attributes), absences)
        ]
        return Observations(joined(parts).batch, self._standardised(numbers.T.copy()))

    def shard(self, observations: Observations) -> Shard:
        """The same as attributes, whose weights can be the log probabilities."""
        batch, moments = observations.categories, observations.moments()
        columns = np.tile(np.arange(moments.shape[1], dtype=np.int32) + int(self.offsets[-1]), len(moments))
        dense = Batch(batch.example_offsets, np.arange(len(moments) + 1) * moments.shape[1], columns, moments.ravel())
        both = joined([Shard(each, Names.of([])) for each in (batch, dense)[: 1 + bool(self.gaussians)]])
        return Shard(both.batch, self.names).trimmed()

    def to_json(self) -> dict[str, Any]:
        return {"reads_columns": self.reads_columns, "categoricals": self.categoricals, "gaussians": self.gaussians}

    @staticmethod
    def from_json(data: dict[str, Any], n_columns: int) -> "Observer":
        categoricals = tuple(
            Categorical(str(name), int(column), list(values), bool(words))
            for name, column, values, words in data["categoricals"]
        )
        gaussians = tuple(
            Gaussian(str(name), int(column), float(centre), float(scale))
            for name, column, centre, scale in data["gaussians"]
        )
        observer = Observer(bool(data["reads_columns"]), categoricals, gaussians)
        fits = not observer.reads_columns or all(0 <= each.column < n_columns for each in observer.variables)
        if not (fits and all(each.values for each in categoricals) and all(each.scale > 0 for each in gaussians)):
            raise ValueError("its variables are malformed")
        return observer
