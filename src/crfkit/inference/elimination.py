"""An order in which to eliminate variables, such that the cliques which arise are small."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.rawbytes import mix

# No table could hold a clique of more variables.
MAX_WIDTH = 48

_MAX_RESTARTS = 40
# What a try takes, in the time of one cell of a clique: to start, for each variable, and for each pair of neighbours.
_EFFORT_PER_TRY, _EFFORT_PER_VARIABLE, _EFFORT_PER_PAIR = 10_000, 80, 2.5
_SHARE_FOR_SEARCH = 0.25
_OUT_OF_ROOM = -1.0
_LAST = 1e300


class Elimination(NamedTuple):
    """`cost` is the summed size of the cliques, and `effort` what finding the order took in the same units."""

    order: Array
    cost: float
    width: int
    effort: float


class _Graph(NamedTuple):
    """Edges are in a hash set, and in a linked list for each end. `queue` is a tournament tree of variables."""

    sizes: Array
    weights: Array  # a missing edge counts as the product of its ends'; if empty, `biases` alone decide
    biases: Array
    is_late: Array  # these wait until all the others are gone
    keys: Array
    heads: Array
    arcs: Array  # (target, next); row 0 counts the rows in use, and the pairs of neighbours looked at
    degrees: Array  # -1 once eliminated
    priorities: Array
    queue: Array
    clique: Array
    scratch: Array


@inlined
def _slot(graph: _Graph, left: int, right: int) -> int:
    key, mask = min(left, right) * len(graph.sizes) + max(left, right), len(graph.keys) - 1
    slot = mix(key, 0) >> 16 & mask
    while graph.keys[slot] and graph.keys[slot] != key:
        slot = slot + 1 & mask
    return slot


@inlined
def _join(graph: _Graph, left: int, right: int) -> None:
    graph.keys[_slot(graph, left, right)] = min(left, right) * len(graph.sizes) + max(left, right)
    for end, other in ((left, right), (right, left)):
        arc = graph.arcs[0, 0] = graph.arcs[0, 0] + 1
        graph.arcs[arc, 0], graph.arcs[arc, 1], graph.heads[end] = other, graph.heads[end], arc
        graph.degrees[end] += 1


@kernel
def _neighbours(graph: _Graph, variable: int, found: Array) -> int:
    """List them, and unlink those that are eliminated."""
    count, arc, kept = 0, graph.heads[variable], 0
    while arc:
        following = graph.arcs[arc, 1]
        if graph.degrees[graph.arcs[arc, 0]] >= 0:
            found[count], graph.arcs[arc, 1], kept = graph.arcs[arc, 0], kept, arc
            count += 1
        arc = following
    graph.heads[variable] = kept
    return count


@inlined
def _set_priority(graph: _Graph, variable: int, priority: float) -> None:
    graph.priorities[variable], at = priority, len(graph.sizes) + variable >> 1
    while at:
        left, right = graph.queue[2 * at], graph.queue[2 * at + 1]
        graph.queue[at] = left if graph.priorities[left] <= graph.priorities[right] else right
        at >>= 1


@kernel
def _rate(graph: _Graph, variable: int) -> None:
    """Fewest missing edges among its neighbours first, and then the smallest clique."""
    if graph.is_late[variable]:
        _set_priority(graph, variable, 2 * _LAST)
        return
    if not len(graph.weights) or graph.degrees[variable] > MAX_WIDTH:
        _set_priority(graph, variable, _LAST if len(graph.weights) else graph.biases[variable])
        return
    around, fill, size = graph.scratch, 0.0, float(graph.sizes[variable])
    for i in range(_neighbours(graph, variable, around)):
        size *= graph.sizes[around[i]]
        graph.arcs[0, 1] += i
        for j in range(i):
            if not graph.keys[_slot(graph, around[i], around[j])]:
                fill += graph.weights[around[i]] * graph.weights[around[j]]
    _set_priority(graph, variable, (fill + 1e-3 * math.log(size)) * graph.biases[variable])


@kernel
def _eliminate(graph: _Graph, link_offsets: Array, variables: Array, limit: float, order: Array) -> tuple[float, int]:
    """The cost, which is inf once past `limit`, and the most neighbours that a variable had."""
    for factor in range(len(link_offsets) - 1):
        for i in range(link_offsets[factor], link_offsets[factor + 1]):
            for j in range(link_offsets[factor], i):
                left, right = variables[i], variables[j]
                if graph.sizes[left] > 1 and graph.sizes[right] > 1 and not graph.keys[_slot(graph, left, right)]:
                    _join(graph, left, right)
    for variable in range(len(order)):
        _rate(graph, variable)
    cost, most, clique = 0.0, 0, graph.clique
    for step in range(len(order)):
        for variable in range(len(order) if graph.is_late[graph.queue[1]] else 0):
            if graph.is_late[variable]:
                graph.is_late[variable] = False
                _rate(graph, variable)
        variable = order[step] = graph.queue[1]
        count, size = _neighbours(graph, variable, clique), float(graph.sizes[variable])
        for i in range(count):
            size *= graph.sizes[clique[i]]
            graph.degrees[clique[i]] -= 1
            graph.arcs[0, 1] += i
        cost, most, graph.degrees[variable] = cost + size, max(most, count), -1
        if cost > limit or count > MAX_WIDTH:
            return math.inf, most
        if graph.arcs[0, 0] + count * count >= len(graph.arcs):
            return _OUT_OF_ROOM, most
        _set_priority(graph, variable, math.inf)
        for i in range(count):
            for j in range(i):
                left, right = clique[i], clique[j]
                if graph.keys[_slot(graph, left, right)]:
                    continue
                if graph.degrees[left] > graph.degrees[right]:
                    left, right = right, left
                # The new edge was missing for every neighbour that its ends have in common.
                for k in range(_neighbours(graph, left, graph.scratch) if len(graph.weights) else 0):
                    common = graph.scratch[k]
                    if graph.keys[_slot(graph, common, right)]:
                        gain = graph.weights[left] * graph.weights[right] * graph.biases[common]
                        _set_priority(graph, common, graph.priorities[common] - gain)
                _join(graph, left, right)
        for i in range(count):
            _rate(graph, clique[i])
    return cost, most


class Scopes(NamedTuple):
    """Factor f has the variables[offsets[f]:offsets[f + 1]]. Those of size 1 join no clique."""

    sizes: Array
    offsets: Array
    variables: Array
    breadth_first: Array
    is_late: Array  # the variables that must be eliminated after all the others


def _try(scopes: Scopes, weights: Array, biases: Array, limit: float) -> Elimination:
    sizes, offsets, variables, _, is_late = scopes
    n, order, arities = len(sizes), np.empty(len(sizes), np.int64), offsets[1:] - offsets[:-1]
    room = int(arities @ arities) + 8 * n + 2
    while True:
        heads, degrees, clique, scratch = np.zeros((4, n), np.int64)
        keys, arcs = np.zeros(1 << room.bit_length(), np.int64), np.zeros((room, 2), np.int64)
        priorities, queue = np.full(n, np.inf), np.arange(2 * n) % n
        graph = _Graph(
            sizes, weights, biases, is_late.copy(), keys, heads, arcs, degrees, priorities, queue, clique, scratch
        )
        cost, width = _eliminate(graph, offsets, variables, limit, order)
        if cost != _OUT_OF_ROOM:
            return Elimination(
                order, cost, width, _EFFORT_PER_TRY + _EFFORT_PER_VARIABLE * n + _EFFORT_PER_PAIR * arcs[0, 1]
            )
        room *= 4


def _heuristics(scopes: Scopes) -> Iterator[tuple[Array, Array]]:
    """Greedy choices suit most graphs, and a sweep suits grids. Then come greedy choices with noise."""
    n = len(scopes.sizes)
    weightings = np.ones(n), scopes.sizes / 2
    yield weightings[0], np.ones(n)
    yield np.zeros(0), np.argsort(scopes.breadth_first).astype(float)
    yield np.zeros(0), np.arange(n, dtype=float)
    yield weightings[1], np.ones(n)
    random = np.random.default_rng(0)
    for restart in range(_MAX_RESTARTS):
        yield weightings[restart % 2], random.uniform(1, 1.5, n)


def order_variables(scopes: Scopes, limit: float) -> Elimination | None:
    """The best order found, if it costs at most `limit`. The search goes on while it is cheap beside the result."""
    best, spent = None, 0.0
    for tries, (weights, biases) in enumerate(_heuristics(scopes), 1):
        found = _try(scopes, weights, biases, limit)
        spent += found.effort
        if found.cost <= limit:
            best, limit = found, found.cost
        if spent > _SHARE_FOR_SEARCH * limit and (best or tries >= 3):
            break
    return best
