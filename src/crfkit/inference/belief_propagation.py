"""Sum-product and max-product on a factor graph: exact after one sweep of a forest, and loopy otherwise.

Beliefs and messages are logarithms. A belief is its variable's scores plus all messages into it, and a cavity is a
belief less one message. A state that is ruled out stays at -inf in the belief, and its messages are set to 0.
A sweep follows the tree schedule, and passes over the messages whose sources' probabilities have moved by less
than `tol`.
"""

import math
from typing import NamedTuple

import numpy as np

from crfkit.inference.binary_messages import begin_odds, end_odds, send_odds
from crfkit.inference.rows import centre, copy, fill, log_times, max_plus, peak, row_times, softmax
from crfkit.inference.semiring import LOG, MAX, plus
from crfkit.inference.topology import GraphWork, Topology, clear_table_marginals, row_of
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import exp, largest, load, log, maximum, prefetch, splat, store, total, where_positive, width

_UNDAMPED_SWEEPS = 6
_PREFETCHED = 64


class Propagation(NamedTuple):
    """Once the first few sweeps have failed to converge, a message keeps the share `damping` of its last value."""

    max_sweeps: int = 100
    tol: float = 1e-6
    damping: float = 0.0


@inlined
def _first_link(graph: Topology, example: int) -> int:
    return graph.link_offsets[np.uint64(graph.factor_offsets[np.uint64(example)])]


@inlined
def _least_mass(work: GraphWork) -> float:
    """A sum of probabilities below this may have lost terms to underflow, and is redone in log space."""
    return 1e-25 if work.scores.itemsize == 4 else 1e-280


@inlined
def _partner(graph: Topology, link: int) -> int:
    """The other link of a factor of two variables, or -1."""
    factor = np.uint64(graph.link_factors[np.uint64(link)])
    first = graph.link_offsets[factor]
    return 2 * first + 1 - link if graph.link_offsets[factor + np.uint64(1)] == first + 2 else -1


@inlined
def _cavity(
    graph: Topology, work: GraphWork, example: int, link: int, rows: Array, row: int, exponentiated: bool
) -> None:
    """Write it, centred, and note its shift. If all is ruled out, `exp` and `maximum` absorb the NaN."""
    stride, lanes, local = graph.stride, graph.lanes, link - _first_link(graph, example)
    belief, best = row_of(graph, work, example, graph.link_variables[np.uint64(link)]), splat(rows, -math.inf, lanes)
    for k in range(0, stride, width(lanes)):
        best = maximum(best, load(work.factors, belief + k, lanes) - load(work.messages, local * stride + k, lanes))
    work.cavity_shifts[np.uint64(local)] = top = largest(best)
    for k in range(0, stride, width(lanes)):
        cavity = load(work.factors, belief + k, lanes) - load(work.messages, local * stride + k, lanes) - top
        store(rows, row + k, exp(cavity) if exponentiated else maximum(cavity, splat(rows, -math.inf, lanes)))


@inlined
def _load_source(graph: Topology, work: GraphWork, example: int, ring: int, link: int) -> None:
    """For a factor of two variables, put in `cavities` the one that the message along `link` is made from."""
    other = _partner(graph, link)
    if other >= 0:
        factor = np.uint64(graph.link_factors[np.uint64(link)])
        table, size = graph.tables[factor] + (link < other) * graph.table_sizes[factor], graph.table_sizes[factor]
        for at in range(table, table + min(size, _PREFETCHED), 8):
            prefetch(work.factors, at)
        _cavity(
            graph,
            work,
            example,
            other,
            work.cavities,
            (other - _first_link(graph, example)) * graph.stride,
            ring == LOG,
        )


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
def _load_cavities(graph: Topology, work: GraphWork, example: int, factor: int) -> None:
    for link in range(graph.link_offsets[factor], graph.link_offsets[factor + 1]):
        _cavity(graph, work, example, link, work.scratch, (1 + link - graph.link_offsets[factor]) * graph.stride, False)


@kernel
def _any_message(graph: Topology, work: GraphWork, example: int, ring: int, link: int) -> None:
    factor = graph.link_factors[link]
    _load_cavities(graph, work, example, factor)
    _enumerate(graph, work, ring, factor, link, -math.inf)
    centre(work.scratch, 0, graph.stride, graph.lanes)


