"""CQDB, the table of strings inside a CRFsuite model.

After the header come 256 references to hash tables, the records (id, size, text and a NUL), the hash
tables (hash and record offset, half full), and each id's record offset. Integers are 32-bit little-endian.
"""

import struct

import numpy as np

from crfkit.formats.foreign import require
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names, byte_indexes

_HEADER = struct.Struct("<4s5I")
_BYTE_ORDER = 0x62445371
_N_TABLES = 256
_RECORDS = _HEADER.size + 8 * _N_TABLES


def _integers_at(content: Array) -> Array:
    """A view in which element k is the integer that starts at byte k."""
    return np.ndarray(len(content) - 3, "<u4", content, strides=1)


def read_cqdb(content: bytes, start: int) -> Names:
    magic, size, _, byte_order, count, index_at = _HEADER.unpack_from(content, start)
    require(magic == b"CQDB" and byte_order == _BYTE_ORDER and size >= _RECORDS, "a table of names is malformed")
    table = np.frombuffer(content, np.uint8, size, start)
    records = np.frombuffer(table, "<u4", count, index_at).astype(np.int64)
    require((records + 8 < size).all(), "a name lies outside its table")
    lengths = _integers_at(table)[records + 4].astype(np.int64) - 1
    fits = (lengths >= 0).all() and (records + 8 + lengths < size).all() and lengths.sum() < size
    require(fits and not table[records + 8 + lengths].any(), "a name lies outside its table")
    return Names.gathered(table, records + 8, lengths)


def _rotate(values: Array, bits: int) -> Array:
    return values << bits | values >> (32 - bits)


def _hashes(names: Names) -> Array:
    """Bob Jenkins's lookup3 of each name and its NUL, for all names at once, twelve bytes a round."""
    lengths, words = np.diff(names.offsets), _integers_at(names.text)
    hashes, active = np.empty(names.size, np.uint32), np.arange(names.size)
    state = [(lengths + 1 + 0xDEADBEEF).astype(np.uint32) for _ in range(3)]
    at, left = names.offsets[:-1], lengths
    while len(active):
        for k in range(3):
            state[k] += words[at + 4 * k] & ((1 << 8 * (left - 4 * k).clip(0, 4)) - 1).astype(np.uint32)
        ends = left < 12
        last = [part[ends] for part in state]
        for k, bits in enumerate((14, 11, 25, 16, 4, 14, 24)):
            last[(k + 2) % 3] = (last[(k + 2) % 3] ^ last[(k + 1) % 3]) - _rotate(last[(k + 1) % 3], bits)
        hashes[active[ends]] = last[2]
        state, active, at, left = [part[~ends] for part in state], active[~ends], at[~ends] + 12, left[~ends] - 12
        for k, bits in enumerate((4, 6, 8, 16, 19, 4)):
            state[k % 3] = (state[k % 3] - state[(k + 2) % 3]) ^ _rotate(state[(k + 2) % 3], bits)
            state[(k + 2) % 3] += state[(k + 1) % 3]
    return hashes


def _hash_tables(hashes: Array, records: Array) -> tuple[Array, Array]:
    """All tables end to end, and where each starts. Every name that finds its slot taken moves on by one."""
    table = hashes % _N_TABLES
    sizes = 2 * np.bincount(table, minlength=_N_TABLES)
    starts = offsets_of(sizes)
    holders, waiting, probe = np.full(starts[-1], -1), np.arange(len(hashes)), (hashes >> 8).astype(np.int64)
    while len(waiting):
        slots = starts[table[waiting]] + probe[waiting] % sizes[table[waiting]]
        free = holders[slots] < 0
        holders[slots[free]] = waiting[free]
        waiting = waiting[holders[slots] != waiting]
        probe[waiting] += 1
    return np.column_stack([np.append(part, 0)[holders] for part in (hashes, records)]).astype("<u4"), starts


def write_cqdb(names: Names) -> bytes:
    lengths = np.diff(names.offsets)
    offsets = _RECORDS + offsets_of(lengths + 9)
    records, content = offsets[:-1], np.zeros(offsets[-1], np.uint8)
    _integers_at(content)[records], _integers_at(content)[records + 4] = np.arange(names.size), lengths + 1
    for part, indexes in byte_indexes(records + 8, names.offsets):
        content[indexes] = names.text[part]
    tables, starts = _hash_tables(_hashes(names), records)
    sizes, index_at = np.diff(starts), len(content) + tables.nbytes
    references = np.column_stack([(len(content) + 8 * starts[:-1]) * (sizes > 0), sizes]).astype("<u4")
    header = _HEADER.pack(b"CQDB", index_at + 4 * names.size, 0, _BYTE_ORDER, names.size, index_at * (names.size > 0))
    return b"".join(map(bytes, (header, references, content[_RECORDS:], tables, records.astype("<u4"))))
