"""A fitted CRF on a tree, a skip chain, a factorial chain or any graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.chain_wirings import FactorialWiring, SkipWiring
from crfkit.features.chunks import CHUNK_TOKENS, as_list, length_of
from crfkit.features.dataset import Label, labels_for
from crfkit.features.given_wirings import GraphWiring, TreeWiring
from crfkit.features.graph_batch import GraphBatch, graph_batch
from crfkit.features.shard import Chunk
from crfkit.features.wiring import Wiring, example_offsets
from crfkit.formats.foreign import require
from crfkit.models.base import Model
from crfkit.models.chain import checked_links
from crfkit.models.constraints import Constraints
from crfkit.models.core import Columns
from crfkit.models.graph_solver import GraphSolver
from crfkit.models.solver import Solver
from crfkit.models.weights import Axis, label_axes
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import offsets_of
from crfkit.structures.graph import Pairwise, PairwiseWork
from crfkit.structures.graph_layout import GraphLayout
from crfkit.structures.graph_plans import INFERENCE
from crfkit.structures.protocol import infer, load_weights, score

_WIRINGS = {wiring.kind: wiring for wiring in (TreeWiring, SkipWiring, FactorialWiring, GraphWiring)}


class InferenceStatus(NamedTuple):
    exact: bool
    converged: bool


@kernel
def _note_convergence(model: Pairwise, work: PairwiseWork, weights: Array, converged: Array) -> None:
    load_weights(model, work, weights, True)
    for example in range(len(converged)):
        if not converged[example]:
            score(model, work, weights, example)
            infer(model, work, weights, example)
            converged[example] = work.graph.status[1]


def label_columns(wiring: Wiring, chunk: Chunk, y: Any) -> Columns:
    """The given labels of a chunk, checked to have its shape."""
    rows: list[list[Any]] = []
    for example in chunk.examples:
        parts = as_list(y[example.number], example.number, "y") if example.is_nested else [y[example.number]]
        if len(parts) != len(example.sequences):
            raise DataError(
                f"document {example.number} has {len(example.sequences)} sentences but {len(parts)} lists of labels"
            )
        for sentence, (tokens, labels) in enumerate(zip(example.sequences, parts, strict=True)):
            if isinstance(labels, np.ndarray) and wiring.kind == "graph":
                labels = labels.ravel()
            labels = as_list(labels, example.number, "y")
            if example.is_nested and len(labels) != length_of(tokens):
                raise DataError(
                    f"document {example.number}, sentence {sentence} has {length_of(tokens)} tokens "
                    f"but {len(labels)} labels"
                )
            if wiring.kind == "skip-chain" and labels and isinstance(labels[0], list):
                raise DataTypeError(f"document {example.number} has labels by sentence, so its sentences must be lists")
            rows.append(labels_for(tokens, labels, chunk.numbers[len(rows)]))
    if wiring.n_columns == 1:
        return [rows]
    for number, row in zip(chunk.numbers, rows, strict=True):
        for position, labels in enumerate(row):
            row[position] = labels = (None,) * wiring.n_columns if labels is None else labels
            if not isinstance(labels, tuple | list) or len(labels) != wiring.n_columns:
                raise DataTypeError(
                    f"sequence {number}, position {position}: {labels!r:.40} is not {wiring.n_columns} labels"
                )
    return [[[labels[k] for labels in row] for row in rows] for k in range(wiring.n_columns)]


@dataclass(frozen=True, eq=False, repr=False)
class GraphModel(Model):
    """With several label columns, `labels` and `span_scheme` have an entry for each."""

    @property
    def kind(self) -> str:
        return self.layout.wiring.kind

    @property
    def function(self) -> Any:
        return getattr(self.layout.wiring, "function", None)

    @property
    def label_columns(self) -> Sequence[Sequence[Label]]:
        return self.labels if self.layout.wiring.n_columns > 1 else [self.labels]

    @property
    def classes_(self) -> list[Any]:
        return list(map(list, self.labels)) if self.layout.wiring.n_columns > 1 else list(self.labels)

    def inference_status(self, X: Any) -> list[InferenceStatus]:
        """For each example, whether its answers are exact, and whether its marginals converged."""

        def answer(structure: Pairwise, chunk: Chunk) -> list[InferenceStatus]:
            exact, converged = structure.exact_examples, structure.exact_examples
            _note_convergence(structure, structure.workspace(0, len(exact)), self.padded_weights, converged)
            return list(map(InferenceStatus, exact.tolist(), converged.tolist()))

        return self._ask(answer, X)

    def chunks(self, X: Any, size: int = CHUNK_TOKENS) -> Iterable[Chunk]:
        return self.layout.wiring.chunks(X, size)

    def graph_batch(self, chunk: Chunk) -> GraphBatch:
        wiring, tokens = self.layout.wiring, self.batch_of(self.encoder.encode(chunk))
        edges = wiring.connect(chunk)
        own = edges.own and self.batch_of(edges.own)
        return graph_batch(tokens, example_offsets(chunk), wiring.n_columns, edges, own, self.layout.lent)

    def bind(self, chunk: Chunk, dtype: Any = np.float64) -> Any:
        return self.layout.bind(self.graph_batch(chunk), dtype)

    def solver(self, structure: Any, chunk: Chunk, constraints: Constraints | None) -> Solver:
        return GraphSolver(self, structure, chunk, constraints or Constraints())

    def axes(self, table: int) -> list[Axis]:
        wiring, support, n, columns = (
            self.layout.wiring,
            self.layout.tables[table],
            self.layout.n_labels,
            self.label_columns,
        )
        labels = [(k, label) for k, each in enumerate(columns) for label in each] if len(columns) > 1 else self.labels
        starts, (first, second) = offsets_of(self.layout.label_counts), np.divmod(support.states, n)
        if table == 0:
            attributes, column = np.divmod(support.attributes, len(columns))
            return [Axis("attribute", self.attribute_names, attributes), Axis("label", labels, starts[column] + second)]
        if table == 1:
            attributes, slots = np.divmod(support.attributes, len(wiring.slot_names))
            start = starts[slots % len(columns)]
            keys = Axis("attribute", self.attribute_names, attributes), Axis("edge", wiring.slot_names, slots)
            return [*keys, *label_axes(labels, start + first, start + second)]
        n_types, none = len(wiring.type_names), len(labels)
        kinds, (column, is_end) = (
            np.minimum(support.attributes // n, n_types),
            np.divmod(support.attributes - n_types * n, 2),
        )
        ends = np.append(wiring.type_columns, [[0, 0]], axis=0)[kinds]
        label = starts[column.clip(0)] + second
        sources = np.where(kinds < n_types, starts[ends[:, 0]] + support.attributes % n, np.where(is_end, label, none))
        targets = np.where(kinds < n_types, starts[ends[:, 1]] + second, np.where(is_end, none, label))
        return [Axis("edge", (*wiring.type_names, None), kinds), *label_axes(labels, sources, targets)]

    def settings(self) -> dict[str, Any]:
        return {"inference": self.layout.inference, "wiring": self.layout.wiring.to_json()}

    @classmethod
    def restored(cls, kind: str, labels: Any, scheme: Any, settings: dict[str, Any], function: Any) -> dict[str, Any]:
        blank = _WIRINGS[kind]()
        given = {name: settings["wiring"][name] for name in blank.to_json()}
        wiring = _WIRINGS[kind](**given, **({"function": function} if function else {}))
        fits = all(
            type(value) is type(given[name]) for name, value in blank.to_json().items() if isinstance(value, int | str)
        )
        require(
            fits and settings["inference"] in INFERENCE and getattr(wiring, "max_skips", 0) >= 0,
            "its settings are malformed",
        )
        is_factorial = isinstance(wiring, FactorialWiring)
        require(not is_factorial or 2 <= wiring.n_columns == len(labels), "its label columns are malformed")
        require(0 < len(set(wiring.type_names)) == len(wiring.type_names), "its edge types are malformed")
        columns, schemes = (tuple(map(tuple, labels)), scheme) if is_factorial else ([labels], [scheme])
        allowed = [checked_links(*pair) for pair in zip(columns, schemes, strict=True)]
        layout = GraphLayout.without_weights(wiring, settings["inference"], allowed)
        return {"layout": layout, "labels": columns if is_factorial else labels}

    def read_labels(self, chunk: Chunk, y: Any) -> Columns:
        return label_columns(self.layout.wiring, chunk, y)

    def present(self, chunk: Chunk, columns: Columns) -> list[Any]:
        rows = iter(
            columns[0] if len(columns) == 1 else [list(zip(*each, strict=True)) for each in zip(*columns, strict=True)]
        )
        return [[next(rows) for _ in each.sequences] if each.is_nested else next(rows) for each in chunk.examples]
