"""Many factor graphs as flat arrays, and the memory in which one of them is solved.

A link joins a factor to one of its variables. A variable's scores are one padded row. A factor's table is in C
order, and several factors may share one. A table of two variables has padded rows, an even number of them, and is
followed by its transpose.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.rows import copy, exponentiate, fill
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import aligned_zeros, offsets_of, owners, require_memory
from crfkit.runtime.simd import Lanes


class Topology(NamedTuple):
    stride: int
    lanes: Lanes
    variable_offsets: Array  # per example, as are the next two
    factor_offsets: Array
    is_forest: Array
    cardinalities: Array
    link_offsets: Array  # per factor, as are the next three
    tables: Array
    table_sizes: Array
    opens_table: Array  # whether it is its example's first factor with that table
    link_variables: Array
    link_factors: Array
    link_strides: Array
    neighbour_offsets: Array  # per variable, into `neighbour_links`
    neighbour_links: Array
    order: Array  # each example's variables, breadth first
    schedule: Array  # each example's links: towards the roots of that search, and then back
    levels: Array  # of the links in `schedule`; in a forest, those of one level do not depend on each other


class GraphWork(NamedTuple):
    """`scores`, `factors` and `marginals` hold the tables, and from `first_row` the example's variables.

    The caller fills `scores`. Inference leaves in `marginals` each table's summed over the factors that share it.
    """

    first_row: int
    first_spare: int
    scores: Array
    factors: Array  # exp(scores - shift); its variables' rows hold the beliefs
    shifts: Array  # by table // 8
    marginals: Array
    values: Array
    messages: Array
    cavities: Array
    cavity_shifts: Array
    scratch: Array
    changes: Array
    counters: Array
    due: Array
    status: Array  # the sweeps made, and whether they converged


def new_topology(
    stride: int,
    lanes: Lanes,
    variable_offsets: Array,
    factor_offsets: Array,
    cardinalities: Array,
    link_offsets: Array,
    link_variables: Array,
    link_strides: Array,
    tables: Array,
    table_sizes: Array,
) -> Topology:
    """Every factor has two variables or more, all different and of its own example."""
    n_variables, link_factors = len(cardinalities), owners(link_offsets)
    neighbours = offsets_of(np.bincount(link_variables, minlength=n_variables))
    opens = np.zeros(len(tables), bool)
    opens[np.unique(owners(factor_offsets) * (tables.max(initial=0) + 1) + tables, return_index=True)[1]] = True
    graph = Topology(
        stride,
        lanes,
        variable_offsets,
        factor_offsets,
        np.empty(len(variable_offsets) - 1, bool),
        cardinalities,
        link_offsets,
        tables,
        table_sizes,
        opens,
        link_variables,
        link_factors,
        link_strides,
        neighbours,
        np.argsort(link_variables, kind="stable"),
        np.empty(n_variables, np.int64),
        *np.empty((2, len(link_variables)), np.int64),
    )
    _search(graph, np.zeros(n_variables, np.int64), np.zeros(len(tables), bool))
    schedule = np.argsort(owners(link_offsets[factor_offsets]) * (2 * n_variables + 1) + graph.levels, kind="stable")
    return graph._replace(schedule=schedule, levels=graph.levels[schedule])


@kernel
def _search(graph: Topology, depths: Array, is_reached: Array) -> None:
    """Fill `order`, `is_forest` and each link's level: its variable's depth, negated if the search went down it."""
    for example in range(len(graph.is_forest)):
        end = root = graph.variable_offsets[example]
        graph.is_forest[example] = True
        for at in range(root, graph.variable_offsets[example + 1]):
            if at == end:
                while depths[root]:
                    root += 1
                graph.order[end], depths[root] = root, 1
                end += 1
            depth = depths[graph.order[at]]
            for k in range(graph.neighbour_offsets[graph.order[at]], graph.neighbour_offsets[graph.order[at] + 1]):
                link = graph.neighbour_links[k]
                factor = graph.link_factors[link]
                graph.levels[link] = depth if is_reached[factor] else -depth
                for other in range(
                    graph.link_offsets[factor], 0 if is_reached[factor] else graph.link_offsets[factor + 1]
                ):
                    variable = graph.link_variables[other]
                    if not depths[variable]:
                        graph.order[end], depths[variable] = variable, depth + 1
                        end += 1
                    elif other != link:
                        graph.is_forest[example] = False
                is_reached[factor] = True


def new_graph_work(graph: Topology, table_room: int, exact_room: int, dtype: Any) -> GraphWork:
    """For any one example. `exact_room` is what the largest junction tree needs, or 0."""
    stride, n_variables = graph.stride, int(np.diff(graph.variable_offsets).max(initial=0))
    n_links = int(np.diff(graph.link_offsets[graph.factor_offsets]).max(initial=0))
    arity, size = int(np.diff(graph.link_offsets).max(initial=2)), table_room + n_variables * stride
    sizes = (size, size, size + exact_room, (size + exact_room) * bool(exact_room), n_links * stride, n_links * stride)
    require_memory(sum(sizes) * np.dtype(dtype).itemsize, "the tables and messages of a graph")
    scores, factors, *rest = (aligned_zeros(each, dtype) for each in (*sizes, (arity + 1) * stride))
    changes, counters = np.zeros(n_variables + n_links), np.zeros(max(arity, 128), np.int64)
    marginals, values, messages, cavities, scratch = rest
    shifts = np.zeros(size // 8 + 1)
    return GraphWork(
        table_room,
        size,
        scores,
        factors,
        shifts,
        marginals,
        values,
        messages,
        cavities,
        np.zeros(n_links),
        scratch,
        changes,
        counters,
        np.zeros(64, np.int64),
        np.zeros(2, np.int64),
    )


@inlined
def row_of(graph: Topology, work: GraphWork, example: int, variable: int) -> int:
    return work.first_row + (variable - graph.variable_offsets[np.uint64(example)]) * graph.stride


@inlined
def cell_of(graph: Topology, factor: int, states: Array) -> int:
    """Where a factor's score is, given the state of every variable."""
    at = graph.tables[factor]
    for link in range(graph.link_offsets[factor], graph.link_offsets[factor + 1]):
        at += states[graph.link_variables[link]] * graph.link_strides[link]
    return at


@kernel
def prepare_table(work: GraphWork, table: int, size: int, n_columns: int, stride: int, lanes: Lanes) -> None:
    """Derive the rest from a table's scores. `n_columns` is the rows of its transpose, or 0 if it has none."""
    scores, extent = work.scores, size + n_columns * stride
    fill(scores, table + size, n_columns * stride, -math.inf, lanes)
    for i in range(size // stride if n_columns else 0):
        for j in range(n_columns):
            scores[np.uint64(table + size + j * stride + i)] = scores[np.uint64(table + i * stride + j)]
    copy(scores, table, extent, work.factors, table, lanes)
    work.shifts[table >> 3] = exponentiate(work.factors, table, extent, table, lanes)


@kernel
def clear_table_marginals(graph: Topology, work: GraphWork, example: int) -> None:
    for factor in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        if graph.opens_table[factor]:
            fill(work.marginals, graph.tables[factor], graph.table_sizes[factor], 0.0, graph.lanes)


@kernel
def score_states(graph: Topology, work: GraphWork, example: int, states: Array) -> float:
    score = 0.0
    for variable in range(graph.variable_offsets[example], graph.variable_offsets[example + 1]):
        score += float(work.scores[row_of(graph, work, example, variable) + states[variable]])
    for factor in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        score += float(work.scores[cell_of(graph, factor, states)])
    return score
