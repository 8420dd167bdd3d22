"""What to call a weight's feature in front of a person."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from crfkit.features.forest import Forest
from crfkit.models.base import Model

_LEAF = re.compile(r"tree (\d+) leaf (\d+)")


def label_name(label: Any) -> str:
    """A factorial model's weights know a label as (column, label)."""
    return f"{label[1]} (column {label[0] + 1})" if isinstance(label, tuple) else str(label)


def _tests_before(forest: Forest, tree: int, leaf: int) -> list[str]:
    first, node = int(forest.trees.offsets[tree]), int(forest.trees.offsets[tree]) + leaf
    path = []
    # A parent comes before its children.
    for parent, (tested, *children) in reversed(list(enumerate(forest.trees.nodes[first:node].tolist(), first))):
        if tested >= 0 and node in children:
            path.append((tested, "≤>"[children.index(node)], forest.trees.thresholds[parent]))
            node = parent
    names = forest.inputs.names.select(np.array([step[0] for step in path], np.int64)).strings()
    return [f"{name} {sign} {threshold:.3g}" for name, (_, sign, threshold) in zip(names, path, strict=True)][::-1]


def attribute_name(model: Model, attribute: str) -> str:
    """The leaf of a boosted tree goes by the tests that lead to it."""
    forest = next((each for each in model.encoder.derivations if isinstance(each, Forest)), None)
    if not (forest and (leaf := _LEAF.fullmatch(attribute)) and int(leaf[1]) < len(forest.trees.offsets) - 1):
        return attribute
    return " & ".join(_tests_before(forest, int(leaf[1]), int(leaf[2]))) or "(any token)"


def feature_name(model: Model, headings: Sequence[str], key: Sequence[Any]) -> str:
    """What a weight's key says about the input, which is nothing for a transition."""
    parts = dict(zip(headings, key, strict=True))
    words = [attribute_name(model, parts["attribute"])] if "attribute" in parts else []
    words += [f"(length {parts['length']})"] if "length" in parts else []
    words += [f"({parts['token']} token)"] if parts.get("token", "any") != "any" else []
    words += [f"({parts['edge']})"] if words and "edge" in parts else []
    return " ".join(words)
