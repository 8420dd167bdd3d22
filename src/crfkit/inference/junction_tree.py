"""Exact inference, by running the steps of a plan.

Forwards they give log Z. Backwards they give the derivative of log Z by each table, which is the message that
it receives: a table times its derivative is its marginal. Nothing is divided, so zeros need no care.
"""

from typing import NamedTuple

import numpy as np

from crfkit.inference.choices import best_of, choose_best, list_options, take_option
from crfkit.inference.junction_plan import (
    AXES,
    BLOCK,
    ELIMINATED,
    END,
    IS_SUMMED,
    LEFT,
    LENGTH,
    LOOPS,
    RESULT,
    RIGHT,
    SIZE,
    SPARE,
    VARIABLE,
    Plans,
)
from crfkit.inference.rows import copy, fill
from crfkit.inference.semiring import (
    LOG,
    MAX,
    REAL,
    add_product,
    floor_of,
    from_score,
    inverse,
    is_trusted,
    normalise,
    one,
    plus,
    rescale,
    sum_lanes,
    times,
    to_probability,
    to_score,
    zero,
)
from crfkit.inference.topology import GraphWork, Topology, row_of
from crfkit.runtime.jit import Array, implements, inlined, kernel
from crfkit.runtime.simd import lanes_of, load, splat, store

_LANES = lanes_of(BLOCK)


@inlined
def _run(
    ring: int, out: Array, to: int, x: Array, i: int, y: Array, j: int, steps: tuple[int, int, int], length: int
) -> None:
    """out += x * y along one axis, whose strides in them are `steps`."""
    done = 0
    if steps[1] == 1 and steps[2] <= 1 and steps[0] == 1:
        done, repeated = length & -BLOCK, splat(y, y[np.uint64(j)], _LANES)
        for k in range(0, done, BLOCK):
            right = load(y, j + k, _LANES) if steps[2] else repeated
            store(out, to + k, add_product(ring, load(out, to + k, _LANES), load(x, i + k, _LANES), right))
    elif steps[1] == 1 and steps[2] == 1 and steps[0] == 0 and length >= BLOCK:
        done, sums = length & -BLOCK, splat(y, zero(ring), _LANES)
        for k in range(0, done, BLOCK):
            sums = add_product(ring, sums, load(x, i + k, _LANES), load(y, j + k, _LANES))
        out[np.uint64(to)] = plus(ring, out[np.uint64(to)], sum_lanes(ring, sums))
    for k in range(done, length):
        at = np.uint64(to + k * steps[0])
        out[at] = add_product(ring, out[at], x[np.uint64(i + k * steps[1])], y[np.uint64(j + k * steps[2])])


@inlined
def _contract(
    ring: int,
    axes: Array,
    first: int,
    end: int,
    roles: tuple[int, int, int],
    counters: Array,
    out: Array,
    to: int,
    x: Array,
    i: int,
    y: Array,
    j: int,
) -> None:
    """out += x * y over all axes. `roles` says which column of strides each of the three has."""
    of_out, of_x, of_y = roles
    if axes[end - 1, of_x] != 1:
        x, i, of_x, y, j, of_y = y, j, of_y, x, i, of_x
    steps, length = (axes[end - 1, of_out], axes[end - 1, of_x], axes[end - 1, of_y]), axes[end - 1, LENGTH]
    by_out, by_x, by_y, count = axes[end - 2, of_out], axes[end - 2, of_x], axes[end - 2, of_y], axes[end - 2, LENGTH]
    for k in range(end - first):
        counters[k] = 0
    while True:
        if ring == REAL:  # The same call, compiled apart because it is the one that must be fast.
            for k in range(count):
                _run(REAL, out, to + k * by_out, x, i + k * by_x, y, j + k * by_y, steps, length)
        else:
            for k in range(count):
                _run(ring, out, to + k * by_out, x, i + k * by_x, y, j + k * by_y, steps, length)
        # The first two axes have the length 1.
        axis = end - 3
        while axis > first + 1 and counters[axis - first] + 1 == axes[axis, LENGTH]:
            back, counters[axis - first] = counters[axis - first], 0
            to, i, j = to - back * axes[axis, of_out], i - back * axes[axis, of_x], j - back * axes[axis, of_y]
            axis -= 1
        if axis <= first + 1:
            return
        counters[axis - first] += 1
        to, i, j = to + axes[axis, of_out], i + axes[axis, of_x], j + axes[axis, of_y]


