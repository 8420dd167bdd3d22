"""An even sample of the rows of all shards, to which a series' means, scales and bins are fitted."""

import zlib
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.chunks import chunks_of
from crfkit.features.dataset import labelled_sequences
from crfkit.features.encoder import Encoder
from crfkit.features.parts import Part
from crfkit.runtime.jit import Array

# Up to this many, the figures are those of the whole. Past it, a mean is off by about 0.2% of its column's spread.
MAX_ROWS = 1 << 18


class RowSample(NamedTuple):
    """Every row draws a random key, and those with the least are kept."""

    keys: Array
    rows: Array

    @staticmethod
    def of(encoder: Encoder, part: Part, X: Any, y: Any, weights: Any) -> "RowSample | None":
        """X, y and `weights` are the part's sequences, as they are encoded."""
        weighed = zip(labelled_sequences(X, y), repeat(1) if weights is None else weights, strict=False)
        chunks = chunks_of((number, tokens) for (number, tokens, labels), weight in weighed if labels and weight)
        if not (cells := list(map(encoder.cells, chunks))):
            return None
        rows = np.concatenate(cells)
        # From the data and not its path, so that a model does not depend on where its files lie.
        seed = part.numbers[0], len(rows), zlib.crc32(ascii(rows[0].tolist()).encode())
        return RowSample.merged([RowSample(np.random.default_rng(seed).random(len(rows)), rows)])

    @staticmethod
    def merged(samples: list["RowSample"]) -> "RowSample":
        keys, rows = map(np.concatenate, zip(*samples, strict=True))
        kept = np.argpartition(keys, MAX_ROWS)[:MAX_ROWS] if len(keys) > MAX_ROWS else slice(None)
        return RowSample(keys[kept], rows[kept])
