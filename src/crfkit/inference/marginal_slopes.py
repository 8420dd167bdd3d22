"""The gradient of -sum over t of cost[t] * log p(the label at t is in its set), in a chain.

With source[t] = cost[t] * (marginals[t] - the marginals given the set), the posterior carries the sources both ways:

    u[t] = u[t-1] @ p(next | this) + source[t],    v[t-1] = v[t] @ p(previous | this) + source[t-1]

A token's scores have the derivative u + v - source, and the transition i, j into t has
u[t-1][i] * p(j | i) + v[t][j] * p(i | j). All of these are bounded by the sum of the costs.
"""

import math

from crfkit.inference.forward_backward import add_local_counts, add_transition_counts, forward_backward, log_pass
from crfkit.inference.lattice import (
    FACTORS,
    FLOOR_SHARE,
    IN_LOG_SPACE,
    LOCAL,
    SCORES,
    TRANSPOSED,
    EdgeScores,
    Lattice,
    local_transitions,
    transition_into,
    with_forward,
)
from crfkit.inference.rows import add_scaled, copy, fill, multiply, row_times, softmax
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import load, splat, store, total, width


@kernel
def add_marginal_slopes(
    lattice: Lattice,
    edges: EdgeScores,
    weights: Array,
    first: int,
    length: int,
    table: Array,
    rows: Array,
    costs: Array,
    scale: float,
    target: Array,
) -> float:
    """Return the loss, add `scale` times the transitions' derivatives, and leave the tokens' in `marginals`.

    Token t's set is the labels at which table[rows[t]] is 0.
    """
    forward_backward(lattice, edges, weights, first, length)
    stride, loss, least = lattice.stride, 0.0, 1.0
    for t in range(length):
        mass = _mass_of(lattice, t, table, rows[first + t])
        loss, least = loss - costs[first + t] * math.log(max(mass, 1e-300)), min(least, mass)
    if not lattice.scalars[IN_LOG_SPACE] and least > lattice.scalars[FLOOR_SHARE] * (
        1e5 if weights.itemsize == 4 else 1e15
    ):
        _carry_scaled(lattice, edges, weights, first, length, table, rows, costs, scale, target)
        return loss

    log_pass(lattice, edges, weights, first, length)
    loss, given, lanes = 0.0, lattice.marginals, lattice.lanes
    # `scores` becomes the sources. In this space, forward + backward counts it twice.
    for t in range(length):
        row, spare = t * stride, length * stride
        for label in range(stride):
            own = lattice.scores[row + label]
            both = lattice.forward[row + label] + lattice.backward[row + label] - own if own > -math.inf else own
            given[row + label] = both
            given[spare + label] = both + (table[rows[first + t], label] if label < lattice.n_labels else 0.0)
        loss += costs[first + t] * (softmax(given, row, stride, lanes) - softmax(given, spare, stride, lanes))
        add_scaled(given, spare, stride, -1.0, given, row, lanes)
        multiply(given, row, stride, costs[first + t], lanes)
        copy(given, row, stride, lattice.scores, row, lanes)
    for is_forwards in (True, False):
        _carry_in_logs(lattice, edges, weights, first, length, is_forwards, scale, target)
    return loss


@inlined
def _mass_of(lattice: Lattice, t: int, table: Array, row: int) -> float:
    if row < lattice.n_labels:
        return float(lattice.marginals[t * lattice.stride + row])
    mass = 0.0
    for label in range(lattice.n_labels):
        mass += lattice.marginals[t * lattice.stride + label] * (table[row, label] == 0)
    return mass


@inlined
def _write_source(lattice: Lattice, t: int, table: Array, row: int, cost: float, spare: int) -> None:
    """Into a row of `scores`. It must sum to 0 even where rounding has moved the marginals, or errors would pile up."""
    start, lanes, mass = t * lattice.stride, lattice.lanes, 0.0
    for k in range(0, lattice.stride, width(lanes)):
        mass += total(load(lattice.marginals, start + k, lanes))
    for k in range(0, lattice.stride, width(lanes)):
        store(lattice.scores, spare + k, load(lattice.marginals, start + k, lanes) * (cost / mass))
    if row < lattice.n_labels:
        lattice.scores[spare + row] -= cost
        return
    share = cost / _mass_of(lattice, t, table, row)
    for label in range(lattice.n_labels):
        lattice.scores[spare + label] -= share * lattice.marginals[start + label] * (table[row, label] == 0)