@inlined
def _address(graph: Topology, work: GraphWork, example: int, steps: Array, step: int, operand: int) -> int:
    source, offset = steps[step, operand], steps[step, operand + 1]
    n_variables = graph.variable_offsets[example + 1] - graph.variable_offsets[example]
    if source == SPARE:
        return work.first_spare + offset
    if source < n_variables:
        return work.first_row + source * graph.stride + offset
    return graph.tables[graph.factor_offsets[example] + source - n_variables] + offset


@inlined
def _padded(size: int) -> int:
    return size + BLOCK - 1 & -BLOCK


@kernel
def _forward(graph: Topology, work: GraphWork, example: int, plans: Plans, plan: int, ring: int) -> float:
    """The variables' rows of scores must be centred. Each step's scale is kept at the end of `values`."""
    values, steps, floor, log_z = work.values, plans.steps, floor_of(ring, work.values), 0.0
    n_cells = (graph.variable_offsets[example + 1] - graph.variable_offsets[example]) * graph.stride
    for at in range(work.first_row, work.first_row + n_cells, BLOCK):
        store(values, at, from_score(ring, load(work.scores, at, _LANES)) + floor)
    for factor in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        table, size = graph.tables[factor], graph.table_sizes[factor]
        log_z += work.shifts[table >> 3] if ring == REAL else 0.0
        if graph.opens_table[factor]:
            copy(work.factors if ring == REAL else work.scores, table, size, values, table, _LANES)
            rescale(ring, values, table, size, one(ring), _LANES)
    values[work.first_spare] = one(ring)
    for step in range(plans.step_offsets[plan], plans.step_offsets[plan + 1]):
        left, right = (
            _address(graph, work, example, steps, step, LEFT),
            _address(graph, work, example, steps, step, RIGHT),
        )
        result, size = work.first_spare + steps[step, RESULT], _padded(steps[step, SIZE])
        fill(values, result, size, zero(ring), _LANES)
        _contract(
            LOG if ring == MAX and steps[step, IS_SUMMED] else ring,
            plans.axes,
            steps[step, LOOPS],
            steps[step, END],
            (2, 0, 1),
            work.counters,
            values,
            result,
            values,
            left,
            values,
            right,
        )
        top = values[plans.step_offsets[plan] - step - 1] = normalise(ring, values, result, size, _LANES)
        log_z += to_score(ring, top)
    return log_z


@kernel
def _backward(graph: Topology, work: GraphWork, example: int, plans: Plans, plan: int, ring: int) -> float:
    """Leave the marginals, and return the exposure."""
    values, slopes, steps, exposure = work.values, work.marginals, plans.steps, 0.0
    first, last = plans.step_offsets[plan], plans.step_offsets[plan + 1]
    n_cells = (graph.variable_offsets[example + 1] - graph.variable_offsets[example]) * graph.stride
    fill(slopes, work.first_row, n_cells, zero(ring), _LANES)
    fill(slopes, work.first_spare, steps[last - 1, RESULT] + BLOCK, zero(ring), _LANES)
    for factor in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        if graph.opens_table[factor]:
            fill(slopes, graph.tables[factor], graph.table_sizes[factor], zero(ring), _LANES)
    slopes[work.first_spare + steps[last - 1, RESULT]] = one(ring)
    for step in range(last - 1, first - 1, -1):
        left, right = (
            _address(graph, work, example, steps, step, LEFT),
            _address(graph, work, example, steps, step, RIGHT),
        )
        result, scale = work.first_spare + steps[step, RESULT], inverse(ring, values[first - step - 1])
        exposure += rescale(ring, slopes, result, _padded(steps[step, SIZE]), scale, _LANES)
        for roles, to, other in (((0, 2, 1), left, right), ((1, 2, 0), right, left)):
            _contract(
                ring,
                plans.axes,
                steps[step, LOOPS],
                steps[step, END],
                roles,
                work.counters,
                slopes,
                to,
                slopes,
                result,
                values,
                other,
            )
    exposure += _finish(work, ring, work.first_row, n_cells)
    for factor in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        if graph.opens_table[factor]:
            exposure += _finish(work, ring, graph.tables[factor], graph.table_sizes[factor])
    return exposure


