"""The n best labellings of a chain, exactly.

Every labelling but the best follows an earlier one back from the end, takes the next best label at some token, and
from there the best way to the start. So each labelling that is found offers one candidate at every token up to the
one where it branched off.
"""

import math
from typing import NamedTuple

import numpy as np

from crfkit.inference.lattice import SCORES, TRANSPOSED, EdgeScores, Lattice, transition_into
from crfkit.runtime.jit import Array, inlined, kernel


class Candidates(NamedTuple):
    """A row for each labelling found, by token: its candidate's label, and how far that falls behind the best path."""

    labels: Array
    deficits: Array
    best_tokens: Array


def new_candidates(n: int, max_length: int) -> Candidates:
    return Candidates(np.empty((n, max_length), np.int32), np.empty((n, max_length)), np.empty(n, np.int64))


@inlined
def _two_best(lattice: Lattice, t: int, into: int, taken: int) -> tuple[int, int, float]:
    """The label at t, which is the best unless `taken` names it; the next in rank; and the gap between them.

    `into` is where the transitions into the label at t + 1 start, or -1. Ties rank the lower label first.
    """
    row, own, top, runner, second = t * lattice.stride, taken, -math.inf, 0, -math.inf
    if taken >= 0:
        top = lattice.forward[row + taken] + (lattice.matrices[into + taken] if into >= 0 else 0.0)
    for label in range(lattice.n_labels):
        value = lattice.forward[np.uint64(row + label)] + (
            lattice.matrices[np.uint64(into + label)] if into >= 0 else 0.0
        )
        if taken < 0 and value > top:
            own, top, runner, second = label, value, own, top
        elif value > second and (value < top or (value == top and label > own)):
            runner, second = label, value
    return own, runner, top - second


@inlined
def _smallest(values: Array, count: int) -> int:
    best = 0
    for k in range(count):
        best = k if values[k] < values[best] else best
    return best


@kernel
def n_best(
    lattice: Lattice,
    edges: EdgeScores,
    weights: Array,
    first: int,
    length: int,
    offers: Candidates,
    paths: Array,
    deficits: Array,
) -> int:
    """After `viterbi`: fill paths[rank, first:], and how far each falls behind the best. Return how many there are."""
    parent, branch, taken, deficit = 0, length - 1, -1, 0.0
    for rank in range(len(deficits)):
        deficits[rank] = deficit
        for t in range(branch + 1, length):
            paths[rank, first + t] = paths[parent, first + t]
        for t in range(branch, -1, -1):
            into = -1
            if t + 1 < length:
                matrix = transition_into(lattice, edges, weights, first + t + 1, SCORES + TRANSPOSED)[0]
                into = matrix + paths[rank, first + t + 1] * lattice.stride
            paths[rank, first + t], offers.labels[rank, t], gap = _two_best(
                lattice, t, into, taken if t == branch else -1
            )
            offers.deficits[rank, t] = deficit + gap
        for t in range(branch + 1, length):
            offers.deficits[rank, t] = math.inf
        offers.best_tokens[rank], deficit = _smallest(offers.deficits[rank], length), math.inf
        for earlier in range(rank + 1 if length else 0):
            if offers.deficits[earlier, offers.best_tokens[earlier]] < deficit:
                parent, deficit = earlier, offers.deficits[earlier, offers.best_tokens[earlier]]
        if deficit == math.inf:
            return rank + 1
        branch = offers.best_tokens[parent]
        taken, offers.deficits[parent, branch] = offers.labels[parent, branch], math.inf
        offers.best_tokens[parent] = _smallest(offers.deficits[parent], length)
    return len(deficits)
