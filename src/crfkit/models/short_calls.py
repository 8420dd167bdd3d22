"""One short sequence of dicts, from Python objects to labels in a single kernel call and no allocation."""

from typing import Any

import numpy as np

from crfkit.features.item_walker import Walk, new_walk, walk_sequences
from crfkit.features.vocabulary import Vocabulary, match_names
from crfkit.runtime.jit import Array, kernel, pinned
from crfkit.runtime.names import Names
from crfkit.structures.chain import Chain
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.protocol import decode, load_weights, score
from crfkit.structures.token_scores import Placement, resolve_entries

MAX_TOKENS = 256
_MAX_ENTRIES = 64 * MAX_TOKENS


def _tag(
    sequences: int,
    walk: Walk,
    known: Names,
    slots: Array,
    ids: Array,
    placement: Placement,
    chain: Chain,
    work: Any,
    weights: Array,
    labels: Array,
) -> int:
    """The number of tokens, or a negative number if the walk gave up."""
    n_tokens, count = walk_sequences(sequences, walk)
    if count < 0:
        return count
    match_names(walk.names, 0, count, known, slots, 0, 0, ids)
    chain.example_offsets[1] = n_tokens
    resolve_entries(placement, chain.example_offsets, walk.token_offsets, ids, walk.values, chain.tokens)
    load_weights(chain, work, weights, False)
    score(chain, work, weights, 0)
    decode(chain, work, weights, 0, labels)
    return n_tokens


_tag_holding_the_gil = kernel(_tag, nogil=False)


class ShortCalls:
    """Buffers for one thread. After `tag`, `chain` and `work` stand ready for other queries on that sequence."""

    def __init__(self, layout: ChainLayout, vocabulary: Vocabulary, weights: Array) -> None:
        self.chain = layout.blank_chain(MAX_TOKENS, _MAX_ENTRIES)
        self.work, self._labels = self.chain.workspace(0, 1), np.zeros(MAX_TOKENS, np.int32)
        walk, ids = new_walk(MAX_TOKENS, _MAX_ENTRIES, 32 * _MAX_ENTRIES), np.empty(_MAX_ENTRIES, np.int32)
        self._rest = (
            walk,
            vocabulary.store,
            vocabulary.slots,
            ids,
            layout.placement,
            self.chain,
            self.work,
            weights,
            self._labels,
        )
        self._tag = pinned(_tag_holding_the_gil, 0, *self._rest)

    def tag(self, items: list[Any]) -> list[int] | None:
        """None for a sequence that is long or unusual."""
        sequences = [items]
        n_tokens = self._tag(id(sequences), *self._rest)
        return self._labels[:n_tokens].tolist() if n_tokens >= 0 else None
