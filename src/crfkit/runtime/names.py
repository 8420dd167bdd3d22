"""Many strings in two arrays, which kernels can read."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of

# Kernels read whole words, and so may pass the end of a name.
SLACK = 32


def utf8(string: str) -> bytes:
    """Escaped bytes, as Wapiti's patterns leave when they cut a character, become bytes again."""
    try:
        return string.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return string.encode(errors="surrogatepass")


def byte_indexes(starts: Array, offsets: Array) -> Iterator[tuple[slice, Array]]:
    """Pairs the bytes of names that lie end to end with their places in a text where they begin at `starts`.

    It goes in parts, because indexes take eight times the room of the text.
    """
    for at in range(0, len(starts), 1 << 13):
        part = offsets[at : at + (1 << 13) + 1]
        shifts = np.repeat(starts[at : at + (1 << 13)] - part[:-1], np.diff(part))
        yield slice(part[0], part[-1]), shifts + np.arange(part[0], part[-1])


class Names(NamedTuple):
    """UTF-8 strings end to end. At least SLACK bytes follow the last one."""

    text: Array
    offsets: Array

    @staticmethod
    def of(strings: Sequence[str]) -> "Names":
        joined = "".join(strings)
        if joined.isascii():
            return Names.of_bytes(joined.encode(), offsets_of(np.fromiter(map(len, strings), np.int64)))
        return Names.of_pieces(list(map(utf8, strings)))

    @staticmethod
    def of_pieces(pieces: Sequence[bytes]) -> "Names":
        return Names.of_bytes(b"".join(pieces), offsets_of(np.fromiter(map(len, pieces), np.int64)))

    @staticmethod
    def of_bytes(text: bytes, offsets: Array) -> "Names":
        return Names(np.frombuffer(bytearray(text + bytes(SLACK)), np.uint8), offsets)

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def pieces(self) -> list[bytes]:
        text = self.text[: self.offsets[-1]].tobytes()
        return [text[start:end] for start, end in pairwise(self.offsets.tolist())]

    def strings(self) -> list[str]:
        return [piece.decode(errors="backslashreplace") for piece in self.pieces()]

    @staticmethod
    def gathered(text: Array, starts: Array, lengths: Array) -> "Names":
        offsets = offsets_of(lengths)
        result = np.zeros(offsets[-1] + SLACK, np.uint8)
        for part, indexes in byte_indexes(starts, offsets):
            result[part] = text[indexes]
        return Names(result, offsets)

    def select(self, chosen: Array) -> "Names":
        return Names.gathered(self.text, self.offsets[chosen], self.offsets[chosen + 1] - self.offsets[chosen])

    def start_with(self, prefix: str, whole: bool = False) -> Array:
        """Which names begin with `prefix`, or, if `whole`, equal it."""
        wanted, lengths = utf8(prefix), np.diff(self.offsets)
        found = np.flatnonzero(lengths == len(wanted) if whole else lengths >= len(wanted))
        for at, byte in enumerate(wanted):
            found = found[self.text[self.offsets[found] + at] == byte]
        result = np.zeros(self.size, bool)
        result[found] = True
        return result
