"""A fitted linear-chain CRF."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.chunks import chunks_of, numbered_sequences
from crfkit.features.dataset import Label, check_labels, labelled_sequences
from crfkit.features.encoder import Encoder
from crfkit.features.shard import Chunk
from crfkit.features.vocabulary import Vocabulary
from crfkit.formats.model_file import write_model_file
from crfkit.formats.selection import Selection
from crfkit.formats.text import FilePath
from crfkit.formats.tokenizer import token_offsets
from crfkit.labels.spans import TagSet, span_reading
from crfkit.metrics.evaluation import evaluate
from crfkit.models import queries
from crfkit.models.spans import Span, in_characters, spans_of
from crfkit.models.weights import edge_weights, link_weights, node_weights
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array, is_compiled
from crfkit.runtime.names import Names
from crfkit.structures.chain import Chain, ChainLayout
from crfkit.structures.support import Support

if TYPE_CHECKING:
    from crfkit.models.short_calls import ShortCalls

R = TypeVar("R")


def _cut(flat: list[R], offsets: Array) -> list[list[R]]:
    return [flat[start:end] for start, end in pairwise(offsets.tolist())]


@dataclass(frozen=True, eq=False, repr=False)
class ChainModel:
    """It never changes, so threads and forked processes can share it. Queries run in float64."""

    labels: tuple[Label, ...]
    encoder: Encoder
    attribute_names: Names
    layout: ChainLayout
    weights: Array
    span_scheme: str | None = None
    # Plain JSON on where the model came from: its training, and the columns of its file.
    info: dict[str, Any] = field(default_factory=dict)
    n_jobs: int | None = None

    @property
    def classes_(self) -> list[Label]:
        return list(self.labels)

    def predict(self, X: Any) -> list[list[Label]]:
        """The most probable labelling of each sequence."""
        if type(X) is list and len(X) == 1 and (short := self.short_calls()) and (ids := short.tag(X[0])):
            return [[self.labels[label] for label in ids]]
        labels = np.array(self.labels, object)

        def answer(chain: Chain, chunk: Chunk) -> list[list[Label]]:
            return _cut(labels.take(queries.best_labels(chain, self.padded_weights)).tolist(), chunk.offsets)

        return self._ask(answer, numbered_sequences(X))

    def predict_marginals(self, X: Any) -> list[list[dict[Label, float]]]:
        """For each token, the probability of each label."""

        def answer(chain: Chain, chunk: Chunk) -> list[list[dict[Label, float]]]:
            rows = queries.marginals(chain, self.padded_weights, len(self.labels)).tolist()
            return _cut([dict(zip(self.labels, row, strict=True)) for row in rows], chunk.offsets)

        return self._ask(answer, numbered_sequences(X))

    def predict_spans(self, X: Any) -> list[list[Span]]:
        """The spans of each best labelling, in tokens. Without span tags, a span is a run of one label."""

        def answer(chain: Chain, chunk: Chunk) -> list[list[Span]]:
            return spans_of(chain, self.padded_weights, queries.best_labels(chain, self.padded_weights), self.tags)

        return self._ask(answer, numbered_sequences(X))

    def tag_text(self, text: str) -> list[Span]:
        """The spans in a text, which is one sequence, in characters."""
        if not isinstance(text, str):
            raise DataTypeError(f"tag_text takes one string, not {type(text).__name__}")
        offsets = token_offsets(text, self.text_tokenizer())
        return in_characters(self.predict_spans([[text[start:end] for start, end in offsets]])[0], offsets)

    def text_tokenizer(self) -> str:
        if self.encoder.form != "tokens" or self.encoder.n_columns != 1:
            needs = (
                f"{self.encoder.n_columns} columns per token" if self.encoder.form == "tokens" else "dicts or arrays"
            )
            raise DataError(f"plain text gives only words, and this model was trained on {needs}")
        return self.encoder.tokenizer or "words"

    def log_partition(self, X: Any) -> list[float]:
        """For each sequence, the log of the sum of exp(score) over its allowed labellings."""
        return self._ask(
            lambda chain, _: queries.log_partitions(chain, self.padded_weights).tolist(), numbered_sequences(X)
        )

    def log_probability(self, X: Any, y: Any) -> list[float]:
        """log p(y | x) for each sequence: -inf if the model lacks one of its labels, or forbids their order."""
        numbers = {label: number for number, label in enumerate(self.labels)}
        given: dict[int, list[int]] = {}

        def sequences() -> Iterator[tuple[int, Any]]:
            for number, tokens, labels in labelled_sequences(X, y):
                check_labels(labels, number, type(self.labels[0]))
                given[number] = [numbers.get(label, -1) for label in labels]
                yield number, tokens

        def answer(chain: Chain, chunk: Chunk) -> list[float]:
            ids = [given.pop(number) for number in chunk.numbers]
            flat = np.array([max(label, 0) for row in ids for label in row], np.int32)
            found = queries.log_probabilities(chain, self.padded_weights, flat).tolist()
            return [-np.inf if -1 in row else value for row, value in zip(ids, found, strict=True)]

        return self._ask(answer, sequences())

    def score(self, X: Any, y: Any) -> float:
        """Token accuracy."""
        checked = list(labelled_sequences(X, y))
        return evaluate([labels for _, _, labels in checked], self.predict(tokens for _, tokens, _ in checked)).accuracy

    @cached_property
    def state_features_(self) -> dict[tuple[str, Label], float]:
        """{(attribute, label): weight}"""
        return node_weights(self)

    @cached_property
    def edge_features_(self) -> dict[tuple[str, Label, Label], float]:
        """{(attribute, previous label, label): weight}"""
        return edge_weights(self)

    @cached_property
    def transition_features_(self) -> dict[tuple[Label | None, Label | None], float]:
        """{(previous label, label): weight}, with None for the start and the end of the sequence."""
        return link_weights(self)

    def file_columns(self) -> Selection | None:
        """The columns of the file that it was trained on. Trained from Python, it takes the label to come last."""
        n = self.encoder.n_columns
        if self.encoder.form != "tokens":
            return None
        if "file" in self.info:
            return Selection.from_json(self.info["file"], n)
        return Selection(False, None if self.encoder.ignores_extra_columns else n + 1, tuple(range(n)), n)

    def without_zeros(self) -> "ChainModel":
        """Less the weights that are zero, and the attributes that this leaves with none."""
        kept, layout, names = self.weights != 0, self.layout, self.attribute_names
        nodes, edges, links = map(Support.keep_pairs, layout.tables, layout.split(kept))
        used = np.flatnonzero(nodes.lengths + edges.lengths)
        if len(used) < names.size:
            nodes, edges, names = nodes.select(used)[0], edges.select(used)[0], names.select(used)
        layout = replace(layout, nodes=nodes, edges=edges, links=links)
        return replace(self, attribute_names=names, layout=layout, weights=self.weights[kept])

    def save(self, path: FilePath) -> None:
        """Write the model in one step: on any failure, a file that was at `path` stays as it was."""
        from crfkit.models.storage import to_parts

        write_model_file(path, to_parts(self.without_zeros()))

    def __reduce__(self) -> tuple[Any, ...]:
        from crfkit.models.storage import from_parts, to_parts

        return from_parts, (*to_parts(self), self.n_jobs)

    def __repr__(self) -> str:
        return f"<ChainModel: {len(self.labels)} labels, {len(self.weights):,} weights>"

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.attribute_names)

    @cached_property
    def padded_weights(self) -> Array:
        return self.layout.padded(self.weights, np.float64)

    @cached_property
    def tags(self) -> TagSet:
        return span_reading(self.labels)

    @cached_property
    def _per_thread(self) -> threading.local:
        return threading.local()

    @cached_property
    def has_short_calls(self) -> bool:
        return self.encoder.form == "items" and not self.layout.edges.size

    def short_calls(self) -> "ShortCalls | None":
        """This thread's fast path, if the model has one."""
        if not (self.has_short_calls and is_compiled()):
            return None
        if not hasattr(self._per_thread, "short_calls"):
            self._per_thread.short_calls = self.new_short_calls()
        return self._per_thread.short_calls

    def new_short_calls(self) -> "ShortCalls":
        from crfkit.models.short_calls import ShortCalls

        return ShortCalls(self.layout, self.vocabulary, self.padded_weights)

    @cached_property
    def _attribute_numbers(self) -> dict[bytes, int]:
        """Uncompiled, a dict is far quicker than `vocabulary`."""
        return {name: number for number, name in enumerate(self.attribute_names.pieces())}

    def bind(self, chunk: Chunk) -> Chain:
        shard = self.encoder.encode(chunk)
        if is_compiled():
            ids = self.vocabulary.find(shard.names)
        else:
            ids = np.array([self._attribute_numbers.get(name, -1) for name in shard.names.pieces()], np.int32)
        return self.layout.bind(shard.batch.renumbered(ids), np.float64)

    def _ask(self, answer: Callable[[Chain, Chunk], list[R]], sequences: Iterable[tuple[int, Any]]) -> list[R]:
        with Threads(self.n_jobs) as threads:
            parts = threads.stream(lambda chunk: answer(self.bind(chunk), chunk), chunks_of(sequences))
            return [each for part in parts for each in part]


def model_of(fitted: Any) -> ChainModel:
    """A model itself, or that of an estimator."""
    if not isinstance(model := getattr(fitted, "model_", fitted), ChainModel):
        raise TypeError(f"a fitted chain model is needed, not {fitted!r:.60}")
    return model
