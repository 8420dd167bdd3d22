"""A chain model's weights by name: all of them, or the `top` strongest, perhaps of one label's number."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from crfkit.models.chain import ChainModel


def _chosen(model: "ChainModel", table: int, top: int | None, label: int | None) -> Iterator[tuple[Any, int, float]]:
    """The row, state and weight of each. The rows of the nodes and the edges are given by name."""
    support, weights = model.layout.tables[table], model.layout.split(model.weights)[table]
    chosen = np.arange(support.size) if label is None else np.flatnonzero(support.states % len(model.labels) == label)
    if top is not None:
        chosen = chosen[np.argsort(-np.abs(weights[chosen]), kind="stable")[:top]]
    rows = support.attributes[chosen]
    named = rows.tolist() if support is model.layout.links else model.attribute_names.select(rows).strings()
    return zip(named, support.states[chosen].tolist(), weights[chosen].tolist(), strict=True)


def node_weights(model: "ChainModel", top: int | None = None, label: int | None = None) -> dict[Any, float]:
    return {(name, model.labels[state]): weight for name, state, weight in _chosen(model, 0, top, label)}


def edge_weights(model: "ChainModel", top: int | None = None, label: int | None = None) -> dict[Any, float]:
    labels, n = model.labels, len(model.labels)
    return {(name, labels[pair // n], labels[pair % n]): weight for name, pair, weight in _chosen(model, 1, top, label)}


def link_weights(model: "ChainModel", top: int | None = None, label: int | None = None) -> dict[Any, float]:
    labels = (*model.labels, None)
    return {
        (labels[row], labels[state]) if row < len(labels) else (labels[state], None): weight
        for row, state, weight in _chosen(model, 2, top, label)
    }
