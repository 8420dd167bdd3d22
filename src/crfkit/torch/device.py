"""The operators as batched tensor operations, for any device. Nothing here waits for the device."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from crfkit.torch.padded import END, FIRST, INSIDE, LENGTHS, SEGMENTS, START
from crfkit.torch.sweep import LogSum, Ring, TopScores, sweep

# Pairs of labels are counted this many at a time, so that no tokens x labels x labels tensor exists.
_PAIRS_AT_ONCE = 1 << 24


def value_type(like: Tensor) -> torch.dtype:
    """Sums over a long sequence use up float32's precision, but Apple's GPUs have nothing wider."""
    return torch.float32 if like.device.type == "mps" else torch.float64


def _delay(rows: Tensor, fill: float) -> Tensor:
    """result[:, t, d] = rows[:, t - d, d]."""
    length = rows.shape[1]
    return torch.stack([pad(row, (0, 0, d, 0), value=fill)[:, :length] for d, row in enumerate(rows.unbind(2))], 2)


def _advance(rows: Tensor, fill: float) -> Tensor:
    """result[:, t, d] = rows[:, t + d, d]."""
    return _delay(rows.flip(1), fill).flip(1)


class Packed:
    """A batch with its unmasked tokens moved to the front. `segments` is by first token, length and label."""

    def __init__(self, scores: Tensor, links: Tensor, mask: Tensor | None) -> None:
        size, length, n = scores.shape[0], scores.shape[1], scores.shape[-1]
        mask = scores.new_ones((size, length), dtype=torch.bool) if mask is None else mask
        self.sequences, steps = torch.arange(size, device=mask.device), torch.arange(length, device=mask.device)
        self.positions, self.lengths = (~mask).byte().argsort(dim=1, stable=True), mask.sum(1)
        self.is_on, self.is_last = steps < self.lengths[:, None], steps == self.lengths[:, None] - 1
        self.is_first = (steps == 0).expand(size, length)
        self.links = links.to(value_type(scores))
        self.transitions, self.starts, self.ends = self.links[:n], self.links[n + START], self.links[n + END]

        rows = self.pack(scores if scores.dim() == 4 else scores[:, :, None]).to(self.links.dtype)
        self.segments = rows = rows.masked_fill(~self.is_on[..., None, None], -math.inf)
        if scores.dim() == 4:
            self.segments = self._add_up_segments(rows, self.links[n + LENGTHS :])
        self.is_sound = (self.segments < math.inf).flatten(1).all(1) & (self.links < math.inf).all()

    def _add_up_segments(self, rows: Tensor, length_scores: Tensor) -> Tensor:
        # Differences of one running sum would be cheaper, but NaN after a score of -inf.
        tokens = _advance(rows[:, :, [FIRST] + [INSIDE] * (len(length_scores) - 1)], -math.inf)
        segments = tokens.cumsum(2) + length_scores
        if rows.shape[2] == SEGMENTS:
            return segments
        return segments + rows[:, :, SEGMENTS:].masked_fill(tokens.isneginf(), 0)

    def pack(self, tokens: Tensor) -> Tensor:
        return tokens[self.sequences[:, None], self.positions]

    def unpack(self, tokens: Tensor) -> Tensor:
        return tokens[self.sequences[:, None], self.positions.argsort(dim=1)]

    def reach(self, ring: Ring) -> Tensor:
        """`ended`, from left to right."""
        starts = self.starts.expand(len(self.sequences), -1)
        return sweep(ring, _delay(self.segments, -math.inf), self.transitions[None], starts, self.is_first)[1]

    def finish(self, ring: Ring, ended: Tensor) -> Tensor:
        """The total of each sequence, by rank. An empty one has one labelling, whose score is 0."""
        totals = ring.total((ended[self.sequences, self.lengths - 1] + self.ends[:, None])[:, :, None])[:, 0]
        totals = torch.cat([totals[:, :1].masked_fill(self.lengths[:, None] == 0, 0), totals[:, 1:]], 1)
        return totals.masked_fill(~self.is_sound[:, None], math.nan)


def _expect(batch: Packed) -> tuple[Tensor, Tensor, Tensor]:
    """Log Z, the probability of each segment, and the expected counts of the links."""
    size, ring = len(batch.sequences), LogSum()
    # The backward pass is the forward pass of the mirror image. In one batch, the two take the launches of one.
    both_ways = sweep(
        ring,
        torch.cat([_delay(batch.segments, -math.inf), batch.segments.flip(1)]),
        torch.cat([batch.transitions.expand(size, -1, -1), batch.transitions.T.expand(size, -1, -1)]),
        torch.cat([batch.starts.expand(size, -1), batch.ends.expand(size, -1)]),
        torch.cat([batch.is_first, batch.is_last.flip(1)]),
    )
    log_z = batch.finish(ring, both_ways[1][:size])
    entered, ended = (each[:size, ..., 0] - log_z[..., None] for each in both_ways)
    left, begun = (each[size:, ..., 0].flip(1) for each in both_ways)
    onward = _advance(left[:, :, None].expand_as(batch.segments), -math.inf)
    segments = (entered[:, :, None] + batch.segments + onward).exp()

    pairs = torch.zeros_like(batch.transitions).expand(size, -1, -1)
    step = max(1, _PAIRS_AT_ONCE // max(1, pairs.numel()))
    for before, after in zip(ended[:, :-1].split(step, 1), begun[:, 1:].split(step, 1), strict=True):
        pairs = pairs + (before[..., None] + batch.transitions + after[:, :, None]).exp().sum(1)
    ends = (ended[batch.sequences, batch.lengths - 1] + batch.ends).exp()
    return log_z[:, 0], segments, torch.cat([pairs, segments[:, 0].sum(1, keepdim=True), ends[:, None]], 1)


def _observe(batch: Packed, tags: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What `_expect` gives, of one labelling of a chain."""
    is_chosen = batch.pack(tags)[..., None] == torch.arange(len(batch.starts), device=tags.device)
    tokens = (is_chosen & batch.is_on[..., None]).to(batch.links.dtype)
    ends = (tokens * batch.is_last[..., None]).sum(1, keepdim=True)
    links = torch.cat([tokens[:, :-1].mT @ tokens[:, 1:], tokens[:, :1], ends], 1)
    score = sum(
        torch.where(counts > 0, counts * weights, 0).sum((1, 2))
        for counts, weights in ((tokens, batch.segments[:, :, 0]), (links, batch.links))
    )
    return torch.as_tensor(score), tokens, links


