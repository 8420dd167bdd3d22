"""A model's attribute names, taken apart into what each macro of its template must show to give them.

Tagging then looks up combinations of integers, and spells out no name.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.expansion import Program
from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import SLACK, Names
from crfkit.runtime.rawbytes import copy_bytes, mix, word_at
from crfkit.runtime.simd import prefetch

# The word a/b makes a pair of words split in two ways. Where names split in far more, they are spelt out instead.
_WAYS_TO_SPLIT = 3
_SMALL_TABLE = 1 << 17
_GROUP = 64


class Combinations(NamedTuple):
    """A rule's key is the sum of its macros' digits times their `radixes`. A string that no name holds has the digit 0.

    Rule r's table is at starts[r]: in `direct` if masks[r] is 0, and else in `hashed`, whose rows are a key and its
    attribute.
    """

    program: Program
    radixes: Array
    starts: Array
    masks: Array
    direct: Array
    hashed: Array


@inlined
def _holds(text: Array, at: int, end: int, texts: Names, number: int) -> bool:
    start, length = texts.offsets[number], texts.offsets[number + 1] - texts.offsets[number]
    if at + length > end:
        return False
    difference = 0
    for skip in range(0, length, 8):
        difference |= word_at(text, at + skip, length - skip) ^ word_at(texts.text, start + skip, length - skip)
    return difference == 0


@kernel
def _classify(names: Names, prefixes: Names, classes: Array) -> None:
    """No prefix starts another. A name mostly has that of the name before, so the search starts there."""
    n, found = len(prefixes.offsets) - 1, 0
    for name in range(len(classes)):
        classes[name] = n
        for _ in range(n):
            if _holds(names.text, names.offsets[name], names.offsets[name + 1], prefixes, found):
                classes[name] = found
                break
            found = found + 1 if found + 1 < n else 0


@kernel
def _split(names: Names, members: Array, texts: Names, first: int, cuts: Array, pieces: Names, owners: Array) -> int:
    """List every way to read these names as one rule's, whose texts start at `first`. Return how many, or -1."""
    n_macros, count, steps_left = len(cuts), 0, 16 * len(pieces.text)
    lengths = texts.offsets
    for name in members:
        start, limit = names.offsets[name], names.offsets[name + 1]
        end = limit - (lengths[first + n_macros + 1] - lengths[first + n_macros])
        if not (end >= start and _holds(names.text, start, end, texts, first)):
            continue
        macro = 0 if _holds(names.text, end, limit, texts, first + n_macros) else -1
        cuts[0, 0] = cuts[0, 1] = start + lengths[first + 1] - lengths[first]
        while macro >= 0:
            steps_left -= 1
            if steps_left < 0 or count == len(owners):
                return -1
            if macro == n_macros - 1:
                cuts[macro, 1] = end + 1
                if pieces.offsets[count * n_macros] + end - start + SLACK > len(pieces.text):
                    return -1
                for k in range(n_macros):
                    at, length = pieces.offsets[count * n_macros + k], cuts[k, 1] - 1 - cuts[k, 0]
                    copy_bytes(pieces.text, at, names.text, cuts[k, 0], length)
                    pieces.offsets[count * n_macros + k + 1] = at + length
                owners[count] = name
                count, macro = count + 1, macro - 1
                continue
            # Piece `macro` starts at cuts[macro, 0], and cuts[macro, 1] is the next end to try for it.
            at, between = cuts[macro, 1], first + macro + 1
            while at <= end and not _holds(names.text, at, end, texts, between):
                at += 1
            cuts[macro, 1] = at + 1
            macro += 1 if at <= end else -1
            if at <= end:
                cuts[macro, 0] = cuts[macro, 1] = at + lengths[between + 1] - lengths[between]
    return count


@inlined
def _slot_of(key: int, mask: int) -> int:
    return mix(key, 0) >> 20 & mask


@kernel
def _insert(keys: Array, attributes: Array, table: Array) -> None:
    mask = len(table) - 1
    for k in range(len(keys)):
        slot = _slot_of(keys[k], mask)
        while table[slot, 0]:
            slot = slot + 1 & mask
        table[slot, 0], table[slot, 1] = keys[k], attributes[k]


