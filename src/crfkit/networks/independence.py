"""Separation in directed and undirected graphs, shown by a path where it fails."""

from collections.abc import Collection
from itertools import pairwise

import networkx as nx

from crfkit.networks.names import Name

_START, _END = object(), object()


def _shortest(moves: nx.DiGraph, starts: list[Name], ends: list[Name]) -> list[Name] | None:
    moves.add_nodes_from([_START, _END])
    moves.add_edges_from([*((_START, each) for each in starts), *((each, _END) for each in ends)])
    try:
        return nx.shortest_path(moves, _START, _END)[1:-1]
    except nx.NetworkXNoPath:
        return None


def open_path(graph: nx.Graph, left: list[Name], right: list[Name], given: Collection[Name]) -> list[Name] | None:
    """A shortest path that `given` does not block. What is given is independent of everything."""
    left, right = ([each for each in side if each not in given] for side in (left, right))
    if not graph.is_directed():
        return _shortest(nx.DiGraph(nx.restricted_view(graph, given, [])), left, right)
    opens_collider = {each for layer in nx.bfs_layers(graph.reverse(copy=False), list(given)) for each in layer}
    # A path reaches (node, True) along an arrow, and (node, False) against one.
    moves = nx.DiGraph()
    for parent, child in graph.edges:
        if parent not in given:
            moves.add_edges_from(((parent, along), (child, True)) for along in (True, False))
        if child not in given:
            moves.add_edge((child, False), (parent, False))
        if child in opens_collider:
            moves.add_edge((child, True), (parent, False))
    ends = [(each, along) for each in right for along in (True, False)]
    path = _shortest(moves, [(each, False) for each in left], ends)
    return path and [node for node, _ in path]


def spell_path(graph: nx.Graph, path: list[Name]) -> str:
    """As in "a -> b <- c"."""
    arrows = ("--" if not graph.is_directed() else "->" if graph.has_edge(*pair) else "<-" for pair in pairwise(path))
    return " ".join([str(path[0]), *(f"{arrow} {node}" for arrow, node in zip(arrows, path[1:], strict=True))])
