"""Inference in a semi-Markov chain, in time tokens x (length + labels) x labels.

open[t][d] is the mass of the labellings whose segment has reached d + 1 tokens at t, by its label:

    open[t][0] = enter[t] * first[t],    open[t][d] = open[t-1][d-1] * inside[t]
    ended[t] = sum over d of open[t][d] * close[t][d],    close[t][d] = last[t] * length[d] * segment[t][d]
    enter[t] = ended[t-1] @ (T off its diagonal) + repeatable[t-1] * diagonal of T

`repeatable` is `ended` over only the lengths after which a label may follow itself. A label that has no mark for
the start of a segment may do so only at its full length, so that each labelling has one segmentation.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.lattice import LOCAL, SCORES, TRANSPOSED, EdgeScores, Lattice, transition_into
from crfkit.inference.rows import fill, peak
from crfkit.inference.semiring import (
    LOG,
    MAX,
    REAL,
    add_product,
    floor_of,
    from_score,
    inverse,
    is_trusted,
    normalise,
    one,
    plus,
    sum_lanes,
    times,
    to_probability,
    to_score,
    transition_kind,
    zero,
)
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import aligned_zeros, require_memory
from crfkit.runtime.simd import exp, load, splat, store, total, where_positive, width


class SegmentLattice(NamedTuple):
    """The caller fills the chain's `scores`, for the tokens after a first, and the fields up to `segments`.

    The chain's `forward` holds `ended`, and its `backward` the derivative by `enter`.
    """

    chain: Lattice
    max_length: int
    may_repeat: Array  # a row for each length
    firsts: Array
    lasts: Array
    lengths: Array  # a row of scores for each length, -inf past a label's longest; then their factors
    segment_rows: Array  # by last token and length: a row of `segments`, or -1
    segments: Array
    identity: Array
    opens: Array  # after inference, the probability of each segment, by last token and length
    repeatable: Array
    first_marginals: Array
    slopes: Array
    ring: Array


def new_segment_lattice(chain: Lattice, may_repeat: Array, n_segments: int) -> SegmentLattice:
    stride, dtype, n_tokens = chain.stride, chain.scores.dtype, len(chain.scales)
    longest = len(may_repeat) // stride
    needed = n_tokens * longest * (stride * dtype.itemsize + 4)
    require_memory(needed, f"{n_tokens:,} tokens in segments of up to {longest:,} (max_length)")
    counts = (n_tokens, n_tokens, 2 * longest, n_segments, n_tokens * longest, n_tokens, n_tokens, longest + 1)
    firsts, lasts, lengths, segments, *rest = (aligned_zeros(count * stride, dtype) for count in counts)
    rows, identity = np.empty(n_tokens * longest, np.int32), np.eye(chain.n_labels, stride, dtype=dtype).ravel()
    opens, repeatable, first_marginals, slopes = rest
    return SegmentLattice(
        chain,
        longest,
        may_repeat,
        firsts,
        lasts,
        lengths,
        rows,
        segments,
        identity,
        opens,
        repeatable,
        first_marginals,
        slopes,
        np.zeros(1, np.int64),
    )


@kernel
def load_lengths(work: SegmentLattice, weights: Array, start: int, barriers: Array) -> None:
    lanes = work.chain.lanes
    for at in range(0, len(barriers), width(lanes)):
        scores = load(weights, start + at, lanes) + load(barriers, at, lanes)
        store(work.lengths, at, scores)
        store(work.lengths, len(barriers) + at, exp(scores))


@inlined
def _cross(work: SegmentLattice, ring: int, rows: Array, row: int, matrix: int, k: int) -> tuple[Any, Any]:
    """One vector of a row times a matrix off its diagonal, and one of that diagonal."""
    stride, lanes = work.chain.stride, work.chain.lanes
    product = diagonal = splat(rows, zero(ring), lanes)
    for i in range(work.chain.n_labels):
        links, is_own = (
            load(work.chain.matrices, matrix + i * stride + k, lanes),
            load(work.identity, i * stride + k, lanes),
        )
        product = add_product(ring, product, where_positive(is_own, zero(ring), links), rows[np.uint64(row + i)])
        diagonal = where_positive(is_own, links, diagonal)
    return product, diagonal


@inlined
def _close(work: SegmentLattice, ring: int, t: int, d: int, k: int, last: Any) -> Any:
    stride, lanes, row = work.chain.stride, work.chain.lanes, work.segment_rows[np.uint64(t * work.max_length + d)]
    close = times(ring, last, load(work.lengths, (work.max_length * (ring == REAL) + d) * stride + k, lanes))
    return close if row < 0 else times(ring, close, from_score(ring, load(work.segments, row * stride + k, lanes)))


@inlined
def _if_reachable(work: SegmentLattice, ring: int, d: int, k: int, vector: Any) -> Any:
    return where_positive(
        load(work.lengths, d * work.chain.stride + k, work.chain.lanes) + math.inf, vector, zero(ring)
    )


@inlined
def _forward(work: SegmentLattice, edges: EdgeScores, weights: Array, first: int, length: int, ring: int) -> float:
    """The log of the rows' scales. Each one's inverse is left in the chain's `scales`."""
    chain, opens, log_z = work.chain, work.opens, 0.0
    stride, lanes, block, floor = chain.stride, chain.lanes, work.max_length * chain.stride, floor_of(ring, opens)
    for t in range(length):
        row = t * stride
        matrix, shift = transition_into(chain, edges, weights, first + t, transition_kind(ring)) if t else (0, 0.0)
        for k in range(0, stride, width(lanes)):
            inside, enter = from_score(ring, load(chain.scores, row + k, lanes)), splat(opens, one(ring), lanes)
            if t:
                crossing, diagonal = _cross(work, ring, chain.forward, row - stride, matrix, k)
                enter = add_product(ring, crossing, diagonal, load(work.repeatable, row - stride + k, lanes))
            store(opens, t * block + k, times(ring, enter, from_score(ring, load(work.firsts, row + k, lanes) + shift)))
            for d in range(1, work.max_length):
                at = t * block + d * stride + k
                going = (
                    times(ring, load(opens, at - block - stride, lanes), inside)
                    if t
                    else splat(opens, zero(ring), lanes)
                )
                store(opens, at, _if_reachable(work, ring, d, k, going))
        top = normalise(ring, opens, t * block, block, lanes)
        chain.scales[t], log_z = inverse(ring, top), log_z + to_score(ring, top)
        for k in range(0, stride, width(lanes)):
            ended = repeatable = splat(opens, zero(ring) + floor, lanes)
            last = from_score(ring, load(work.lasts, row + k, lanes))
            for d in range(work.max_length):
                mass = times(ring, load(opens, t * block + d * stride + k, lanes), _close(work, ring, t, d, k, last))
                ended = plus(ring, ended, mass)
                repeatable = plus(
                    ring, repeatable, where_positive(load(work.may_repeat, d * stride + k, lanes), mass, zero(ring))
                )
            store(chain.forward, row + k, ended)
            store(work.repeatable, row + k, repeatable)
    return log_z


