"""Cuts the user's sequences, which may come from a one-pass generator, into checked chunks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from crfkit.errors import DataTypeError
from crfkit.features.arrays import is_array
from crfkit.features.shard import Chunk
from crfkit.runtime.memory import offsets_of

# Small enough for a chunk's tables to stay in the cache, large enough to bury the cost of each call.
CHUNK_TOKENS = 6000


def each_sequence(sequences: Any, name: str) -> Iterator[Any]:
    """Iterate over X or y."""
    if isinstance(sequences, str | bytes | Mapping | set) or not isinstance(sequences, Iterable):
        raise DataTypeError(f"{name} must be a list of sequences, not {type(sequences).__name__}")
    if hasattr(sequences, "tocsr") or hasattr(sequences, "columns"):
        raise DataTypeError(f"{name} must be a list of sequences, but is a single table: pass [{name}]")
    return iter(sequences)


def as_list(sequence: Any, number: int, name: str) -> list[Any]:
    """A copy, since a generator may reuse its list."""
    if type(sequence) is list:
        return sequence[:]
    if isinstance(sequence, str | bytes | Mapping | set) or not isinstance(sequence, Iterable):
        raise DataTypeError(
            f"sequence {number} of {name} is {sequence!r:.40} ({type(sequence).__name__}), not a list. "
            f"A level of nesting may be missing: {name} is a list of sequences, each with one entry per token"
        )
    if hasattr(sequence, "columns"):
        sequence = np.asarray(sequence)
    if isinstance(sequence, np.ndarray):
        return list(map(tuple, sequence.tolist())) if sequence.ndim == 2 else sequence.tolist()
    return list(sequence)


def as_sequence(sequence: Any, number: int) -> Any:
    """A list of tokens, or an array with a row for each."""
    if type(sequence) is list or not is_array(sequence):
        return as_list(sequence, number, "X")
    if len(sequence.shape) != 2 and sequence.shape != (0,):
        raise DataTypeError(
            f"sequence {number} of X has the shape {sequence.shape}, not (tokens, features). "
            "A level of nesting may be missing: X is a list of arrays"
        )
    return sequence


def length_of(sequence: Any) -> int:
    return len(sequence) if type(sequence) is list else sequence.shape[0]


def chunks_of(numbered: Iterable[tuple[int, Any]], size: int = CHUNK_TOKENS) -> Iterator[Chunk]:
    sequences, numbers, lengths, n_tokens = [], [], [], 0
    for number, sequence in numbered:
        sequences.append(sequence)
        numbers.append(number)
        lengths.append(length_of(sequence))
        n_tokens += lengths[-1]
        if n_tokens >= size:
            yield Chunk(sequences, numbers, offsets_of(lengths))
            sequences, numbers, lengths, n_tokens = [], [], [], 0
    if sequences:
        yield Chunk(sequences, numbers, offsets_of(lengths))


def numbered_sequences(X: Any) -> Iterator[tuple[int, Any]]:
    return ((number, as_sequence(sequence, number)) for number, sequence in enumerate(each_sequence(X, "X")))
