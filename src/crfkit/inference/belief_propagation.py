"""Sum-product and max-product on a factor graph: exact after one sweep of a forest, and loopy otherwise.

Beliefs and messages are logarithms. A belief is its variable's scores plus all messages into it, and a cavity is a
belief less one message. A state that is ruled out stays at -inf in the belief, and its messages are set to 0.
A sweep follows the tree schedule, and passes over the messages whose inputs have moved by less than `tol`.
"""

import math
from typing import NamedTuple

from crfkit.inference.rows import centre, copy, fill, log_times, max_plus, row_times, softmax
from crfkit.inference.semiring import LOG, MAX, plus
from crfkit.inference.topology import GraphWork, Topology, clear_table_marginals, row_of
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import exp, largest, load, log, maximum, splat, store, total, where_positive, width

_UNDAMPED_SWEEPS = 6


class Propagation(NamedTuple):
    """Once the first few sweeps have failed to converge, a message keeps the share `damping` of its last value."""

    max_sweeps: int = 100
    tol: float = 1e-6
    damping: float = 0.0


@inlined
def _first_link(graph: Topology, example: int) -> int:
    return graph.link_offsets[graph.factor_offsets[example]]


@inlined
def _least_mass(work: GraphWork) -> float:
    """A sum of probabilities below this may have lost terms to underflow, and is redone in log space."""
    return 1e-25 if work.scores.itemsize == 4 else 1e-280


@inlined
def _cavity(graph: Topology, work: GraphWork, example: int, link: int, slot: int, ring: int) -> float:
    """Leave it centred in row `slot` of `scratch` and, but for MAX, its exp in `cavities`. Return the shift."""
    stride, lanes = graph.stride, graph.lanes
    belief = row_of(graph, work, example, graph.link_variables[link])
    message = (link - _first_link(graph, example)) * stride
    for k in range(0, stride, width(lanes)):
        store(
            work.scratch,
            slot * stride + k,
            load(work.factors, belief + k, lanes) - load(work.messages, message + k, lanes),
        )
    top = centre(work.scratch, slot * stride, stride, lanes)
    for k in range(0, stride if ring == LOG else 0, width(lanes)):
        store(work.cavities, message + k, exp(load(work.scratch, slot * stride + k, lanes)))
    return top


@kernel
def _enumerate(graph: Topology, work: GraphWork, ring: int, factor: int, target: int, log_mass: float) -> float:
    """Go through a table times the cavities in `scratch`, and return the sum.

    With a `target` link, leave its cavity out and sum by its state into row 0 of `scratch`. With a finite
    `log_mass`, add each entry's probability to the marginals.
    """
    first, states, scratch = graph.link_offsets[factor], work.counters, work.scratch
    arity, mass, at = graph.link_offsets[factor + 1] - first, -math.inf, graph.tables[factor]
    fill(scratch, 0, graph.stride, -math.inf, graph.lanes)
    for k in range(arity):
        states[k] = 0
    while True:
        value = float(work.scores[at])
        for k in range(arity):
            value += 0.0 if first + k == target else scratch[(k + 1) * graph.stride + states[k]]
        if value > -math.inf:
            if target >= 0:
                scratch[states[target - first]] = plus(ring, float(scratch[states[target - first]]), value)
            elif log_mass > -math.inf:
                work.marginals[at] += math.exp(value - log_mass)
            else:
                mass = plus(ring, mass, value)
        k = arity - 1
        while k >= 0 and states[k] + 1 == graph.cardinalities[graph.link_variables[first + k]]:
            at -= states[k] * graph.link_strides[first + k]
            states[k] = 0
            k -= 1
        if k < 0:
            return mass
        states[k] += 1
        at += graph.link_strides[first + k]


@kernel
def _any_message(graph: Topology, work: GraphWork, example: int, ring: int, link: int) -> None:
    factor = graph.link_factors[link]
    for other in range(graph.link_offsets[factor], graph.link_offsets[factor + 1]):
        _cavity(graph, work, example, other, 1 + other - graph.link_offsets[factor], MAX)
    _enumerate(graph, work, ring, factor, link, -math.inf)
    centre(work.scratch, 0, graph.stride, graph.lanes)