@inlined
def _backward(
    work: SegmentLattice, edges: EdgeScores, weights: Array, first: int, length: int, ring: int
) -> tuple[float, float]:
    """Return the log of the last `ended`'s sum, and the exposure. slopes[d] is the derivative by open[t][d - 1]."""
    chain, opens, slopes = work.chain, work.opens, work.slopes
    stride, lanes, block, floor = chain.stride, chain.lanes, work.max_length * chain.stride, floor_of(ring, opens)
    mass, exposure = zero(ring), splat(opens, 0, lanes)
    for k in range(0, stride, width(lanes)):
        mass = plus(ring, mass, sum_lanes(ring, load(chain.forward, (length - 1) * stride + k, lanes)))
    fill(slopes, 0, block + stride, zero(ring), lanes)
    for t in range(length - 1, -1, -1):
        row, kind, matrix = t * stride, transition_kind(ring) + TRANSPOSED, 0
        if t + 1 < length:
            matrix, shift = transition_into(chain, edges, weights, first + t + 1, kind)
            # Only now is the shift of the transition into the next token known.
            for at in range(row + stride, row + 2 * stride, width(lanes)):
                store(
                    chain.backward,
                    at,
                    times(
                        ring, load(chain.backward, at, lanes), from_score(ring, load(work.firsts, at, lanes) + shift)
                    ),
                )
        for k in range(0, stride, width(lanes)):
            by_ended, by_repeat = splat(opens, inverse(ring, mass), lanes), splat(opens, zero(ring), lanes)
            if t + 1 < length:
                by_ended, diagonal = _cross(work, ring, chain.backward, row + stride, matrix, k)
                by_repeat = times(ring, diagonal, load(chain.backward, row + stride + k, lanes))
            by_either, marginal = plus(ring, by_ended, by_repeat), splat(opens, 0, lanes)
            inside, last = (
                from_score(ring, load(chain.scores, row + k, lanes)),
                from_score(ring, load(work.lasts, row + k, lanes)),
            )
            exposure = exposure + by_either
            for d in range(work.max_length):
                at, cell = d * stride + k, t * block + d * stride + k
                onward = where_positive(load(work.may_repeat, at, lanes), by_either, by_ended)
                closing, reached = times(ring, onward, _close(work, ring, t, d, k, last)), load(opens, cell, lanes)
                slope = plus(ring, closing, load(slopes, at + stride, lanes)) + floor
                marginal = marginal + to_probability(ring, times(ring, reached, slope))
                store(opens, cell, to_probability(ring, times(ring, reached, closing)))
                if d == 0:
                    store(work.first_marginals, row + k, marginal)
                slope = times(ring, slope, chain.scales[t])
                exposure = exposure + slope
                store(slopes, at, _if_reachable(work, ring, d, k, times(ring, slope, inside) if d else slope))
            store(chain.marginals, row + k, marginal)
            store(chain.backward, row + k, load(slopes, k, lanes))
    return to_score(ring, mass), total(exposure)