@kernel
def _carry_scaled(
    lattice: Lattice,
    edges: EdgeScores,
    weights: Array,
    first: int,
    length: int,
    table: Array,
    rows: Array,
    costs: Array,
    scale: float,
    target: Array,
) -> None:
    """A pair's marginal is forward * T * backward, so u * forward / marginals and v * backward / marginals can
    stand in for either factor. The first is kept in `scores`, and the second replaces `backward`."""
    stride, lanes, matrices, floor = lattice.stride, lattice.lanes, lattice.matrices, lattice.floor
    ahead, forward, backward, marginals = lattice.scores, lattice.forward, lattice.backward, lattice.marginals
    count, spare = lattice.n_labels + lattice.n_labels % 2, length * stride
    for t in range(length):
        matrix = transition_into(lattice, edges, weights, first + t, FACTORS)[0] if t else 0
        _write_source(lattice, t, table, rows[first + t], costs[first + t], spare)
        for k in range(0, stride, width(lanes)):
            at, u = t * stride + k, load(ahead, spare + k, lanes)
            if t:
                u = u + row_times(ahead, at - k - stride, matrices, matrix + k, count, stride, lanes) * load(
                    backward, at, lanes
                )
            store(ahead, at, u * (load(forward, at, lanes) / load(marginals, at, lanes)) + floor)
    add_transition_counts(with_forward(lattice, ahead), edges, weights, first, length, scale, target)
    for t in range(length - 1, -1, -1):
        kind = FACTORS + TRANSPOSED
        matrix = transition_into(lattice, edges, weights, first + t + 1, kind)[0] if t + 1 < length else 0
        _write_source(lattice, t, table, rows[first + t], costs[first + t], spare)
        for k in range(0, stride, width(lanes)):
            at, carried = t * stride + k, splat(ahead, 0, lanes)
            alpha, marginal = load(forward, at, lanes), load(marginals, at, lanes)
            if t + 1 < length:
                carried = row_times(backward, at - k + stride, matrices, matrix + k, count, stride, lanes) * alpha
            v = carried + load(ahead, spare + k, lanes)
            store(backward, at, v * (load(backward, at, lanes) / marginal) + floor)
            store(marginals, at, (load(ahead, at, lanes) - floor) * (marginal / alpha) + carried)
    add_transition_counts(lattice, edges, weights, first, length, scale, target)


@kernel
def _carry_in_logs(
    lattice: Lattice,
    edges: EdgeScores,
    weights: Array,
    first: int,
    length: int,
    is_forwards: bool,
    scale: float,
    target: Array,
) -> None:
    """One way, with each conditional spelt out in LOCAL. What is carried into a token is added to `marginals`."""
    stride, lanes, matrices, n = lattice.stride, lattice.lanes, lattice.matrices, lattice.n_labels
    local, spare, carried = LOCAL * stride * stride, length * stride, lattice.scores
    fill(carried, spare, stride, 0.0, lanes)
    for turn in range(1, length):
        t, source, to = (turn, turn - 1, turn) if is_forwards else (length - turn, length - turn, length - turn - 1)
        add_scaled(lattice.scores, source * stride, stride, 1.0, carried, spare, lanes)
        local_transitions(lattice, edges, weights, first + t, SCORES if is_forwards else SCORES + TRANSPOSED)
        for i in range(n):
            row = local + i * stride
            add_scaled(
                lattice.backward if is_forwards else lattice.forward, to * stride, stride, 1.0, matrices, row, lanes
            )
            softmax(matrices, row, stride, lanes)
            multiply(matrices, row, stride, carried[spare + i], lanes)
        fill(carried, spare, stride, 0.0, lanes)
        for i in range(n):
            add_scaled(matrices, local + i * stride, stride, 1.0, carried, spare, lanes)
        add_scaled(carried, spare, stride, 1.0, lattice.marginals, to * stride, lanes)
        for i in range(0 if is_forwards else n):
            for j in range(i):
                above, below = local + j * stride + i, local + i * stride + j
                matrices[above], matrices[below] = matrices[below], matrices[above]
        add_local_counts(lattice, edges, first + t, scale, target)
