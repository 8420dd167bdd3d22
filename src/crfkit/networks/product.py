"""A network without its names: a product of tables over numbered variables, and evidence about them."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, select_runs

UNOBSERVED = -1


class Evidence(NamedTuple):
    """`states` has an int32 for each variable. `scores` has the log likelihoods of those with soft evidence."""

    states: Array
    scores: dict[int, Array]

    def on(self, kept: Array) -> "Evidence":
        """For some of the variables, in rising order."""
        soft = np.flatnonzero(np.isin(kept, list(self.scores))).tolist() if self.scores else []
        return Evidence(self.states[kept], {at: self.scores[kept[at]] for at in soft})

    def is_given(self) -> Array:
        given = self.states != UNOBSERVED
        given[list(self.scores)] = True
        return given


class Product(NamedTuple):
    """Table f, in C order, has an axis for each of variables[offsets[f]:offsets[f + 1]]."""

    cardinalities: Array
    offsets: Array
    variables: Array
    tables: Sequence[Array]

    @classmethod
    def of(cls, cardinalities: Sequence[int], scopes: Sequence[Sequence[int]], tables: Sequence[Array]) -> "Product":
        variables = np.fromiter(chain.from_iterable(scopes), np.int64)
        return cls(np.array(cardinalities, np.int64), offsets_of(list(map(len, scopes))), variables, tables)

    def select(self, kept: Array, factors: Array) -> "Product":
        """Some variables, in rising order, and some factors that have no others."""
        offsets, links = select_runs(self.offsets, factors)
        tables = [self.tables[factor] for factor in factors.tolist()]
        return Product(self.cardinalities[kept], offsets, kept.searchsorted(self.variables[links]), tables)

    def with_ones(self, scope: Array) -> "Product":
        """With a last factor that changes nothing, and whose marginal is the joint one of `scope`."""
        offsets, tables = np.append(self.offsets, self.offsets[-1] + len(scope)), [*self.tables]
        tables.append(np.ones(self.cardinalities[scope]))
        return Product(self.cardinalities, offsets, np.append(self.variables, scope), tables)

    def scope(self, factor: int) -> Array:
        return self.variables[self.offsets[factor] : self.offsets[factor + 1]]

    def split(self, flat: Array) -> list[Array]:
        """Numbers for all the tables, end to end, in the tables' shapes."""
        starts = offsets_of([table.size for table in self.tables]).tolist()
        return [flat[at : at + each.size].reshape(each.shape) for at, each in zip(starts, self.tables, strict=False)]

    def tally(self, cases: Array, weights: Array) -> Array:
        """How often complete cases meet each entry of the tables, end to end."""
        counts: list[Array] = [np.zeros(0)]
        for factor, table in enumerate(self.tables):
            cells = cases[:, self.scope(factor)] @ (np.array(table.strides, np.int64) // table.itemsize)
            counts.append(np.bincount(cells, weights, table.size))
        return np.concatenate(counts)


def distinct_cases(cases: Array) -> tuple[Array, Array, Array]:
    """The rows that differ, how often each occurs, and for each row the number of its own."""
    keys = np.ascontiguousarray(cases).view(f"V{cases.itemsize * cases.shape[1]}").ravel()
    _, firsts, numbers, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return np.ascontiguousarray(cases[firsts]), counts.astype(float), numbers
