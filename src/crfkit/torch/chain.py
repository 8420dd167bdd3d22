"""The linear-chain layer."""

from collections.abc import Mapping, Sequence, Set
from numbers import Integral

import torch
from torch import Tensor

from crfkit.inference.n_best import MAX_N_BEST
from crfkit.labels.schemes import allowed_links, fitting_schemes
from crfkit.labels.spans import parse_tags
from crfkit.torch.faults import IGNORED
from crfkit.torch.layer import Layer, forbid, probabilities, reduce, spread


def _choose_scheme(labels: Sequence[str], scheme: str | None) -> str:
    tags = parse_tags(labels)
    fitting = fitting_schemes(tags) if tags else []
    if not fitting:
        raise ValueError(f"labels must be span tags, such as O, B-PER and I-PER, not {list(labels)}")
    if scheme is None:
        # The labels alone cannot tell IOB1 from IOB2, which is far more common.
        return next(each for each in ("IOBES", "IO", "IOB2") if each in fitting)
    if scheme not in fitting:
        raise ValueError(f"these labels can follow {' or '.join(fitting)}, not the scheme {scheme!r}")
    return scheme


class CRF(Layer):
    """A linear-chain CRF over the scores of a network, with the interface of pytorch-crf.

    Tensors are (tokens, sequences, ...), or (sequences, tokens, ...) with `batch_first`. A token whose `mask` is 0
    is skipped, so that its neighbours are linked. With `labels`, the names of the tags, only labellings that are
    valid in their span scheme are possible. `scheme` is IOB2, IOB1, IO or IOBES; by default the labels say which.
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        labels: Sequence[str] | None = None,
        scheme: str | None = None,
    ) -> None:
        super().__init__(num_tags, batch_first)
        if labels is None and scheme is not None:
            raise ValueError("a scheme needs labels, the names of the tags")
        if isinstance(labels, Mapping | Set):
            raise TypeError(f"labels must be a list in the order of the tags' numbers, not a {type(labels).__name__}")
        if labels is not None and len(labels) != num_tags:
            raise ValueError(f"there are {len(labels)} labels for {num_tags} tags")
        self.scheme = None if labels is None else _choose_scheme(labels, scheme)
        # Not a buffer: it must stay out of state_dict, and loaders that build on the meta device would leave it empty.
        self._allowed = None if labels is None else torch.from_numpy(allowed_links(self.scheme, labels))
        self.reset_parameters()

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}" + (f", scheme={self.scheme!r}" if self.scheme else "")

    def _links_like(self, scores: Tensor) -> Tensor:
        links, allowed = self._links(scores.dtype), self._allowed
        return links if allowed is None else forbid(links, allowed.to(links.device))

    def _best(self, scores: Tensor, mask: Tensor | None, n: int) -> tuple[Tensor, Tensor, Tensor]:
        return torch.ops.crfkit.best(scores.detach(), self._links_like(scores).detach(), mask, n)

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """The log-likelihood of `tags`, reduced by none, sum, mean or token_mean. Negate it for a loss.

        A tag of -100 masks its token. Boolean `tags` with the shape of `emissions` are partial labels: all the
        labellings that keep to them are summed.
        """
        scores, mask, given = self._read(emissions, mask, tags)
        assert given is not None
        links = self._links_like(scores)
        if given.dim() == 2:
            values = torch.ops.crfkit.slopes(scores, links, mask, given)[0]
        else:
            log_z = torch.ops.crfkit.slopes(scores, links, mask, None)[0]
            values = torch.ops.crfkit.slopes(forbid(scores, given), links, mask, None)[0] - log_z
        return reduce(values, reduction, scores, mask)

    @torch.jit.export
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The best tags of each sequence's unmasked tokens."""
        scores, mask, _ = self._read(emissions, mask, None)
        _, paths, lengths = self._best(scores, mask, 1)
        rows: list[list[list[int]]] = paths.tolist()
        counts: list[int] = lengths.tolist()
        return [ranks[0][: counts[sequence]] for sequence, ranks in enumerate(rows)]

    @torch.jit.export
    def decode_padded(self, emissions: Tensor, mask: Tensor | None = None, pad: int = IGNORED) -> Tensor:
        """The best tags in the shape of `mask`, with `pad` where it is off."""
        scores, mask, _ = self._read(emissions, mask, None)
        return self._swap(spread(self._best(scores, mask, 1)[1], mask, pad)[:, 0])

    def decode_nbest(
        self, emissions: Tensor, n: int, mask: Tensor | None = None, pad: int = IGNORED
    ) -> tuple[Tensor, Tensor]:
        """The `n` best labellings, as `n` results of `decode_padded`, and their (n, sequences) log probabilities.

        Where a sequence has fewer labellings, the rest are all `pad`, with -inf.
        """
        if not isinstance(n, Integral) or not 1 <= n <= MAX_N_BEST:
            raise ValueError(f"n must be an integer from 1 to {MAX_N_BEST:,}, not {n!r}")
        scores, mask, _ = self._read(emissions, mask, None)
        values, paths, _ = self._best(scores, mask, int(n))
        log_z = torch.ops.crfkit.slopes(scores.detach(), self._links_like(scores).detach(), mask, None)[0]
        paths = spread(paths, mask, pad).masked_fill(values.isneginf()[..., None], pad)
        return self._swap(paths.mT).movedim(2, 0), (values.T - log_z).clamp(max=0).to(scores.dtype)

    def marginals(self, emissions: Tensor, mask: Tensor | None = None, differentiable: bool = False) -> Tensor:
        """The probability of each tag at each token, in the shape of `emissions`, and 0 where masked."""
        scores, mask, _ = self._read(emissions, mask, None)
        return self._swap(probabilities(scores, self._links_like(scores), mask, differentiable))

    def log_partition(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Log Z of each sequence."""
        scores, mask, _ = self._read(emissions, mask, None)
        return torch.ops.crfkit.slopes(scores, self._links_like(scores), mask, None)[0].to(scores.dtype)
