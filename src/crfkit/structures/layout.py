"""Which weights a model has, and where its kernels find them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, scatter
from crfkit.structures.support import Support

MAX_LABELS = 5000


class Layout:
    """A frozen dataclass with a `Support` field for each name in TABLES. Weights are compact in that order.

    The first N_ATTRIBUTE_TABLES have the same number of consecutive rows for each attribute.
    """

    TABLES: ClassVar[tuple[str, ...]]
    N_ATTRIBUTE_TABLES: ClassVar[int] = 2

    @property
    def slots(self) -> Array:
        """Where each weight lies in the padded vector."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The length of the padded vector."""
        raise NotImplementedError

    def shapes(self, n_attributes: int) -> list[tuple[int, int]]:
        """How many rows and states each table has."""
        raise NotImplementedError

    @property
    def tables(self) -> tuple[Support, ...]:
        return tuple(getattr(self, name) for name in self.TABLES)

    def with_tables(self, tables: Sequence[Support]) -> Self:
        return replace(self, **dict(zip(self.TABLES, tables, strict=False)))  # type: ignore[type-var]

    def split(self, weights: Array) -> list[Array]:
        """Compact weights, table by table."""
        return np.split(weights, np.cumsum([table.size for table in self.tables[:-1]]))

    def padded(self, weights: Array, dtype: Any) -> Array:
        return scatter(weights, self.slots, self.size, dtype)

    def rows_of(self, attributes: Array) -> list[Array]:
        """For each table, the rows of some attributes, or all its rows if they are not of attributes."""
        return [
            np.add.outer(attributes.astype(np.int64) * n, np.arange(n)).ravel()
            if k < self.N_ATTRIBUTE_TABLES
            else np.arange(n)
            for k, (n, _) in enumerate(self.shapes(1))
        ]

    def selecting(self, rows: Sequence[Array]) -> tuple[Self, Array]:
        """With these rows of each table, in the order given. Also returns the old index of each weight."""
        found = list(map(Support.select, self.tables, rows))
        starts = offsets_of([table.size for table in self.tables])
        indexes = np.concatenate([pairs + start for (_, pairs), start in zip(found, starts, strict=False)])
        return self.with_tables([table for table, _ in found]), indexes

    def keeping(self, kept: Array, n_attributes: int) -> tuple[Self, Array]:
        """With only some weights, and only the attributes that then have any, whose old numbers are also returned."""
        layout = self.with_tables(list(map(Support.keep_pairs, self.tables, self.split(kept))))
        each = [n_rows for n_rows, _ in self.shapes(1)[: self.N_ATTRIBUTE_TABLES]]
        used = np.flatnonzero(sum(np.diff(table.offsets[::n]) for table, n in zip(layout.tables, each, strict=False)))
        return layout.selecting(self.rows_of(used))[0] if len(used) < n_attributes else layout, used


def joined_slots(*parts: Array) -> Array:
    return np.concatenate(parts, dtype=np.uint32, casting="unsafe")
