"""The parts of a network that a query needs. In a directed network, factor v is the table of variable v."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crfkit.networks.product import UNOBSERVED, Evidence, Product
from crfkit.networks.solver import Solver, planning_cost
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import owners

# Splitting is tried when a tree costs this many times the least that any part of it could.
_WORTH_SPLITTING = 4


class Part(NamedTuple):
    """`kept` has the network's number for each of the solver's variables."""

    kept: Array
    solver: Solver


@kernel
def _mark_ancestors(offsets: Array, variables: Array, order: Array, is_marked: Array) -> None:
    for at in range(len(order) - 1, -1, -1):
        if is_marked[order[at]]:
            for link in range(offsets[order[at]], offsets[order[at] + 1]):
                is_marked[variables[link]] = True


class Pruner:
    """`order` puts parents before their children, and is None for an undirected network."""

    def __init__(self, product: Product, order: Array | None, max_memory: float) -> None:
        self._product, self._order, self._max_memory = product, order, max_memory

    def ancestral(self, is_asked: Array) -> tuple[Array, Array]:
        """Variables and factors. A table with nothing asked at or below it sums to 1, and is left out."""
        if self._order is None:
            return np.arange(len(is_asked)), np.arange(len(self._product.tables))
        _mark_ancestors(self._product.offsets, self._product.variables, self._order, is_marked := is_asked.copy())
        return (kept := np.flatnonzero(is_marked)), kept

    def connected(self, targets: Array, evidence: Evidence) -> tuple[Array, Array]:
        """Also without what the evidence cuts off from the targets, unless its zeros might rule the evidence out."""
        is_asked = evidence.is_given()
        is_asked[targets] = True
        kept, factors = self.ancestral(is_asked)
        if len(targets) == len(kept):
            return kept, factors
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        product = self._product.select(kept, factors)
        n, targets, holders = len(kept), kept.searchsorted(targets), owners(product.offsets)
        is_open = evidence.states[kept][product.variables] == UNOBSERVED
        ends, size = (product.variables[is_open], n + holders[is_open]), n + len(factors)
        labels = connected_components(coo_array((np.ones(len(ends[0])), ends), (size, size)), directed=False)[1]
        is_needed = np.isin(labels[n:], np.append(labels[targets], labels[n:][self._has_zeros[factors]]))
        return kept[np.union1d(targets, product.variables[is_needed[holders]])], factors[is_needed]

    def part(self, kept: Array, factors: Array) -> Part:
        return Part(kept, Solver(self._product.select(kept, factors), self._max_memory, for_any_evidence=False))

    def parts(self, targets: Array, evidence: Evidence) -> list[Part]:
        """Between them they have all the targets.

        An unobserved child ties its parents together only when it is asked about. So a few trees, each for some of
        the targets below the evidence, can be far smaller than one for all of them.
        """
        whole = self.part(*self.connected(targets, evidence))
        if self._order is None or _cost(whole, evidence) < _WORTH_SPLITTING * planning_cost(len(whole.kept)):
            return [whole]
        product, is_given = whole.solver.product, evidence.is_given()
        parents = np.delete(product.variables, product.offsets[1:] - 1)
        leaves = np.setdiff1d(targets[~is_given[targets]], whole.kept[parents])
        least = _cost(self.part(*self.ancestral(is_given)), evidence) if is_given.any() else planning_cost(0)

        def halved(part: Part, leaves: Array, limit: float) -> tuple[float, list[Part]]:
            """The cheaper of the part and its halves. Past `limit`, it does not matter which."""
            cost, total, found = _cost(part, evidence), 0.0, list[Part]()
            floor, limit = least + planning_cost(len(part.kept)), min(limit, cost)
            if len(leaves) < 2 or cost < _WORTH_SPLITTING * floor or limit < 2 * floor:
                return cost, [part]
            for half in np.array_split(leaves, 2):
                is_asked = is_given.copy()
                is_asked[half] = True
                spent, parts = halved(self.part(*self.ancestral(is_asked)), half, limit - total)
                total, found = total + spent, found + parts
                if total >= limit:
                    return cost, [part]
            return total, found

        return [whole] if least == math.inf else halved(whole, leaves, math.inf)[1]

    @cached_property
    def _has_zeros(self) -> Array:
        return np.array([not table.all() for table in self._product.tables], bool)


def _cost(part: Part, evidence: Evidence) -> float:
    return part.solver.cost(evidence.states[part.kept]) + planning_cost(len(part.kept))
