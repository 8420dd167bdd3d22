"""A user's factors, checked, and laid out as one example of a `Topology`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.inference.topology import GraphWork, Topology, new_graph_work, new_topology, prepare_table
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import offsets_of, require_memory, round_up
from crfkit.runtime.simd import lanes_for, stride_for

MAX_SCORE = 1e100


class Factors(NamedTuple):
    """Factors of one shape: their numbers, a row of variables for each, and their log potentials."""

    numbers: Array
    scopes: Array
    scores: Array


def checked_factors(cardinalities: Array, first_number: int, scopes: Any, tables: Any, log: bool) -> Factors:
    scopes, tables = np.asarray(scopes), np.asarray(tables, np.float64)
    if scopes.ndim != 2 or (scopes.size and scopes.dtype.kind not in "iu"):
        raise DataTypeError(f"factor {first_number}: its variables must be a list of integers")
    scopes = scopes.astype(np.int64)

    def refuse(is_bad: Array, fault: str) -> None:
        for k in np.flatnonzero(is_bad.reshape(len(scopes), -1).any(axis=1))[:1] if is_bad.any() else ():
            raise DataError(f"factor {first_number + k}, on the variables {scopes[k].tolist()}: {fault}")

    refuse((scopes < 0) | (scopes >= len(cardinalities)), f"variables run from 0 to {len(cardinalities) - 1}")
    refuse(np.diff(np.sort(scopes)) == 0, "a variable is repeated")
    if tables.ndim == scopes.shape[1]:
        tables = np.broadcast_to(tables, (len(scopes), *tables.shape))
    if tables.shape[:1] != scopes.shape[:1] or tables.ndim != scopes.shape[1] + 1:
        raise DataError(f"factor {first_number}: a table needs an axis for each of its {scopes.shape[1]} variables")
    refuse(cardinalities[scopes] != tables.shape[1:], f"their cardinalities are not its shape, {tables.shape[1:]}")
    if log:
        refuse(~((np.abs(tables) <= MAX_SCORE) | (tables == -np.inf)), f"scores are -inf or within ±{MAX_SCORE:g}")
    else:
        refuse(~((tables >= 0) & (tables < np.inf)), "potentials must be finite and not negative")
    with np.errstate(divide="ignore"):
        return Factors(first_number + np.arange(len(scopes)), scopes, tables.copy() if log else np.log(tables))


@kernel
def prepare_tables(graph: Topology, work: GraphWork, n_columns: Array) -> None:
    for factor in range(len(graph.tables)):
        prepare_table(
            work, graph.tables[factor], graph.table_sizes[factor], n_columns[factor], graph.stride, graph.lanes
        )


class FactorTables:
    """Factors of one variable are folded into its row of scores, and those of none into `constant`."""

    def __init__(self, cardinalities: Array, added: Sequence[Factors], is_narrow: bool) -> None:
        """Narrow rows are quicker where variables have few states, but junction trees cannot use them."""
        by_shape = defaultdict(list)
        for factors in added:
            by_shape[factors.scores.shape[1:]].append(factors)
        self._groups = [Factors(*map(np.concatenate, zip(*same, strict=True))) for same in by_shape.values()]
        most = int(cardinalities.max())
        stride = round_up(most, 2) if is_narrow and most <= 4 else stride_for(most)
        require_memory(8 * len(cardinalities) * stride, "the variables of this graph")
        self.rows = np.where(np.arange(stride) < cardinalities[:, None], 0.0, -np.inf)
        self.constant = sum(float(group.scores.sum()) for group in self._groups if group.scores.ndim == 1)
        for group in (group for group in self._groups if group.scores.ndim == 2):
            np.add.at(self.rows[:, : group.scores.shape[1]], group.scopes[:, 0], group.scores)

        self._wide = [group for group in self._groups if group.scores.ndim > 2]
        counts, shapes = (
            np.array([len(group.numbers) for group in self._wide], int),
            [g.scores.shape[1:] for g in self._wide],
        )
        self._strides = [(stride, 1) if len(shape) == 2 else np.cumprod((1, *shape[:0:-1]))[::-1] for shape in shapes]
        sizes = [
            round_up(s[0], 2) * stride if len(s) == 2 else round_up(int(np.prod(s)), max(stride, 8)) for s in shapes
        ]

        def per_factor(values: list[int]) -> Array:
            return np.repeat(np.array(values, np.int64), counts)

        def per_link(parts: list[Array]) -> Array:
            return np.concatenate([np.zeros(0, np.int64), *(part.ravel() for part in parts)])

        self._n_columns = per_factor([round_up(shape[1], 2) * (len(shape) == 2) for shape in shapes])
        self._starts, self._firsts = offsets_of(per_factor(sizes) + self._n_columns * stride), offsets_of(counts)
        self.topology = new_topology(
            stride,
            lanes_for(stride, np.float64),
            np.array([0, len(cardinalities)]),
            np.array([0, counts.sum()]),
            cardinalities,
            offsets_of(per_factor(list(map(len, shapes)))),
            per_link([group.scopes for group in self._wide]),
            per_link([np.tile(strides, count) for strides, count in zip(self._strides, counts, strict=True)]),
            self._starts[:-1],
            per_factor(sizes),
        )

    def _cells(self, index: int) -> Array:
        """Where each entry of the tables of a group lies."""
        offsets = np.tensordot(self._strides[index], np.indices(self._wide[index].scores.shape[1:]), 1)
        return np.add.outer(self._starts[self._firsts[index] : self._firsts[index + 1]], offsets)

    @cached_property
    def _prepared(self) -> tuple[Array, Array, Array]:
        work = new_graph_work(self.topology, int(self._starts[-1]), 0, np.float64)
        work.scores.fill(-np.inf)
        for index, group in enumerate(self._wide):
            work.scores[self._cells(index)] = group.scores
        prepare_tables(self.topology, work, self._n_columns)
        return work.scores, work.factors, work.shifts

    def new_work(self, exact_room: int) -> GraphWork:
        """With the tables' scores filled in."""
        work = new_graph_work(self.topology, int(self._starts[-1]), exact_room, np.float64)
        scores, factors, shifts = self._prepared
        work.scores[:], work.factors[:] = scores, factors
        return work._replace(shifts=shifts)

    def factor_marginals(self, of_tables: Array, of_variables: Array) -> list[Array]:
        """In the order in which the factors were added."""
        found: dict[int, Array] = {}
        for index, group in enumerate(self._wide):
            found.update(zip(group.numbers.tolist(), of_tables[self._cells(index)], strict=True))
        for group in self._groups:
            for number, scope in zip(group.numbers, group.scopes, strict=True) if group.scores.ndim <= 2 else ():
                found[number] = of_variables[scope[0], : group.scores.shape[1]] if len(scope) else np.ones(())
        return [found[number] for number in range(len(found))]