@inlined
def _send(graph: Topology, work: GraphWork, example: int, ring: int, link: int, damping: float) -> float:
    """Renew the message along `link` to its variable, and return how far it moved."""
    stride, lanes, factor, scratch = graph.stride, graph.lanes, graph.link_factors[link], work.scratch
    first, base = graph.link_offsets[factor], _first_link(graph, example)
    belief, message = row_of(graph, work, example, graph.link_variables[link]), (link - base) * stride
    is_pair, other = graph.link_offsets[factor + 1] == first + 2, 2 * first + 1 - link
    table, count = graph.tables[factor] + (link == first) * graph.table_sizes[factor], 0
    if is_pair:
        count = graph.cardinalities[graph.link_variables[other]] + 1 & -2
        _cavity(graph, work, example, other, 1, ring)
    else:
        _any_message(graph, work, example, ring, link)
    moved = splat(scratch, 0, lanes)
    for k in range(0, stride, width(lanes)):
        old, before = load(work.messages, message + k, lanes), load(work.factors, belief + k, lanes)
        if not is_pair:
            new = load(scratch, k, lanes)
        elif ring == MAX:
            new = max_plus(scratch, stride, work.scores, table + k, count, stride, lanes)
        else:
            mass = row_times(work.cavities, (other - base) * stride, work.factors, table + k, count, stride, lanes)
            new = log(mass)
            if largest(where_positive(before + math.inf, mass * -1 + _least_mass(work), 0)) > 0:
                shift = max(work.shifts[graph.tables[factor] // stride], -1e30)
                new = log_times(scratch, stride, work.scores, table + k, count, stride, lanes) - shift
        if damping:
            new = new * (1 - damping) + old * damping
        after = before - old + new
        store(work.factors, belief + k, after)
        store(work.messages, message + k, where_positive(after + math.inf, new, 0))
        moved = maximum(moved, where_positive(before + math.inf, maximum(new - old, old - new), 0))
    return min(float(largest(moved)), 1.0)


@kernel
def propagate(graph: Topology, work: GraphWork, example: int, ring: int, options: Propagation) -> None:
    """Pass messages, in the LOG or MAX semiring, and set `status`."""
    stride, first = graph.stride, graph.variable_offsets[example]
    n_variables, base = graph.variable_offsets[example + 1] - first, _first_link(graph, example)
    n_links, is_forest = _first_link(graph, example + 1) - base, graph.is_forest[example]
    copy(work.scores, work.first_row, n_variables * stride, work.factors, work.first_row, graph.lanes)
    fill(work.messages, 0, n_links * stride, 0.0, graph.lanes)
    # How far each link's message has moved in all, its inputs when it was last sent, and each variable's belief.
    changes, seen, moved = work.changes, n_links - base, 2 * n_links - first
    for k in range(0 if is_forest else 2 * n_links + n_variables):
        changes[k] = 0
    sweeps, is_settled = 0, False
    while not is_settled and sweeps < options.max_sweeps:
        is_settled, damping = True, options.damping if sweeps >= _UNDAMPED_SWEEPS else 0.0
        for at in range(base, base + n_links):
            link, inputs = graph.schedule[at], 0.0
            if not is_forest:
                factor = graph.link_factors[link]
                for other in range(graph.link_offsets[factor], graph.link_offsets[factor + 1]):
                    if other != link:
                        inputs += changes[moved + graph.link_variables[other]] - changes[other - base]
                if sweeps and inputs - changes[seen + link] < options.tol and options.tol:
                    continue
            change = _send(graph, work, example, ring, link, damping)
            if not is_forest:
                # A damped message has further to go, even if its inputs stand still.
                changes[seen + link] = inputs - change * damping / (1 - damping)
                changes[link - base] += change
                changes[moved + graph.link_variables[link]] += change
                is_settled = False
        sweeps += 1
    work.status[0], work.status[1] = sweeps, is_settled


@kernel
def _add_any_marginals(graph: Topology, work: GraphWork, factor: int) -> float:
    log_mass = _enumerate(graph, work, LOG, factor, -1, -math.inf)
    _enumerate(graph, work, LOG, factor, -1, log_mass)
    return log_mass


@kernel
def bethe_marginals(graph: Topology, work: GraphWork, example: int) -> float:
    """After `propagate`: fill `marginals`, and return Bethe's log Z, which is exact for a forest.

    log Z = sum over factors of log sum(table * cavities) + sum over variables of (1 - degree) log sum(belief).
    """
    stride, lanes, base, log_z = graph.stride, graph.lanes, _first_link(graph, example), 0.0
    clear_table_marginals(graph, work, example)
    for factor in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        first, last, table = graph.link_offsets[factor], graph.link_offsets[factor + 1], graph.tables[factor]
        for link in range(first, last):
            log_z += float(_cavity(graph, work, example, link, 1 + link - first, LOG))
        left, count, mass = (first - base) * stride, graph.table_sizes[factor] // stride, 0.0
        for k in range(0, stride if last == first + 2 else 0, width(lanes)):
            reached = row_times(work.cavities, left, work.factors, table + k, count, stride, lanes)
            mass += float(total(reached * load(work.cavities, left + stride + k, lanes)))
        if mass < _least_mass(work):
            log_z += _add_any_marginals(graph, work, factor)
            continue
        log_z += math.log(mass) + work.shifts[table // stride]
        for k in range(0, stride, width(lanes)):
            right = load(work.cavities, left + stride + k, lanes) * (1 / mass)
            for i in range(count):
                at = table + i * stride + k
                pairs = load(work.factors, at, lanes) * right * work.cavities[left + i]
                store(work.marginals, at, load(work.marginals, at, lanes) + pairs)
    for variable in range(graph.variable_offsets[example], graph.variable_offsets[example + 1]):
        row = row_of(graph, work, example, variable)
        copy(work.factors, row, stride, work.marginals, row, lanes)
        degree = graph.neighbour_offsets[variable + 1] - graph.neighbour_offsets[variable]
        log_z += (1 - degree) * softmax(work.marginals, row, stride, lanes)
    return -math.inf if math.isnan(log_z) else log_z


@kernel
def choose_states(graph: Topology, work: GraphWork, example: int, states: Array) -> None:
    """After `propagate` in MAX: fix each variable in turn given those before it, so that ties cannot clash."""
    beliefs = work.factors
    for at in range(graph.variable_offsets[example], graph.variable_offsets[example + 1]):
        variable = graph.order[at]
        for k in range(graph.neighbour_offsets[variable], graph.neighbour_offsets[variable + 1]):
            _send(graph, work, example, MAX, graph.neighbour_links[k], 0.0)
        row, best = row_of(graph, work, example, variable), 0
        for state in range(graph.cardinalities[variable]):
            best = state if beliefs[row + state] > beliefs[row + best] else best
        fill(beliefs, row, graph.stride, -math.inf, graph.lanes)
        states[variable], beliefs[row + best] = best, 0
