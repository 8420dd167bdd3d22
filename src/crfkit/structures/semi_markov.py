"""The semi-Markov chain.

Its padded weights are those of a chain whose tokens have three scores for each label: inside a segment, as its first
token, and as its last. A row for each length and the weights of the segments' own attributes follow.
A token's state is twice its segment's label, plus 1 unless it is the segment's first.
"""

from typing import NamedTuple

import numpy as np

from crfkit.inference.forward_backward import add_local_counts
from crfkit.inference.lattice import load_transitions, new_lattice
from crfkit.inference.rows import add_scaled, centre_rows, copy, peak
from crfkit.inference.segments import (
    SegmentLattice,
    best_segments,
    boundary_marginals,
    load_lengths,
    new_segment_lattice,
    segment_marginals,
)
from crfkit.inference.viterbi import transition_score
from crfkit.runtime.jit import Array, compiled_apart, implements, inlined
from crfkit.runtime.memory import aligned_zeros
from crfkit.runtime.simd import load, store, width
from crfkit.structures import protocol
from crfkit.structures.chain import Chain, extent
from crfkit.structures.protocol import Changes, Listing, append
from crfkit.structures.token_scores import (
    TokenFeatures,
    add_token_counts,
    count_entries,
    list_token_counts,
    score_tokens,
    transfer_rows,
    transfer_tokens,
)
from crfkit.structures.transitions import add_transition, list_transition, transfer_edges

INSIDE, FIRST, LAST = range(3)


class SemiMarkovWork(NamedTuple):
    lattice: SegmentLattice
    tokens: Array


@compiled_apart
class SemiMarkov(NamedTuple):
    """Only segments that have attributes are listed, each as its last token * max_length + its length - 1."""

    example_offsets: Array
    chain: Chain
    first_length: int
    length_barriers: Array
    may_repeat: Array
    segments: TokenFeatures
    segment_offsets: Array
    segment_keys: Array
    zeros: Array

    @property
    def n_states(self) -> int:
        return 2 * self.chain.n_labels

    @property
    def is_exact(self) -> bool:
        return True

    def workspace(self, first: int, last: int) -> SemiMarkovWork:
        n_tokens, n_segments = (
            int(np.diff(at[first : last + 1]).max(initial=0)) for at in (self.example_offsets, self.segment_offsets)
        )
        chain = new_lattice(self.chain.n_labels, self.segments.stride, self.segments.lanes, self.zeros.dtype, n_tokens)
        tokens = aligned_zeros((n_tokens + 1) * self.chain.tokens.stride, self.zeros.dtype)
        return SemiMarkovWork(new_segment_lattice(chain, self.may_repeat, n_segments), tokens)

    def max_listed(self) -> int:
        return 3 * self.chain.max_listed() + 2 * int(count_entries(self.segments, self.segment_offsets).max())


@inlined
def _segments_of(model: SemiMarkov, example: int) -> tuple[int, int]:
    return model.segment_offsets[example], model.segment_offsets[example + 1] - model.segment_offsets[example]


@inlined
def _segment_end(states: Array, start: int, end: int) -> int:
    """The last token of the segment that begins at `start`."""
    while start + 1 < end and states[start + 1] & 1:
        start += 1
    return start


@implements(protocol.load_weights, SemiMarkov)
def _load_weights(model: SemiMarkov, work: SemiMarkovWork, weights: Array, for_marginals: bool) -> None:
    load_transitions(work.lattice.chain, weights, model.chain.barriers, for_marginals)
    load_lengths(work.lattice, weights, model.first_length, model.length_barriers)


@implements(protocol.score, SemiMarkov)
def _score(model: SemiMarkov, work: SemiMarkovWork, weights: Array, example: int) -> float:
    (first, length), (first_segment, n_segments) = extent(model, example), _segments_of(model, example)
    lattice, n, wide = work.lattice, model.chain.n_labels, model.chain.tokens.stride
    stride, lanes = lattice.chain.stride, lattice.chain.lanes
    score_tokens(model.chain.tokens, weights, first, length, model.zeros, work.tokens)
    for role, rows in ((INSIDE, lattice.chain.scores), (FIRST, lattice.firsts), (LAST, lattice.lasts)):
        for k in range(0, stride, width(lanes)):
            padding = load(model.chain.padding, k, lanes)
            for t in range(length):
                store(rows, t * stride + k, load(work.tokens, t * wide + role * n + k, lanes) + padding)
    if length:
        add_scaled(weights, stride * stride, stride, 1.0, lattice.firsts, 0, lanes)
        add_scaled(weights, (stride + 1) * stride, stride, 1.0, lattice.lasts, (length - 1) * stride, lanes)
    score_tokens(model.segments, weights, first_segment, n_segments, model.zeros, lattice.segments)
    for at in range(length * lattice.max_length):
        lattice.segment_rows[at] = -1
    for row in range(n_segments):
        lattice.segment_rows[model.segment_keys[first_segment + row] - first * lattice.max_length] = row
    removed = centre_rows(lattice.chain.scores, 0, length, stride, lanes)
    add_scaled(lattice.chain.scores, 0, length * stride, 1.0, lattice.firsts, 0, lanes)
    return removed


