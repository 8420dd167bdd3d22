"""What the models of CRFsuite, CRF++ and Wapiti have in common, as plain data."""

from typing import NamedTuple

import numpy as np

from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names


class Entries(NamedTuple):
    """Weights in no particular order. Those of the same row and state add up."""

    rows: Array
    states: Array
    weights: Array


NO_ENTRIES = Entries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class ForeignModel(NamedTuple):
    """The rows of `nodes` and `edges` are attributes, and those of `transitions` are previous labels."""

    tool: str
    labels: list[str]
    attributes: Names
    nodes: Entries
    edges: Entries = NO_ENTRIES
    transitions: Entries = NO_ENTRIES
    template: str | None = None


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def from_blocks(
    n_labels: int, starts: Array, has_nodes: Array, has_edges: Array, indexes: Array, weights: Array
) -> tuple[Entries, Entries]:
    """Node and edge entries from one long vector, in which each attribute has a block from `starts`:
    a weight per label if it has nodes, and then one per pair of labels if it has edges."""
    require(len(starts) or not len(indexes), "it has weights but no attributes")
    order = np.argsort(starts, kind="stable")
    attributes = order[starts[order].searchsorted(indexes, "right") - 1]
    states = indexes - starts[attributes]
    is_node = has_nodes[attributes] & (states < n_labels)
    pairs = states - n_labels * has_nodes[attributes]
    require(
        (states >= 0).all() and (is_node | has_edges[attributes] & (pairs < n_labels**2)).all(),
        "a weight belongs to no attribute",
    )
    return Entries(attributes[is_node], states[is_node], weights[is_node]), Entries(
        attributes[~is_node], pairs[~is_node], weights[~is_node]
    )
