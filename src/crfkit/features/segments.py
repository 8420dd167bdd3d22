"""The attributes of whole segments: their text, the word lists that hold it, and a user's function."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.batch import Batch
from crfkit.features.items import encode_items, named_values
from crfkit.features.shard import Chunk
from crfkit.features.words import words_of
from crfkit.formats.tokenizer import token_offsets
from crfkit.runtime.agreement import agreed, summed
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names

TEXT = "segment text:"

# A text that is a segment only once would explain that segment away, and teach nothing about the next.
_MIN_TEXT_COUNT = 2

SegmentFunction = Callable[[Any, int, int], Any]


class SegmentBatch(NamedTuple):
    """A batch whose tokens are the segments that have attributes, by last token * max_length + length - 1."""

    batch: Batch
    keys: Array


@dataclass(frozen=True)
class SegmentFeatures:
    """`phrases` gives attributes to segments by their words, in lower case and joined by spaces."""

    word_key: str
    phrases: Mapping[str, list[str]]
    function: SegmentFunction | None = None

    @staticmethod
    def of_lists(
        word_key: str, word_lists: Mapping[str, Iterable[str]], function: SegmentFunction | None
    ) -> "SegmentFeatures":
        if not isinstance(word_lists, Mapping):
            raise DataTypeError("word_lists must be a dict from names to lists of phrases")
        phrases = defaultdict(list)
        for name, entries in word_lists.items():
            entries = [None] if isinstance(entries, str) else list(entries)  # type: ignore[list-item]
            if not all(isinstance(entry, str) for entry in entries):
                raise DataTypeError(f"the word list {name!r} must be a list of strings")
            splits = ((entry, token_offsets(entry, way)) for entry in entries for way in ("whitespace", "words"))
            for phrase in sorted({" ".join(entry[a:b] for a, b in cuts).lower() for entry, cuts in splits} - {""}):
                phrases[phrase].append(f"segment in:{name}")
        return SegmentFeatures(word_key, dict(phrases), function)

    def with_texts(self, chunk: Chunk, starts: Array, ends: Array) -> "SegmentFeatures":
        """Add the texts that recur among these segments, whose ends are exclusive."""
        found = [words_of(sequence, self.word_key) for sequence in chunk.sequences]
        if agreed(None in found, any):
            return self
        words = [word.lower() for each in found for word in each or ()]
        counts = Counter(" ".join(words[start:end]) for start, end in zip(starts.tolist(), ends.tolist(), strict=True))
        texts = {
            text: [*dict.fromkeys([TEXT + text, *self.phrases.get(text, ())])]
            for text, n in agreed(counts, summed).items()
            if n >= _MIN_TEXT_COUNT
        }
        return replace(self, phrases={**self.phrases, **texts})

    @cached_property
    def _prefixes(self) -> dict[str, list[str]]:
        prefixes: dict[str, list[str]] = {text[:k]: [] for text in self.phrases for k, c in enumerate(text) if c == " "}
        return prefixes | dict(self.phrases)

    def _matches(self, sequence: Any, number: int, max_length: int) -> Iterator[tuple[int, int, list[str]]]:
        if (found := words_of(sequence, self.word_key)) is None:
            raise DataError(
                f"sequence {number} has no words for its segments' text: give raw tokens, or the key {self.word_key!r}"
            )
        words, look_up = [word.lower() for word in found], self._prefixes.get
        for start, text in enumerate(words):
            last = start
            while (names := look_up(text)) is not None:
                if names:
                    yield last, last - start, names
                last += 1
                if last == len(words) or last - start == max_length:
                    break
                text = f"{text} {words[last]}"

    def encode(self, chunk: Chunk, max_length: int, number_names: Callable[[Names], Array]) -> SegmentBatch:
        items: dict[int, Any] = {}
        for sequence, number, first, end in zip(
            chunk.sequences, chunk.numbers, chunk.offsets.tolist(), chunk.offsets[1:], strict=False
        ):
            for last, d, names in self._matches(sequence, number, max_length) if self.phrases and first < end else ():
                items[(first + last) * max_length + d] = names
            for last in range(end - first if self.function else 0):
                for d in range(min(last + 1, max_length)):
                    given = self.function and self.function(sequence, last - d, last + 1)
                    if given := {"segment": given} if isinstance(given, np.ndarray) else given:
                        key, place = (
                            (first + last) * max_length + d,
                            f"sequence {number}, segment {last - d}:{last + 1}",
                        )
                        items[key] = dict.fromkeys(items.get(key, ()), 1.0) | named_values(given, place)
        keys = sorted(items)
        shard = encode_items(Chunk([[items[key] for key in keys]], [0], offsets_of([len(keys)])))
        offsets = np.searchsorted(np.array(keys, np.int64), chunk.offsets * max_length)
        return SegmentBatch(
            replace(shard.batch.renumbered(number_names(shard.names)), example_offsets=offsets),
            np.array(keys, np.int64),
        )
