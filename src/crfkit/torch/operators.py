"""The custom operators `torch.ops.crfkit`, which run the kernels on the CPU and tensor operations elsewhere.

`scores` is (sequences, tokens, labels) for a chain, and (sequences, tokens, rows, labels) for a semi-Markov chain.
`links` is the transitions, and then rows for the start, the end and each length. `padded.py` names the rows.
The layers check shapes and types first, and `tokens_on` checks the tags, for the kernels check no bounds.

slopes: each sequence's log Z, or with `tags` a chain's log-likelihood, and its derivatives by `scores` and `links`.
best:   the scores of the `n` best labellings, their states without the masked tokens, and each sequence's length.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from crfkit.torch import cpu, device
from crfkit.torch.faults import require_finite, tokens_on

Triple = tuple[Tensor, Tensor, Tensor]


def checked_slopes(path: Any, scores: Tensor, links: Tensor, mask: Tensor | None, tags: Tensor | None) -> Triple:
    found = path.slopes_of(scores, links, mask, tags)
    require_finite(found[0].detach(), scores, links, mask, tags)
    return found


def _checked_best(path: Any, scores: Tensor, links: Tensor, mask: Tensor | None, n: int) -> Triple:
    found = path.best_of(scores, links, mask, n)
    require_finite(found[0].select(1, 0), scores, links, mask, None)
    return found


def _fake_slopes(scores: Tensor, links: Tensor, mask: Tensor | None, tags: Tensor | None) -> Triple:
    values = scores.new_empty(scores.shape[0], dtype=device.value_type(scores))
    return values, scores.new_empty(scores.shape), scores.new_empty((scores.shape[0], *links.shape))


def _fake_best(scores: Tensor, links: Tensor, mask: Tensor | None, n: int) -> Triple:
    size, length = scores.shape[:2]
    values = scores.new_empty((size, n), dtype=device.value_type(scores))
    return values, scores.new_empty((size, n, length), dtype=torch.long), scores.new_empty(size, dtype=torch.long)


def _fake_tokens_on(mask: Any, tags: Any, n_labels: int) -> Tensor:
    given = tags if mask is None else mask
    return given.new_empty(given.shape, dtype=torch.bool)


def _keep_slopes(ctx: Any, inputs: Any, output: Triple) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:])


def _backward(ctx: Any, by_values: Tensor | None, *by_slopes: Tensor | None) -> tuple[Tensor | None, ...]:
    if any(each is not None for each in by_slopes):
        raise NotImplementedError("a CRF layer has no second derivatives; use marginals(differentiable=True)")
    if by_values is None:
        return None, None, None, None
    by_scores, by_links = ctx.saved_tensors
    weights = by_values.to(by_scores.dtype).reshape(-1, 1, 1)
    by_scores = by_scores * (weights if by_scores.dim() == 3 else weights[..., None])
    return by_scores, (by_links * weights).sum(0), None, None


for _name, _last, _run, _fake in (
    ("crfkit::slopes", "Tensor? tags", checked_slopes, _fake_slopes),
    ("crfkit::best", "int n", _checked_best, _fake_best),
):
    torch.library.define(_name, f"(Tensor scores, Tensor links, Tensor? mask, {_last}) -> (Tensor, Tensor, Tensor)")
    torch.library.register_kernel(_name, "cpu", partial(_run, cpu))
    torch.library.register_kernel(_name, None, partial(_run, device))
    torch.library.register_fake(_name, _fake)
torch.library.register_autograd("crfkit::slopes", _backward, setup_context=_keep_slopes)

torch.library.define("crfkit::tokens_on", "(Tensor? mask, Tensor? tags, int n_labels) -> Tensor")
torch.library.register_kernel("crfkit::tokens_on", None, tokens_on)
torch.library.register_fake("crfkit::tokens_on", _fake_tokens_on)
