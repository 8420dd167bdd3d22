"""The second-order chain: a chain, followed by a row of weights for each pair of labels that occurs."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.inference.histories import (
    HistoryLattice,
    add_history_counts,
    best_history,
    find_pair,
    history_marginals,
    load_triples,
    new_history_lattice,
)
from crfkit.runtime.jit import Array, compiled_apart, implements, inlined
from crfkit.runtime.memory import round_up
from crfkit.structures import protocol
from crfkit.structures.chain import Chain, add_surplus, extent
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.layout import joined_slots
from crfkit.structures.protocol import Changes, Listing, append
from crfkit.structures.support import Support
from crfkit.structures.token_scores import transfer_rows


@compiled_apart
class SecondOrder(NamedTuple):
    example_offsets: Array
    chain: Chain
    pair_offsets: Array
    pair_cells: Array
    first_triple: int

    @property
    def n_states(self) -> int:
        return self.chain.n_labels

    @property
    def is_exact(self) -> bool:
        return True

    def workspace(self, first: int, last: int) -> HistoryLattice:
        return new_history_lattice(self.chain.workspace(first, last), self.pair_offsets, self.pair_cells)

    def max_listed(self) -> int:
        return self.chain.max_listed() + 2 * int(np.diff(self.example_offsets).max())


@dataclass(frozen=True)
class SecondOrderLayout(ChainLayout):
    """`pairs` are last * n_labels + before, in rising order. Each is a row of `triples`, by next label."""

    TABLES: ClassVar[tuple[str, ...]] = (*ChainLayout.TABLES, "triples")

    pairs: Array
    triples: Support

    def shapes(self, n_attributes: int) -> list[tuple[int, int]]:
        return [*super().shapes(n_attributes), (len(self.pairs), self.n_labels)]

    @property
    def first_triple(self) -> int:
        return round_up(super().size, 16)

    @property
    def size(self) -> int:
        return self.first_triple + len(self.pairs) * self.stride

    @property
    def slots(self) -> Array:
        return joined_slots(
            super().slots, self.first_triple + self.triples.attributes * self.stride + self.triples.states
        )

    def bind(self, batch: Batch, dtype: Any) -> Any:
        last, before = np.divmod(self.pairs, self.n_labels)
        offsets, chain = last.searchsorted(np.arange(self.n_labels + 1)), super().bind(batch, dtype)
        return SecondOrder(batch.example_offsets, chain, offsets, before * self.stride + last, self.first_triple)


@inlined
def _triple(model: SecondOrder, labels: Array, token: int) -> int:
    """The index of the weight for the three labels that end at `token`, or -1."""
    stride = model.chain.tokens.stride
    pair = find_pair(model.pair_offsets, model.pair_cells, stride, labels[token - 2], labels[token - 1])
    return model.first_triple + pair * stride + labels[token] if pair >= 0 else -1


@implements(protocol.load_weights, SecondOrder)
def _load_weights(model: SecondOrder, work: HistoryLattice, weights: Array, for_marginals: bool) -> None:
    protocol.load_weights(model.chain, work.chain, weights, for_marginals)
    load_triples(work, weights, model.first_triple, for_marginals)


@implements(protocol.score, SecondOrder)
def _score(model: SecondOrder, work: HistoryLattice, weights: Array, example: int) -> float:
    return protocol.score(model.chain, work.chain, weights, example)


@implements(protocol.adjust, SecondOrder)
def _adjust(model: SecondOrder, work: HistoryLattice, example: int, changes: Changes) -> float:
    return protocol.adjust(model.chain, work.chain, example, changes)


@implements(protocol.infer, SecondOrder)
def _infer(model: SecondOrder, work: HistoryLattice, weights: Array, example: int) -> float:
    first, length = extent(model, example)
    return history_marginals(work, model.chain.edges, weights, first, length)


@implements(protocol.decode, SecondOrder)
def _decode(model: SecondOrder, work: HistoryLattice, weights: Array, example: int, labels: Array) -> None:
    first, length = extent(model, example)
    best_history(work, model.chain.edges, weights, first, length, labels)


@implements(protocol.score_labelling, SecondOrder)
def _score_labelling(model: SecondOrder, work: HistoryLattice, weights: Array, example: int, labels: Array) -> float:
    score = protocol.score_labelling(model.chain, work.chain, weights, example, labels)
    for token in range(model.example_offsets[example] + 2, model.example_offsets[example + 1]):
        index = _triple(model, labels, token)
        score += weights[index] if index >= 0 else 0.0
    return score


@implements(protocol.copy_marginals, SecondOrder)
def _copy_marginals(model: SecondOrder, work: HistoryLattice, example: int, marginals: Array) -> None:
    protocol.copy_marginals(model.chain, work.chain, example, marginals)


@implements(protocol.accumulate, SecondOrder)
def _accumulate(
    model: SecondOrder, work: HistoryLattice, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> None:
    first, length = extent(model, example)
    add_history_counts(work, model.chain.edges, weights, first, length, scale, target, model.first_triple)
    add_surplus(model.chain, work.chain, example, labels, scale, target)
    for token in range(first + 2, first + length):
        index = _triple(model, labels, token)
        if index >= 0:
            target[index] -= scale


@implements(protocol.transfer, SecondOrder)
def _transfer(model: SecondOrder, example: int, source: Array, multipliers: Array, target: Array) -> None:
    protocol.transfer(model.chain, example, source, multipliers, target)
    tokens = model.chain.tokens
    transfer_rows(model.first_triple, len(model.pair_cells) * tokens.stride, source, multipliers, target, tokens.lanes)


@implements(protocol.list_difference, SecondOrder)
def _list_difference(model: SecondOrder, example: int, labels: Array, other: Array, listing: Listing) -> int:
    size = protocol.list_difference(model.chain, example, labels, other, listing)
    for token in range(model.example_offsets[example] + 2, model.example_offsets[example + 1]):
        for path, sign in ((labels, 1.0), (other, -1.0)):
            index = _triple(model, path, token) if path[token] >= 0 else -1
            size = append(listing, size, index, sign, token) if index >= 0 else size
    return size
