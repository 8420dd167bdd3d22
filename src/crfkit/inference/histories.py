"""Inference in a second-order chain, over the pairs of labels that have weights of their own.

The state at a token is such a pair (before, last), or else just its last label, so every labelling stays possible.
A row of states is a padded row of the lone labels, and then the pairs. With E the pairs' factors by next label:

    cell[b, c] = (a[b] + sum over pairs p that end in b of a[p] E[p, c]) * T[b, c] * e[c]

A cell that is a pair is that pair's next value, and the others add up by column.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.forward_backward import add_local_counts
from crfkit.inference.lattice import LOCAL, SCORES, EdgeScores, Lattice, transition_into
from crfkit.inference.rows import copy, exponentiate, fill
from crfkit.inference.semiring import (
    LOG,
    MAX,
    REAL,
    add_product,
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
    transition_kind,
    zero,
)
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import aligned_zeros, require_memory, round_up
from crfkit.runtime.simd import load, splat, store, where_positive, width

_SHIFT, _RING = 0, 1


class HistoryLattice(NamedTuple):
    """The pairs that end in label b are offsets[b]:offsets[b + 1]. `chain` has the rest of the scores."""

    chain: Lattice
    offsets: Array
    cells: Array  # each pair's place in a matrix
    is_lone: Array  # a matrix: 1 where the cell is not a pair
    n_states: int
    triples: Array  # a row of scores for each pair and one of zeros, and then their factors
    forward: Array
    backward: Array
    matrix: Array
    scalars: Array


def new_history_lattice(chain: Lattice, offsets: Array, cells: Array) -> HistoryLattice:
    n, stride, dtype = chain.n_labels, chain.stride, chain.scores.dtype
    is_lone = np.ones(n * stride, dtype)
    is_lone[cells], n_states = 0, stride + round_up(len(cells), width(chain.lanes))
    sizes = (2 * (len(cells) + 1) * stride, len(chain.scales) * n_states, len(chain.scales) * n_states, n * stride)
    require_memory(sum(sizes) * dtype.itemsize, f"{len(chain.scales):,} tokens with {len(cells):,} label histories")
    triples, forward, backward, matrix = (aligned_zeros(size, dtype) for size in sizes)
    return HistoryLattice(chain, offsets, cells, is_lone, n_states, triples, forward, backward, matrix, np.zeros(2))


@kernel
def load_triples(work: HistoryLattice, weights: Array, start: int, with_factors: bool) -> None:
    lanes, size = work.chain.lanes, len(work.triples) // 2
    copy(weights, start, size - work.chain.stride, work.triples, 0, lanes)
    if with_factors:
        work.scalars[_SHIFT] = exponentiate(work.triples, 0, size, size, lanes)


@inlined
def _triples(work: HistoryLattice, ring: int) -> tuple[int, float]:
    """Where their table starts, and what a lone label has in its place."""
    half = len(work.triples) // 2
    return (half, float(work.triples[2 * half - 1])) if ring == REAL else (0, 0.0)


@inlined
def _arriving(work: HistoryLattice, ring: int, row: int, label: int, k: int) -> Any:
    """One vector of the bracket in the recurrence."""
    stride, lanes, (table, plain) = work.chain.stride, work.chain.lanes, _triples(work, ring)
    mass = splat(work.forward, times(ring, work.forward[np.uint64(row + label)], plain), lanes)
    for pair in range(work.offsets[label], work.offsets[label + 1]):
        mass = add_product(
            ring,
            mass,
            load(work.triples, table + pair * stride + k, lanes),
            work.forward[np.uint64(row + stride + pair)],
        )
    return mass


@inlined
def _forward(work: HistoryLattice, edges: EdgeScores, weights: Array, first: int, length: int, ring: int) -> float:
    """Leaves e in the chain's `backward`, and each row's inverse scale in its `scales`."""
    chain, forward, log_z = work.chain, work.forward, 0.0
    stride, lanes = chain.stride, chain.lanes
    for t in range(length):
        row = t * work.n_states
        matrix, shift = transition_into(chain, edges, weights, first + t, transition_kind(ring)) if t else (0, 0.0)
        fill(forward, row, work.n_states, zero(ring), lanes)
        for k in range(0, stride, width(lanes)):
            here = from_score(ring, load(chain.scores, t * stride + k, lanes))
            store(chain.backward, t * stride + k, here)
            lone = splat(forward, zero(ring) if t else one(ring), lanes)
            for label in range(chain.n_labels if t else 0):
                at = label * stride + k
                cell = times(
                    ring, _arriving(work, ring, row - work.n_states, label, k), load(chain.matrices, matrix + at, lanes)
                )
                store(work.matrix, at, times(ring, cell, here))
                lone = plus(ring, lone, where_positive(load(work.is_lone, at, lanes), cell, zero(ring)))
            store(forward, row + k, times(ring, lone, here))
        for pair in range(len(work.cells) if t else 0):
            forward[np.uint64(row + stride + pair)] = work.matrix[np.uint64(work.cells[pair])]
        top = normalise(ring, forward, row, work.n_states, lanes)
        chain.scales[t] = inverse(ring, top)
        log_z += to_score(ring, top) + shift + (work.scalars[_SHIFT] if t and ring == REAL else 0.0)
    return log_z


@inlined
def _departing(work: HistoryLattice, edges: EdgeScores, weights: Array, first: int, t: int, ring: int) -> None:
    """Leave in `matrix` the derivative of log Z by the bracket, for the step into t."""
    chain, row = work.chain, t * work.n_states
    stride, lanes = chain.stride, chain.lanes
    matrix = transition_into(chain, edges, weights, first + t, transition_kind(ring))[0]
    for label in range(chain.n_labels):
        copy(work.backward, row, stride, work.matrix, label * stride, lanes)
    for pair in range(len(work.cells)):
        work.matrix[np.uint64(work.cells[pair])] = work.backward[np.uint64(row + stride + pair)]
    for k in range(0, stride, width(lanes)):
        here = load(chain.backward, t * stride + k, lanes)
        for at in range(k, chain.n_labels * stride, stride):
            store(
                work.matrix,
                at,
                times(ring, times(ring, load(work.matrix, at, lanes), here), load(chain.matrices, matrix + at, lanes)),
            )


@inlined
def _backward(
    work: HistoryLattice, edges: EdgeScores, weights: Array, first: int, length: int, ring: int
) -> tuple[float, float]:
    """Fill the chain's `marginals`. Return the log of the last row's sum, and the exposure."""
    chain, forward, backward, n_states = work.chain, work.forward, work.backward, work.n_states
    stride, lanes, table = chain.stride, chain.lanes, _triples(work, ring)[0]
    mass, exposure = zero(ring), 0.0
    for at in range((length - 1) * n_states, length * n_states, width(lanes)):
        mass = plus(ring, mass, sum_lanes(ring, load(forward, at, lanes)))
    for t in range(length - 1, -1, -1):
        row = t * n_states
        fill(backward, row, n_states, zero(ring) if t + 1 < length else inverse(ring, mass), lanes)
        if t + 1 < length:
            _departing(work, edges, weights, first, t + 1, ring)
        fill(chain.marginals, t * stride, stride, 0.0, lanes)
        for label in range(chain.n_labels):
            marginal = zero(ring)
            # The first turn is for the lone label.
            for pair in range(work.offsets[label] - 1, work.offsets[label + 1]):
                is_pair = pair >= work.offsets[label]
                state = np.uint64(row + (stride + pair if is_pair else label))
                if t + 1 < length:
                    onward, factors = (
                        splat(forward, zero(ring), lanes),
                        table + (pair if is_pair else len(work.cells)) * stride,
                    )
                    for k in range(0, stride, width(lanes)):
                        onward = add_product(
                            ring,
                            onward,
                            load(work.matrix, label * stride + k, lanes),
                            load(work.triples, factors + k, lanes),
                        )
                    backward[state] = sum_lanes(ring, onward)
                marginal = add_product(ring, marginal, forward[state], backward[state])
            chain.marginals[t * stride + label] = to_probability(ring, marginal)
        exposure += rescale(ring, backward, row, n_states, chain.scales[t], lanes)
    return to_score(ring, mass), exposure


@inlined
def _both_ways(work: HistoryLattice, edges: EdgeScores, weights: Array, first: int, length: int, ring: int) -> float:
    """Log Z, or NaN if it cannot be trusted."""
    log_z, work.scalars[_RING] = _forward(work, edges, weights, first, length, ring), ring
    log_mass, exposure = _backward(work, edges, weights, first, length, ring)
    return log_z + log_mass if is_trusted(ring, exposure, work.forward) else math.nan


@kernel
def history_marginals(work: HistoryLattice, edges: EdgeScores, weights: Array, first: int, length: int) -> float:
    """Fill the chain's `marginals` and return log Z."""
    if not length:
        return 0.0
    log_z = _both_ways(work, edges, weights, first, length, REAL)
    return _both_ways(work, edges, weights, first, length, LOG) if math.isnan(log_z) else log_z


