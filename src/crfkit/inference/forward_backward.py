"""Log Z and marginals of a chain.

The fast pass works on scaled probabilities, with e = exp(scores), T = exp(transitions), c = sum(a):

    a[t] = (a[t-1] @ T) * e[t] / c[t-1] + floor
    b[t] = beta[t] * e[t] / c[t] + floor,    beta[t-1] = T @ b[t]

The floor exceeds anything lost to underflow, so a and beta are upper bounds, and the mass that it adds
is at most floor * sum(beta[t] / c[t]) of the whole. Where that is not negligible, the sequence is
redone in log space. The floor also keeps denormal numbers, which are slow, out of the products.
"""

import math

import numpy as np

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
)
from crfkit.inference.rows import centre, log_times, row_times, softmax
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.simd import exp, load, splat, store, total, width

# Rows of this many tokens stay in the first-level cache during the matrix product.
_TILE = 64


@kernel
def forward_backward(lattice: Lattice, edges: EdgeScores, weights: Array, first: int, length: int) -> float:
    """Fill `marginals` and return log Z, for centred rows of scores. `first` is where `edges` begin."""
    log_z = _scaled_pass(lattice, edges, weights, first, length)
    lattice.scalars[IN_LOG_SPACE] = math.isnan(log_z)
    return log_pass(lattice, edges, weights, first, length) if math.isnan(log_z) else log_z


@kernel
def _scaled_pass(lattice: Lattice, edges: EdgeScores, weights: Array, first: int, length: int) -> float:
    """NaN when the result cannot be trusted."""
    stride, lanes, floor, matrices = lattice.stride, lattice.lanes, lattice.floor, lattice.matrices
    forward, backward, scales = lattice.forward, lattice.backward, lattice.scales
    count = lattice.n_labels + lattice.n_labels % 2
    for at in range(0, length * stride, width(lanes)):
        store(backward, at, exp(load(lattice.scores, at, lanes)))

    log_z, product, scale = 0.0, 1.0, 1.0
    for t in range(length):
        row = t * stride
        matrix, shift = transition_into(lattice, edges, weights, first + t, FACTORS) if t else (0, 0.0)
        sums = splat(forward, 0, lanes)
        for k in range(0, stride, width(lanes)):
            reached = splat(forward, 1, lanes)
            if t:
                reached = row_times(forward, row - stride, matrices, matrix + k, count, stride, lanes)
            a = reached * (load(backward, row + k, lanes) * scale) + floor
            store(forward, row + k, a)
            sums = sums + a
        c = total(sums)
        scales[t] = scale = 1.0 / c
        log_z += shift
        # One logarithm serves many tokens.
        product *= c
        if not 1e-50 < product < 1e50:
            log_z, product = log_z + math.log(product), 1.0

    exposure = splat(forward, 0, lanes)
    for t in range(length - 1, -1, -1):
        row, kind = t * stride, FACTORS + TRANSPOSED
        matrix = transition_into(lattice, edges, weights, first + t + 1, kind)[0] if t + 1 < length else 0
        for k in range(0, stride, width(lanes)):
            beta = splat(forward, 1, lanes)
            if t + 1 < length:
                beta = row_times(backward, row + stride, matrices, matrix + k, count, stride, lanes)
            alpha = load(forward, row + k, lanes) * scales[t]
            store(forward, row + k, alpha)
            store(lattice.marginals, row + k, alpha * beta + floor)
            store(backward, row + k, beta * (load(backward, row + k, lanes) * scales[t]) + floor)
            exposure = exposure + beta * scales[t]
    negligible = 1e-7 if forward.itemsize == 4 else 1e-30
    lattice.scalars[FLOOR_SHARE] = total(exposure) * floor
    return log_z + math.log(product) if lattice.scalars[FLOOR_SHARE] < negligible else math.nan


@kernel
def _log_times(lattice: Lattice, row: Array, start: int, target: Array, to: int) -> None:
    """target[j] = log sum_i exp(row[i] + LOCAL[i, j])."""
    stride, lanes, matrices = lattice.stride, lattice.lanes, lattice.matrices
    count = lattice.n_labels + lattice.n_labels % 2
    for k in range(0, stride, width(lanes)):
        column = LOCAL * stride * stride + k
        store(target, to + k, log_times(row, start, matrices, column, count, stride, lanes))