@inlined
def _send(graph: Topology, work: GraphWork, example: int, ring: int, link: int, damping: float) -> None:
    """After `_load_source`: renew the message along `link`, and leave its variable's old belief in `scratch`."""
    stride, lanes, scratch, base = graph.stride, graph.lanes, work.scratch, _first_link(graph, example)
    factor, other = np.uint64(graph.link_factors[np.uint64(link)]), _partner(graph, link)
    belief, message = row_of(graph, work, example, graph.link_variables[np.uint64(link)]), (link - base) * stride
    table, source, count = graph.tables[factor] + (link < other) * graph.table_sizes[factor], (other - base) * stride, 0
    if other >= 0:
        count = graph.cardinalities[np.uint64(graph.link_variables[np.uint64(other)])] + 1 & -2
    else:
        _any_message(graph, work, example, ring, link)
    for k in range(0, stride, width(lanes)):
        old, before = load(work.messages, message + k, lanes), load(work.factors, belief + k, lanes)
        if other < 0:
            new = load(scratch, k, lanes)
        elif ring == MAX:
            new = max_plus(work.cavities, source, work.scores, table + k, count, stride, lanes)
        else:
            mass = row_times(work.cavities, source, work.factors, table + k, count, stride, lanes)
            new = log(mass)
            if largest(where_positive(before + math.inf, mass * -1 + _least_mass(work), 0)) > 0:
                _cavity(graph, work, example, other, scratch, stride, False)
                shift = max(work.shifts[graph.tables[factor] >> 3], -1e30)
                new = log_times(scratch, stride, work.scores, table + k, count, stride, lanes) - shift
        if damping:
            new = new * (1 - damping) + old * damping
        after = before - old + new
        store(work.factors, belief + k, after)
        store(work.messages, message + k, where_positive(after + math.inf, new, 0))
        store(scratch, k, before)


@inlined
def _movement(graph: Topology, work: GraphWork, belief: int) -> float:
    """After `_send`: the largest change in a state's probability, relative to the best state's."""
    stride, lanes, moved = graph.stride, graph.lanes, splat(work.scratch, 0, graph.lanes)
    old_top, new_top = peak(work.scratch, 0, stride, lanes), peak(work.factors, belief, stride, lanes)
    for k in range(0, stride, width(lanes)):
        old, new = exp(load(work.scratch, k, lanes) - old_top), exp(load(work.factors, belief + k, lanes) - new_top)
        moved = maximum(moved, maximum(new - old, old - new))
    return largest(moved)


@kernel
def propagate(graph: Topology, work: GraphWork, example: int, ring: int, options: Propagation) -> None:
    """Pass messages, in the LOG or MAX semiring, and set `status`."""
    stride, first = graph.stride, graph.variable_offsets[example]
    n_variables, base = graph.variable_offsets[example + 1] - first, _first_link(graph, example)
    n_links, is_forest = _first_link(graph, example + 1) - base, graph.is_forest[example]
    copy(work.scores, work.first_row, n_variables * stride, work.factors, work.first_row, graph.lanes)
    fill(work.messages, 0, n_links * stride, 0.0, graph.lanes)
    # How far each link's sources had moved in all when it was last sent, and how far each variable has by now.
    changes, moved, is_gated = work.changes, n_links - first, not is_forest and options.tol > 0
    for k in range(n_links + n_variables if is_gated else 0):
        changes[k] = 0
    sweeps, is_settled, in_odds = 0, False, ring == LOG and not is_forest and begin_odds(graph, work)
    while not is_settled and sweeps < options.max_sweeps:
        is_settled, damping = is_gated or is_forest, options.damping if sweeps >= _UNDAMPED_SWEEPS else 0.0
        at = base
        while in_odds and not is_gated and at < n_links:
            send_odds(graph, work, graph.schedule[np.uint64(at)], damping, False)
            at += 1
        while at < base + n_links:
            # Messages of one level go through each stage together, so that the processor can overlap them.
            n_due, level = 0, graph.levels[at]
            while at < base + n_links and graph.levels[np.uint64(at)] == level and n_due < len(work.due):
                link, is_due = graph.schedule[np.uint64(at)], True
                if is_gated:
                    factor, sources = np.uint64(graph.link_factors[np.uint64(link)]), 0.0
                    for other in range(graph.link_offsets[factor], graph.link_offsets[factor + np.uint64(1)]):
                        sources += changes[np.uint64(moved + graph.link_variables[np.uint64(other)])] * (other != link)
                    is_due = sweeps == 0 or sources - changes[np.uint64(link - base)] >= options.tol
                    if is_due:
                        changes[np.uint64(link - base)], is_settled = sources, False
                work.due[np.uint64(n_due)] = link
                at, n_due = at + 1, n_due + is_due
            for k in range(0 if in_odds else n_due):
                _load_source(graph, work, example, ring, work.due[k])
            for k in range(n_due):
                link = work.due[k]
                variable = graph.link_variables[np.uint64(link)]
                if in_odds:
                    change = send_odds(graph, work, link, damping, is_gated)
                else:
                    _send(graph, work, example, ring, link, damping)
                    change = _movement(graph, work, row_of(graph, work, example, variable)) if is_gated else 0.0
                if is_gated:
                    changes[np.uint64(moved + variable)] += change
                    # A damped message has further to go, even if its sources stand still.
                    changes[np.uint64(link - base)] -= change * damping / (1 - damping)
        sweeps += 1
    if in_odds:
        end_odds(graph, work)
    work.status[0], work.status[1] = sweeps, is_settled


