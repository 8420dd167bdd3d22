"""The one representation of encoded data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crfkit.runtime.jit import Array
from crfkit.runtime.memory import join_offsets, select_runs

# Far beyond real data, and small enough that no score can overflow.
MAX_VALUE = 1e100


@dataclass(frozen=True)
class Batch:
    """Examples made of tokens, and tokens made of entries: an attribute's id with a value.

    Each `offsets` array says where every run of the next level starts, and where the last one ends.
    """

    example_offsets: Array  # int64, into the tokens
    token_offsets: Array  # int64, into the entries
    attributes: Array  # int32 per entry; -1 is an attribute that the model lacks
    values: Array | None = None  # float64 per entry; None when all are 1
    labels: Array | None = None  # int32, (label columns, tokens)
    example_weights: Array | None = None  # float64 per example
    candidates: Array | None = None  # int32, (most candidates, tokens): the labels that a token may have, or -1

    @property
    def n_examples(self) -> int:
        return len(self.example_offsets) - 1

    @property
    def n_tokens(self) -> int:
        return len(self.token_offsets) - 1

    def values_or_ones(self) -> Array:
        return np.ones(len(self.attributes)) if self.values is None else self.values

    def matrix(self, n_attributes: int) -> Any:
        """As a SciPy array with a row for each token."""
        from scipy.sparse import csr_array

        return csr_array((self.values_or_ones(), self.attributes, self.token_offsets), (self.n_tokens, n_attributes))

    def renumbered(self, new_ids: Array) -> "Batch":
        """With attribute a called new_ids[a]."""
        return replace(self, attributes=new_ids.take(self.attributes))

    def select_tokens(self, tokens: Array) -> "Batch":
        """These tokens alone, as one example."""
        offsets, entries = select_runs(self.token_offsets, tokens)
        values = None if self.values is None else self.values[entries]
        return Batch(np.array([0, len(tokens)]), offsets, self.attributes[entries], values)

    def keep_entries(self, kept: Array) -> "Batch":
        values = None if self.values is None else self.values[kept]
        offsets = np.flatnonzero(kept).searchsorted(self.token_offsets)
        return replace(self, token_offsets=offsets, attributes=self.attributes[kept], values=values)


def concatenate(shards: Sequence[Batch]) -> Batch:
    """Join shards of sequences, with or without labels."""
    labels = [shard.labels for shard in shards if shard.labels is not None]
    all_ones = all(shard.values is None for shard in shards)
    return Batch(
        join_offsets([shard.example_offsets for shard in shards]),
        join_offsets([shard.token_offsets for shard in shards]),
        np.concatenate([shard.attributes for shard in shards]),
        None if all_ones else np.concatenate([shard.values_or_ones() for shard in shards]),
        np.concatenate(labels, axis=1) if labels else None,
    )
