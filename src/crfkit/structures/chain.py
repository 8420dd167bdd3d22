"""The linear chain.

Its padded weights are: a stride x stride matrix of transitions; rows of start and end weights; the
tokens' weights; the cells of the edge tables. The first three together are called links.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.features.batch import Batch
from crfkit.inference.forward_backward import add_transition_counts, forward_backward
from crfkit.inference.lattice import EdgeScores, Lattice, centre, new_lattice, prepare_transitions
from crfkit.inference.viterbi import edge_cell, path_score, viterbi
from crfkit.runtime.jit import Array, implements, kernel
from crfkit.runtime.memory import scatter
from crfkit.runtime.simd import lanes_for, load, store, stride_for, width
from crfkit.structures import protocol
from crfkit.structures.support import Support
from crfkit.structures.token_scores import (
    Placement,
    TokenFeatures,
    add_token_counts,
    bind_tokens,
    list_token_counts,
    new_features,
    place_weights,
    score_tokens,
    transfer_one,
    transfer_tokens,
    transfer_vector,
)

MAX_LABELS = 5000


class Chain(NamedTuple):
    """`barriers` is added to the links: -inf for what is forbidden or padding, else 0."""

    n_labels: int
    example_offsets: Array
    tokens: TokenFeatures
    edges: EdgeScores
    barriers: Array
    padding: Array

    def workspace(self, first: int, last: int) -> Lattice:
        longest = int(np.diff(self.example_offsets[first : last + 1]).max(initial=0))
        return new_lattice(self.n_labels, self.tokens.stride, self.tokens.lanes, self.barriers.dtype, longest)

    def max_listed(self) -> int:
        at = self.example_offsets
        entries = self.tokens.row_offsets[at] + self.tokens.cell_offsets[at] + self.edges.offsets[at] + at
        return 2 * int(np.diff(entries).max()) + 4


@dataclass(frozen=True)
class ChainLayout:
    """Which weights a chain has. Their compact order is `nodes`, `edges`, `links`.

    An edge's state is previous * n_labels + current. `links` and `allowed` have a row for each previous
    label, then one for the start and one for the end.
    """

    n_labels: int
    nodes: Support
    edges: Support
    links: Support
    allowed: Array

    @property
    def tables(self) -> tuple[Support, Support, Support]:
        return self.nodes, self.edges, self.links

    @property
    def stride(self) -> int:
        return stride_for(self.n_labels)

    @cached_property
    def _placed(self) -> tuple[Placement, Array, int]:
        return place_weights(self.nodes, self.stride, (self.stride + 2) * self.stride)

    @property
    def placement(self) -> Placement:
        return self._placed[0]

    @property
    def size(self) -> int:
        return self._placed[2] + self.edges.size

    @property
    def _link_rows(self) -> Array:
        return np.array([*range(self.n_labels), self.stride, self.stride + 1])

    @property
    def slots(self) -> Array:
        """Where each weight lies in the padded vector."""
        _, nodes, end = self._placed
        links = self._link_rows[self.links.attributes] * self.stride + self.links.states
        return np.concatenate([nodes, np.arange(end, end + self.edges.size), links], dtype=np.uint32, casting="unsafe")

    def split(self, weights: Array) -> list[Array]:
        """Compact weights as those of the nodes, the edges and the links."""
        return np.split(weights, [self.nodes.size, self.nodes.size + self.edges.size])

    def padded(self, weights: Array, dtype: Any) -> Array:
        return scatter(weights, self.slots, self.size, dtype)

    @cached_property
    def _barriers(self) -> Array:
        barriers = np.full((self.stride + 3, self.stride), -np.inf)
        barriers[self._link_rows, : self.n_labels] = np.where(self.allowed, 0, -np.inf)
        barriers[-1, : self.n_labels] = 0
        return barriers.ravel()

    @cached_property
    def _edge_tables(self) -> tuple[Array, Array, Array, int]:
        return self.edges.offsets, *np.divmod(self.edges.states, self.n_labels), self._placed[2]

    def bind(self, batch: Batch, dtype: Any) -> Chain:
        longest, limit = np.diff(batch.example_offsets).max(initial=0), 2**32 // self.stride - 1
        if longest > limit:
            raise DataError(f"a sequence has {longest:,} tokens; with {self.n_labels} labels the limit is {limit:,}")
        tokens = bind_tokens(batch, self.placement, self.stride, lanes_for(self.stride, dtype), dtype)
        return self._chain(batch.example_offsets, tokens, self._bind_edges(batch) if self.edges.size else None)

    def blank_chain(self, n_tokens: int, n_entries: int) -> Chain:
        """Room for one example without edges, for `resolve_entries` to fill."""
        n_cells = n_entries * int(self.placement.places[:, 1].max())
        tokens = new_features(
            self.stride, lanes_for(self.stride, np.float64), np.float64, n_tokens, n_entries, n_cells, True
        )
        return self._chain(np.array([0, n_tokens]), tokens, None)

    def _chain(self, example_offsets: Array, tokens: TokenFeatures, edges: EdgeScores | None) -> Chain:
        barriers = self._barriers.astype(tokens.row_values.dtype, copy=False)
        edges = edges or EdgeScores(
            np.zeros_like(tokens.row_offsets), np.zeros(0, np.int32), np.zeros(0), *self._edge_tables
        )
        return Chain(self.n_labels, example_offsets, tokens, edges, barriers, barriers[-self.stride :])

    def _bind_edges(self, batch: Batch) -> EdgeScores:
        # An unknown attribute, -1, gets a negative length.
        offsets, attributes = self.edges.offsets, batch.attributes
        entries = np.flatnonzero(offsets[attributes + 1] > offsets[attributes])
        values = np.ones(len(entries)) if batch.values is None else batch.values[entries]
        return EdgeScores(entries.searchsorted(batch.token_offsets), attributes[entries], values, *self._edge_tables)


@kernel
def _extent(chain: Chain, example: int) -> tuple[int, int]:
    return chain.example_offsets[example], chain.example_offsets[example + 1] - chain.example_offsets[example]


@implements(protocol.load_weights, Chain)
def _load_weights(chain: Chain, lattice: Lattice, weights: Array, for_marginals: bool) -> None:
    lanes = lattice.lanes
    for at in range(0, chain.n_labels * lattice.stride, width(lanes)):
        store(lattice.matrices, at, load(weights, at, lanes) + load(chain.barriers, at, lanes))
    prepare_transitions(lattice, for_marginals)


@implements(protocol.score, Chain)
def _score(chain: Chain, lattice: Lattice, weights: Array, example: int) -> float:
    first, length = _extent(chain, example)
    stride, lanes, scores = lattice.stride, lattice.lanes, lattice.scores
    score_tokens(chain.tokens, weights, first, length, chain.padding, scores)
    if length:
        for row, link in ((0, stride * stride), ((length - 1) * stride, (stride + 1) * stride)):
            for k in range(0, stride, width(lanes)):
                ends = load(weights, link + k, lanes) + load(chain.barriers, link + k, lanes)
                store(scores, row + k, load(scores, row + k, lanes) + ends)
    removed = 0.0
    for t in range(length):
        removed += float(centre(scores, t * stride, stride, lanes))
    return removed


@implements(protocol.infer, Chain)
def _infer(chain: Chain, lattice: Lattice, weights: Array, example: int) -> float:
    first, length = _extent(chain, example)
    return forward_backward(lattice, chain.edges, weights, first, length)


@implements(protocol.decode, Chain)
def _decode(chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array) -> None:
    first, length = _extent(chain, example)
    viterbi(lattice, chain.edges, weights, first, length, labels)


@implements(protocol.score_labelling, Chain)
def _score_labelling(chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array) -> float:
    first, length = _extent(chain, example)
    return path_score(lattice, chain.edges, weights, first, length, labels)


@implements(protocol.copy_marginals, Chain)
def _copy_marginals(chain: Chain, lattice: Lattice, example: int, marginals: Array) -> None:
    first, length = _extent(chain, example)
    for t in range(length):
        for label in range(chain.n_labels):
            probability = lattice.marginals[t * lattice.stride + label]
            # What is left of the floor reads as 0, so that a forbidden label has no probability.
            marginals[first + t, label] = min(probability, 1.0) if probability > 1e-200 else 0.0


@implements(protocol.accumulate, Chain)
def _accumulate(
    chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> None:
    first, length = _extent(chain, example)
    stride, lanes, edges, surplus = lattice.stride, lattice.lanes, chain.edges, lattice.marginals
    add_transition_counts(lattice, edges, weights, first, length, scale, target)
    for t in range(length):
        current = labels[first + t]
        surplus[t * stride + current] -= 1
        if t:
            previous = labels[first + t - 1]
            target[previous * stride + current] -= scale
            for k in range(edges.offsets[first + t], edges.offsets[first + t + 1]):
                cell = edge_cell(edges, edges.tables[k], previous, current)
                if cell >= 0:
                    target[edges.first_weight + cell] -= scale * edges.values[k]
    if scale != 1:
        for at in range(0, length * stride, width(lanes)):
            store(surplus, at, load(surplus, at, lanes) * scale)
    for row, link in ((0, stride * stride), ((length - 1) * stride, (stride + 1) * stride)):
        for k in range(0, stride, width(lanes)):
            store(target, link + k, load(target, link + k, lanes) + load(surplus, row + k, lanes))
    add_token_counts(chain.tokens, first, length, surplus, target)


@implements(protocol.transfer, Chain)
def _transfer(chain: Chain, example: int, source: Array, multipliers: Array, target: Array) -> None:
    first, length = _extent(chain, example)
    stride, lanes, edges = chain.tokens.stride, chain.tokens.lanes, chain.edges
    for at in range(0, (stride + 2) * stride, width(lanes)):
        transfer_vector(at, source, multipliers, target, lanes)
    transfer_tokens(chain.tokens, first, length, source, multipliers, target)
    for k in range(edges.offsets[first], edges.offsets[first + length]):
        for cell in range(edges.table_offsets[edges.tables[k]], edges.table_offsets[edges.tables[k] + 1]):
            transfer_one(edges.first_weight + cell, source, multipliers, target)


@implements(protocol.list_difference, Chain)
def _list_difference(chain: Chain, example: int, labels: Array, other: Array, indexes: Array, counts: Array) -> int:
    first, length = _extent(chain, example)
    stride, edges, size = chain.tokens.stride, chain.edges, 0
    for t in range(length):
        node_differs = labels[first + t] != other[first + t]
        if not node_differs and (t == 0 or labels[first + t - 1] == other[first + t - 1]):
            continue
        for path, sign in ((labels, 1.0), (other, -1.0)):
            current = path[first + t]
            if node_differs:
                size = list_token_counts(chain.tokens, first, t, current, sign, indexes, counts, size)
                if t == length - 1:
                    indexes[size], counts[size] = (stride + 1) * stride + current, sign
                    size += 1
            previous = path[first + t - 1] if t else stride
            indexes[size], counts[size] = previous * stride + current, sign
            size += 1
            for k in range(edges.offsets[first + t], edges.offsets[first + t + 1]):
                cell = edge_cell(edges, edges.tables[k], previous, current)
                if cell >= 0:
                    indexes[size], counts[size] = edges.first_weight + cell, sign * edges.values[k]
                    size += 1
    return size
