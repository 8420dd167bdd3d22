"""Checks of what tensors hold. They run inside operators, where torch.compile lets them see values."""

import math

import torch
from torch import Tensor

from crfkit.errors import DataError
from crfkit.torch.device import Packed
from crfkit.torch.padded import SEGMENTS
from crfkit.torch.sweep import TopScores

IGNORED = -100


def _first(is_faulty: Tensor) -> list[int]:
    return is_faulty.nonzero()[0].tolist()


def tokens_on(mask: Tensor | None, tags: Tensor | None, n_labels: int) -> Tensor:
    """Where the mask is on and the tag is not IGNORED. One of the two must be given."""
    if mask is not None:
        mask = mask.to(torch.bool, copy=True, memory_format=torch.contiguous_format)
        if not mask.any(1).all():
            raise DataError(
                f"sequence {_first(~mask.any(1))[0]} has no unmasked token. pytorch-crf's rule that the "
                "mask of the first timestep must all be on is relaxed here, but some timestep must be"
            )
    if tags is None:
        assert mask is not None
        return mask
    is_on = (tags != IGNORED).contiguous()
    is_on = is_on if mask is None else mask.logical_and_(is_on)
    is_faulty = (tags.clamp(0, n_labels - 1) != tags).logical_and_(is_on)
    if is_faulty.any():
        sequence, token = _first(is_faulty)
        raise DataError(
            f"sequence {sequence}, token {token}: the tag {int(tags[sequence, token])} is not from 0 to "
            f"{n_labels - 1}, nor {IGNORED} for a token to skip"
        )
    return is_on


def require_finite(values: Tensor, scores: Tensor, links: Tensor, mask: Tensor | None, tags: Tensor | None) -> None:
    """Unless each sequence has a finite value, work out why not."""
    if math.isfinite(values.sum()):
        return
    if not (links < math.inf).all():
        raise DataError("the layer's parameters hold NaN or +inf; training may have diverged")
    sequence, scores, links = _first(~values.isfinite())[0], scores.detach(), links.detach()
    scores, mask = scores[sequence, None], None if mask is None else mask[sequence, None]
    if tags is not None and Packed(scores, links, mask).is_sound:
        is_other = tags[sequence, :, None] != torch.arange(scores.shape[-1], device=tags.device)
        scores = scores.masked_fill(is_other, -math.inf)
    batch = Packed(scores, links, mask)
    positions = batch.positions[0, : int(batch.lengths)]
    rows = scores[0, positions]
    for name, part in (
        ("emissions", rows[:, :SEGMENTS] if rows.dim() == 3 else rows),
        ("segment scores", batch.segments[0]),
    ):
        if not (part < math.inf).all():
            token = int(positions[_first(~(part < math.inf))[0]])
            raise DataError(f"sequence {sequence}, token {token}: the {name} hold NaN or +inf")
    reached = batch.reach(TopScores(1))[0].isfinite().flatten(1).any(1).nonzero()
    token = int(positions[min(int(reached[-1]) + 1 if len(reached) else 0, len(positions) - 1)])
    raise DataError(
        f"sequence {sequence}, token {token}: no labelling is possible here. It is ruled out by the given tags, "
        f"the {'starts, max_length' if scores.dim() == 4 else 'span constraints'} or scores of -inf"
    )
