"""The weights of one transition in a chain: its cell of the matrix, and those of the edge tables."""

from crfkit.inference.lattice import EdgeScores
from crfkit.inference.viterbi import edge_cell
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.structures.protocol import Listing, append
from crfkit.structures.token_scores import transfer_one


@inlined
def add_transition(
    edges: EdgeScores, stride: int, position: int, previous: int, current: int, count: float, target: Array
) -> None:
    target[previous * stride + current] += count
    for k in range(edges.offsets[position], edges.offsets[position + 1]):
        cell = edge_cell(edges, edges.tables[k], previous, current)
        if cell >= 0:
            target[edges.indexes[cell]] += count * edges.values[k]


@inlined
def list_transition(
    edges: EdgeScores, stride: int, position: int, previous: int, current: int, sign: float, listing: Listing, size: int
) -> int:
    """Append to a list of `size` entries, and return its new size. From the start, `previous` is `stride`."""
    size = append(listing, size, previous * stride + current, sign, position)
    for k in range(edges.offsets[position], edges.offsets[position + 1]):
        cell = edge_cell(edges, edges.tables[k], previous, current)
        if cell >= 0:
            size = append(listing, size, edges.indexes[cell], sign * edges.values[k], position)
    return size


@kernel
def transfer_edges(
    edges: EdgeScores, first: int, length: int, source: Array, multipliers: Array, target: Array
) -> None:
    for k in range(edges.offsets[first], edges.offsets[first + length]):
        for cell in range(edges.table_offsets[edges.tables[k]], edges.table_offsets[edges.tables[k] + 1]):
            transfer_one(edges.indexes[cell], source, multipliers, target)