@inlined
def _both_ways(work: SegmentLattice, edges: EdgeScores, weights: Array, first: int, length: int, ring: int) -> float:
    """Log Z, or NaN if it cannot be trusted."""
    log_z, work.ring[0] = _forward(work, edges, weights, first, length, ring), ring
    log_mass, exposure = _backward(work, edges, weights, first, length, ring)
    return log_z + log_mass if is_trusted(ring, exposure, work.opens) else math.nan


@kernel
def segment_marginals(
    work: SegmentLattice, edges: EdgeScores, weights: Array, first: int, length: int, n_segments: int
) -> float:
    """Fill `opens`, `first_marginals` and the chain's `marginals`, and return log Z."""
    if not length:
        return 0.0
    # These scores cannot be centred, because labellings differ in how many they include. Together they must not
    # lift what underflow loses above the floor.
    stride, lanes, lift = work.chain.stride, work.chain.lanes, 0.0
    for t in range(1, length):
        lift = max(lift, transition_into(work.chain, edges, weights, first + t, transition_kind(REAL))[1])
    for scores, count in (
        (work.firsts, length),
        (work.lasts, length),
        (work.lengths, work.max_length),
        (work.segments, n_segments),
    ):
        lift += max(0.0, peak(scores, 0, count * stride, lanes)) if count else 0.0
    log_z = math.nan
    if lift < (39 if work.opens.itemsize == 4 else 300):
        log_z = _both_ways(work, edges, weights, first, length, REAL)
    return _both_ways(work, edges, weights, first, length, LOG) if math.isnan(log_z) else log_z


@inlined
def boundary_marginals(work: SegmentLattice, edges: EdgeScores, weights: Array, first: int, t: int) -> None:
    """After `segment_marginals`: leave in LOCAL the probability of each pair of segments meeting just before t."""
    chain, ring = work.chain, work.ring[0]
    stride, lanes = chain.stride, chain.lanes
    matrix = transition_into(chain, edges, weights, first + t, transition_kind(ring))[0]
    for k in range(0, stride, width(lanes)):
        slope, repeatable = (
            load(chain.backward, t * stride + k, lanes),
            load(work.repeatable, (t - 1) * stride + k, lanes),
        )
        for i in range(chain.n_labels):
            at = i * stride + k
            source = where_positive(
                load(work.identity, at, lanes), repeatable, chain.forward[np.uint64((t - 1) * stride + i)]
            )
            pairs = times(ring, times(ring, source, load(chain.matrices, matrix + at, lanes)), slope)
            store(chain.matrices, LOCAL * stride * stride + at, to_probability(ring, pairs))


@kernel
def best_segments(
    work: SegmentLattice, edges: EdgeScores, weights: Array, first: int, length: int, states: Array
) -> float:
    """Return their score. A token's state is twice its segment's label, plus 1 unless it is the segment's first."""
    score = _forward(work, edges, weights, first, length, MAX)
    chain, stride, t, following = work.chain, work.chain.stride, length - 1, -1
    score += peak(chain.forward, t * stride, stride, chain.lanes) if length else 0.0
    while t >= 0:
        matrix = transition_into(chain, edges, weights, first + t + 1, SCORES)[0] if following >= 0 else 0
        top, label, longest = -math.inf, 0, 0
        for i in range(chain.n_labels):
            value = work.repeatable[t * stride + i] if i == following else chain.forward[t * stride + i]
            value += chain.matrices[matrix + i * stride + following] if following >= 0 else 0
            top, label = (value, i) if value > top else (top, label)
        top = -math.inf
        for d in range(min(t + 1, work.max_length)):
            row = work.segment_rows[t * work.max_length + d]
            value = work.opens[(t * work.max_length + d) * stride + label] + work.lengths[d * stride + label]
            value += work.segments[row * stride + label] if row >= 0 else 0
            if value > top and (label != following or work.may_repeat[d * stride + label]):
                top, longest = value, d
        for d in range(longest + 1):
            states[first + t - d] = 2 * label + (d < longest)
        t, following = t - longest - 1, label
    return score
