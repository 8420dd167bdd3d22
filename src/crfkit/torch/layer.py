"""What the layers share: parameters, the checks of shapes, layouts and reductions.

What `CRF.forward` and `CRF.decode` call keeps to the part of Python that TorchScript compiles.
"""

import math

import torch
from torch import Tensor, nn

from crfkit.torch import device
from crfkit.torch.operators import checked_slopes


def _spell(shape: list[int]) -> str:
    return "(" + ", ".join([str(size) for size in shape]) + ")"


def _require_tensor(name: str, given: Tensor) -> None:
    if not isinstance(given, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor")


def forbid(scores: Tensor, allowed: Tensor) -> Tensor:
    return scores.masked_fill(~allowed, -math.inf)


def spread(paths: Tensor, mask: Tensor | None, pad: int) -> Tensor:
    """Move the states of (sequences, ranks, tokens) from the front to where their tokens are."""
    if mask is None:
        return paths
    places = (mask.cumsum(1) - 1).clamp(min=0)
    return paths.gather(2, places[:, None].expand_as(paths)).masked_fill(~mask[:, None], pad)


def reduce(values: Tensor, reduction: str, emissions: Tensor, mask: Tensor | None) -> Tensor:
    if reduction == "sum":
        values = values.sum()
    elif reduction == "mean":
        values = values.mean()
    elif reduction == "token_mean":
        values = values.mean() / emissions.shape[1] if mask is None else values.sum() / mask.sum().clamp(min=1)
    elif reduction != "none":
        raise ValueError(f"invalid reduction: {reduction}; it must be none, sum, mean or token_mean")
    return values.to(emissions.dtype)


def probabilities(scores: Tensor, links: Tensor, mask: Tensor | None, differentiable: bool) -> Tensor:
    """The derivatives of log Z by the scores."""
    if differentiable:
        # Compiling would unroll the loop over the tokens, again for each length.
        return torch.compiler.disable(checked_slopes)(device, scores, links, mask, None)[1]
    return torch.ops.crfkit.slopes(scores.detach(), links.detach(), mask, None)[1].clamp(max=1)


class Layer(nn.Module):
    def __init__(self, num_tags: int, batch_first: bool) -> None:
        if num_tags < 1:
            raise ValueError(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = int(num_tags), batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))

    def reset_parameters(self) -> None:
        """Uniformly from -0.1 to 0.1. A seed gives the same values as in pytorch-crf."""
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -0.1, 0.1)

    def _links(self, dtype: torch.dtype) -> Tensor:
        # Autocast refuses to join tensors of a 16-bit type other than its own.
        return torch.vstack(
            [each.to(dtype) for each in (self.transitions, self.start_transitions, self.end_transitions)]
        )

    def _swap(self, tokens: Tensor) -> Tensor:
        """Between the caller's layout and batch first, in either direction."""
        return tokens if self.batch_first else tokens.transpose(0, 1).contiguous()

    def _beside(self, emissions: Tensor, name: str, given: Tensor, rest: list[int]) -> Tensor:
        """Check a tensor that has `rest` for each token, and put its batch first."""
        _require_tensor(name, given)
        wanted, found = list(emissions.shape[:2]), list(given.shape)
        if found[:2] != wanted:
            raise ValueError(
                f"the first two dimensions of emissions and {name} must match, got {_spell(wanted)} and {_spell(found)}"
            )
        if found[2:] != rest:
            raise ValueError(f"{name} must have the shape {_spell(wanted + rest)}, got {_spell(found)}")
        if given.device != emissions.device:
            raise ValueError(f"emissions are on {emissions.device}, but {name} on {given.device}")
        return self._swap(given)

    def _read(
        self, emissions: Tensor, mask: Tensor | None, tags: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Batch first: the emissions in float32 or float64, the tokens that count, and int64 tags or boolean sets."""
        _require_tensor("emissions", emissions)
        if emissions.dim() != 3:
            raise ValueError(f"emissions must have dimension of 3, got {emissions.dim()}")
        if emissions.shape[2] != self.num_tags:
            raise ValueError(f"expected last dimension of emissions is {self.num_tags}, got {emissions.shape[2]}")
        if emissions.shape[1 if self.batch_first else 0] == 0:
            raise ValueError(f"emissions of the shape {_spell(list(emissions.shape))} have no timesteps")
        transitions = self.transitions
        if emissions.device != transitions.device:
            raise ValueError(f"emissions are on {emissions.device}, but the layer on {transitions.device}")
        numbers: Tensor | None = None
        if tags is not None:
            _require_tensor("tags", tags)
            are_sets = tags.dim() == 3 and tags.dtype == torch.bool
            if tags.is_floating_point() or (tags.dim() == 3 and not are_sets):
                raise ValueError("tags must be an integer for each token, or a boolean for each token and tag")
            if are_sets:
                tags = self._beside(emissions, "tags", tags, [self.num_tags])
            else:
                tags = numbers = self._beside(emissions, "tags", tags, []).long()
        if mask is not None:
            mask = self._beside(emissions, "mask", mask, [])
        if mask is not None or numbers is not None:
            mask = torch.ops.crfkit.tokens_on(mask, numbers, self.num_tags)
        is_wide = emissions.dtype == torch.float64 or transitions.dtype == torch.float64
        return self._swap(emissions.double() if is_wide else emissions.float()), mask, tags
