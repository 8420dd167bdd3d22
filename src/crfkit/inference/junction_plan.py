"""A junction tree as a list of steps, each of which multiplies two tables and may sum out one variable.

Each variable has a bucket of the tables in which it is the first to be eliminated. They are multiplied from the
smallest up, and the last product is summed as it is made, so that most cliques are never stored.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crfkit.inference.elimination import Elimination, Scopes, order_variables
from crfkit.inference.topology import Topology
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import offsets_of, physical_memory

# The columns of a step. An operand is a source and an offset from it. Sources are the example's variables, then its
# factors; SPARE is the steps' own memory, which starts with the constant 1.
# A step that IS_SUMMED sums its variable out even in a MAX pass, as marginal MAP needs.
LEFT, RIGHT, RESULT, SIZE, ELIMINATED, IS_SUMMED, AXES, LOOPS, END = 0, 2, 4, 5, 6, 7, 8, 9, 10
SPARE = -1
BLOCK = 8
BYTES_PER_CELL = 16

# An axis is its strides in the left operand, the right one and the result, and then these.
LENGTH, VARIABLE = 3, 4


class Plans(NamedTuple):
    """A step has axes[AXES:LOOPS], one for each variable, and the same merged into fewer at axes[LOOPS:END]."""

    step_offsets: Array
    steps: Array
    axes: Array
    room: int


class _Draft(NamedTuple):
    sizes: Array
    ranks: Array
    positions: Array  # each variable's place among the axes of a table
    tables: Array  # source, offset, size, first and last of its scope, the next table in its bucket
    scopes: Array  # variable, stride
    buckets: Array  # the last is for tables without variables
    steps: Array
    axes: Array
    used: Array  # of tables, scopes, steps, axes and spare memory


@inlined
def _new_table(draft: _Draft, source: int, offset: int) -> int:
    table, row = draft.used[0], draft.tables[draft.used[0]]
    row[0], row[1], row[2], row[3], row[4] = source, offset, 1, draft.used[1], draft.used[1]
    draft.used[0] += 1
    return table


@inlined
def _extend(draft: _Draft, table: int, variable: int, stride: int, fixed: Array) -> None:
    if fixed[variable] >= 0:
        draft.tables[table, 1] += fixed[variable] * stride
        return
    draft.scopes[draft.used[1], 0], draft.scopes[draft.used[1], 1] = variable, stride
    draft.tables[table, 4] = draft.used[1] = draft.used[1] + 1
    draft.tables[table, 2] *= draft.sizes[variable]


@kernel
def _file(draft: _Draft, table: int) -> None:
    tables, bucket = draft.tables, len(draft.sizes)
    for k in range(tables[table, 3], tables[table, 4]):
        bucket = min(bucket, draft.ranks[draft.scopes[k, 0]])
    before, after = 0, draft.buckets[bucket]
    while after and tables[after, 2] < tables[table, 2]:
        before, after = after, tables[after, 5]
    tables[table, 5] = after
    if before:
        tables[before, 5] = table
    else:
        draft.buckets[bucket] = table


@inlined
def _move_axis(axes: Array, source: int, target: int) -> None:
    """Keeping the order of those between."""
    direction = 1 if target > source else -1
    for at in range(source, target, direction):
        for column in range(5):
            axes[at, column], axes[at + direction, column] = axes[at + direction, column], axes[at, column]


@kernel
def _merge_axes(axes: Array, first: int, last: int) -> int:
    """Write at least two loops from `last`, and return their end. A long one that suits vectors goes innermost."""
    for at in range(last, last + 2):
        for column in range(5):
            axes[at, column] = column == LENGTH
    end = last + 2
    for at in range(first, last):
        merges = end > last + 2
        for operand in range(3):
            merges &= axes[end - 1, operand] == axes[at, operand] * axes[at, LENGTH]
        length = axes[end - 1, LENGTH] if merges else 1
        end += not merges
        for column in range(5):
            axes[end - 1, column] = axes[at, column]
        axes[end - 1, LENGTH] *= length
    inner, merit = end - 1, 0
    for at in range(last + 2, end):
        is_dense = max(axes[at, 0], axes[at, 1], axes[at, 2]) <= 1 and axes[at, LENGTH] >= BLOCK
        worth = axes[at, LENGTH] * (BLOCK if is_dense else 1 if at >= end - 3 else 0)
        inner, merit = (at, worth) if worth >= merit else (inner, merit)
    _move_axis(axes, inner, end - 1)
    return end


@kernel
def _add_step(draft: _Draft, left: int, right: int, eliminated: int, fixed: Array) -> int:
    """Return the table that it makes."""
    axes, tables, first, last = draft.axes, draft.tables, draft.used[3], draft.used[3]
    for operand, table in ((0, left), (1, right)):
        for k in range(tables[table, 3], tables[table, 4]):
            variable, at = draft.scopes[k, 0], first
            while at < last and draft.positions[axes[at, VARIABLE]] < draft.positions[variable]:
                at += 1
            if at == last or axes[at, VARIABLE] != variable:
                axes[last, 0] = axes[last, 1] = axes[last, 2] = 0
                axes[last, LENGTH], axes[last, VARIABLE] = draft.sizes[variable], variable
                _move_axis(axes, last, at)
                last += 1
            axes[at, operand] = draft.scopes[k, 1]
    result = _new_table(draft, SPARE, draft.used[4])
    for at in range(last - 1, first - 1, -1):
        if axes[at, VARIABLE] != eliminated:
            axes[at, 2] = tables[result, 2]
            _extend(draft, result, axes[at, VARIABLE], tables[result, 2], fixed)
    step, draft.used[3] = draft.steps[draft.used[2]], _merge_axes(axes, first, last)
    for k in range(2):
        step[LEFT + k], step[RIGHT + k] = tables[left, k], tables[right, k]
    step[RESULT], step[SIZE], step[ELIMINATED] = tables[result, 1], tables[result, 2], eliminated
    step[AXES], step[LOOPS], step[END] = first, last, draft.used[3]
    draft.used[2] += 1
    draft.used[4] += -(-step[SIZE] // BLOCK) * BLOCK
    return result


@kernel
def _write_steps(
    draft: _Draft, order: Array, link_offsets: Array, variables: Array, strides: Array, fixed: Array
) -> None:
    n, constant = len(order), _new_table(draft, SPARE, 0)
    for source in range(n + len(link_offsets) - 1):
        table = _new_table(draft, source, 0)
        if source < n:
            _extend(draft, table, source, 1, fixed)
        else:
            for link in range(link_offsets[source - n], link_offsets[source - n + 1]):
                _extend(draft, table, variables[link], strides[link], fixed)
        _file(draft, table)
    for rank in range(n + 1):
        product = draft.buckets[rank]
        following = draft.tables[product, 5]
        while product:
            rest = draft.tables[following, 5]
            eliminated = order[rank] if rank < n and not rest else -1
            product = _add_step(draft, product, following if following else constant, eliminated, fixed)
            if not rest:
                if rank < n:
                    _file(draft, product)
                break
            following = rest


def affordable_room(max_memory: float) -> float:
    """How many cells a plan may store, each with a value and its derivative.

    Its cliques may be larger by the most states that a variable has, because that one is summed out as it goes.
    """
    return min(max_memory, 0.75 * physical_memory()) / BYTES_PER_CELL


def too_large(plan: Plans | None, room: float) -> MemoryError:
    needed = f"{plan.room * BYTES_PER_CELL:.2g} bytes, which is " if plan else ""
    return MemoryError(
        f"an exact answer needs {needed}over the limit of {room * BYTES_PER_CELL:.2g} bytes (max_memory)"
    )


def plan_example(graph: Topology, example: int, limit: float, fixed: Array | None = None) -> Plans | None:
    """None if the cliques would hold over `limit` numbers. `fixed` has the state of each observed variable, else -1."""
    first, last = graph.variable_offsets[example : example + 2]
    offsets = graph.link_offsets[graph.factor_offsets[example] : graph.factor_offsets[example + 1] + 1]
    links, sizes = slice(offsets[0], offsets[-1]), graph.cardinalities[first:last]
    fixed = np.where(sizes == 1, 0, -1 if fixed is None else fixed)
    variables, is_late = graph.link_variables[links] - first, np.zeros(len(sizes), bool)
    scopes = Scopes(np.where(fixed < 0, sizes, 1), offsets - offsets[0], variables, graph.order[first:last], is_late)
    found = order_variables(scopes, limit)
    return write_plan(scopes, graph.link_strides[links], found, fixed) if found else None


def write_plan(scopes: Scopes, strides: Array, found: Elimination, fixed: Array) -> Plans:
    """`fixed` has a state for just those variables whose size is 1. If any are late, only those are maximised."""
    sizes, offsets, variables, _, is_late = scopes
    n, n_steps, ranks = len(sizes), 2 * len(sizes) + len(offsets), np.argsort(found.order)
    draft = _Draft(
        sizes,
        ranks,
        np.argsort(np.lexsort((ranks, sizes))),
        np.zeros((2 * n_steps, 6), np.int64),
        np.empty((n + len(variables) + n_steps * (found.width + 1), 2), np.int64),
        np.zeros(n + 1, np.int64),
        np.zeros((n_steps, END + 1), np.int64),
        np.empty((n_steps * (2 * found.width + 4), 5), np.int64),
        np.array([0, 0, 0, 0, BLOCK]),
    )
    _write_steps(draft, found.order, offsets, variables, strides, fixed)
    _, _, n_steps, n_axes, room = draft.used.tolist()
    steps = draft.steps[:n_steps].copy()
    if is_late.any():
        steps[:, IS_SUMMED] = ~is_late[steps[:, ELIMINATED]]
    return Plans(np.array([0, n_steps]), steps, draft.axes[:n_axes].copy(), room + n_steps)


def join_plans(plans: Sequence[Plans]) -> Plans:
    steps = np.concatenate([np.zeros((0, END + 1), np.int64), *(plan.steps for plan in plans)])
    lengths, starts = [len(plan.steps) for plan in plans], offsets_of([len(plan.axes) for plan in plans])[:-1]
    steps[:, AXES:] += np.repeat(starts, np.array(lengths, np.int64))[:, None]
    axes = np.concatenate([np.zeros((0, 5), np.int64), *(plan.axes for plan in plans)])
    return Plans(offsets_of(lengths), steps, axes, max((plan.room for plan in plans), default=0))
