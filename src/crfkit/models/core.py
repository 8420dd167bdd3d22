"""What a fitted CRF is: its labels, its weights, and how it reads examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.chunks import CHUNK_TOKENS, chunks_of, each_sequence, numbered_sequences
from crfkit.features.dataset import Label, check_labels, labels_for
from crfkit.features.encoder import Encoder
from crfkit.features.observer import as_column
from crfkit.features.shard import Chunk, Shard
from crfkit.features.sorted_names import SortedNames
from crfkit.features.vocabulary import Vocabulary
from crfkit.formats.model_file import write_model_file
from crfkit.formats.selection import Selection
from crfkit.formats.text import FilePath
from crfkit.labels.spans import TagSet, span_reading
from crfkit.models import answers
from crfkit.models.weights import Axis, named_weights
from crfkit.runtime.jit import Array, is_compiled
from crfkit.runtime.names import Names

# For each label column, something for each sequence of a chunk.
Columns = list[list[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class ModelCore:
    """It never changes, so threads and forked processes can share it. Queries run in float64."""

    labels: tuple[Any, ...]
    encoder: Encoder
    attribute_names: Names
    layout: Any
    weights: Array
    span_scheme: Any = None
    # Plain JSON on where the model came from: its training, and the columns of its file.
    info: dict[str, Any] = field(default_factory=dict)
    n_jobs: int | None = None
    # Rows of weights that vote on each prediction. Their mean, `weights`, answers the other queries.
    voters: Array | None = field(default=None, kw_only=True)

    # What each table of the layout is called in public.
    TABLE_NAMES: ClassVar[tuple[str, ...]] = ("state_features", "edge_features", "transitions")
    # If not, every row of the transitions is the same.
    LINKS_LABELS: ClassVar[bool] = True

    @property
    def kind(self) -> str:
        raise NotImplementedError

    @property
    def function(self) -> Any:
        """The user's own, which no model file can hold."""
        return self.encoder.functions

    def bind(self, chunk: Chunk, dtype: Any = np.float64) -> Any:
        return self.layout.bind(self.encode(chunk), dtype)

    def axes(self, table: int) -> list[Axis]:
        """What the weights of a table belong to."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """Plain JSON, from which `restored` makes what the other fields do not say."""
        raise NotImplementedError

    @classmethod
    def restored(cls, kind: str, labels: Any, scheme: Any, settings: dict[str, Any], function: Any) -> dict[str, Any]:
        """The fields of this class, with a layout that has no weights yet. Nothing that it is given is trusted."""
        raise NotImplementedError

    @property
    def classes_(self) -> list[Any]:
        return list(self.labels)

    @cached_property
    def state_features_(self) -> dict[Any, float]:
        """{(attribute, label): weight}. `crfkit inspect` names the parts of other models' keys."""
        return self.weights_of("state_features")

    @cached_property
    def edge_features_(self) -> dict[Any, float]:
        """{(attribute, previous label, label): weight}"""
        return self.weights_of("edge_features")

    @cached_property
    def transition_features_(self) -> dict[Any, float]:
        """{(previous label, label): weight}, with None for the start and the end of the sequence."""
        return self.weights_of("transitions")

    def weights_of(self, table: str, top: int | None = None, label: Any = None) -> dict[Any, float]:
        """One of TABLE_NAMES: all of its weights, or the `top` strongest, perhaps of one label."""
        index = self.TABLE_NAMES.index(table)
        return named_weights(self.axes(index), self.layout.split(self.weights)[index], top, label)

    def file_columns(self) -> Selection | None:
        """The columns of the file that it was trained on. Trained from Python, it takes the labels to come last."""
        n, n_labels = self.encoder.n_columns, len(self.label_columns)
        if "file" in self.info:
            return Selection.from_json(self.info["file"], n)
        if names := self.encoder.column_names:
            return Selection(False, n + 1, tuple(range(n)), n, (*names, "label"))
        if self.encoder.form != "tokens":
            return None
        width = None if self.encoder.ignores_extra_columns else n + n_labels
        return Selection(False, width, tuple(range(n)), n, more_labels=tuple(range(n + 1, n + n_labels)))

    def without_zeros(self) -> Self:
        """Less the weights that are zero, and the attributes that this leaves with none."""
        kept, names = (self.weights != 0) | (self.voters is not None and self.voters.any(axis=0)), self.attribute_names
        layout, used = self.layout.keeping(kept, names.size)
        names = names.select(used) if len(used) < names.size else names
        voters = None if self.voters is None else self.voters.compress(kept, axis=1)
        return replace(self, attribute_names=names, layout=layout, weights=self.weights[kept], voters=voters)

    def save(self, path: FilePath) -> None:
        """Write the model in one step: on any failure, a file that was at `path` stays as it was."""
        from crfkit.models.storage import to_parts

        write_model_file(path, to_parts(self.without_zeros()))

    def __reduce__(self) -> tuple[Any, ...]:
        from crfkit.models.storage import from_parts, to_parts

        return from_parts, (*to_parts(self), self.n_jobs, self.function)

    def __repr__(self) -> str:
        return f"<{self.kind} model: {sum(map(len, self.label_columns))} labels, {len(self.weights):,} weights>"

    @property
    def label_columns(self) -> Sequence[Sequence[Label]]:
        return [self.labels]

    @cached_property
    def tag_sets(self) -> list[TagSet]:
        return list(map(span_reading, self.label_columns))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.attribute_names)

    @cached_property
    def padded_weights(self) -> Array:
        return self.layout.padded(self.weights, np.float64)

    @cached_property
    def weight_index(self) -> tuple[Array, Array, list[list[Axis]]]:
        """The weights in the order of their slots, those slots, and the axes of each table."""
        order = np.argsort(slots := self.layout.slots)
        return order, slots[order], list(map(self.axes, range(len(self.TABLE_NAMES))))

    @cached_property
    def _sorted_names(self) -> SortedNames:
        return SortedNames(self.attribute_names)

    def number_names(self, names: Names) -> Array:
        return (self.vocabulary if is_compiled() else self._sorted_names).find(names)

    @cached_property
    def token_reader(self) -> Any:
        return self.encoder.reader_for(self.attribute_names)

    def encode(self, chunk: Chunk) -> Batch:
        quick = is_compiled() and self.token_reader and self.token_reader.batch_of(chunk)
        return quick or self.batch_of(self.encoder.encode(chunk))

    def batch_of(self, shard: Shard) -> Batch:
        return shard.batch.renumbered(self.number_names(shard.names))

    def chunks(self, X: Any, size: int = CHUNK_TOKENS) -> Iterable[Chunk]:
        return chunks_of(
            numbered_sequences(map(as_column, each_sequence(X, "X")) if self.encoder.observer else X), size
        )

    def read_labels(self, chunk: Chunk, y: Any) -> Columns:
        """The given labels of a chunk, checked. `y` has those of all examples."""
        return [
            [
                labels_for(tokens, y[number], number)
                for tokens, number in zip(chunk.sequences, chunk.numbers, strict=True)
            ]
        ]

    def spell(self, chunk: Chunk, states: Array) -> Columns:
        return answers.spelt(self, chunk, states)

    def states_of(self, chunk: Chunk, columns: Columns) -> Array:
        """The reverse of `spell`, with -1 for what the model cannot give."""
        return self.ids_of(chunk, columns)

    def ids_of(self, chunk: Chunk, columns: Columns) -> Array:
        states = np.empty((chunk.offsets[-1], len(columns)), np.int32)
        for k, (known, rows) in enumerate(zip(self.label_columns, columns, strict=True)):
            for row, number in zip(rows, chunk.numbers, strict=True):
                check_labels(row, number, type(known[0]))
            numbers = {label: number for number, label in enumerate(known)}
            states[:, k] = [numbers.get(label, -1) for label in chain.from_iterable(rows)]
        return states.ravel()

    def present(self, chunk: Chunk, columns: Columns) -> list[Any]:
        """Something for each token, in the shape of the examples."""
        return columns[0]

    def present_labels(self, chunk: Chunk, columns: Columns) -> list[Any]:
        return self.present(chunk, columns)
