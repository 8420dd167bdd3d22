"""Labelled sequences to one `Batch`, in one pass over X and y."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, repeat, zip_longest
from typing import Any

import numpy as np

from crfkit.errors import DataError, DataTypeError, NoData
from crfkit.features.batch import Batch, concatenate
from crfkit.features.chunks import as_list, as_sequence, chunks_of, each_sequence, length_of
from crfkit.features.encoder import Encoder
from crfkit.features.series import NumericFeatures
from crfkit.features.shard import Shard
from crfkit.features.template import Template
from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names

Label = str | int

_MISSING = object()


@dataclass(frozen=True)
class Dataset:
    """The labels are numbered by first appearance. `numbers` says which of the given sequences were kept."""

    batch: Batch
    labels: list[Label]
    encoder: Encoder
    vocabulary: Vocabulary
    numbers: Sequence[int] = ()

    @property
    def shard(self) -> Shard:
        return Shard(self.batch, self.vocabulary.names)

    @property
    def label_ids(self) -> Array:
        assert self.batch.labels is not None
        return self.batch.labels[0]


def paired(X: Any, y: Any, first_number: int = 0) -> Iterator[tuple[int, Any, Any]]:
    """Each example's number, input and labels."""
    pairs = zip_longest(each_sequence(X, "X"), each_sequence(y, "y"), fillvalue=_MISSING)
    for number, (tokens, labels) in enumerate(pairs, first_number):
        if tokens is _MISSING or labels is _MISSING:
            longer = number + 1 + sum(1 for _ in pairs)
            n_x, n_y = (number, longer) if tokens is _MISSING else (longer, number)
            if (n_x == 1 or n_y == 1) and isinstance(labels, str | int):
                as_list(labels, number, "y")
            raise DataError(f"X and y differ in length: X has {n_x} sequences and y has {n_y}")
        yield number, tokens, labels


def labels_for(tokens: Any, labels: Any, number: int) -> list[Any]:
    labels = as_list(labels, number, "y")
    if length_of(tokens) != len(labels):
        raise DataError(f"sequence {number} has {length_of(tokens)} tokens but {len(labels)} labels")
    return labels


def labelled_sequences(X: Any, y: Any, first_number: int = 0) -> Iterator[tuple[int, Any, list[Any]]]:
    """Each sequence's number, tokens and labels, checked to match in length."""
    for number, given, labels in paired(X, y, first_number):
        tokens = as_sequence(given, number)
        yield number, tokens, labels_for(tokens, labels, number)


def is_partial(label: Any) -> bool:
    """Whether it is unknown, or a set of candidates."""
    return label is None or isinstance(label, set | frozenset)


def check_labels(labels: Sequence[Any], number: int, like: type, position: int | None = None) -> None:
    """Labels are all strings or all integers, as `like` is."""
    kinds = str if issubclass(like, str) else (int, np.integer, np.bool_)
    for at, label in enumerate(labels):
        if not isinstance(label, kinds):
            raise DataTypeError(
                f"sequence {number}, position {at if position is None else position}: the label {label!r:.40} is "
                f"of type {type(label).__name__}; labels are all strings or all integers"
                + ", and only training takes partial ones" * is_partial(label)
                + ", and an unknown one is None" * (isinstance(label, float) and label != label)
            )


