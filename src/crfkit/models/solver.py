"""The questions that a model's own inference does not answer, for one chunk and under constraints."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.features.shard import Chunk
from crfkit.models.spans import Span
from crfkit.runtime.jit import Array
from crfkit.structures.protocol import Changes


class Ranked(NamedTuple):
    """labels[rank] has a labelling for each example. Its log probability is -inf if there are not so many
    labellings, and NaN if it is past the limit of what can be found."""

    labels: Array
    log_probabilities: Array


class Solver:
    """Labels are numbers, one for each variable of the chunk. `changes` are by label too."""

    def __init__(self, model: Any, chunk: Chunk, changes: Changes, offsets: Array) -> None:
        self.model, self.chunk, self.changes, self.offsets = model, chunk, changes, offsets
        self.n_examples = len(offsets) - 1

    def require_possible(self, totals: Array) -> None:
        for example in np.flatnonzero(~(totals > -np.inf))[:1]:
            raise DataError(f"{self.chunk.example_name(example)}: no labelling satisfies the constraints")

    def best(self, gains: Array | None = None) -> Array:
        """The most probable labels, or those with the largest sum of gains[variable, label]."""
        raise NotImplementedError

    def with_gains(self, gains: Array | None) -> tuple[Array, Changes]:
        """The weights and changes for `best`."""
        if gains is None:
            return self.model.padded_weights, self.changes
        return np.zeros_like(self.model.padded_weights), Changes.of(gains + self.changes.table[self.changes.rows])

    def ranked(self, n: int) -> Ranked:
        raise NotImplementedError

    def samples(self, uniforms: Array) -> Array:
        """A row for each row of `uniforms`, which has a number for each variable."""
        raise NotImplementedError

    def marginals(self) -> Array:
        raise NotImplementedError

    def entropies(self) -> Array:
        raise NotImplementedError

    def pair_marginals(self) -> tuple[Array, Sequence[Array]]:
        """Pairs of variables, in the order of their examples, and the table of each."""
        raise NotImplementedError

    def spans(self, labels: Array) -> list[list[list[Span]]]:
        """By label column and sequence."""
        raise NotImplementedError
