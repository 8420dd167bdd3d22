"""Wapiti's models: patterns, labels and attributes as counted strings, then index=weight lines."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from crfkit.formats.foreign import ForeignModel, from_blocks, require
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names

_MEMM = b"1"


def _heading(lines: Iterator[bytes], pattern: bytes) -> re.Match[bytes]:
    if not (match := re.fullmatch(pattern, next(lines, b""))):
        raise ValueError("a section's heading is missing")
    return match


def _strings(lines: Iterator[bytes], count: int) -> list[bytes]:
    """Each line is length:text, with a comma after."""
    rows = [line.partition(b":") for line in islice(lines, count)]
    require(
        len(rows) == count and all(int(size) + 1 == len(text) for size, _, text in rows), "a list of names is cut short"
    )
    return [text[:-1] for _, _, text in rows]


def read_wapiti_model(content: bytes) -> ForeignModel:
    lines = iter(content.splitlines())
    kind, n_weights = _heading(lines, rb"#mdl#(?:(\d)#)?(\d+)").groups()
    require(kind != _MEMM, "it is a MEMM, and only Wapiti's CRF and maxent models can be read")
    n_patterns, adds_prefix = _heading(lines, rb"#rdr#(\d+)/\d+(?:/(\d))?").groups()
    template = b"\n".join(_strings(lines, int(n_patterns))).decode(errors="surrogateescape")
    labels, attributes = (_strings(lines, int(_heading(lines, rb"#qrk#(\d+)")[1])) for _ in range(2))
    rows = [line.decode().partition("=") for line in islice(lines, int(n_weights))]
    require(len(rows) == int(n_weights) and content.endswith(b"\n"), "it is truncated")
    indexes = np.array([int(index) for index, _, _ in rows], np.int64)
    weights = np.array([float.fromhex(text) if "x" in text else float(text) for _, _, text in rows])

    names, n = Names.of_pieces(attributes), len(labels)
    has_nodes, has_edges = ~names.start_with("b"), ~names.start_with("u")
    nodes, edges = from_blocks(
        n, offsets_of(n * has_nodes + n * n * has_edges)[:-1], has_nodes, has_edges, indexes, weights
    )
    if adds_prefix == b"1":
        require(not template, "it has both patterns and --me, which cannot be read")
        names = Names.of_pieces([name[1:] for name in attributes])
    return ForeignModel("Wapiti", [label.decode() for label in labels], names, nodes, edges, template=template or None)
