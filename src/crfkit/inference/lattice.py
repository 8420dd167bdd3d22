"""The arrays of a chain, and its transition matrices.

A matrix is `n_labels` padded rows, one per previous label.
"""

from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.rows import exponentiate
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.runtime.simd import Lanes, lanes_of, load, store, width

# The matrices of a lattice. Adding TRANSPOSED to either of the first two gives its transpose.
SCORES, FACTORS, LOCAL = 0, 2, 4
TRANSPOSED = 1

# The scalars of a lattice.
FACTOR_SHIFT, IN_LOG_SPACE, FLOOR_SHARE = range(3)


class Lattice(NamedTuple):
    """Working memory for one sequence at a time. The caller fills `scores` and the SCORES matrix."""

    n_labels: int
    stride: int
    lanes: Lanes
    panel: Lanes  # so narrow that four vectors of sums fit in the registers
    floor: float
    scores: Array
    forward: Array
    backward: Array
    marginals: Array
    scales: Array
    matrices: Array
    scalars: Array


class EdgeScores(NamedTuple):
    """Transitions that vary by position: the usual matrix plus a weighted sum of sparse tables.

    The transition into position p adds values[k] * table[k] for k in offsets[p]:offsets[p + 1]. A table
    is the cells table_offsets[table]:table_offsets[table + 1], and cell c is the pair (previous[c],
    current[c]) with the score weights[indexes[c]].
    """

    offsets: Array
    tables: Array
    values: Array
    table_offsets: Array
    previous: Array
    current: Array
    indexes: Array

    @staticmethod
    def none(n_positions: int) -> "EdgeScores":
        """With the types that a chain's own have, so that the same compiled kernels serve."""
        narrow, wide = np.zeros(0, np.int32), np.zeros(0, np.int64)
        return EdgeScores(np.zeros(n_positions + 1, np.int64), narrow, np.zeros(0), wide, narrow, narrow, wide)


def new_lattice(n_labels: int, stride: int, lanes: Lanes, dtype: Any, max_length: int) -> Lattice:
    rows = (max_length + 1) * stride
    memory = aligned_zeros(4 * rows + (LOCAL + 1) * stride * stride, dtype)
    scores, forward, backward, marginals = memory[: 4 * rows].reshape(4, rows)
    matrices = memory[4 * rows :]
    matrices[: FACTORS * stride * stride] = -np.inf
    floor = 1e-24 if memory.itemsize == 4 else 1e-250
    scales = np.empty(max_length, dtype)
    shape = n_labels, stride, lanes, lanes if width(lanes) <= 24 else lanes_of(16)
    return Lattice(*shape, floor, scores, forward, backward, marginals, scales, matrices, np.zeros(3))


@inlined
def with_forward(lattice: Lattice, forward: Array) -> Lattice:
    n, stride, lanes, panel, floor, scores, _, backward, marginals, scales, matrices, scalars = lattice
    return Lattice(n, stride, lanes, panel, floor, scores, forward, backward, marginals, scales, matrices, scalars)


@kernel
def load_transitions(lattice: Lattice, weights: Array, barriers: Array, with_factors: bool) -> None:
    """SCORES is the start of weights + barriers, and the other matrices follow from it."""
    matrices, stride, lanes = lattice.matrices, lattice.stride, lattice.lanes
    area = stride * stride
    for at in range(0, lattice.n_labels * stride, width(lanes)):
        store(matrices, at, load(weights, at, lanes) + load(barriers, at, lanes))
    if with_factors:
        size = lattice.n_labels * stride
        lattice.scalars[FACTOR_SHIFT] = exponentiate(matrices, SCORES, size, FACTORS * area, lattice.lanes)
    for start in range(SCORES, (FACTORS if with_factors else SCORES) * area + 1, FACTORS * area):
        for i in range(lattice.n_labels):
            for j in range(lattice.n_labels):
                matrices[np.uint64(start + area + j * stride + i)] = matrices[np.uint64(start + i * stride + j)]


@kernel
def local_transitions(lattice: Lattice, edges: EdgeScores, weights: Array, position: int, kind: int) -> float:
    """Build in LOCAL the matrix `kind` for the transition into `position`; return its shift."""
    matrices, stride, lanes = lattice.matrices, lattice.stride, lattice.lanes
    size, local = lattice.n_labels * stride, LOCAL * stride * stride
    transposed = kind & TRANSPOSED
    for k in range(0, size, width(lanes)):
        store(matrices, local + k, load(matrices, transposed * stride * stride + k, lanes))
    down, across = (1, stride) if transposed else (stride, 1)
    for k in range(edges.offsets[position], edges.offsets[position + 1]):
        table = edges.tables[k]
        for cell in range(edges.table_offsets[table], edges.table_offsets[table + 1]):
            at = local + edges.previous[cell] * down + edges.current[cell] * across
            matrices[at] += edges.values[k] * weights[edges.indexes[cell]]
    return exponentiate(matrices, local, size, local, lanes) if kind >= FACTORS else 0.0


@inlined
def transition_into(lattice: Lattice, edges: EdgeScores, weights: Array, position: int, kind: int) -> tuple[int, float]:
    """Where the matrix `kind` for the transition into `position` starts, and its shift."""
    area = lattice.stride * lattice.stride
    if edges.offsets[position] < edges.offsets[position + 1]:
        return LOCAL * area, local_transitions(lattice, edges, weights, position, kind)
    return kind * area, lattice.scalars[FACTOR_SHIFT] if kind >= FACTORS else 0.0