class LabelNumbering:
    """If it `takes_partial` labels, None and each set of candidates get a number too."""

    def __init__(self, takes_partial: bool = False) -> None:
        self.numbers: dict[Any, int] = defaultdict(count().__next__)
        self._types: set[type] = set()
        self._takes_partial = takes_partial

    def check(self, labels: list[Any], number: int) -> None:
        """Sets are replaced by frozen ones."""
        if self._types.issuperset(map(type, labels)):
            return
        for position, label in enumerate(labels):
            members = [label]
            if self._takes_partial and is_partial(label):
                members = list(label or ())
                labels[position] = None if label is None else members[0] if len(members) == 1 else frozenset(members)
                if label is not None and not members:
                    raise DataError(
                        f"sequence {number}, position {position}: the set of labels is empty; use None for any"
                    )
            if not self._types.issuperset(map(type, members)):
                check_labels(members, number, next(iter(self._types), type(members[0])), position)
                self._types.update(map(type, members))

    def number(self, labels: list[Any]) -> Iterator[int]:
        return map(self.numbers.__getitem__, labels)

    def labels(self) -> list[Any]:
        kind = bool if self._types <= {bool, np.bool_} else int

        def plain(label: Any) -> Any:
            if is_partial(label):
                return label and frozenset(map(plain, label))
            return str.__str__(label) if isinstance(label, str) else kind(label)

        return list(map(plain, self.numbers))


def checked_weights(sample_weight: Any) -> Array:
    try:
        weights = np.array(list(sample_weight), np.float64)
    except (TypeError, ValueError):
        weights = np.zeros((0, 0))
    if weights.ndim != 1:
        raise DataTypeError("sample_weight must hold one number for each sequence")
    for number in np.flatnonzero(~((weights >= 0) & (weights <= 1e15)))[:1]:
        raise DataError(f"sequence {number} has the weight {weights[number]}; weights run from 0 to 1e15")
    return weights


def weight_of_each(sample_weight: Any, n_items: int, items: str) -> Array:
    """One weight for each of the sequences or examples that `items` names: 1 where none are given."""
    weights = np.ones(n_items) if sample_weight is None else checked_weights(sample_weight)
    if len(weights) != n_items:
        raise DataError(f"sample_weight has {len(weights)} entries for {n_items} {items}")
    return weights


def encode_dataset(
    X: Any,
    y: Any,
    threads: Threads,
    template: Template | None = None,
    sample_weight: Sequence[float] | Array | None = None,
    encoder: Encoder | None = None,
    tokenizer: str | None = None,
    numeric: NumericFeatures | None = None,
    known: Names | None = None,
) -> Dataset:
    """Sequences that are empty or weigh nothing are left out. With `known` attributes, the encoder is a fitted one."""
    weights = None if sample_weight is None else checked_weights(sample_weight)
    numbering, kept, ids = LabelNumbering(takes_partial=True), [], list[int]()

    def usable() -> Iterator[tuple[int, Any]]:
        number = -1
        wanted = chain(() if weights is None else weights, repeat(1))
        for (number, tokens, labels), weight in zip(labelled_sequences(X, y), wanted, strict=False):
            if labels and weight:
                numbering.check(labels, number)
                ids.extend(numbering.number(labels))
                kept.append(number)
                yield number, tokens
        if weights is not None and len(weights) != number + 1:
            raise DataError(f"sample_weight has {len(weights)} entries for {number + 1} sequences")

    chunks = chunks_of(usable())
    if not (first := next(chunks, None)):
        raise NoData
    encoder = encoder or Encoder.suited_to(first.sequences[0], first.numbers[0], template)
    encoder, vocabulary = (
        encoder.with_tokenizer(tokenizer, first),
        Vocabulary() if known is None else Vocabulary.of(known),
    )
    chunks = chain([first], chunks)
    if known is None and encoder.form == "arrays" and not encoder.series:
        chunks = iter(held := list(chunks))
        pairs = (pair for chunk in held for pair in zip(chunk.numbers, chunk.sequences, strict=True))
        encoder = encoder.with_series(numeric, next(chunks_of(pairs, sys.maxsize)))
    elif numeric and encoder.form != "arrays":
        raise DataTypeError(f"numeric features need arrays or data frames, but sequence {first.numbers[0]} is a list")
    shards = threads.stream(encoder.encode, chunks)
    batch = concatenate([shard.batch.renumbered(vocabulary.add(shard.names)) for shard in shards])
    labels = np.array([ids], np.int32)
    batch = replace(batch, labels=labels, example_weights=None if weights is None else weights[kept])
    return Dataset(batch, numbering.labels(), encoder, vocabulary, kept)
