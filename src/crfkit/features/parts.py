"""Training data in parts that fit in memory, from Python objects or from files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.features.dataset import checked_weights, paired
from crfkit.formats.corpus import Corpus, read_in_parts, read_options
from crfkit.formats.examples import ReadOptions
from crfkit.formats.text import FilePath
from crfkit.runtime.memory import balanced_ranges, offsets_of

# Large enough to bury the cost of fetching a shard's weights, and small enough for every thread to encode one.
PART_TOKENS = 1 << 18

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_TOLERATED_IMBALANCE = 0.03


class Part(NamedTuple):
    """`numbers` has each example's place in the `source`."""

    X: Any
    y: Any
    weights: Any
    numbers: Sequence[int]
    source: str = ""
    problems: Sequence[str] = ()

    def place(self, unit: str, number: int) -> str:
        """Where an example of the part lies in its source. The sequences of documents are counted through."""
        if unit == "sequence" and self.y and _is_document(self.y[0]):
            starts = offsets_of(list(map(len, self.y)))
            document = int(starts[:-1].searchsorted(number, "right")) - 1
            return f"document {self.numbers[document]}, sentence {number - starts[document]}"
        return f"{unit} {self.numbers[min(number, len(self.numbers) - 1)]}"


def _is_document(labels: Any) -> bool:
    return type(labels) is list and bool(labels) and type(labels[0]) is list


def _size(given: Any, labels: Any) -> int:
    """About how many tokens an example of any kind has."""
    if _is_document(labels):
        return sum(map(length_hint, labels))
    return max(getattr(labels, "size", 0), length_hint(labels), length_hint(given), 1)


def parts_of(X: Any, y: Any, sample_weight: Any = None, first: int = 0, source: str = "") -> Iterator[Part]:
    weights = None if sample_weight is None else checked_weights(sample_weight)
    examples, start = paired(X, y), 0
    while True:
        given, labels, size = [], [], 0
        for _, tokens, own in examples:
            # Copies, since a generator may reuse its lists.
            given.append(tokens[:] if type(tokens) is list else tokens)
            labels.append(own[:] if type(own) is list else own)
            if (size := size + _size(tokens, own)) >= PART_TOKENS:
                break
        end = start + len(given)
        if weights is not None and (end > len(weights) or (not given and end < len(weights))):
            raise DataError(f"sample_weight has {len(weights)} entries for {end + sum(1 for _ in examples)} sequences")
        if not given:
            return
        yield Part(
            given, labels, None if weights is None else weights[start:end], range(first + start, first + end), source
        )
        start = end


class Peekable:
    """Parts from a one-pass iterator, whose start may be read first by `peek`."""

    def __init__(self, parts: Iterator[Part]) -> None:
        self._parts, self._seen = parts, list[Part]()

    def peek(self) -> Iterator[Part]:
        for part in self._parts:
            self._seen.append(part)
            yield part

    def __iter__(self) -> Iterator[Part]:
        while self._seen:
            yield self._seen.pop(0)
        yield from self._parts


@dataclass(frozen=True)
class _Held:
    """Parts that can be read again."""

    X: Any
    y: Any
    weights: Any

    def __iter__(self) -> Iterator[Part]:
        return parts_of(self.X, self.y, self.weights)


def sources_of_objects(X: Any, y: Any, sample_weight: Any, count: int) -> list[Iterable[Part]]:
    """At most `count`, of about equal size. For more than one, all the data is held."""
    if count == 1 and isinstance(X, Sequence | np.ndarray) and isinstance(y, Sequence | np.ndarray):
        return [_Held(X, y, None if sample_weight is None else checked_weights(sample_weight))]
    if count == 1:
        return [Peekable(parts_of(X, y, sample_weight))]
    parts = list(parts_of(X, y, sample_weight))
    X, y = (list(chain.from_iterable(part[side] for part in parts)) for side in range(2))
    weights = np.concatenate([part.weights for part in parts]) if parts and sample_weight is not None else None
    return [
        list(parts_of(X[start:end], y[start:end], None if weights is None else weights[start:end], start))
        for start, end in balanced_ranges(offsets_of(list(map(_size, X, y))), count)
    ]


class Files:
    """Labelled files that `fit` reads a part at a time. It takes the options of `read_corpus`."""

    def __init__(self, paths: FilePath | Iterable[FilePath], **options: Any) -> None:
        if "-" in (paths := [paths] if isinstance(paths, str | os.PathLike) else list(paths)):
            raise DataError("shards are made from files that can be read twice, and not from standard input")
        self.paths = list(map(os.path.abspath, paths))
        self.options = read_options(**options)
        if not self.options.labelled:
            raise ValueError("Files are for training, which needs their labels")
        if not self.paths:
            raise DataError("there is no data: the list of files is empty")

    def sizes(self) -> list[int]:
        for path in self.paths:
            if os.path.exists(path) and not os.path.isfile(path):
                raise DataError(f"{path} is not a regular file, and shards are made from files that can be read twice")
        return list(map(os.path.getsize, self.paths))

    def sample(self) -> Corpus:
        """The start of the first file."""
        self.sizes()
        return next(read_in_parts(self.paths[0], self.options, PART_TOKENS // 8))

    def sources(self, kind: str, sizes: Sequence[int], sample: Corpus, count: int) -> list[Iterable[Part]]:
        """At most `count`, of about equally many bytes. Two may share a file."""
        ends = offsets_of(np.maximum(sizes, 1))
        cuts = np.linspace(0, ends[-1], count + 1)
        nearest = ends[np.abs(np.subtract.outer(cuts, ends)).argmin(axis=1)]
        cuts = np.where(np.abs(nearest - cuts) <= _TOLERATED_IMBALANCE * cuts[1], nearest, cuts)
        options = [self.options, *[sample.options_for_more(self.options)] * (len(self.paths) - 1)]
        found: list[Iterable[Part]] = []
        for start, end in pairwise(cuts):
            lows, highs = (((cut - ends[:-1]) / np.diff(ends)).clip(0, 1).tolist() for cut in (start, end))
            found.append(
                _Shares(
                    kind, [each for each in zip(self.paths, options, lows, highs, strict=True) if each[2] < each[3]]
                )
            )
        return found


@dataclass(frozen=True)
class _Shares:
    """Of each file, the examples whose numbers hash to between two fractions."""

    kind: str
    shares: list[tuple[str, ReadOptions, float, float]]

    def __iter__(self) -> Iterator[Part]:
        for path, options, low, high in self.shares:
            # A small share is gathered from many reads, so that the rest of the file is never held.
            pieces = self._pieces(path, options, low, high)
            while group := list(islice(pieces, round(1 / (high - low)))):
                X, y, weights, numbers, problems = (
                    list(chain.from_iterable(each)) for each in zip(*group, strict=True)
                )
                yield Part(X, y, weights, numbers, path, problems)

    def _pieces(self, path: str, options: ReadOptions, low: float, high: float) -> Iterator[tuple[list[Any], ...]]:
        first = 0
        for corpus in read_in_parts(path, options, PART_TOKENS, self.kind == "skip-chain"):
            columns = *corpus.arranged(self.kind), corpus.example_weights(self.kind)
            hashes = np.arange(first, first + len(columns[0])) * _GOLDEN_RATIO % 1
            kept = np.flatnonzero((low <= hashes) & (hashes < high))
            yield *([column[k] for k in kept.tolist()] for column in columns), (first + kept).tolist(), corpus.problems
            first += len(hashes)
