"""What a prediction must keep to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.chunks import each_sequence, length_of
from crfkit.features.shard import Chunk
from crfkit.labels.rules import SpanCount
from crfkit.runtime.jit import Array
from crfkit.structures.protocol import Changes

if TYPE_CHECKING:
    from crfkit.models.base import Model


@dataclass(frozen=True)
class Constraints:
    """Any query can take these, and then considers only the labellings that keep to them.

    `allowed` has an entry for each example: None, or labels in the shape of `y`, where each is a label, a set of
    labels, or None for any. For a single sequence it may be a dict from positions to those.
    `forbidden` has pairs (label, next label), with None for the start or the end.
    `rules` has patterns such as "O* (B-X I-X*)? O*", and what `at_most_one` and `at_least_one` return.
    """

    allowed: Any = None
    forbidden: Iterable[tuple[Any, Any]] = ()
    rules: Iterable[str | SpanCount] | str | SpanCount = ()

    def __post_init__(self) -> None:
        rules = (self.rules,) if isinstance(self.rules, str | SpanCount) else tuple(self.rules)
        for rule in rules:
            if not isinstance(rule, str | SpanCount):
                raise TypeError(f"a rule is a pattern, or comes from at_most_one or at_least_one, not {rule!r:.60}")
        pairs = list(self.forbidden)
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"forbidden must hold pairs of labels, not {pair!r:.60}")
        allowed = None if self.allowed is None else list(each_sequence(self.allowed, "allowed"))
        vars(self).update(allowed=allowed, forbidden=tuple(map(tuple, pairs)), rules=rules)


def links_without(forbidden: Any, columns: Sequence[Sequence[Any]]) -> list[Array]:
    """For each label column, a row for each previous label, then one for the start and one for the end."""
    for label in {label for pair in forbidden for label in pair} - {None}.union(*columns):
        raise ValueError(f"forbidden names the label {label!r}, which the model lacks")
    found = []
    for labels in columns:
        n, numbers = len(labels), {label: number for number, label in enumerate(labels)}
        found.append(np.ones((n + 2, n), bool))
        for before, after in forbidden:
            if after in numbers and (before is None or before in numbers):
                found[-1][numbers.get(before, n), numbers[after]] = False
            elif after is None and before in numbers:
                found[-1][n + 1, numbers[before]] = False
    return found


def _spelt_out(given: Any, lengths: list[int], is_nested: bool, number: int) -> Any:
    if given is None:
        return [[None] * length for length in lengths] if is_nested else [None] * lengths[0]
    if not isinstance(given, Mapping) or is_nested:
        return given
    labels = [None] * lengths[0]
    for position, label in given.items():
        if not isinstance(position, Integral) or not -len(labels) <= int(position) < len(labels):
            raise DataError(f"sequence {number} has {len(labels)} tokens, and so no position {position!r} to constrain")
        labels[position] = label
    return labels


def held_labels(model: "Model", chunk: Chunk, allowed: Any) -> Changes:
    """By variable and label, -inf where `allowed` rules a label out."""
    columns, numbers = model.label_columns, chunk.example_numbers
    table, rows = [np.zeros(max(map(len, columns)))], np.zeros((chunk.offsets[-1], len(columns)), np.int32)
    if allowed is None:
        return Changes(np.array(table), rows.ravel())
    if numbers[-1] >= len(allowed):
        raise DataError(f"allowed has {len(allowed)} entries, and X has more")
    shapes = [(each.sequences, each.is_nested) for each in chunk.examples] or [
        ([each], False) for each in chunk.sequences
    ]
    given = {
        number: _spelt_out(allowed[number], list(map(length_of, sequences)), is_nested, number)
        for number, (sequences, is_nested) in zip(numbers, shapes, strict=True)
    }
    for column, (labels, sequences) in enumerate(zip(columns, model.read_labels(chunk, given), strict=True)):
        known, seen = {label: number for number, label in enumerate(labels)}, dict[Any, int]({None: 0})
        for token, entry in enumerate(entry for sequence in sequences for entry in sequence):
            key = frozenset(entry) if isinstance(entry, set | list | tuple) else entry
            if key not in seen:
                members, seen[key] = key if isinstance(key, frozenset) else {key}, len(table)
                for label in members - known.keys():
                    raise DataError(f"{chunk.place(token)}: the model has no label {label!r:.40}")
                if not members:
                    raise DataError(f"{chunk.place(token)}: no label is allowed")
                table.append(np.full(len(table[0]), -np.inf))
                table[-1][[known[label] for label in members]] = 0
            rows[token, column] = seen[key]
    return Changes(np.array(table), rows.ravel())
