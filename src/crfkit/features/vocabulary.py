"""Strings to consecutive ids, without a Python object per string. Matches are exact."""

import numpy as np

from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.names import SLACK, Names
from crfkit.runtime.rawbytes import copy_bytes, mix, word_at
from crfkit.runtime.simd import prefetch

# Names are read in words of 8 bytes, and never fewer than three, so that the loops are predictable.
_MIN_READ = 24

# Names are looked up this many at a time, so that their cache misses overlap.
_GROUP = 32
_ID_BITS = 32
_ID_MASK = (1 << _ID_BITS) - 1


@kernel
def match_names(
    names: Names, start: int, end: int, known: Names, slots: Array, size: int, room: int, ids: Array
) -> tuple[int, int]:
    """Write the ids of names start:end among the first `size` of `known`. Return where it stopped, and the size.

    With `room` 0, a new name gets -1. Otherwise it is added, and the search stops when there are `room` names.
    A slot is 0, or 31 bits of a name's hash above its id + 1.
    """
    mask = len(slots) - 1
    for group in range(start, end, _GROUP):
        group_end = min(group + _GROUP, end)
        for k in range(group, group_end):
            at, length = names.offsets[k], names.offsets[k + 1] - names.offsets[k]
            state = length
            for skip in range(0, max(length, _MIN_READ), 8):
                state = mix(state, word_at(names.text, at + skip, length - skip))
            ids[k] = mix(state, 0) >> _ID_BITS
            prefetch(slots, ids[k] & mask)
        for k in range(group, group_end):
            prefetch(known.offsets, (slots[ids[k] & mask] & _ID_MASK) - 1)
        for k in range(group, group_end):
            prefetch(known.text, known.offsets[slots[ids[k] & mask] & _ID_MASK] - 8)
        for k in range(group, group_end):
            at, length = names.offsets[k], names.offsets[k + 1] - names.offsets[k]
            tag, found = np.int64(ids[k]), -1
            slot = tag & mask
            while slots[slot]:
                if slots[slot] >> _ID_BITS == tag:
                    other = (slots[slot] & _ID_MASK) - 1
                    other_at = known.offsets[other]
                    if known.offsets[other + 1] - other_at == length:
                        difference = 0
                        for skip in range(0, max(length, _MIN_READ), 8):
                            word = word_at(names.text, at + skip, length - skip)
                            difference |= word ^ word_at(known.text, other_at + skip, length - skip)
                        if difference == 0:
                            found = other
                            break
                slot = (slot + 1) & mask
            if found < 0 and room:
                if size == room:
                    return k, size
                copy_bytes(known.text, known.offsets[size], names.text, at, length)
                known.offsets[size + 1] = known.offsets[size] + length
                found, size = size, size + 1
                slots[slot] = tag << _ID_BITS | size
            ids[k] = found
    return end, size


class Vocabulary:
    """A growing set of names. `find` may run on many threads, once nothing more is added."""

    def __init__(self, room: int = 0) -> None:
        self.size = 0
        self._room = max(1 << 10, 1 << (room - 1).bit_length())
        self.store = Names(np.zeros(SLACK, np.uint8), np.zeros(self._room + 1, np.int64))
        self.slots = np.zeros(2 * self._room, np.int64)

    @staticmethod
    def of(names: Names) -> "Vocabulary":
        vocabulary = Vocabulary(names.size)
        vocabulary.add(names)
        return vocabulary

    @property
    def names(self) -> Names:
        offsets = self.store.offsets[: self.size + 1]
        return Names(self.store.text[: offsets[-1] + SLACK], offsets)

    def find(self, names: Names) -> Array:
        ids = np.empty(names.size, np.int32)
        match_names(names, 0, names.size, self.store, self.slots, self.size, 0, ids)
        return ids

    def add(self, names: Names) -> Array:
        ids, done = np.empty(names.size, np.int32), 0
        while True:
            self._reserve_text(names.offsets[-1] - names.offsets[done])
            done, self.size = match_names(names, done, names.size, self.store, self.slots, self.size, self._room, ids)
            if done == names.size:
                return ids
            old = self.names
            Vocabulary.__init__(self, 4 * self._room)
            self.add(old)

    def _reserve_text(self, n_bytes: int) -> None:
        used = self.store.offsets[self.size]
        if used + n_bytes + SLACK > len(self.store.text):
            text = np.zeros(2 * used + n_bytes + SLACK, np.uint8)
            text[:used] = self.store.text[:used]
            self.store = Names(text, self.store.offsets)