@kernel
def add_history_counts(
    work: HistoryLattice,
    edges: EdgeScores,
    weights: Array,
    first: int,
    length: int,
    scale: float,
    target: Array,
    start: int,
) -> None:
    """After `history_marginals`: add the expected counts of transitions, and from `start` those of triples."""
    if work.scalars[_RING] == REAL:
        _add_counts(work, edges, weights, first, length, scale, target, start, REAL)
    else:
        _add_counts(work, edges, weights, first, length, scale, target, start, LOG)


@inlined
def _add_counts(
    work: HistoryLattice,
    edges: EdgeScores,
    weights: Array,
    first: int,
    length: int,
    scale: float,
    target: Array,
    start: int,
    ring: int,
) -> None:
    chain = work.chain
    stride, lanes, table = chain.stride, chain.lanes, _triples(work, ring)[0]
    for t in range(1, length):
        _departing(work, edges, weights, first, t, ring)
        row = (t - 1) * work.n_states
        for label in range(chain.n_labels):
            for k in range(0, stride, width(lanes)):
                slope = load(work.matrix, label * stride + k, lanes)
                cell = to_probability(
                    ring, times(ring, slope, times(ring, work.forward[row + label], _triples(work, ring)[1]))
                )
                for pair in range(work.offsets[label], work.offsets[label + 1]):
                    at, reach = pair * stride + k, times(ring, slope, work.forward[np.uint64(row + stride + pair)])
                    counts = to_probability(ring, times(ring, reach, load(work.triples, table + at, lanes)))
                    store(target, start + at, load(target, start + at, lanes) + counts * scale)
                    cell = cell + counts
                store(chain.matrices, (LOCAL * stride + label) * stride + k, cell)
        add_local_counts(chain, edges, first + t, scale, target)