@implements(protocol.adjust, SemiMarkov)
def _adjust(model: SemiMarkov, work: SemiMarkovWork, example: int, changes: Changes) -> float:
    (first, length), lattice, removed = extent(model, example), work.lattice, 0.0
    stride, lanes, later = lattice.chain.stride, lattice.chain.lanes, lattice.chain.scores
    for t in range(length):
        for label in range(model.chain.n_labels):
            lattice.firsts[t * stride + label] += changes.table[changes.rows[first + t], 2 * label]
            later[t * stride + label] += changes.table[changes.rows[first + t], 2 * label + 1]
        top = max(peak(lattice.firsts, t * stride, stride, lanes), peak(later, t * stride, stride, lanes))
        for at in range(t * stride, (t + 1) * stride, width(lanes)):
            store(lattice.firsts, at, load(lattice.firsts, at, lanes) - top)
            store(later, at, load(later, at, lanes) - top)
        removed += float(top)
    return removed


@implements(protocol.infer, SemiMarkov)
def _infer(model: SemiMarkov, work: SemiMarkovWork, weights: Array, example: int) -> float:
    first, length = extent(model, example)
    return segment_marginals(work.lattice, model.chain.edges, weights, first, length, _segments_of(model, example)[1])


@implements(protocol.decode, SemiMarkov)
def _decode(model: SemiMarkov, work: SemiMarkovWork, weights: Array, example: int, labels: Array) -> None:
    first, length = extent(model, example)
    best_segments(work.lattice, model.chain.edges, weights, first, length, labels)


@implements(protocol.score_labelling, SemiMarkov)
def _score_labelling(model: SemiMarkov, work: SemiMarkovWork, weights: Array, example: int, labels: Array) -> float:
    """No segment may be longer than `max_length`, nor a label repeat where it may not."""
    (first, length), lattice, start, score = extent(model, example), work.lattice, 0, 0.0
    stride = lattice.chain.stride
    while start < length:
        end, label = _segment_end(labels, first + start, first + length) - first, labels[first + start] >> 1
        for t in range(start + 1, end + 1):
            score += lattice.chain.scores[t * stride + label]
        score += float(lattice.firsts[start * stride + label]) + lattice.lasts[end * stride + label]
        score += lattice.lengths[(end - start) * stride + label]
        row = lattice.segment_rows[end * lattice.max_length + end - start]
        score += lattice.segments[row * stride + label] if row >= 0 else 0.0
        if start:
            score += transition_score(
                lattice.chain, model.chain.edges, weights, first + start, labels[first + start - 1] >> 1, label
            )
        start = end + 1
    return score


@implements(protocol.copy_marginals, SemiMarkov)
def _copy_marginals(model: SemiMarkov, work: SemiMarkovWork, example: int, marginals: Array) -> None:
    (first, length), lattice = extent(model, example), work.lattice
    for t in range(length):
        for label in range(model.chain.n_labels):
            at = t * lattice.chain.stride + label
            marginals[first + t, 2 * label] = lattice.first_marginals[at]
            marginals[first + t, 2 * label + 1] = lattice.chain.marginals[at] - lattice.first_marginals[at]


