"""One short sequence, from Python objects to labels in a single kernel call and no allocation."""

from typing import Any, NamedTuple

import numpy as np

from crfkit.features.combinations import Combinations, look_up, new_keys
from crfkit.features.item_walker import Walk, new_walk, walk_sequences
from crfkit.features.token_walker import TokenReader, TokenWalk, walk_tokens
from crfkit.features.vocabulary import Vocabulary, match_names
from crfkit.models.queries import infer_loaded
from crfkit.runtime.jit import Array, implements, kernel, pinned, step
from crfkit.runtime.names import Names
from crfkit.structures.chain import Chain
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.protocol import NO_CHANGES, decode, load_weights, score
from crfkit.structures.token_scores import Placement, resolve_entries

MAX_TOKENS = 256
_MAX_ENTRIES = 64 * MAX_TOKENS


@step
def _read(reader: Any, sequences: int, ids: Array) -> int:
    """Write the entries' attributes, and fill the reader's `token_offsets` and `values`. Return the number of tokens,
    or a negative number if the walk gave up."""
    raise NotImplementedError


class _Items(NamedTuple):
    token_offsets: Array
    values: Array
    walk: Walk
    known: Names
    slots: Array


@implements(_read, _Items)
def _read_items(reader: _Items, sequences: int, ids: Array) -> int:
    n_tokens, count = walk_sequences(sequences, reader.walk)
    if count < 0:
        return count
    match_names(reader.walk.names, 0, count, reader.known, reader.slots, 0, 0, ids)
    return n_tokens


class _Tokens(NamedTuple):
    token_offsets: Array
    values: Array
    walk: TokenWalk
    digits: Array
    known: Combinations
    keys: Array


@implements(_read, _Tokens)
def _read_tokens(reader: _Tokens, sequences: int, ids: Array) -> int:
    n_tokens = walk_tokens(sequences, reader.walk)
    look_up(reader.known, reader.digits, reader.walk.n_views, reader.walk.places[: max(n_tokens, 0)], reader.keys, ids)
    return n_tokens


def _tag(
    sequences: int,
    reader: Any,
    ids: Array,
    placement: Placement,
    chain: Chain,
    work: Any,
    weights: Array,
    labels: Array,
) -> int:
    n_tokens = _read(reader, sequences, ids)
    if n_tokens >= 0:
        chain.example_offsets[1] = n_tokens
        resolve_entries(placement, chain.example_offsets, reader.token_offsets, ids, reader.values, chain.tokens)
        score(chain, work, weights, 0)
        decode(chain, work, weights, 0, labels)
    return n_tokens


_tag_holding_the_gil = kernel(_tag, nogil=False)


@kernel
def _load(chain: Chain, work: Any, weights: Array) -> None:
    load_weights(chain, work, weights, True)


class ShortCalls:
    """Buffers for one thread. After `tag`, `infer` answers other questions on that sequence."""

    def __init__(self, layout: ChainLayout, source: Vocabulary | TokenReader, weights: Array) -> None:
        reader: Any
        self._new_words = list[list[str]]()
        if isinstance(source, Vocabulary):
            walk, n_entries = new_walk(MAX_TOKENS, _MAX_ENTRIES, 32 * _MAX_ENTRIES), _MAX_ENTRIES
            reader = _Items(walk.token_offsets, walk.values, walk, source.store, source.slots)
        else:
            (tokens, self._new_words), n_rules = source.new_walk(1, MAX_TOKENS), len(source.known.tables)
            offsets, n_entries, self._source = np.arange(MAX_TOKENS + 1) * n_rules, MAX_TOKENS * n_rules, source
            reader = _Tokens(offsets, np.ones(1), tokens, tokens.digits.view(np.int32), source.known, new_keys())
        chain, self._labels = layout.blank_chain(MAX_TOKENS, n_entries), np.zeros(MAX_TOKENS, np.int32)
        self._model = chain, chain.workspace(0, 1), weights
        _load(*self._model)
        self._rest = reader, np.empty(n_entries, np.int32), layout.placement, *self._model, self._labels
        self._tag = pinned(_tag_holding_the_gil, 0, *self._rest)
        self._infer: Any = None

    def tag(self, tokens: list[Any]) -> list[int] | None:
        """None for a sequence that is long or unusual."""
        sequences = [tokens]
        if (n_tokens := self._tag(id(sequences), *self._rest)) < 0 and any(self._new_words):
            self._source.forget_if_full()
            self._source.learn(self._new_words)
            n_tokens = self._tag(id(sequences), *self._rest)
        return self._labels[:n_tokens].tolist() if n_tokens >= 0 else None

    def infer(self, labels: Array, marginals: Array, totals: Array) -> None:
        """As `infer_all`."""
        arguments = *self._model, NO_CHANGES, labels, marginals, totals
        self._infer = self._infer or pinned(infer_loaded, *arguments)
        self._infer(*arguments)