@kernel
def log_pass(lattice: Lattice, edges: EdgeScores, weights: Array, first: int, length: int) -> float:
    """Leaves log a in `forward` and log b in `backward`, each row centred."""
    stride, lanes = lattice.stride, lattice.lanes
    scores, forward, backward, marginals = (lattice.scores, lattice.forward, lattice.backward, lattice.marginals)
    last = (length - 1) * stride
    for k in range(stride):
        forward[k] = backward[last + k] = 0
    log_z = 0.0
    for t in range(length):
        if t:
            local_transitions(lattice, edges, weights, first + t, SCORES)
            _log_times(lattice, forward, (t - 1) * stride, forward, t * stride)
        for at in range(t * stride, (t + 1) * stride):
            forward[at] += scores[at]
        log_z += centre(forward, t * stride, stride, lanes)
    for t in range(length - 1, -1, -1):
        if t + 1 < length:
            local_transitions(lattice, edges, weights, first + t + 1, SCORES + TRANSPOSED)
            _log_times(lattice, backward, (t + 1) * stride, backward, t * stride)
        for at in range(t * stride, (t + 1) * stride):
            marginals[at] = forward[at] + backward[at]
            backward[at] += scores[at]
        centre(backward, t * stride, stride, lanes)
        log_mass = softmax(marginals, t * stride, stride, lanes)
        log_z += log_mass if t + 1 == length else 0.0
    return log_z


@kernel
def pair_marginals(lattice: Lattice, edges: EdgeScores, weights: Array, first: int, t: int) -> None:
    """After `forward_backward`: leave p(label at t - 1, label at t) in the LOCAL matrix."""
    stride, lanes, matrices = lattice.stride, lattice.lanes, lattice.matrices
    local, in_logs = LOCAL * stride * stride, lattice.scalars[IN_LOG_SPACE] != 0
    local_transitions(lattice, edges, weights, first + t, SCORES if in_logs else FACTORS)
    for i in range(lattice.n_labels):
        alpha = lattice.forward[(t - 1) * stride + i]
        for k in range(0, stride, width(lanes)):
            at = local + i * stride + k
            link, b = load(matrices, at, lanes), load(lattice.backward, t * stride + k, lanes)
            store(matrices, at, link + b + alpha if in_logs else link * b * alpha + lattice.floor)
    if in_logs:
        softmax(matrices, local, lattice.n_labels * stride, lanes)


@kernel
def add_transition_counts(
    lattice: Lattice, edges: EdgeScores, weights: Array, first: int, length: int, scale: float, target: Array
) -> None:
    """After `forward_backward`: add the expected counts of the transition matrix, which starts `target`,
    and of the tables of `edges`, times `scale`."""
    if lattice.scalars[IN_LOG_SPACE] == 0 and edges.offsets[first + 1] == edges.offsets[first + length]:
        _add_plain_counts(lattice, length, scale, target)
        return
    for t in range(1, length):
        pair_marginals(lattice, edges, weights, first, t)
        add_local_counts(lattice, edges, first + t, scale, target)


@kernel
def add_local_counts(lattice: Lattice, edges: EdgeScores, position: int, scale: float, target: Array) -> None:
    """Add the LOCAL matrix, as counts of the transition into `position`."""
    stride, lanes, matrices = lattice.stride, lattice.lanes, lattice.matrices
    local = LOCAL * stride * stride
    for at in range(0, lattice.n_labels * stride, width(lanes)):
        store(target, at, load(target, at, lanes) + load(matrices, local + at, lanes) * scale)
    for k in range(edges.offsets[position], edges.offsets[position + 1]):
        table, value = edges.tables[k], scale * edges.values[k]
        for cell in range(edges.table_offsets[table], edges.table_offsets[table + 1]):
            probability = matrices[local + edges.previous[cell] * stride + edges.current[cell]]
            target[edges.indexes[cell]] += value * probability


@kernel
def _add_plain_counts(lattice: Lattice, length: int, scale: float, target: Array) -> None:
    """With one matrix throughout, the counts are T * (forward[:-1].T @ backward[1:])."""
    stride, lanes, forward = lattice.stride, lattice.panel, lattice.forward
    factors = FACTORS * stride * stride
    for tile in range(1, length, _TILE):
        for k in range(0, stride, width(lanes)):
            for i in range(0, lattice.n_labels, 4):
                sum0 = sum1 = sum2 = sum3 = splat(forward, lattice.floor, lanes)
                for t in range(tile, min(tile + _TILE, length)):
                    b, at = load(lattice.backward, t * stride + k, lanes), (t - 1) * stride + i
                    sum0, sum1 = sum0 + b * forward[np.uint64(at)], sum1 + b * forward[np.uint64(at + 1)]
                    sum2, sum3 = sum2 + b * forward[np.uint64(at + 2)], sum3 + b * forward[np.uint64(at + 3)]
                at = i * stride + k
                for sums in (sum0, sum1, sum2, sum3):
                    counts = sums * load(lattice.matrices, factors + at, lanes)
                    store(target, at, load(target, at, lanes) + counts * scale)
                    at += stride
