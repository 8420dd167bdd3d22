"""Which weights a model has, and where its kernels find them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from crfkit.runtime.jit import Array
from crfkit.runtime.memory import scatter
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

    def keeping(self, kept: Array, n_attributes: int) -> tuple[Self, Array]:
        """With only some weights, and only the attributes that then have any, whose old numbers are also returned."""
        tables = list(map(Support.keep_pairs, self.tables, self.split(kept)))
        each = [n_rows for n_rows, _ in self.shapes(1)[: self.N_ATTRIBUTE_TABLES]]
        used = np.flatnonzero(sum(np.diff(table.offsets[::n]) for table, n in zip(tables, each, strict=False)))
        for k, n in enumerate(each if len(used) < n_attributes else ()):
            tables[k] = tables[k].select((used[:, None] * n + np.arange(n)).ravel())[0]
        return self.with_tables(tables), used


def joined_slots(*parts: Array) -> Array:
    return np.concatenate(parts, dtype=np.uint32, casting="unsafe")