@implements(protocol.accumulate, SemiMarkov)
def _accumulate(
    model: SemiMarkov, work: SemiMarkovWork, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> None:
    (first, length), (first_segment, n_segments) = extent(model, example), _segments_of(model, example)
    lattice, edges, n, wide = work.lattice, model.chain.edges, model.chain.n_labels, model.chain.tokens.stride
    stride, lanes, longest, start = lattice.chain.stride, lattice.chain.lanes, lattice.max_length, 0
    for t in range(1, length):
        boundary_marginals(lattice, edges, weights, first, t)
        add_local_counts(lattice.chain, edges, first + t, scale, target)
    while start < length:
        end, label = _segment_end(labels, first + start, first + length) - first, labels[first + start] >> 1
        for t in range(start, end + 1):
            lattice.chain.marginals[t * stride + label] -= 1
        lattice.first_marginals[start * stride + label] -= 1
        lattice.opens[(end * longest + end - start) * stride + label] -= 1
        if start:
            add_transition(edges, stride, first + start, labels[first + start - 1] >> 1, label, -scale, target)
        start = end + 1
    # From here on `lasts` and `segments` hold derivatives, and no longer scores.
    for t in range(length):
        add_scaled(lattice.opens, t * longest * stride, longest * stride, scale, target, model.first_length, lanes)
        copy(lattice.opens, t * longest * stride, stride, lattice.lasts, t * stride, lanes)
        for d in range(1, longest):
            add_scaled(lattice.opens, (t * longest + d) * stride, stride, 1.0, lattice.lasts, t * stride, lanes)
        # Each row's padding is overwritten by the next.
        for role, rows in ((INSIDE, lattice.chain.marginals), (FIRST, lattice.first_marginals), (LAST, lattice.lasts)):
            for k in range(0, stride, width(lanes)):
                store(work.tokens, t * wide + role * n + k, load(rows, t * stride + k, lanes) * scale)
    add_scaled(lattice.first_marginals, 0, stride, scale, target, stride * stride, lanes)
    add_scaled(lattice.lasts, (length - 1) * stride, stride, scale, target, (stride + 1) * stride, lanes)
    add_token_counts(model.chain.tokens, first, length, work.tokens, target)
    for row in range(n_segments):
        at = (model.segment_keys[first_segment + row] - first * longest) * stride
        for k in range(0, stride, width(lanes)):
            store(lattice.segments, row * stride + k, load(lattice.opens, at + k, lanes) * scale)
    add_token_counts(model.segments, first_segment, n_segments, lattice.segments, target)


@implements(protocol.transfer, SemiMarkov)
def _transfer(model: SemiMarkov, example: int, source: Array, multipliers: Array, target: Array) -> None:
    (first, length), (first_segment, n_segments) = extent(model, example), _segments_of(model, example)
    stride, lanes = model.segments.stride, model.segments.lanes
    transfer_rows(0, (stride + 2) * stride, source, multipliers, target, lanes)
    transfer_rows(model.first_length, len(model.may_repeat), source, multipliers, target, lanes)
    transfer_tokens(model.chain.tokens, first, length, source, multipliers, target)
    transfer_tokens(model.segments, first_segment, n_segments, source, multipliers, target)
    transfer_edges(model.chain.edges, first, length, source, multipliers, target)


@implements(protocol.list_difference, SemiMarkov)
def _list_difference(model: SemiMarkov, example: int, labels: Array, other: Array, listing: Listing) -> int:
    (first, length), (first_segment, n_segments) = extent(model, example), _segments_of(model, example)
    tokens, n, stride, size = model.chain.tokens, model.chain.n_labels, model.segments.stride, 0
    longest = len(model.may_repeat) // stride
    for path, rival, sign in ((labels, other, 1.0), (other, labels, -1.0)):
        if path[first] < 0:
            continue
        start, row = first, 0
        while start < first + length:
            end, label = _segment_end(path, start, first + length), path[start] >> 1
            previous = path[start - 1] >> 1 if start > first else stride
            size = list_transition(model.chain.edges, stride, start, previous, label, sign, listing, size)
            if rival[start] != path[start] or _segment_end(rival, start, first + length) != end:
                for token in range(start, end + 1):
                    for role in range(3):
                        if role == INSIDE or token == (start if role == FIRST else end):
                            size = list_token_counts(
                                tokens, first, token - first, role * n + label, sign, token, listing, size
                            )
                size = append(listing, size, model.first_length + (end - start) * stride + label, sign, end)
                key = end * longest + end - start
                while row < n_segments and model.segment_keys[first_segment + row] <= key:
                    if model.segment_keys[first_segment + row] == key:
                        size = list_token_counts(model.segments, first_segment, row, label, sign, end, listing, size)
                    row += 1
            start = end + 1
        size = append(listing, size, (stride + 1) * stride + (path[start - 1] >> 1), sign, start - 1)
    return size
