"""A padded batch as the kernels see it, and the moving of its rows into and out of a lattice."""

import math
from typing import NamedTuple

import numpy as np

from crfkit.inference.lattice import EdgeScores
from crfkit.runtime.jit import Array, inlined, kernel

# A token's rows of scores in a semi-Markov chain. Those from SEGMENTS on, one for each length, may be left out.
FIRST, INSIDE, SEGMENTS = range(3)

# Rows of the links, counted from the end of the transitions. Only a semi-Markov chain has LENGTHS.
START, END, LENGTHS = range(3)


class Padded(NamedTuple):
    """Some sequences, and the memory with which one thread works on them."""

    scores: Array  # by sequence, token, row and label
    mask: Array
    links: Array  # flat, with rows that are padded as a lattice's are
    barriers: Array  # all 0, for the links hold their own -inf
    edges: EdgeScores  # none
    positions: Array  # of the present sequence's unmasked tokens


class Slopes(NamedTuple):
    """Each sequence's value, and its derivatives by the scores and by the links."""

    values: Array
    scores: Array
    links: Array


class Best(NamedTuple):
    """paths[sequence, rank] starts with a state for each of lengths[sequence] unmasked tokens."""

    scores: Array
    paths: Array
    lengths: Array


@kernel
def find_tokens(batch: Padded, sequence: int) -> int:
    """Fill `positions`, and return how many there are."""
    length = 0
    for position in range(batch.mask.shape[1]):
        batch.positions[length] = position
        length += batch.mask[sequence, position]
    return length


@inlined
def read_row(source: Array, target: Array, to: int) -> int:
    """Return how many of the scores are NaN or +inf, which the kernels would take for 0."""
    n_faults = 0
    for label in range(len(source)):
        score = source[np.uint64(label)]
        target[np.uint64(to + label)] = score
        n_faults += not score < math.inf
    return n_faults


@inlined
def add_row(source: Array, start: int, sign: float, target: Array) -> None:
    """Of expected counts. What is left of a floor reads as 0, so that what is forbidden has no gradient."""
    negligible, factor = source.dtype.type(1e-15 if source.itemsize == 4 else 1e-100), source.dtype.type(sign)
    for label in range(len(target)):
        count = source[np.uint64(start + label)]
        target[np.uint64(label)] += factor * count if count > negligible else source.dtype.type(0)
