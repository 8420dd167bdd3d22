"""Reads items made of plain built-in types at compiled speed.

It gives up on anything else, valid or not, and leaves that to `items.flatten`, which defines the format.
"""

from typing import Any, NamedTuple

import numpy as np

from crfkit.features.batch import MAX_VALUE
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.names import SLACK, Names
from crfkit.runtime.pyobjects import (
    clear_error,
    copy_from,
    dict_next,
    float_of,
    list_item,
    list_length,
    type_of,
    utf8_of,
)
from crfkit.runtime.rawbytes import copy_bytes

OUT_OF_ROOM, UNUSUAL = -1, -2

# Addresses change from one process to the next, so cached code must be handed them.
TYPES = np.array([id(kind) for kind in (dict, list, str, float, int, bool)])
_COLON = ord(":")
_MAX_DEPTH = 8


class Walk(NamedTuple):
    """Where a walk writes. `stack` holds a container, its cursor and its prefix's length per level."""

    names: Names
    values: Array
    token_offsets: Array
    stack: Array
    types: Array


def new_walk(n_tokens: int, n_entries: int, n_bytes: int) -> Walk:
    names = Names(np.empty(n_bytes + SLACK, np.uint8), np.empty(n_entries + 1, np.int64))
    return Walk(names, np.empty(n_entries), np.empty(n_tokens + 1, np.int64), np.empty(3 * _MAX_DEPTH, np.int64), TYPES)


def walk_items(sequences: list[Any], n_tokens: int) -> tuple[Names, Array, Array | None] | None:
    """The name of every entry, the tokens' offsets and the values; None if the items are unusual."""
    # Pages that are never written cost nothing, so the first guess is generous.
    room = 64 * n_tokens + 256
    count = OUT_OF_ROOM
    while count == OUT_OF_ROOM:
        walk = new_walk(n_tokens, room, 32 * room)
        (n_walked, count), room = walk_sequences(id(sequences), walk), 4 * room
    if count == UNUSUAL or n_walked != n_tokens:
        return None
    values = walk.values[:count]
    names = Names(walk.names.text, walk.names.offsets[: count + 1])
    return names, walk.token_offsets, None if (values == 1).all() else values.copy()


def _walk_sequences(sequences: int, walk: Walk) -> tuple[int, int]:
    """For a list of lists of items: the number of tokens, and that of entries or OUT_OF_ROOM or UNUSUAL."""
    token = count = 0
    walk.token_offsets[0] = walk.names.offsets[0] = 0
    for number in range(list_length(sequences)):
        sequence = list_item(sequences, number)
        if type_of(sequence) != walk.types[1] or token + list_length(sequence) >= len(walk.token_offsets):
            return token, UNUSUAL
        for position in range(list_length(sequence)):
            count = _walk_item(list_item(sequence, position), walk, count)
            if count < 0:
                clear_error(0)
                return token, count
            token += 1
            walk.token_offsets[token] = count
    return token, count


walk_sequences = kernel(_walk_sequences, nogil=False)


@kernel
def _walk_item(container: int, walk: Walk, count: int) -> int:
    """Append an item's entries. The prefix that its open dicts give is always at the end of the text."""
    text, offsets, stack, types = walk.names.text, walk.names.offsets, walk.stack, walk.types
    a_dict, a_list, a_str = types[0], types[1], types[2]
    if type_of(container) != a_dict and type_of(container) != a_list:
        return UNUSUAL
    start, cursor, prefix, depth = offsets[count], 0, 0, 0
    while True:
        key = value = 0
        if type_of(container) == a_dict:
            cursor, key, value = dict_next(container, cursor)
        elif cursor < list_length(container):
            cursor, key = cursor + 1, list_item(container, cursor)
        if key == 0:
            if depth == 0:
                return count
            depth -= 3
            container, cursor, prefix = stack[depth], stack[depth + 1], stack[depth + 2]
            continue

        if type_of(key) != a_str:
            return UNUSUAL
        kind = type_of(value) if value else 0
        key_text, key_size = utf8_of(key)
        value_text, value_size = utf8_of(value) if kind == a_str and key_text else (key_text, 0)
        if value_text == 0:
            return UNUSUAL
        end = start + prefix + key_size
        if end + 1 + value_size + prefix + SLACK > len(text) or count == len(walk.values):
            return OUT_OF_ROOM
        copy_from(text, start + prefix, key_text, key_size)
        text[end] = _COLON

        number = 1.0
        if kind == a_str:
            copy_from(text, end + 1, value_text, value_size)
            end += 1 + value_size
        elif kind == a_dict or kind == a_list:  # noqa: SIM109
            if depth == len(stack):
                return UNUSUAL
            stack[depth], stack[depth + 1], stack[depth + 2] = container, cursor, prefix
            container, cursor, prefix, depth = value, 0, end + 1 - start, depth + 3
            continue
        elif kind == types[3] or kind == types[4] or kind == types[5]:
            number = float_of(value)
            if not -MAX_VALUE <= number <= MAX_VALUE or (number == -1 and clear_error(0)):
                return UNUSUAL
        elif value:
            return UNUSUAL
        if prefix:
            copy_bytes(text, end, text, start, prefix)
        walk.values[count] = number
        count += 1
        offsets[count] = start = end
