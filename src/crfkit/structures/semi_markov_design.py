"""Which weights a semi-Markov chain has, and which it gets for some training data."""

from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.dataset import Dataset
from crfkit.features.segments import TEXT, SegmentBatch
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import round_up
from crfkit.runtime.simd import lanes_for, stride_for
from crfkit.structures.chain_design import chain_layout, preceding
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.design import Design, WeightOptions, chosen_support, make_design, survey_of
from crfkit.structures.layout import joined_slots
from crfkit.structures.semi_markov import FIRST, LAST, SemiMarkov
from crfkit.structures.support import Support
from crfkit.structures.survey import Survey
from crfkit.structures.token_scores import Placement, bind_tokens, place_weights

MAX_LENGTH = 10_000


@dataclass(frozen=True)
class SemiMarkovLayout(ChainLayout):
    """A node's state is role * n_labels + label. `lengths` has a row for each length, from 1.

    A label that `runs` has no mark for the start of a segment.
    """

    TABLES: ClassVar[tuple[str, ...]] = ("nodes", "edges", "segments", "links", "lengths")
    N_ATTRIBUTE_TABLES: ClassVar[int] = 3

    segments: Support
    lengths: Support
    max_lengths: Array
    runs: Array

    def shapes(self, n_attributes: int) -> list[tuple[int, int]]:
        n, (_, edges, links) = self.n_labels, super().shapes(n_attributes)
        return [(n_attributes, 3 * n), edges, (n_attributes, n), links, (self.max_length, n)]

    @property
    def max_length(self) -> int:
        return int(self.max_lengths.max())

    @property
    def token_stride(self) -> int:
        return stride_for(3 * self.n_labels)

    @property
    def _first_length(self) -> int:
        return round_up(super().size, 16)

    @cached_property
    def _placed_segments(self) -> tuple[Placement, Array, int]:
        return place_weights(self.segments, self.stride, self._first_length + self.max_length * self.stride)

    @property
    def size(self) -> int:
        return self._placed_segments[2]

    @property
    def slots(self) -> Array:
        before, links = np.split(super().slots, [self.nodes.size + self.edges.size])
        lengths = self._first_length + self.lengths.attributes * self.stride + self.lengths.states
        return joined_slots(before, self._placed_segments[1], links, lengths)

    def bind_segments(self, batch: Batch, segments: SegmentBatch, dtype: Any) -> SemiMarkov:
        lengths, padding = np.arange(1, self.max_length + 1)[:, None], (0, self.stride - self.n_labels)
        longest, runs = np.pad(self.max_lengths, padding), np.pad(self.runs, padding)
        return SemiMarkov(
            batch.example_offsets,
            self.bind(batch, dtype),
            self._first_length,
            np.where(lengths <= longest, 0, -np.inf).astype(dtype).ravel(),
            (~runs | (lengths == longest)).astype(dtype).ravel(),
            bind_tokens(segments.batch, self._placed_segments[0], self.stride, lanes_for(self.stride, dtype), dtype),
            segments.batch.example_offsets,
            segments.keys,
            np.zeros(self.token_stride, dtype),
        )


def design_semi_markov(
    dataset: Dataset,
    states: Array,
    segments: SegmentBatch,
    max_lengths: Array,
    runs: Array,
    options: WeightOptions,
    dtype: Any,
    threads: Threads,
) -> Design:
    """A label whose segments are single tokens gets only the weights that it would have in a chain."""
    batch, n, labels, is_long = dataset.batch, len(max_lengths), states >> 1, max_lengths > 1
    is_first = states & 1 == 0
    starts, ends = np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))
    previous = np.where(is_first, preceding(labels, batch.example_offsets), -1)
    chain, (nodes, edges, links) = chain_layout(dataset, labels, previous, np.ones((n + 2, n), bool), options, threads)
    by_role = [chain.nodes]
    for role, tokens in ((FIRST, starts), (LAST, ends)):
        has_role = np.isin(np.arange(len(labels)), tokens) & is_long[labels]
        found = chosen_support(nodes, batch, np.where(has_role, labels, -1), is_long, options, threads)
        by_role.append(found._replace(states=found.states + role * n))

    longest = int(max_lengths.max())
    gold = np.full(len(segments.keys), -1)
    _, listed, given = np.intersect1d(segments.keys, ends * longest + ends - starts, True, return_indices=True)
    gold[listed] = labels[starts[given]]
    is_text = dataset.vocabulary.names.start_with(TEXT)
    rows = survey_of(segments.batch, 1 + is_text, options)
    own = chosen_support(rows, segments.batch, gold, np.ones(n, bool), options, threads)
    own = own.keep_pairs(is_long[own.states] | ~is_text[own.attributes])
    lengths = Support.of_mask(is_long & (np.arange(longest)[:, None] < max_lengths))
    layout = SemiMarkovLayout(
        n, Support.union(by_role, 3 * n), chain.edges, chain.links, chain.allowed, own, lengths, max_lengths, runs
    )
    surveys = [nodes, edges, rows, links, Survey.of_counts(np.bincount(ends - starts, minlength=longest))]
    return make_design(
        layout, surveys, methodcaller("bind_segments", batch, segments, dtype), states, batch.example_weights, dtype
    )