@inlined
def _finish(work: GraphWork, ring: int, start: int, count: int) -> float:
    exposure = rescale(ring, work.marginals, start, count, one(ring), _LANES)
    for at in range(start, start + count, BLOCK):
        product = times(ring, load(work.marginals, at, _LANES), load(work.values, at, _LANES))
        store(work.marginals, at, to_probability(ring, product))
    return exposure


@kernel
def exact_marginals(graph: Topology, work: GraphWork, example: int, plans: Plans, plan: int) -> float:
    """Fill `marginals` and return log Z."""
    log_z = 0.0
    for ring in (REAL, LOG):
        log_z = _forward(graph, work, example, plans, plan, ring)
        if is_trusted(ring, _backward(graph, work, example, plans, plan, ring), work.values):
            break
    return log_z


class Eliminated(NamedTuple):
    """A space of choices: the steps of a plan, last first. One that eliminates nothing has one option."""

    graph: Topology
    work: GraphWork
    example: int
    plans: Plans
    last: int


@kernel
def eliminate(
    graph: Topology, work: GraphWork, example: int, plans: Plans, plan: int, ring: int
) -> tuple[Eliminated, int]:
    """Make a MAX or LOG pass, and return its space and number of turns. Fixed variables take no turn."""
    _forward(graph, work, example, plans, plan, ring)
    first, end = plans.step_offsets[plan], plans.step_offsets[plan + 1]
    return Eliminated(graph, work, example, plans, end - 1), end - first


@implements(list_options, Eliminated)
def _list_options(space: Eliminated, turn: int, states: Array, values: Array) -> int:
    graph, work, example, plans, last = space
    steps, axes, step, first = plans.steps, plans.axes, last - turn, graph.variable_offsets[example]
    if steps[step, ELIMINATED] < 0:
        values[0] = 0
        return 1
    left, right = _address(graph, work, example, steps, step, LEFT), _address(graph, work, example, steps, step, RIGHT)
    free = 0
    for axis in range(steps[step, AXES], steps[step, LOOPS]):
        if axes[axis, VARIABLE] == steps[step, ELIMINATED]:
            free = axis
        else:
            state = states[first + axes[axis, VARIABLE]]
            left, right = left + state * axes[axis, 0], right + state * axes[axis, 1]
    for state in range(axes[free, LENGTH]):
        values[state] = work.values[left + state * axes[free, 0]] + work.values[right + state * axes[free, 1]]
    return axes[free, LENGTH]


@implements(take_option, Eliminated)
def _take_option(space: Eliminated, turn: int, states: Array, option: int) -> None:
    variable = space.plans.steps[space.last - turn, ELIMINATED]
    if variable >= 0:
        states[space.graph.variable_offsets[space.example] + variable] = option


@kernel
def exact_states(graph: Topology, work: GraphWork, example: int, plans: Plans, plan: int, states: Array) -> None:
    """Write the best states. Variables that the plan takes as fixed get their best score's state."""
    for variable in range(graph.variable_offsets[example], graph.variable_offsets[example + 1]):
        states[variable] = best_of(work.scores[row_of(graph, work, example, variable) :], graph.cardinalities[variable])
    space, n_turns = eliminate(graph, work, example, plans, plan, MAX)
    choose_best(space, n_turns, states, work.scratch)