def _readings(program: Program, names: Names, strings: Vocabulary) -> list[tuple[Array, Array]] | None:
    """For each rule: the attributes that it can give, and for each the strings of its macros."""
    texts, rules = program.texts.pieces(), range(len(program.rule_offsets) - 1)
    heads = [texts[program.rule_offsets[rule] + rule] for rule in rules]
    prefixes: list[bytes] = []
    for head in sorted(heads):
        prefixes += [] if prefixes and head.startswith(prefixes[-1]) else [head]
    classes = np.empty(names.size, np.min_scalar_type(len(prefixes) | 256))
    _classify(names, Names.of_pieces(prefixes), classes)
    order, starts = np.argsort(classes, kind="stable"), offsets_of(np.bincount(classes, minlength=len(prefixes)))
    found, lengths = [], np.diff(names.offsets)
    for rule, head in enumerate(heads):
        own = next(k for k, prefix in enumerate(prefixes) if head.startswith(prefix))
        members, (first, last) = order[starts[own] : starts[own + 1]], program.rule_offsets[rule : rule + 2].tolist()
        if first == last:
            whole = members[lengths[members] == len(head)]
            whole = whole[np.array([name == head for name in names.select(whole).pieces()], bool)]
            found.append((whole, np.zeros((len(whole), 0), np.int32)))
            continue
        room, n_bytes = (_WAYS_TO_SPLIT * int(size) + 10_000 for size in (len(members), lengths[members].sum()))
        pieces, owners = (
            Names(np.empty(n_bytes, np.uint8), np.zeros(room * (last - first) + 1, np.int64)),
            np.empty(room, np.int64),
        )
        count = _split(
            names, members, program.texts, first + rule, np.empty((last - first, 2), np.int64), pieces, owners
        )
        if count < 0:
            return None
        ids = strings.add(pieces._replace(offsets=pieces.offsets[: count * (last - first) + 1]))
        found.append((owners[:count], ids.reshape(count, last - first)))
    return found


def take_apart(program: Program, n_views: int, names: Names) -> tuple[Combinations, Vocabulary, Array] | None:
    """Also returns the strings, and each one's digit in each view, with a last row for other strings."""
    strings = Vocabulary()
    if program.anchors.any() or (readings := _readings(program, names, strings)) is None:
        return None
    views = np.split(program.views, program.rule_offsets[1:-1])
    digits = np.zeros((n_views, strings.size + 1), np.int32)
    for own, (_, ids) in zip(views, readings, strict=False):
        digits[own, ids] = 1
    digits *= digits.cumsum(axis=1, dtype=np.int32)
    bases, radixes, starts, masks = (digits.max(axis=1) + 1).tolist(), list[int](), [], []
    direct, hashed = [np.zeros(0, np.int32)], [np.zeros((0, 2), np.int64)]
    for own, (attributes, ids) in zip(views, readings, strict=False):
        *places, bound = (math.prod(bases[view] for view in own[:k]) for k in range(len(own) + 1))
        if bound >= 2**63:
            return None
        keys = digits[own, ids] @ np.array(places, np.int64)
        if bound <= max(_SMALL_TABLE, 8 * len(keys)) or len(own) == 1:
            starts.append(sum(map(len, direct)))
            direct.append(np.full(bound, -1, np.int32))
            direct[-1][keys] = attributes
            masks.append(0)
        else:
            starts.append(sum(map(len, hashed)))
            hashed.append(np.zeros((4 << (len(keys) * 3 // 4).bit_length() >> 1, 2), np.int64))
            hashed[-1][:, 1] = -1
            _insert(keys, attributes, hashed[-1])
            masks.append(len(hashed[-1]) - 1)
        radixes += places
    tables: Any = (
        *(np.array(each, np.int64) for each in (radixes, starts, masks)),
        np.concatenate(direct),
        np.concatenate(hashed).ravel(),
    )
    return Combinations(program, *tables), strings, digits.T.copy()


@kernel
def look_up(known: Combinations, digits: Array, n_views: int, places: Array, keys: Array, attributes: Array) -> None:
    """Write each token's attribute for each rule, or -1. Token t's digits start at digits[places[t]]."""
    program, n_rules, at = known.program, len(known.starts), np.uint64
    for group in range(0, len(places), _GROUP):
        size = min(_GROUP, len(places) - group)
        for rule in range(n_rules):
            start, mask = known.starts[rule], known.masks[rule]
            for k in range(size):
                keys[k] = 0
            for macro in range(program.rule_offsets[rule], program.rule_offsets[rule + 1]):
                shift, radix = program.offsets[macro] * n_views + program.views[macro], known.radixes[macro]
                for k in range(size):
                    keys[k] += digits[at(places[at(group + k)] + shift)] * radix
            if not mask:
                for k in range(size):
                    attributes[at((group + k) * n_rules + rule)] = known.direct[at(start + keys[k])]
                continue
            for k in range(size):
                prefetch(known.hashed, 2 * (start + _slot_of(keys[k], mask)))
            for k in range(size):
                slot = _slot_of(keys[k], mask)
                while known.hashed[at(2 * (start + slot))] not in (keys[k], 0):
                    slot = slot + 1 & mask
                attributes[at((group + k) * n_rules + rule)] = known.hashed[at(2 * (start + slot) + 1)]


def new_keys() -> Array:
    return np.empty(_GROUP, np.int64)
