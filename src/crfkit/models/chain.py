"""A fitted linear-chain CRF."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from crfkit.errors import DataError
from crfkit.features.chunks import chunks_of, numbered_sequences
from crfkit.features.dataset import Label, check_labels, labelled_sequences
from crfkit.features.encoder import Encoder
from crfkit.features.shard import Chunk
from crfkit.features.vocabulary import Names, Vocabulary
from crfkit.formats.model_file import write_model_file
from crfkit.formats.selection import Selection
from crfkit.formats.text import FilePath
from crfkit.metrics.evaluation import evaluate
from crfkit.models import queries
from crfkit.models.weights import edge_weights, link_weights, node_weights
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.chain import Chain, ChainLayout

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

    def file_columns(self) -> Selection:
        """The columns of the file that it was trained on. Trained from Python, it takes the label to come last."""
        n = self.encoder.n_columns
        if self.encoder.form != "tokens":
            raise DataError("this model was trained on dicts or arrays, so it cannot read a file of raw tokens")
        return (
            Selection.from_json(self.info["file"], n)
            if "file" in self.info
            else Selection(False, n + 1, tuple(range(n)), n)
        )

    def save(self, path: FilePath) -> None:
        """Write the model in one step: on any failure, a file that was at `path` stays as it was."""
        from crfkit.models.storage import to_parts

        write_model_file(path, to_parts(self))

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

    def bind(self, chunk: Chunk) -> Chain:
        shard = self.encoder.encode(chunk)
        return self.layout.bind(shard.batch.renumbered(self.vocabulary.find(shard.names)), np.float64)

    def _ask(self, answer: Callable[[Chain, Chunk], list[R]], sequences: Iterable[tuple[int, Any]]) -> list[R]:
        with Threads(self.n_jobs) as threads:
            parts = threads.stream(lambda chunk: answer(self.bind(chunk), chunk), chunks_of(sequences))
            return [each for part in parts for each in part]
