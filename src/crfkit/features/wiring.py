"""How a user's example becomes variables and edges. Each kind of graph model has a subclass of `Wiring`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from crfkit.features.chunks import as_sequence, each_sequence, length_of
from crfkit.features.shard import Chunk, Shard
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of

NO_PAIRS = np.zeros((0, 2), np.int64)


class Example(NamedTuple):
    """One or more sequences, and the edges that came with them, by the tokens' numbers within the example."""

    number: int
    sequences: list[Any]
    pairs: Array = NO_PAIRS
    edge_features: Any = None
    edge_types: Sequence[Any] | None = None
    is_nested: bool = False


class Edges(NamedTuple):
    """The edges of a chunk. Token t has the variables t * n_columns + column.

    A loan (edge, token, slot) lets the token's attributes score the edge, with a set of weights for each slot.
    """

    pairs: Array
    types: Array
    loans: Array
    starts: Array  # the variables that get start weights
    ends: Array
    own: Shard | None = None  # a token for each edge


@dataclass(frozen=True)
class Wiring:
    kind: ClassVar[str]
    # Whether the first types of edge join each column's neighbouring tokens, so that span schemes can hold.
    has_chains: ClassVar[bool] = False

    @property
    def n_columns(self) -> int:
        return 1

    @property
    def is_symmetric(self) -> bool:
        return False

    @property
    def type_names(self) -> Sequence[Any]:
        raise NotImplementedError

    @property
    def type_columns(self) -> list[tuple[int, int]]:
        return [(0, 0)] * len(self.type_names)

    @property
    def slot_names(self) -> Sequence[Any]:
        return ("edge",)

    def lent(self, for_nodes: Array, for_edges: Array) -> Array:
        """For each attribute and slot, whether it is lent."""
        return np.repeat(for_edges[:, None], len(self.slot_names), axis=1)

    def read(self, given: Any, number: int) -> Example:
        return Example(number, [as_sequence(given, number)])

    def fitted_to(self, examples: Sequence[Example], is_fitted: bool) -> Self:
        """If it `is_fitted` already, it keeps what it has."""
        return self

    def connect(self, chunk: Chunk) -> Edges:
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "function"}

    def chunks(self, X: Any, size: int) -> Iterator[Chunk]:
        examples, n_tokens, first = [], 0, 0
        for number, given in enumerate(each_sequence(X, "X")):
            examples.append(self.read(given, number))
            n_tokens += sum(map(length_of, examples[-1].sequences))
            if n_tokens >= size:
                yield (chunk := chunk_of(examples, first))
                examples, n_tokens, first = [], 0, first + len(chunk.sequences)
        if examples:
            yield chunk_of(examples, first)


def chunk_of(examples: Sequence[Example], first_number: int = 0) -> Chunk:
    sequences = [sequence for example in examples for sequence in example.sequences]
    numbers = range(first_number, first_number + len(sequences))
    return Chunk(sequences, numbers, offsets_of(list(map(length_of, sequences))), examples)


def example_offsets(chunk: Chunk) -> Array:
    """Where each example's tokens start."""
    return chunk.offsets[offsets_of([len(example.sequences) for example in chunk.examples])]


def chain_tokens(offsets: Array) -> tuple[Array, Array, Array]:
    """The tokens that start a sequence, that end one, and that follow another."""
    is_filled = np.diff(offsets) > 0
    follows = np.ones(offsets[-1], bool)
    follows[offsets[:-1][is_filled]] = False
    return offsets[:-1][is_filled], offsets[1:][is_filled] - 1, np.flatnonzero(follows)


def loans(edges: Array, tokens: Array, slot: Any) -> Array:
    return np.column_stack(np.broadcast_arrays(edges, tokens, slot))
