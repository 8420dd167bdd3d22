"""Graphs whose edges come with each example: forests, and any graph."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.arrays import is_array
from crfkit.features.chunks import as_list, as_sequence, length_of
from crfkit.features.encoder import Encoder
from crfkit.features.shard import Chunk, Shard
from crfkit.features.vocabulary import Vocabulary
from crfkit.features.wiring import NO_PAIRS, Edges, Example, Wiring, loans
from crfkit.formats.graphs import Graph, Tree, checked_edges, checked_parents
from crfkit.runtime.agreement import agreed, first, union
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names

MAX_EDGE_TYPES = 100_000


def _unpacked(given: Any, number: int, kind: Any) -> Any:
    if (
        not isinstance(given, tuple)
        or not 2 <= len(given) <= 4
        or isinstance(given, Tree | Graph) != isinstance(given, kind)
    ):
        raise DataTypeError(
            f"example {number} of X must be a {kind.__name__}, or a tuple of {kind._fields[:2]}, not {given!r:.60}"
        )
    return kind(as_sequence(given[0], number), *given[1:])


def _as_rows(features: Any, number: int) -> Any:
    """A number, or a list of them, for each edge is an array."""
    features = features if is_array(features) else as_list(features, number, "edge_features")
    if type(features) is list and features:
        value = features[-1][0] if isinstance(features[-1], list | tuple) and features[-1] else features[-1]
        with suppress(TypeError, ValueError):
            features = np.array(features, float) if isinstance(value, Real) else features
    return (
        features[:, None] if isinstance(features, np.ndarray) and features.ndim == 1 else as_sequence(features, number)
    )


def _extras(given: Tree | Graph, number: int, count: int, unit: str, kept: Any = None) -> tuple[Any, list[Any] | None]:
    """`kept` are the numbers of the entries that stand for edges, if not all do."""
    features = None if given.edge_features is None else _as_rows(given.edge_features, number)
    types = None if given.edge_types is None else as_list(given.edge_types, number, "edge_types")
    for name, values in (("edge_features", features), ("edge_types", types)):
        if values is not None and length_of(values) != count:
            raise DataError(f"example {number} has {count} {unit} but {length_of(values)} entries in {name}")
    if kept is not None and features is not None:
        rows = features.tocsr() if hasattr(features, "tocsr") else getattr(features, "iloc", features)
        features = [rows[k] for k in kept] if type(rows) is list else rows[kept]
    types = [types[k] for k in kept] if types and kept is not None else types
    if types and not set(map(type, types)) <= {str, int}:
        types = [each.item() if isinstance(each, np.generic) else each for each in types]
        if not set(map(type, types)) <= {str, int}:
            raise DataTypeError(f"example {number}: edge types must be strings or integers")
    return features, types


@dataclass(frozen=True)
class GraphWiring(Wiring):
    """Edges without a type have the type "edge". `edge_input` is the JSON of the edge features' encoder."""

    kind: ClassVar[str] = "graph"

    symmetric: bool = False
    edge_types: Sequence[Any] = ()
    edge_input: dict[str, Any] | None = None

    @property
    def is_symmetric(self) -> bool:
        return bool(self.symmetric)

    @property
    def type_names(self) -> Sequence[Any]:
        return self.edge_types

    def read(self, given: Any, number: int) -> Example:
        graph = _unpacked(given, number, Graph)
        pairs = checked_edges(graph.edges, length_of(graph.nodes), f"example {number}")
        return Example(number, [graph.nodes], pairs, *_extras(graph, number, len(pairs), "edges"))

    def fitted_to(self, examples: Sequence[Example], is_fitted: bool) -> Self:
        types = {each for example in examples for each in example.edge_types or ["edge"] * bool(len(example.pairs))}
        types = {*agreed(list(types), union), *(self.edge_types if is_fitted else ())}
        if len(types) > MAX_EDGE_TYPES:
            raise DataError(f"there are {len(types):,} types of edge; the limit is {MAX_EDGE_TYPES:,}")
        found = next((each for each in examples if each.edge_features is not None and len(each.pairs)), None)
        encoder = found and Encoder.suited_to(found.edge_features, found.number, None)
        if found and encoder and encoder.form == "tokens":
            raise DataTypeError(f"example {found.number}: edge features must be dicts, lists of names or an array")
        edge_types = sorted(types or ["edge"], key=lambda each: (isinstance(each, str), each))
        return replace(
            self,
            edge_types=edge_types,
            edge_input=self.edge_input or agreed(encoder.to_json() if encoder else None, first),
        )

    def _types(self, example: Example, numbers: dict[Any, int]) -> list[int]:
        try:
            return list(map(numbers.__getitem__, example.edge_types or ["edge"] * len(example.pairs)))
        except KeyError as error:
            raise DataError(
                f"example {example.number} has an edge of the type {error}; the model knows {self.edge_types!r:.80}"
            ) from None

    def _own_features(self, examples: Sequence[Example], types: Array) -> Shard | None:
        """Each type of edge gets its own copy of an attribute."""
        examples = [example for example in examples if len(example.pairs)]
        for example in examples:
            if (example.edge_features is None) != (self.edge_input is None):
                raise DataError(
                    f"example {example.number}: give edge_features for all examples, in training and after, or for none"
                )
        if not self.edge_input or not examples:
            return None
        sequences, offsets = (
            [each.edge_features for each in examples],
            offsets_of([len(each.pairs) for each in examples]),
        )
        try:
            batch, names = Encoder.from_json(self.edge_input).encode(
                Chunk(sequences, [each.number for each in examples], offsets)
            )
        except DataError as error:
            raise type(error)(f"in the edge features, {error}") from None
        vocabulary, n_types = Vocabulary(), len(self.edge_types)
        keys = vocabulary.add(names)[batch.attributes].astype(np.int64) * n_types + np.repeat(
            types, np.diff(batch.token_offsets)
        )
        used, attributes = np.unique(keys, return_inverse=True)
        prefixes, pieces = (
            [f"{each} feature:".encode(errors="replace") for each in self.edge_types],
            vocabulary.names.pieces(),
        )
        names = Names.of_pieces([prefixes[key % n_types] + pieces[key // n_types] for key in used.tolist()])
        return Shard(replace(batch, attributes=attributes.astype(np.int32)), names)

    def connect(self, chunk: Chunk) -> Edges:
        examples, numbers = chunk.examples, {name: number for number, name in enumerate(self.edge_types)}
        pairs = np.concatenate([NO_PAIRS, *(example.pairs for example in examples)])
        pairs += np.repeat(chunk.offsets[:-1], [len(example.pairs) for example in examples])[:, None]
        types = np.array([kind for example in examples for kind in self._types(example, numbers)], np.int64)
        lent = [loans(np.arange(len(pairs)), pairs[:, end], 0) for end in range(1 - self.is_symmetric, 2)]
        return Edges(
            pairs, types, np.concatenate(lent), *self._boundaries(pairs, chunk), self._own_features(examples, types)
        )

    def _boundaries(self, pairs: Array, chunk: Chunk) -> tuple[Array, Array]:
        return NO_PAIRS[:, 0], NO_PAIRS[:, 0]


@dataclass(frozen=True)
class TreeWiring(GraphWiring):
    """Edges lead from parent to child. Roots get the start weights, and leaves the end weights."""

    kind: ClassVar[str] = "tree"

    def read(self, given: Any, number: int) -> Example:
        tree = _unpacked(given, number, Tree)
        parents = checked_parents(tree.parents, n := length_of(tree.nodes), f"example {number}")
        children = np.flatnonzero(parents >= 0)
        pairs = np.empty((len(children), 2), np.int64)
        pairs[:, 0], pairs[:, 1] = parents[children], children
        return Example(number, [tree.nodes], pairs, *_extras(tree, number, n, "nodes", children))

    def _boundaries(self, pairs: Array, chunk: Chunk) -> tuple[Array, Array]:
        leaves, roots = (np.flatnonzero(np.bincount(ends, minlength=chunk.offsets[-1]) == 0) for ends in pairs.T)
        return roots, leaves