def slopes_of(scores: Tensor, links: Tensor, mask: Tensor | None, tags: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    batch = Packed(scores, links, mask)
    values, segments, by_links = _expect(batch)
    by_scores = segments[:, :, 0]
    if scores.dim() == 4:
        # covers[:, t, d] is the probability that t is d tokens into a segment.
        covers = _delay(segments.flip(2).cumsum(2).flip(2), 0)
        by_scores = torch.cat([covers[:, :, :1], covers[:, :, 1:].sum(2, keepdim=True), segments], 2)
        by_scores, by_links = by_scores[:, :, : scores.shape[2]], torch.cat([by_links, segments.sum(1)], 1)
    elif tags is not None:
        score, tokens, counts = _observe(batch, tags)
        values, by_scores, by_links = score - values, tokens - by_scores, counts - by_links
    return values.contiguous(), batch.unpack(by_scores).to(scores.dtype).contiguous(), by_links.to(scores.dtype)


def best_of(scores: Tensor, links: Tensor, mask: Tensor | None, n: int) -> tuple[Tensor, Tensor, Tensor]:
    batch, ring = Packed(scores, links, mask), TopScores(n)
    values = batch.finish(ring, batch.reach(ring))
    # A cell is label * n + rank. `to_go` counts the tokens of the present segment that lie before this one.
    cells = last_cells = ring.choices.pop()
    to_go, states = torch.zeros_like(cells), []
    for is_last in reversed(batch.is_last[..., None].unbind(1)):
        cells = torch.where(is_last, last_cells, cells)
        if batch.segments.shape[2] == 1:
            states.append(cells * 2 if scores.dim() == 4 else cells)
            cells = ring.choices.pop().gather(1, cells)
        else:
            to_go = torch.where(is_last | (to_go == 0), ring.choices.pop().gather(1, cells), to_go - 1)
            states.append(cells * 2 + (to_go > 0))
            cells = torch.where(to_go == 0, ring.choices.pop().gather(1, cells), cells)
    paths = torch.stack(states[::-1], 2) // n
    return values, paths * (batch.is_on[:, None] & values.isfinite()[..., None]), batch.lengths