@kernel
def _add_any_marginals(graph: Topology, work: GraphWork, example: int, factor: int) -> float:
    _load_cavities(graph, work, example, factor)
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
    is_forest, start, log_sums = graph.is_forest[example], graph.variable_offsets[example], work.changes
    for variable in range(start, graph.variable_offsets[example + 1]):
        row = row_of(graph, work, example, variable)
        copy(work.factors, row, stride, work.marginals, row, lanes)
        log_sums[variable - start] = softmax(work.marginals, row, stride, lanes)
        log_z += (1 + graph.neighbour_offsets[variable] - graph.neighbour_offsets[variable + 1]) * log_sums[
            variable - start
        ]
    for factor in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        first, last, table = graph.link_offsets[factor], graph.link_offsets[factor + 1], graph.tables[factor]
        # In a forest, each cavity was already final when its message was sent.
        for link in range(first, first + 2 if last == first + 2 and not is_forest else first):
            _cavity(graph, work, example, link, work.cavities, (link - base) * stride, True)
        left, count, mass = (first - base) * stride, graph.cardinalities[graph.link_variables[first]] + 1 & -2, 0.0
        if is_forest and last == first + 2:
            # Where all messages are final, a factor sums to what the belief of its variable does.
            log_mass = log_sums[graph.link_variables[last - 1] - start] - work.cavity_shifts[last - 1 - base]
            mass = exp(log_mass)
        else:
            for k in range(0, stride if last == first + 2 else 0, width(lanes)):
                reached = row_times(work.cavities, left, work.factors, table + k, count, stride, lanes)
                mass += float(total(reached * load(work.cavities, left + stride + k, lanes)))
            log_mass = log(mass)
        if mass < _least_mass(work):
            log_z += _add_any_marginals(graph, work, example, factor)
        else:
            log_z += log_mass + work.shifts[table >> 3]
            for k in range(0, stride, width(lanes)):
                right = load(work.cavities, left + stride + k, lanes) * (1 / mass)
                for i in range(count):
                    at = table + i * stride + k
                    pairs = load(work.factors, at, lanes) * right * work.cavities[np.uint64(left + i)]
                    store(work.marginals, at, load(work.marginals, at, lanes) + pairs)
        for link in range(first, last):
            log_z += work.cavity_shifts[np.uint64(link - base)]
    return -math.inf if math.isnan(log_z) else log_z


@kernel
def choose_states(graph: Topology, work: GraphWork, example: int, states: Array) -> None:
    """After `propagate` in MAX: fix each variable in turn given those before it, so that ties cannot clash."""
    beliefs = work.factors
    for at in range(graph.variable_offsets[example], graph.variable_offsets[example + 1]):
        variable = graph.order[at]
        for k in range(graph.neighbour_offsets[variable], graph.neighbour_offsets[variable + 1]):
            _load_source(graph, work, example, MAX, graph.neighbour_links[k])
            _send(graph, work, example, MAX, graph.neighbour_links[k], 0.0)
        row, best = row_of(graph, work, example, variable), 0
        for state in range(graph.cardinalities[variable]):
            best = state if beliefs[row + state] > beliefs[row + best] else best
        fill(beliefs, row, graph.stride, -math.inf, graph.lanes)
        states[variable], beliefs[row + best] = best, 0
