"""Graphs that are made from sequences: skip chains and factorial chains."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import combinations
from numbers import Number
from typing import Any, ClassVar

import numpy as np

from crfkit.errors import DataError
from crfkit.features.arrays import is_array
from crfkit.features.chunks import as_list, as_sequence
from crfkit.features.shard import Chunk
from crfkit.features.wiring import Edges, Example, Wiring, chain_tokens, example_offsets, loans
from crfkit.features.words import words_of
from crfkit.runtime.jit import Array

_TOKENS = (str, tuple, Mapping, Set, Number, type(None))


@dataclass(frozen=True)
class SkipWiring(Wiring):
    """Each token is linked to the `max_skips` before it that have its key, so edges grow as tokens do."""

    kind: ClassVar[str] = "skip-chain"
    has_chains: ClassVar[bool] = True

    max_skips: int = 1
    word_key: str = "word"
    skip_features: bool = True
    lists_are_tokens: bool = False
    function: Callable[[Any], Hashable] | None = None

    @property
    def type_names(self) -> Sequence[Any]:
        return "next", "skip"

    @property
    def slot_names(self) -> Sequence[Any]:
        return "next", "skip, earlier end", "skip, later end"

    def lent(self, for_nodes: Array, for_edges: Array) -> Array:
        return np.column_stack([for_edges, *[for_nodes & self.skip_features] * 2])

    def read(self, given: Any, number: int) -> Example:
        """A document is a list of sentences, or else a single one."""
        if is_array(given):
            return super().read(given, number)
        parts = as_list(given, number, "X")
        is_nested = not parts or (len(parts[0].shape) == 2 if is_array(parts[0]) else not isinstance(parts[0], _TOKENS))
        if is_nested and parts and self.lists_are_tokens and type(parts[0]) is list:
            is_nested = any(not isinstance(part[0], str) for part in parts if len(part))
        sequences = [as_sequence(part, number) for part in parts] if is_nested else [parts]
        return Example(number, sequences, is_nested=is_nested)

    def _keys(self, sequence: Any, number: int) -> list[Any]:
        if self.function:
            rows = (
                sequence.tocsr()
                if hasattr(sequence, "tocsr")
                else sequence
                if type(sequence) is list
                else np.asarray(sequence)
            )
            return [tuple(key) if isinstance(key, list) else key for key in map(self.function, rows)]
        if (words := words_of(sequence, self.word_key)) is None:
            raise DataError(
                f"document {number} has no words to link: give raw tokens, dicts with the key {self.word_key!r} "
                "(word_key), or a link_key function"
            )
        return [word if word[:1].isupper() else None for word in words]

    def connect(self, chunk: Chunk) -> Edges:
        found = []
        for example, first in zip(
            chunk.examples if self.max_skips else (), example_offsets(chunk).tolist(), strict=False
        ):
            places = defaultdict[Hashable, list[int]](list)
            keys = (key for sequence in example.sequences for key in self._keys(sequence, example.number))
            for token, key in enumerate(keys, first):
                if key is not None:
                    found += [(earlier, token) for earlier in places[key][-self.max_skips :]]
                    places[key].append(token)
        starts, ends, following = chain_tokens(chunk.offsets)
        skips = np.array(found, np.int64).reshape(-1, 2)
        numbers = len(following) + np.arange(len(skips))
        lent = [loans(np.arange(len(following)), following, 0), *(loans(numbers, skips[:, k], k + 1) for k in range(2))]
        pairs = np.concatenate([np.c_[following - 1, following], skips])
        return Edges(pairs, np.repeat([0, 1], [len(following), len(skips)]), np.concatenate(lent), starts, ends)


@dataclass(frozen=True)
class FactorialWiring(Wiring):
    """A chain for each label column, with every two columns joined at each token."""

    kind: ClassVar[str] = "factorial"
    has_chains: ClassVar[bool] = True

    n_chains: int = 2

    @property
    def n_columns(self) -> int:
        return self.n_chains

    @property
    def type_columns(self) -> list[tuple[int, int]]:
        return [*((column, column) for column in range(self.n_chains)), *combinations(range(self.n_chains), 2)]

    @property
    def type_names(self) -> Sequence[Any]:
        return [f"next in {left}" if left == right else f"{left} with {right}" for left, right in self.type_columns]

    @property
    def slot_names(self) -> Sequence[Any]:
        return self.type_names[: self.n_chains]

    def connect(self, chunk: Chunk) -> Edges:
        n, (starts, ends, following), every = self.n_chains, chain_tokens(chunk.offsets), np.arange(chunk.offsets[-1])
        pairs = [
            np.c_[(following - 1) * n + left, following * n + left]
            if left == right
            else np.c_[every * n + left, every * n + right]
            for left, right in self.type_columns
        ]
        types = np.repeat(np.arange(len(pairs)), list(map(len, pairs)))
        lent = loans(np.arange(n * len(following)), np.tile(following, n), types[: n * len(following)])
        return Edges(
            np.concatenate(pairs),
            types,
            lent,
            *((tokens[:, None] * n + np.arange(n)).ravel() for tokens in (starts, ends)),
        )
