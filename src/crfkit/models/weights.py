"""A model's weights by what they belong to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names


class Axis(NamedTuple):
    """One part of the keys of a table's weights: weight k has values[ids[k]]."""

    heading: str
    values: Any
    ids: Array

    def take(self, chosen: Array) -> list[Any]:
        if isinstance(self.values, Names):
            return self.values.select(self.ids[chosen]).strings()
        return [self.values[number] for number in self.ids[chosen].tolist()]

    def numbers_in(self, other: "Axis") -> Array:
        """Each weight's number among the values of another axis, or -1."""
        if isinstance(self.values, Names):
            return Vocabulary.of(other.values).find(self.values)[self.ids]
        numbers = {value: number for number, value in enumerate(other.values)}
        return np.array([numbers.get(value, -1) for value in self.values], np.int64)[self.ids]


def label_axes(labels: Sequence[Any], previous: Array, current: Array) -> list[Axis]:
    """The number after the last label's is None, for the start or the end."""
    return [Axis("from", (*labels, None), previous), Axis("to", (*labels, None), current)]


def link_axes(labels: Sequence[Any], rows: Array, states: Array) -> list[Axis]:
    """For the links of a chain."""
    is_end = rows > len(labels)
    return label_axes(labels, np.where(is_end, states, rows), np.where(is_end, len(labels), states))


def named_weights(axes: Sequence[Axis], weights: Array, top: int | None, label: Any) -> dict[Any, float]:
    """With a `label`, only the weights whose last axis has it, or ends with it."""
    chosen = np.arange(len(weights))
    if label is not None:
        matches = [(value[-1] if isinstance(value, tuple) else value) == label for value in axes[-1].values]
        chosen = np.flatnonzero(np.array(matches)[axes[-1].ids])
    if top is not None:
        chosen = chosen[np.argsort(-np.abs(weights[chosen]), kind="stable")[:top]]
    return dict(zip(zip(*(axis.take(chosen) for axis in axes), strict=True), weights[chosen].tolist(), strict=True))


def matched_weights(axes: Sequence[Axis], old_axes: Sequence[Axis], old_weights: Array) -> Array:
    """For each weight of a table, the last old one with the same key, or 0."""
    keys, old_keys = np.zeros(len(axes[0].ids), np.int64), np.zeros(len(old_weights), np.int64)
    for axis, old in zip(axes, old_axes, strict=True):
        base = int(old.ids.max(initial=0)) + 2
        keys, old_keys = (
            keys * base + np.minimum(axis.numbers_in(old).astype(np.int64) % 2**31, base - 1),
            old_keys * base + old.ids,
        )
    order = np.argsort(old_keys, kind="stable")
    found = np.append(order, len(order))[old_keys.searchsorted(keys, "right", sorter=order) - 1]
    return np.where(np.append(old_keys, -1)[found] == keys, np.append(old_weights, 0)[found], 0)
