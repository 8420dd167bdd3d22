"""Raw tokens to a shard, through a template.

Each column is interned once, and transforms see each distinct word once. A kernel then finds each
rule's distinct combinations of integer ids. Only those are spelt out, so that attributes are the same
strings as in CRF++ and share one vocabulary with every other form of input.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.batch import Batch
from crfkit.features.rules import View
from crfkit.features.shard import Chunk, Shard
from crfkit.features.template import Template
from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import SLACK, Names
from crfkit.runtime.rawbytes import copy_bytes, mix


class Program(NamedTuple):
    """A template as arrays. Rule r has the macros rule_offsets[r]:rule_offsets[r + 1]."""

    rule_offsets: Array
    anchors: Array
    offsets: Array
    views: Array
    # Macro m of rule r follows texts[m + r], and the rule ends with one more.
    texts: Names


class _Tokens(NamedTuple):
    """Every view of every token, as ids of `strings`. Sequences lie apart, with placeholders between.

    A token's cell, at places[0, token], is its word's number in cells[column of the view]. The view's
    string for that word is words[starts[view] + cell]. Further rows of `places` are for the other anchors.
    """

    places: Array
    cells: Array
    columns: Array
    starts: Array
    words: Array
    strings: Names


class Expander:
    def __init__(self, template: Template) -> None:
        macros = [macro for rule in template.rules for macro in rule.macros]
        self._template = template
        self.views = sorted(dict.fromkeys(macro.view for macro in macros), key=attrgetter("column"))
        self._functions = {each: template.function_of(each) for view in self.views for each in view.transforms}
        self._columns = template.columns
        self._view_columns = np.array([self._columns.index(view.column) for view in self.views], np.int64)
        self._reach = max((abs(macro.offset) + bool(macro.anchor) for macro in macros), default=0)
        self.placeholders = {view: template.placeholders(view, self._reach) for view in self.views}
        self.program = Program(
            offsets_of([len(rule.macros) for rule in template.rules]),
            np.array([macro.anchor for macro in macros], np.int64),
            np.array([macro.offset for macro in macros], np.int64),
            np.array([self.views.index(macro.view) for macro in macros], np.int64),
            Names.of([text for rule in template.rules for text in rule.texts]),
        )

    def encode(self, chunk: Chunk, widths: range) -> Shard:
        tokens = self._intern(chunk, checked_tokens(chunk, widths))
        n_tokens, n_rules = tokens.places.shape[1], len(self._template.rules)
        attributes, (ranks, firsts) = (
            np.empty(n_tokens * n_rules, np.int32),
            np.empty((2, n_tokens * n_rules + 1), np.int32),
        )
        keys, table = np.empty(2 * n_tokens, np.int64), np.empty(4 << n_tokens.bit_length(), np.int32)
        size = _combine(self.program, tokens, keys, table, attributes)
        offsets, firsts = np.zeros(size + 1, np.int64), firsts[: size + 1]
        _order_by_token(attributes, ranks[:size], firsts)
        _measure(self.program, tokens, firsts[:size], offsets)
        names = Names(np.empty(offsets[size] + SLACK, np.uint8), offsets)
        _spell(self.program, tokens, firsts[:size], names.text)
        return Shard(Batch(chunk.offsets, np.arange(n_tokens + 1) * n_rules, attributes), names)

    def _intern(self, chunk: Chunk, tokens: list[Any]) -> _Tokens:
        reach, lengths = self._reach, np.diff(chunk.offsets)
        places = np.arange(chunk.offsets[-1]) + np.repeat((2 * np.arange(len(lengths)) + 1) * reach, lengths)
        cells = np.empty((len(self._columns), len(places) + 2 * reach * len(lengths)), np.int32)
        # The placeholders are the first words of every view.
        gaps = 2 * reach * np.arange(len(lengths))
        for distance in range(reach):
            cells[:, chunk.offsets[:-1] + gaps + distance] = distance
            cells[:, chunk.offsets[1:] + gaps + reach + distance] = reach + distance

        seen: dict[View, list[str]] = {}
        for row, column in zip(cells, self._columns, strict=True):
            numbers: dict[str, int] = defaultdict(count(2 * reach).__next__)
            words = tokens if tokens and isinstance(tokens[0], str) else map(itemgetter(column), tokens)
            try:
                row[places] = np.fromiter(map(numbers.__getitem__, words), np.int32, len(tokens))
                all_text = all(issubclass(kind, str) for kind in set(map(type, numbers)))
            except TypeError:
                all_text = False
            if not all_text:
                at = next(at for at, token in enumerate(tokens) if not isinstance(token[column], str))
                raise DataTypeError(
                    f"{chunk.place(at)}: column {column} holds {tokens[at][column]!r:.40}, not a string"
                )
            seen[View(column, ())] = list(numbers)

        lists = [self.placeholders[view] + self.words_of(view, seen) for view in self.views]
        strings = Vocabulary(sum(map(len, lists)))
        ids = strings.add(Names.of(list(chain.from_iterable(lists))))
        anchors = [places]
        if self.program.anchors.any():
            anchors += [
                np.repeat(edges + gaps + reach, lengths) for edges in (chunk.offsets[:-1] - 1, chunk.offsets[1:])
            ]
        return _Tokens(
            np.array(anchors), cells, self._view_columns, offsets_of(list(map(len, lists))), ids, strings.names
        )

    def words_of(self, view: View, seen: dict[View, list[str]]) -> list[str]:
        if view not in seen:
            words = self.words_of(View(view.column, view.transforms[:-1]), seen)
            seen[view] = list(map(self._functions[view.transforms[-1]], words))
        return seen[view]


def checked_tokens(chunk: Chunk, widths: range) -> list[Any]:
    """All strings, or all rows with an allowed number of columns."""
    tokens: list[Any] = list(chain.from_iterable(chunk.sequences))
    kinds: Iterable[type] = set(map(type, tokens))
    if 1 in widths and all(issubclass(kind, str) for kind in kinds):
        return tokens
    if all(issubclass(kind, tuple | list) for kind in kinds) and all(size in widths for size in set(map(len, tokens))):
        return tokens
    rows = [(token,) if isinstance(token, str) else token for token in tokens]
    for at, row in enumerate(rows):
        if not isinstance(row, tuple | list | np.ndarray):
            raise DataTypeError(
                f"{chunk.place(at)}: a raw token is a string or a tuple of strings, not {row!r:.40} "
                f"({type(row).__name__})"
            )
        if len(row) not in widths:
            raise DataError(
                f"{chunk.place(at)}: the token {tokens[at]!r:.60} has {len(row)} column(s), not {widths.start}"
            )
    return rows


@inlined
def _string_at(program: Program, tokens: _Tokens, macro: int, token: int) -> int:
    # Unsigned indexes skip the test for negative ones.
    at, view = np.uint64, np.uint64(program.views[np.uint64(macro)])
    place = tokens.places[at(program.anchors[at(macro)]), at(token)] + program.offsets[at(macro)]
    return tokens.words[at(tokens.starts[view] + tokens.cells[at(tokens.columns[view]), at(place)])]


@kernel
def _rank(keys: Array, bound: int, table: Array) -> int:
    """Replace keys below `bound` by their order of first appearance, and return their number.

    Small keys are their own hash.
    """
    n_tokens, mask, size = len(keys) // 2, len(table) - 1, 0
    direct = bound <= mask
    for k in range(bound if direct else mask + 1):
        table[k] = -1
    for token in range(n_tokens):
        # The second half of `keys` has the key of each rank.
        key = keys[n_tokens + size] = keys[token]
        slot: Any = np.uint64(key if direct else mix(key, 0) >> 20 & mask)
        while table[slot] >= 0 and keys[np.uint64(n_tokens + table[slot])] != key:
            slot = np.uint64(np.int64(slot) + 1 & mask)
        is_new = table[slot] < 0
        table[slot] = keys[token] = size if is_new else table[slot]
        size += is_new
    return size


@kernel
def _combine(program: Program, tokens: _Tokens, keys: Array, table: Array, attributes: Array) -> int:
    """Number the distinct combinations of each rule, and return how many there are."""
    n_rules, radix, size = len(program.rule_offsets) - 1, len(tokens.strings.offsets), 0
    for rule in range(n_rules):
        first, last = program.rule_offsets[rule], program.rule_offsets[rule + 1]
        # A key is its ids as digits, so different combinations never share one.
        bound = 1
        for token in range(len(keys) // 2):
            keys[token] = 0
        for macro in range(first, last):
            if bound > (1 << 62) // radix:
                bound = _rank(keys, bound, table)
            for token in range(len(keys) // 2):
                keys[token] = keys[token] * radix + _string_at(program, tokens, macro, token)
            bound *= radix
        found = _rank(keys, bound, table)
        for token in range(len(keys) // 2):
            attributes[np.uint64(token * n_rules + rule)] = size + keys[token]
        size += found
    return size


@kernel
def _order_by_token(attributes: Array, ranks: Array, firsts: Array) -> None:
    """Renumber by first appearance, and note each first entry. What occurs together then lies together in memory."""
    for name in range(len(ranks)):
        ranks[name] = -1
    count = 0
    for entry in range(len(attributes)):
        old = np.uint64(attributes[entry])
        is_new = ranks[old] < 0
        attributes[entry] = ranks[old] = count if is_new else ranks[old]
        firsts[np.uint64(count)] = entry
        count += is_new


@kernel
def _measure(program: Program, tokens: _Tokens, firsts: Array, offsets: Array) -> None:
    strings, texts = tokens.strings.offsets, program.texts.offsets
    for name in range(len(firsts)):
        token, rule = divmod(firsts[name], len(program.rule_offsets) - 1)
        first, last = program.rule_offsets[rule], program.rule_offsets[rule + 1]
        length = texts[last + rule + 1] - texts[first + rule]
        for macro in range(first, last):
            string = _string_at(program, tokens, macro, token)
            length += strings[np.uint64(string + 1)] - strings[np.uint64(string)]
        offsets[name + 1] = offsets[name] + length


@inlined
def _append(text: Array, end: int, pieces: Names, piece: int) -> int:
    start = pieces.offsets[np.uint64(piece)]
    length = pieces.offsets[np.uint64(piece + 1)] - start
    if length <= SLACK:  # A copy of a fixed size is one instruction.
        copy_bytes(text, end, pieces.text, start, SLACK)
    else:
        copy_bytes(text, end, pieces.text, start, length)
    return end + length


@kernel
def _spell(program: Program, tokens: _Tokens, firsts: Array, text: Array) -> None:
    end = 0
    for entry in firsts:
        token, rule = divmod(entry, len(program.rule_offsets) - 1)
        last = program.rule_offsets[rule + 1]
        for macro in range(program.rule_offsets[rule], last):
            end = _append(text, end, program.texts, macro + rule)
            end = _append(text, end, tokens.strings, _string_at(program, tokens, macro, token))
        end = _append(text, end, program.texts, last + rule)
