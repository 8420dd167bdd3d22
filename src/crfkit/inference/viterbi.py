"""The best labelling of a chain, and the score of a given one."""

import math
from typing import NamedTuple

from crfkit.inference.choices import list_options, take_option
from crfkit.inference.lattice import SCORES, TRANSPOSED, EdgeScores, Lattice, transition_into
from crfkit.inference.rows import add_scaled, centre, copy, max_plus
from crfkit.runtime.jit import Array, implements, inlined, kernel
from crfkit.runtime.simd import find, largest, load, store, width

# Rows are recentred this often, so that a long sequence does not use up their precision.
_RECENTRE = 16


@kernel
def viterbi(lattice: Lattice, edges: EdgeScores, weights: Array, first: int, length: int, labels: Array) -> None:
    """Write the best labels from labels[first]. Ties go to the lowest label.

    best[t] = max_i (best[t-1][i] + T[i]) + scores[t]. No back pointers are kept: finding the one
    maximum again on the way back is cheaper than recording them all.
    """
    stride, lanes, matrices, best = lattice.stride, lattice.lanes, lattice.matrices, lattice.forward
    count = lattice.n_labels + lattice.n_labels % 2
    for t in range(length):
        row, matrix = t * stride, transition_into(lattice, edges, weights, first + t, SCORES)[0] if t else 0
        for k in range(0, stride, width(lanes)):
            here = load(lattice.scores, row + k, lanes)
            if t:
                here = here + max_plus(best, row - stride, matrices, matrix + k, count, stride, lanes)
            store(best, row + k, here)
        if t % _RECENTRE == _RECENTRE - 1:
            centre(best, row, stride, lanes)

    label = 0
    for t in range(length - 1, -1, -1):
        matrix = (
            transition_into(lattice, edges, weights, first + t + 1, SCORES + TRANSPOSED)[0] if t + 1 < length else 0
        )
        into, top, label = matrix + label * stride, -math.inf, 0
        for k in range(0, stride, width(lanes)):
            through = load(best, t * stride + k, lanes)
            if t + 1 < length:
                through = through + load(matrices, into + k, lanes)
            if largest(through) > top:
                top = largest(through)
                label = k + find(through, top)
        labels[first + t] = label


class Backtrack(NamedTuple):
    """A space of choices after `viterbi`: the labels from the last token to the first."""

    lattice: Lattice
    edges: EdgeScores
    weights: Array
    first: int
    length: int


@implements(list_options, Backtrack)
def _list_options(space: Backtrack, turn: int, labels: Array, values: Array) -> int:
    lattice, edges, weights, first, length = space
    t, stride, lanes = length - 1 - turn, lattice.stride, lattice.lanes
    copy(lattice.forward, t * stride, stride, values, 0, lanes)
    if turn:
        matrix = transition_into(lattice, edges, weights, first + t + 1, SCORES + TRANSPOSED)[0]
        add_scaled(lattice.matrices, matrix + labels[first + t + 1] * stride, stride, 1.0, values, 0, lanes)
    return lattice.n_labels


@implements(take_option, Backtrack)
def _take_option(space: Backtrack, turn: int, labels: Array, option: int) -> None:
    labels[space.first + space.length - 1 - turn] = option


@kernel
def edge_cell(edges: EdgeScores, table: int, previous: int, current: int) -> int:
    """The cell of a table for one pair of labels, or -1. Cells are sorted by pair."""
    low, end = edges.table_offsets[table], edges.table_offsets[table + 1]
    high = end
    while low < high:
        middle = (low + high) >> 1
        before = edges.previous[middle]
        if before < previous or (before == previous and edges.current[middle] < current):
            low = middle + 1
        else:
            high = middle
    return low if low < end and edges.previous[low] == previous and edges.current[low] == current else -1


@inlined
def transition_score(
    lattice: Lattice, edges: EdgeScores, weights: Array, position: int, previous: int, current: int
) -> float:
    score = float(lattice.matrices[previous * lattice.stride + current])
    for k in range(edges.offsets[position], edges.offsets[position + 1]):
        cell = edge_cell(edges, edges.tables[k], previous, current)
        if cell >= 0:
            score += edges.values[k] * weights[edges.indexes[cell]]
    return score


@kernel
def path_score(lattice: Lattice, edges: EdgeScores, weights: Array, first: int, length: int, labels: Array) -> float:
    score = 0.0
    for t in range(length):
        score += lattice.scores[t * lattice.stride + labels[first + t]]
        if t:
            score += transition_score(lattice, edges, weights, first + t, labels[first + t - 1], labels[first + t])
    return score
