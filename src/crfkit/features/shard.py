"""What every form of input is first turned into."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import join_offsets
from crfkit.runtime.names import Names


class Chunk(NamedTuple):
    """Some consecutive sequences of the input, with their places in it, for error messages.

    Where an example is more than one sequence of tokens, `examples` has what else is known of each.
    """

    sequences: list[Any]
    numbers: Sequence[int]
    offsets: Array
    examples: Sequence[Any] = ()
    first_position: int = 0  # of a sequence whose start is gone

    @property
    def example_numbers(self) -> Sequence[int]:
        return [example.number for example in self.examples] or self.numbers

    def example_name(self, example: int) -> str:
        return f"{'example' if self.examples else 'sequence'} {self.example_numbers[example]}"

    def place(self, token: int) -> str:
        sequence = int(self.offsets.searchsorted(token, "right")) - 1
        return f"sequence {self.numbers[sequence]}, position {self.first_position + token - self.offsets[sequence]}"


class Shard(NamedTuple):
    """A batch whose attributes index its own list of names, in which a name may recur."""

    batch: Batch
    names: Names

    def trimmed(self) -> "Shard":
        """Without the names that it does not use."""
        is_used = np.zeros(self.names.size, bool)
        is_used[self.batch.attributes] = True
        return Shard(self.batch.renumbered(is_used.cumsum(dtype=np.int32) - 1), self.names.select(is_used.nonzero()[0]))


def joined(shards: Sequence[Shard]) -> Shard:
    """Shards of the same tokens, as one in which each token has the entries of all."""
    if len(shards) == 1:
        return shards[0]
    offsets = np.sum([shard.batch.token_offsets for shard in shards], axis=0)
    values = None if all(shard.batch.values is None for shard in shards) else np.ones(offsets[-1])
    attributes, filled, n_names = np.empty(offsets[-1], np.int32), offsets[:-1].copy(), 0
    for batch, names in shards:
        lengths = np.diff(batch.token_offsets)
        places = np.repeat(filled - batch.token_offsets[:-1], lengths) + np.arange(len(batch.attributes))
        attributes[places], filled, n_names = batch.attributes + n_names, filled + lengths, n_names + names.size
        if values is not None and batch.values is not None:
            values[places] = batch.values
    text = b"".join(names.text[: names.offsets[-1]].tobytes() for _, names in shards)
    names = Names.of_bytes(text, join_offsets([names.offsets for _, names in shards]))
    return Shard(replace(shards[0].batch, token_offsets=offsets, attributes=attributes, values=values), names)
