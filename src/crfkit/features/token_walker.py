"""Raw tokens to a fitted model's attributes, at compiled speed.

It gives up on anything but plain lists, tuples and strings, and leaves that to `expansion`, which defines the format.
"""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.combinations import Combinations, look_up, new_keys, take_apart
from crfkit.features.expansion import Expander
from crfkit.features.rules import View
from crfkit.features.shard import Chunk
from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.names import Names
from crfkit.runtime.pyobjects import (
    append_to_list,
    bytes_of,
    copy_from,
    dict_item,
    list_item,
    list_length,
    tuple_item,
    tuple_length,
    type_of,
)
from crfkit.runtime.rawbytes import copy_bytes

UNUSUAL, NEW_WORDS = -2, -3

# A column's lexicon is emptied when it grows past this.
_MAX_WORDS = 300_000


class TokenWalk(NamedTuple):
    """Each token gets a row of `n_views` digits, and each sequence has `padding` around its rows.

    A row of `columns` is a column's number, the addresses of its lexicon and of a list for the words that this lacks,
    and the start and length of its digits in a token's row, in bytes.
    """

    types: Array
    widths: Array  # the least and most columns in a token
    n_views: int
    columns: Array
    padding: Array
    digits: Array
    places: Array


def _walk_tokens(sequences: int, walk: TokenWalk) -> int:
    """For a list of lists of tokens: how many there are, or UNUSUAL or NEW_WORDS."""
    a_list, a_tuple, a_str = walk.types[0], walk.types[1], walk.types[2]
    row, half, count, end, is_complete = 4 * walk.n_views, len(walk.padding) // 2, 0, 0, True
    for number in range(list_length(sequences)):
        sequence = list_item(sequences, number)
        if type_of(sequence) != a_list:
            return UNUSUAL
        length = list_length(sequence)
        if count + length > len(walk.places) or end + 2 * half + length * row + 32 > len(walk.digits):
            return UNUSUAL
        copy_bytes(walk.digits, end, walk.padding, 0, half)
        end += half
        for position in range(length):
            token = list_item(sequence, position)
            kind = type_of(token)
            width = 1 if kind == a_str else tuple_length(token) if kind == a_tuple else 0
            if not walk.widths[0] <= width <= walk.widths[1]:
                return UNUSUAL
            for k in range(len(walk.columns)):
                word = token if kind == a_str else tuple_item(token, walk.columns[k, 0])
                if type_of(word) != a_str:
                    return UNUSUAL
                found = dict_item(walk.columns[k, 1], word)
                if found:
                    copy_from(walk.digits, end + walk.columns[k, 3], bytes_of(found), walk.columns[k, 4])
                else:
                    append_to_list(walk.columns[k, 2], word)
                    is_complete = False
            walk.places[count] = end // 4
            count, end = count + 1, end + row
        copy_bytes(walk.digits, end, walk.padding, half, half)
        end += half
    return count if is_complete else NEW_WORDS


walk_tokens = kernel(_walk_tokens, nogil=False)


class TokenReader:
    """It remembers each word's digits in its column's views, so that a transform sees a word once."""

    def __init__(
        self, expander: Expander, widths: range, known: Combinations, strings: Vocabulary, digits: Array
    ) -> None:
        self.known, self._expander, self._strings, self._digits = known, expander, strings, digits
        self._widths, views = np.array([widths[0], widths[-1]]), expander.views
        self._columns = sorted({view.column for view in views})
        self._own_views = [[k for k, view in enumerate(views) if view.column == each] for each in self._columns]
        self._lexicons = [dict[str, bytes]() for _ in self._columns]
        self._padding = self._digits_of([expander.placeholders[view] for view in views], list(range(len(views))))

    @staticmethod
    def of(expander: Expander, widths: range, names: Names) -> "TokenReader | None":
        found = take_apart(expander.program, len(expander.views), names) if expander.views else None
        return found and TokenReader(expander, widths, *found)

    def _digits_of(self, strings: list[list[str]], views: list[int]) -> Array:
        """A row for each word, from its string in each of these views."""
        ids = self._strings.find(Names.of(list(chain.from_iterable(strings))))
        return np.ascontiguousarray(self._digits[ids.reshape(len(views), -1).T, views])

    def new_walk(self, n_sequences: int, n_tokens: int) -> tuple[TokenWalk, list[list[str]]]:
        """Also returns the lists that it puts new words in, which must outlive it."""
        n_views, new_words = len(self._expander.views), [list[str]() for _ in self._columns]
        parts = zip(self._columns, self._lexicons, new_words, self._own_views, strict=True)
        columns = np.array(
            [(column, id(known), id(new), 4 * own[0], 4 * len(own)) for column, known, new, own in parts]
        )
        digits = np.empty(n_sequences * self._padding.size + n_tokens * n_views + 8, np.int32).view(np.uint8)
        types, padding = np.array([id(list), id(tuple), id(str)]), self._padding.ravel().view(np.uint8)
        return TokenWalk(
            types, self._widths, n_views, columns, padding, digits, np.empty(n_tokens, np.int64)
        ), new_words

    def learn(self, new_words: list[list[str]]) -> None:
        for column, lexicon, own, new in zip(self._columns, self._lexicons, self._own_views, new_words, strict=True):
            if new:
                seen = {View(column, ()): (words := list(set(new)))}
                new.clear()  # first, so that a failure is not met again by the next call
                rows = self._digits_of([self._expander.words_of(self._expander.views[k], seen) for k in own], own)
                lexicon.update(zip(words, rows.view(f"V{4 * len(own)}").ravel().tolist(), strict=True))

    def forget_if_full(self) -> None:
        for lexicon in self._lexicons:
            if len(lexicon) > _MAX_WORDS:
                lexicon.clear()

    def batch_of(self, chunk: Chunk) -> Batch | None:
        """None if the tokens are unusual."""
        self.forget_if_full()
        n_tokens, n_rules = int(chunk.offsets[-1]), len(self.known.starts)
        walk, new_words = self.new_walk(len(chunk.sequences), n_tokens)
        if (count := walk_tokens(id(chunk.sequences), walk)) == NEW_WORDS:
            self.learn(new_words)
            count = walk_tokens(id(chunk.sequences), walk)
        if count != n_tokens:
            return None
        attributes: Any = np.empty(n_tokens * n_rules, np.int32)
        look_up(self.known, walk.digits.view(np.int32), walk.n_views, walk.places, new_keys(), attributes)
        return Batch(chunk.offsets, np.arange(0, n_tokens * n_rules + 1, n_rules), attributes)
