"""Attributes that say which leaf of each decision tree a token falls in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.inputs import Inputs
from crfkit.features.shard import Chunk, Shard
from crfkit.formats.foreign import require
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import owners
from crfkit.runtime.names import Names

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Trees(NamedTuple):
    """Tree k is the nodes offsets[k]:offsets[k + 1]. A node is its attribute, and the nodes for a value up to its
    threshold and for one above; in a leaf all three are -1. An absent attribute has the value 0."""

    offsets: Array
    nodes: Array
    thresholds: Array

    def leaves(self, batch: Batch, n_attributes: int) -> Array:
        """By token and tree."""
        found, row = np.empty((batch.n_tokens, len(self.offsets) - 1), np.int32), np.zeros(n_attributes, np.float32)
        _descend(self, batch.token_offsets, batch.attributes, single_values(batch), row, found)
        return found


def single_values(batch: Batch) -> Array:
    """Trees compare in float32."""
    if batch.values is None:
        return np.ones(len(batch.attributes), np.float32)
    return batch.values.clip(-_FLOAT32_MAX / 64, _FLOAT32_MAX / 64).astype(np.float32)


@kernel
def _descend(trees: Trees, offsets: Array, attributes: Array, values: Array, row: Array, leaves: Array) -> None:
    nodes, at = trees.nodes, np.uint64
    for token in range(len(leaves)):
        for entry in range(offsets[token], offsets[token + 1]):
            row[at(attributes[entry])] += values[entry]
        for tree in range(leaves.shape[1]):
            node = at(trees.offsets[tree])
            while nodes[node, 0] >= 0:
                node = at(nodes[node, 1 + (row[at(nodes[node, 0])] > trees.thresholds[node])])
            leaves[token, tree] = node
        for entry in range(offsets[token], offsets[token + 1]):
            row[at(attributes[entry])] = 0


@dataclass(frozen=True, eq=False)
class Forest:
    kind: ClassVar[str] = "forest"

    inputs: Inputs
    trees: Trees

    @cached_property
    def names(self) -> Names:
        """Of all nodes."""
        trees = owners(self.trees.offsets)
        nodes = np.arange(len(trees)) - self.trees.offsets[trees]
        return Names.of([f"tree {tree} leaf {node}" for tree, node in zip(trees.tolist(), nodes.tolist(), strict=True)])

    def derive(self, chunk: Chunk, shard: Shard) -> Shard:
        leaves = self.trees.leaves(self.inputs.of(shard), self.inputs.names.size)
        return Shard(
            Batch(chunk.offsets, np.arange(len(leaves) + 1) * leaves.shape[1], leaves.ravel()), self.names
        ).trimmed()

    def parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {}, self.inputs.arrays() | self.trees._asdict()

    @staticmethod
    def restored(settings: dict[str, Any], arrays: dict[str, Array], function: Any) -> "Forest":
        inputs, offsets, nodes = (
            Inputs.restored(arrays),
            arrays["offsets"].astype(np.int64),
            arrays["nodes"].astype(np.int32),
        )
        thresholds, inner = arrays["thresholds"].astype(np.float64), np.flatnonzero(nodes[:, 0] >= 0)
        fits = (
            offsets.ndim == 1
            and offsets[0] == 0
            and nodes.shape == (offsets[-1], 3)
            and thresholds.shape == (len(nodes),)
        )
        descends = (
            (np.diff(offsets) > 0).all()
            and (nodes[inner, 1:] > inner[:, None]).all()
            and (nodes[:, 1:] < len(nodes)).all()
        )
        require(fits and descends and (nodes[:, 0] < inputs.names.size).all(), "its trees are malformed")
        return Forest(inputs, Trees(offsets, nodes, thresholds))
