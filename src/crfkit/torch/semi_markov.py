"""The semi-Markov layer."""

import torch
from torch import Tensor, nn

from crfkit.runtime.checks import check_number
from crfkit.torch.faults import IGNORED
from crfkit.torch.layer import Layer, forbid, probabilities, reduce, spread
from crfkit.torch.padded import SEGMENTS


class SemiMarkovCRF(Layer):
    """A CRF whose tags belong to segments of up to `max_length` unmasked tokens. Layouts and masks are as in `CRF`.

    A segment's score is the sum of its tokens' emissions, its row of `length_scores`, and if they are given,
    `segment_scores` at its first token, its length - 1 and its tag. Transitions link consecutive segments.
    """

    def __init__(self, num_tags: int, max_length: int, batch_first: bool = False) -> None:
        super().__init__(num_tags, batch_first)
        check_number("max_length", max_length, 1, whole=True)
        self.max_length = int(max_length)
        self.length_scores = nn.Parameter(torch.empty(max_length, num_tags))
        self.reset_parameters()

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}, max_length={self.max_length}"

    def _read_rows(
        self, emissions: Tensor, mask: Tensor | None, tags: Tensor | None, segment_scores: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
        """The operators' scores, links and mask, and the tags."""
        scores, mask, tags = self._read(emissions, mask, tags)
        rows = [scores[:, :, None]] * SEGMENTS
        if segment_scores is not None:
            given = self._beside(emissions, "segment_scores", segment_scores, [self.max_length, self.num_tags])
            rows.append(given.to(scores.dtype))
        links = torch.cat([self._links(scores.dtype), self.length_scores.to(scores.dtype)])
        return torch.cat(rows, 2), links, mask, tags

    def forward(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: str = "sum",
        *,
        starts: Tensor | None = None,
        segment_scores: Tensor | None = None,
    ) -> Tensor:
        """The log-likelihood of `tags`, which are as in `CRF`, and of segments that begin where `starts` is not 0.

        Without `starts`, all the ways of cutting the tags into segments are summed.
        """
        scores, links, mask, given = self._read_rows(emissions, mask, tags, segment_scores)
        assert given is not None
        if given.dim() == 2:
            given = given[..., None] == torch.arange(self.num_tags, device=given.device)
        first = inside = given
        if starts is not None:
            is_start = self._beside(emissions, "starts", starts, []).bool()[..., None]
            first, inside = given & is_start, given & ~is_start
        allowed = torch.stack([first, inside] + [given] * (scores.shape[2] - SEGMENTS), 2)
        log_z = torch.ops.crfkit.slopes(scores, links, mask, None)[0]
        values = torch.ops.crfkit.slopes(forbid(scores, allowed), links, mask, None)[0] - log_z
        return reduce(values, reduction, scores, mask)

    def decode_padded(
        self, emissions: Tensor, mask: Tensor | None = None, pad: int = IGNORED, *, segment_scores: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The best segments as `tags` and `starts`, which are `pad` and False where masked."""
        scores, links, mask, _ = self._read_rows(emissions, mask, None, segment_scores)
        states = self._swap(spread(torch.ops.crfkit.best(scores.detach(), links.detach(), mask, 1)[1], mask, -1)[:, 0])
        return (states // 2).masked_fill(states < 0, pad), states % 2 == 0

    def decode(
        self, emissions: Tensor, mask: Tensor | None = None, *, segment_scores: Tensor | None = None
    ) -> list[list[tuple[int, int, int]]]:
        """Each sequence's best segments, as the position of the first token, that after the last, and the tag."""
        found = []
        padded = self.decode_padded(emissions, mask, segment_scores=segment_scores)
        for tags, starts in zip(*(self._swap(each).tolist() for each in padded), strict=True):
            segments: list[tuple[int, int, int]] = []
            for position, (tag, is_start) in enumerate(zip(tags, starts, strict=True)):
                if tag != IGNORED:
                    segments.append((position if is_start else segments.pop()[0], position + 1, tag))
            found.append(segments)
        return found

    def marginals(
        self,
        emissions: Tensor,
        mask: Tensor | None = None,
        differentiable: bool = False,
        *,
        segment_scores: Tensor | None = None,
    ) -> Tensor:
        """The probability of each tag at each token, in the shape of `emissions`, and 0 where masked."""
        scores, links, mask, _ = self._read_rows(emissions, mask, None, segment_scores)
        return self._swap(probabilities(scores, links, mask, differentiable)[:, :, :SEGMENTS].sum(2).clamp(max=1))

    def segment_marginals(
        self,
        emissions: Tensor,
        mask: Tensor | None = None,
        differentiable: bool = False,
        *,
        segment_scores: Tensor | None = None,
    ) -> Tensor:
        """The probability of each segment, by first token, length - 1 and tag."""
        if segment_scores is None:
            segment_scores = emissions.new_zeros((*emissions.shape[:2], self.max_length, self.num_tags))
        scores, links, mask, _ = self._read_rows(emissions, mask, None, segment_scores)
        return self._swap(probabilities(scores, links, mask, differentiable)[:, :, SEGMENTS:])

    def log_partition(
        self, emissions: Tensor, mask: Tensor | None = None, *, segment_scores: Tensor | None = None
    ) -> Tensor:
        """Log Z of each sequence."""
        scores, links, mask, _ = self._read_rows(emissions, mask, None, segment_scores)
        return torch.ops.crfkit.slopes(scores, links, mask, None)[0].to(scores.dtype)