@inlined
def find_pair(offsets: Array, cells: Array, stride: int, before: int, last: int) -> int:
    """Its number, or -1."""
    for pair in range(offsets[last], offsets[last + 1]):
        if cells[pair] == before * stride + last:
            return pair
    return -1


@kernel
def best_history(
    work: HistoryLattice, edges: EdgeScores, weights: Array, first: int, length: int, labels: Array
) -> None:
    _forward(work, edges, weights, first, length, MAX)
    chain, stride, following, fixed = work.chain, work.chain.stride, -1, -1
    for t in range(length - 1, -1, -1):
        matrix = transition_into(chain, edges, weights, first + t + 1, SCORES)[0] if following >= 0 else 0
        row, top, best, best_pair = t * work.n_states, -math.inf, 0, -1
        for label in range(chain.n_labels):
            if following >= 0 and not (label == fixed if fixed >= 0 else work.is_lone[label * stride + following]):
                continue
            link = chain.matrices[matrix + label * stride + following] if following >= 0 else 0.0
            if work.forward[row + label] + link > top:
                top, best, best_pair = work.forward[row + label] + link, label, -1
            for pair in range(work.offsets[label], work.offsets[label + 1]):
                value = (
                    work.forward[row + stride + pair]
                    + link
                    + (work.triples[pair * stride + following] if following >= 0 else 0.0)
                )
                if value > top:
                    top, best, best_pair = value, label, pair
        labels[first + t] = following = best
        fixed = work.cells[best_pair] // stride if best_pair >= 0 else -1
