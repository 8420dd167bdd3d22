"""What the training data says about the rows of a table of weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.twins import first_twins
from crfkit.runtime.jit import Array


@dataclass(frozen=True)
class Survey:
    """For each row: whether it is to have weights, whose weights it shares, its count and its squared values."""

    wanted: Array
    twins: Array
    counts: Array
    squares: Array
    is_signed: bool = False

    @staticmethod
    def of_counts(counts: Array) -> "Survey":
        """For rows that are not attributes."""
        return Survey(np.ones(len(counts), bool), np.arange(len(counts)), counts, counts)

    @staticmethod
    def of(batch: Batch, kinds: Array, min_count: int, merge_twins: bool) -> "Survey":
        """A row's kind is 0 if it is not wanted. Only rows of one kind can be twins."""
        if not (wanted := kinds > 0).any():
            return Survey(wanted, np.arange(len(wanted)), zeros := np.zeros(len(wanted), np.int8), zeros)
        counts, values = np.bincount(batch.attributes, minlength=len(wanted)), batch.values
        wanted = wanted & (counts >= max(min_count, 1))
        return Survey(
            wanted,
            first_twins(batch, kinds.astype(int) * wanted) if merge_twins else np.arange(len(wanted)),
            counts,
            counts if values is None else np.bincount(batch.attributes, values**2, len(counts)),
            values is not None and bool(wanted[batch.attributes[values < 0]].any()),
        )

    @staticmethod
    def merged(parts: Sequence["Survey"], places: Sequence[Array], n_rows: int) -> "Survey":
        """Of several shards together. Row r of part k is row places[k][r] of the whole."""
        counts, squares = np.zeros((2, n_rows))
        groups, n_groups = np.zeros(n_rows, np.int64), 1
        for part, rows in zip(parts, places, strict=True):
            rows = rows[part.wanted]
            counts[rows] += part.counts[part.wanted]
            squares[rows] += part.squares[part.wanted]
            # Rows stay twins only if they are twins in every shard.
            kinds, own = np.unique(groups[rows] * len(part.twins) + part.twins[part.wanted], return_inverse=True)
            groups[rows], n_groups = n_groups + own, n_groups + len(kinds)
        firsts = np.full(n_groups, n_rows)
        np.minimum.at(firsts, groups, np.arange(n_rows))
        return Survey(groups > 0, firsts[groups], counts, squares, any(part.is_signed for part in parts))

    @cached_property
    def copies(self) -> Array:
        return np.bincount(self.twins, minlength=len(self.twins))

    @property
    def chosen(self) -> Array:
        """The rows that get weights of their own."""
        return self.wanted & (self.copies > 0)

    @property
    def units(self) -> Array:
        return np.sqrt(self.copies / np.maximum(self.squares / self.counts.clip(1), 1))
