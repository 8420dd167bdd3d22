"""The one recurrence of the device path, over a semiring. A chain is the case where every segment has one token.

    entered[t] = the start's scores at a first token, and otherwise the sum over i of ended[t-1][i] + transitions[i]
    ended[t] = the sum over d of entered[t-d] + segments[t][d]

A value has a last axis of ranks, so that it can be a list of the best scores. Products are additions in both rings.
"""

import math
from typing import Protocol

import torch
from torch import Tensor


class Ring(Protocol):
    n_ranks: int

    def total(self, terms: Tensor) -> Tensor:
        """Over the second axis of (sequences, terms, labels, ranks)."""


class LogSum:
    n_ranks = 1

    def total(self, terms: Tensor) -> Tensor:
        if not terms.requires_grad:
            return terms.logsumexp(1)
        # The gradient of logsumexp is NaN where all its terms are -inf.
        is_empty = terms.isneginf().all(1, keepdim=True)
        return terms.masked_fill(is_empty, 0).logsumexp(1).masked_fill(is_empty[:, 0], -math.inf)


class TopScores:
    """Each total leaves in `choices` where its scores came from, as term * n_ranks + rank."""

    def __init__(self, n_ranks: int) -> None:
        self.n_ranks = n_ranks
        self.choices: list[Tensor] = []

    def total(self, terms: Tensor) -> Tensor:
        options = terms.transpose(1, 2).flatten(2)
        # Only max promises the first of equal scores, as the kernels give.
        scores, choices = options.max(2, keepdim=True) if self.n_ranks == 1 else options.topk(self.n_ranks)
        self.choices.append(choices.flatten(1))
        return scores


def sweep(ring: Ring, segments: Tensor, transitions: Tensor, starts: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
    """`entered` and `ended`, each (sequences, tokens, labels, ranks).

    `segments` is (sequences, last token, length - 1, labels). `transitions` and `starts` have an axis of sequences too.
    Each token takes a total over the previous label, and then one over the lengths if there are several.
    """
    size, _, longest, n_labels = segments.shape
    window = segments.new_full((size, longest, n_labels, ring.n_ranks), -math.inf)
    starts = torch.cat([starts[..., None], window[:, 0, :, 1:]], 2)
    transitions, entered, ended = transitions[..., None], [], [window[:, 0]]
    for scores, begins in zip(segments[..., None].unbind(1), is_first[..., None, None].unbind(1), strict=True):
        entered.append(torch.where(begins, starts, ring.total(ended[-1][:, :, None] + transitions)))
        if longest == 1:
            ended.append(entered[-1] + scores[:, 0])
        else:
            window = torch.cat([entered[-1][:, None], window[:, :-1]], 1)
            ended.append(ring.total(window + scores))
    return torch.stack(entered, 1), torch.stack(ended[1:], 1)
