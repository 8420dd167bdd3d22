"""The features of one labelling less those of another, each weight once."""

from typing import Any, NamedTuple

from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import Listing, list_difference


class Differ(NamedTuple):
    """A weight stands for `copies[index]` weights of the model, which is 0 where there is none."""

    listing: Listing
    copies: Array
    sums: Array

    @staticmethod
    def of(problem: Problem) -> "Differ":
        sums = aligned_zeros(problem.size, problem.dtype)
        return Differ(Listing.for_any_example(problem.structure), problem.padded(problem.copies), sums)


@kernel
def find_difference(
    structure: Any, example: int, labels: Array, other: Array, weights: Array, differ: Differ
) -> tuple[int, float]:
    """Fill the listing. Return its size, and how far `other` outscores `labels`."""
    size = list_difference(structure, example, labels, other, differ.listing)
    indexes, counts, sums, kept, shortfall = differ.listing.indexes, differ.listing.counts, differ.sums, 0, 0.0
    for k in range(size):
        sums[indexes[k]] += counts[k]
    for k in range(size):
        index = indexes[k]
        count, sums[index] = sums[index], 0
        indexes[kept], counts[kept] = index, count
        shortfall -= count * weights[index]
        kept += (count != 0) & (differ.copies[index] != 0)
    return kept, shortfall
