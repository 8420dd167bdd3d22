"""What every form of input is first turned into."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from crfkit.features.batch import Batch
from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names


class Chunk(NamedTuple):
    """Some consecutive sequences of the input, with their places in it, for error messages.

    Where an example is more than one sequence of tokens, `examples` has what else is known of each.
    """

    sequences: list[Any]
    numbers: Sequence[int]
    offsets: Array
    examples: Sequence[Any] = ()

    def place(self, token: int) -> str:
        sequence = int(self.offsets.searchsorted(token, "right")) - 1
        return f"sequence {self.numbers[sequence]}, position {token - self.offsets[sequence]}"


class Shard(NamedTuple):
    """A batch whose attributes index its own list of names, in which a name may recur."""

    batch: Batch
    names: Names
