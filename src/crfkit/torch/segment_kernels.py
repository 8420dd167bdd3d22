"""A semi-Markov chain's inference over a padded batch. A sequence whose scores are at fault gets the value NaN."""

import math

from crfkit.inference.forward_backward import add_local_counts
from crfkit.inference.lattice import load_transitions
from crfkit.inference.rows import add_scaled, copy, fill, peak
from crfkit.inference.segments import SegmentLattice, best_segments, boundary_marginals, segment_marginals
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import load, store, width
from crfkit.torch.padded import (
    END,
    FIRST,
    INSIDE,
    LENGTHS,
    SEGMENTS,
    START,
    Best,
    Padded,
    Slopes,
    add_row,
    find_tokens,
    read_row,
)


@inlined
def _load_segments(batch: Padded, work: SegmentLattice, sequence: int, length: int) -> tuple[int, int]:
    """Return the number of rows, and of faults.

    The lengths' scores are loaded as segments' too. Among the lattice's own, -inf forbids all longer lengths as well.
    """
    stride, lanes, longest = work.chain.stride, work.chain.lanes, work.max_length
    lengths, n_rows, n_faults = (work.chain.n_labels + LENGTHS) * stride, longest, 0
    copy(batch.links, lengths, longest * stride, work.segments, 0, lanes)
    for t in range(length):
        for d in range(longest):
            work.segment_rows[t * longest + d] = d
            if batch.scores.shape[2] > SEGMENTS and d <= t:
                row = batch.scores[sequence, batch.positions[t - d], SEGMENTS + d]
                n_faults += read_row(row, work.segments, n_rows * stride)
                add_scaled(batch.links, lengths + d * stride, stride, 1.0, work.segments, n_rows * stride, lanes)
                work.segment_rows[t * longest + d], n_rows = n_rows, n_rows + 1
    return n_rows, n_faults


@kernel
def _load_scores(batch: Padded, work: SegmentLattice, sequence: int, length: int) -> tuple[float, int]:
    """Return what centring took off, and the number of rows of segments."""
    n, stride, lanes, later = work.chain.n_labels, work.chain.stride, work.chain.lanes, work.chain.scores
    (n_rows, n_faults), removed = _load_segments(batch, work, sequence, length), 0.0
    fill(work.lasts, 0, length * stride, 0.0, lanes)
    for role, rows in ((FIRST, work.firsts), (INSIDE, later)):
        fill(rows, 0, length * stride, -math.inf, lanes)
        for t in range(length):
            n_faults += read_row(batch.scores[sequence, batch.positions[t], role], rows, t * stride)
    for t in range(length):
        top = max(peak(work.firsts, t * stride, stride, lanes), peak(later, t * stride, stride, lanes))
        for rows in (work.firsts, later):
            for at in range(t * stride, (t + 1) * stride, width(lanes)):
                store(rows, at, load(rows, at, lanes) - top)
        removed += top
    if length:
        add_scaled(batch.links, (n + START) * stride, stride, 1.0, work.firsts, 0, lanes)
        add_scaled(batch.links, (n + END) * stride, stride, 1.0, work.lasts, (length - 1) * stride, lanes)
    return math.nan if n_faults else removed, n_rows


@inlined
def _add_segment(batch: Padded, work: SegmentLattice, sequence: int, t: int, d: int, slopes: Slopes) -> None:
    """Add the probabilities of the segments from t - d to t."""
    at, rows = (t * work.max_length + d) * work.chain.stride, slopes.scores[sequence, batch.positions[t - d]]
    add_row(work.opens, at, 1.0, slopes.links[sequence, work.chain.n_labels + LENGTHS + d])
    if len(rows) > SEGMENTS:
        add_row(work.opens, at, 1.0, rows[SEGMENTS + d])


@kernel
def segment_slopes(batch: Padded, work: SegmentLattice, counts: Array, slopes: Slopes) -> None:
    """Of log Z. `counts` is scratch."""
    chain, edges, links = work.chain, batch.edges, batch.links
    n, stride, lanes = chain.n_labels, chain.stride, chain.lanes
    load_transitions(chain, links, batch.barriers, True)
    for sequence in range(len(batch.mask)):
        length = find_tokens(batch, sequence)
        slopes.values[sequence], n_rows = _load_scores(batch, work, sequence, length)
        if not length or not math.isfinite(slopes.values[sequence]):
            continue
        slopes.values[sequence] += segment_marginals(work, edges, links, 0, length, n_rows)
        fill(counts, 0, len(counts), 0.0, lanes)
        add_scaled(work.first_marginals, 0, length * stride, -1.0, chain.marginals, 0, lanes)
        for t in range(length):
            if t:
                boundary_marginals(work, edges, links, 0, t)
                add_local_counts(chain, edges, t, 1.0, counts)
            for role, rows in ((FIRST, work.first_marginals), (INSIDE, chain.marginals)):
                add_row(rows, t * stride, 1.0, slopes.scores[sequence, batch.positions[t], role])
            for d in range(min(t + 1, work.max_length)):
                _add_segment(batch, work, sequence, t, d, slopes)
                if t == length - 1:
                    add_row(work.opens, (t * work.max_length + d) * stride, 1.0, slopes.links[sequence, n + END])
        for previous in range(n):
            add_row(counts, previous * stride, 1.0, slopes.links[sequence, previous])
        add_row(work.first_marginals, 0, 1.0, slopes.links[sequence, n + START])


@kernel
def segment_best(batch: Padded, work: SegmentLattice, best: Best) -> None:
    load_transitions(work.chain, batch.links, batch.barriers, False)
    for sequence in range(len(batch.mask)):
        best.lengths[sequence] = length = find_tokens(batch, sequence)
        score = _load_scores(batch, work, sequence, length)[0]
        if math.isfinite(score):
            score += best_segments(work, batch.edges, batch.links, 0, length, best.paths[sequence, 0])
        best.scores[sequence, 0] = score
