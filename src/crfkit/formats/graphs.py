"""The input of the models whose examples bring their own edges."""

from collections.abc import Mapping, Sequence, Set
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.runtime.jit import Array


class Tree(NamedTuple):
    """A forest. `nodes` is a sequence in any form that a chain takes, and a root's parent is -1.

    `edge_features` and `edge_types` have an entry for each node, about the edge from its parent.
    """

    nodes: Any
    parents: Any
    edge_features: Any = None
    edge_types: Any = None


class Graph(NamedTuple):
    """`nodes` is a sequence in any form that a chain takes, and `edges` has pairs of their numbers.

    `edge_features` has a dict or a row of numbers for each edge. Edges of one type share their weights.
    """

    nodes: Any
    edges: Any
    edge_features: Any = None
    edge_types: Any = None

    @staticmethod
    def grid(pixels: Any) -> "Graph":
        """An array of (rows, columns) or (rows, columns, features), row by row, with edges "right" and "down"."""
        pixels = np.asarray(pixels)
        if pixels.ndim not in (2, 3):
            raise ValueError(f"a grid has the shape (rows, columns) or (rows, columns, features), not {pixels.shape}")
        numbers = np.arange(pixels.shape[0] * pixels.shape[1]).reshape(pixels.shape[:2])
        right, down = (
            np.c_[numbers[:, :-1].ravel(), numbers[:, 1:].ravel()],
            np.c_[numbers[:-1].ravel(), numbers[1:].ravel()],
        )
        types = ["right"] * len(right) + ["down"] * len(down)
        return Graph(pixels.reshape(numbers.size, -1), np.concatenate([right, down]), None, types)

    @staticmethod
    def multilabel(features: Any, n_labels: int) -> "Graph":
        """A node for each label, with its own weights for the `features`, and its own type of edge to each other."""
        from scipy import sparse

        if isinstance(features, Mapping | Set) or (
            isinstance(features, list) and features and isinstance(features[0], str)
        ):
            nodes = [{f"label {k}": features} for k in range(n_labels)]
        else:
            row = features.reshape(1, -1) if sparse.issparse(features) else np.reshape(features, (1, -1))
            nodes = sparse.kron(sparse.eye_array(n_labels), sparse.coo_array(row), "csr")
        pairs = np.transpose(np.triu_indices(n_labels, 1))
        return Graph(nodes, pairs, None, [f"{left}-{right}" for left, right in pairs.tolist()])


def _integers(given: Any, shape: tuple[int, ...], demand: str) -> Array:
    """An array of any number of rows of that shape."""
    try:
        array = np.asarray(given if isinstance(given, np.ndarray) else list(given))
    except (TypeError, ValueError):
        raise DataTypeError(demand) from None
    if array.size and (array.dtype.kind not in "iu" or array.ndim == 0 or array.shape[1:] != shape):
        raise DataTypeError(demand)
    return array.astype(np.int64).reshape(-1, *shape)


def checked_edges(edges: Any, n_nodes: int, place: str) -> Array:
    pairs = _integers(edges, (2,), f"{place}: edges must be a list of pairs of integers")
    if len(pairs) and (pairs.min() < 0 or pairs.max() >= n_nodes or (pairs[:, 0] == pairs[:, 1]).any()):
        is_outside: Any = ((pairs < 0) | (pairs >= n_nodes)).any(axis=1)
        edge = np.flatnonzero(is_outside | (pairs[:, 0] == pairs[:, 1]))[0]
        fault = (
            f"is out of range: the nodes run from 0 to {n_nodes - 1}" if is_outside[edge] else "joins a node to itself"
        )
        raise DataError(f"{place}, edge {edge}: {tuple(pairs[edge].tolist())} {fault}")
    return pairs


def checked_parents(given: Any, n_nodes: int, place: str, first: int = 0) -> Array:
    """The nodes are numbered from `first`, and a root's parent is the number before. The result counts from 0."""
    array = _integers(given, (), f"{place}: parents must be a list of integers, with {first - 1} for a root") - first
    if len(array) != n_nodes:
        raise DataError(f"{place} has {n_nodes} nodes but {len(array)} parents")
    parents, reached_from = array.tolist(), [-1] * n_nodes
    for start in range(n_nodes):
        node = start
        while node >= 0 and reached_from[node] < 0:
            if not -1 <= parents[node] < n_nodes:
                raise DataError(
                    f"{place}, node {node + first}: the parent {parents[node] + first} is out of range; "
                    f"nodes run from {first} to {n_nodes - 1 + first}, and a root has {first - 1}"
                )
            reached_from[node], node = start, parents[node]
        if node >= 0 and reached_from[node] == start:
            raise DataError(f"{place} is not a forest: node {node + first} is its own ancestor, in a cycle")
    return array


LINK_KEYS = ("parents", "heads", "edges", "edge_features", "edge_types")


class Links(NamedTuple):
    """What a file says about one sequence's edges, under LINK_KEYS. Heads count from 1, as in CoNLL-U."""

    place: str
    given: dict[str, Any]


def _as_tree(tokens: list[Any], links: Links | None) -> Tree:
    if not tokens:
        return Tree([], [])
    if not links or not {"parents", "heads"} & links.given.keys():
        where = links.place if links else "the data"
        raise DataError(f'{where} has no tree: that needs CoNLL-U, or JSON with "parents" or "heads"')
    given, first = links.given, int("parents" not in links.given)
    parents = given["heads" if first else "parents"]
    if isinstance(parents, list):
        parents = [
            int(each) if isinstance(each, str) and each.isdecimal() and len(each) < 19 else each for each in parents
        ]
    return Tree(
        tokens,
        checked_parents(parents, len(tokens), links.place, first),
        given.get("edge_features"),
        given.get("edge_types"),
    )


def _as_graph(tokens: list[Any], links: Links | None) -> Graph:
    if not tokens:
        return Graph([], [])
    if not links or "edges" not in links.given:
        raise DataError(f'{links.place if links else "the data"} has no graph: that needs JSON with "edges"')
    given = links.given
    return Graph(
        tokens,
        checked_edges(given["edges"], len(tokens), links.place),
        given.get("edge_features"),
        given.get("edge_types"),
    )


def inputs_for(
    kind: str, sequences: list[Any], links: list[Links | None], document_starts: Sequence[int] = (0,)
) -> list[Any]:
    """A file's sequences as the examples of that kind of model."""
    if kind == "skip-chain":
        return [sequences[start:end] for start, end in pairwise([*document_starts, len(sequences)])]
    build = {"tree": _as_tree, "graph": _as_graph}.get(kind)
    return list(map(build, sequences, links)) if build else sequences
