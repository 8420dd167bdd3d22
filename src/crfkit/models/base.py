"""What every fitted CRF can do. A subclass says how its examples are read and bound."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.batch import Batch
from crfkit.features.chunks import CHUNK_TOKENS, chunks_of, each_sequence, numbered_sequences
from crfkit.features.dataset import Label, check_labels, labels_for, paired
from crfkit.features.encoder import Encoder
from crfkit.features.observer import as_column
from crfkit.features.shard import Chunk, Shard
from crfkit.features.vocabulary import Vocabulary
from crfkit.formats.model_file import write_model_file
from crfkit.formats.selection import Selection
from crfkit.formats.text import FilePath
from crfkit.formats.tokenizer import token_offsets
from crfkit.inference.n_best import MAX_N_BEST
from crfkit.labels.spans import TagSet, span_reading
from crfkit.metrics.evaluation import Evaluation, evaluate
from crfkit.models import answers, queries
from crfkit.models.constraints import Constraints
from crfkit.models.explanation import Explanation, explain_chunk
from crfkit.models.solver import Ranked, Solver
from crfkit.models.spans import Span, in_characters
from crfkit.models.weights import Axis, named_weights
from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array, is_compiled
from crfkit.runtime.memory import owners
from crfkit.runtime.names import Names

R = TypeVar("R")

# For each label column, something for each sequence of a chunk.
Columns = list[list[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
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

    @property
    def kind(self) -> str:
        raise NotImplementedError

    @property
    def function(self) -> Any:
        """The user's own, which no model file can hold."""
        return self.encoder.functions

    def bind(self, chunk: Chunk, dtype: Any = np.float64) -> Any:
        return self.layout.bind(self.batch_of(self.encoder.encode(chunk)), dtype)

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

    def predict(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """The most probable labelling of each example."""

        def answer(structure: Any, chunk: Chunk) -> list[Any]:
            if constraints:
                return answers.labellings(self, chunk, self.solver(structure, chunk, constraints).best())
            return self.present_labels(chunk, self.spell(chunk, self.best_states(structure)))

        return self._ask(answer, X, constraints)

    def predict_marginals(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each token, the probability of each label."""
        return self._ask(
            lambda structure, chunk: answers.marginals(self, chunk, self._given(structure, chunk, constraints)),
            X,
            constraints,
        )

    def predict_spans(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """The spans of each best labelling, in tokens. Without span tags, a span is a run of one label."""
        return self.spans_of(X, None, constraints)

    def spans_of(self, X: Any, y: Any, constraints: Constraints | None = None) -> list[Any]:
        """The same for labellings that the model has given, which are a list."""

        def answer(structure: Any, chunk: Chunk) -> list[Any]:
            if constraints:
                solver = self.solver(structure, chunk, constraints)
                columns = solver.spans(solver.best() if y is None else self.ids_of(chunk, self.read_labels(chunk, y)))
            else:
                columns = self._spans(structure, chunk, self._states(structure, chunk, y))
            return self.present(chunk, columns) if len(columns) == 1 else list(zip(*columns, strict=True))

        return self._ask(answer, X, constraints)

    def predict_nbest(self, X: Any, n: int = 5, constraints: Constraints | None = None) -> list[Any]:
        """For each example, its n most probable labellings with their probabilities, or all that are possible."""
        if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= MAX_N_BEST:
            raise ValueError(f"n must be an integer from 1 to {MAX_N_BEST:,}, not {n!r}")
        return self._ask(
            lambda structure, chunk: answers.ranked(self, chunk, self._ranked(structure, chunk, int(n), constraints)),
            X,
            constraints,
        )

    def predict_posterior(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each example, the allowed labelling with the most right labels to be expected."""

        def answer(structure: Any, chunk: Chunk) -> list[Any]:
            gains = self._given(structure, chunk, constraints)
            return answers.labellings(self, chunk, self.solver(structure, chunk, constraints).best(gains))

        return self._ask(answer, X, constraints)

    def predict_pair_marginals(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each example, {(position, position): {(label, label): probability}} for its neighbours or edges."""
        return self._solve(answers.pair_marginals, X, constraints)

    def entropy(self, X: Any, constraints: Constraints | None = None) -> list[float]:
        """For each example, that of its labellings, in nats."""
        return self._solve(lambda solver: solver.entropies().tolist(), X, constraints)

    def sample(
        self, X: Any, n: int = 1, constraints: Constraints | None = None, *, random_state: int | None = None
    ) -> list[Any]:
        """For each example, n independent labellings drawn from p(y | x)."""
        check_number("n", n, 1, whole=True)
        check_number("random_state", random_state, 0, whole=True, optional=True)
        return self._solve(partial(answers.samples, n=int(n), seed=random_state), X, constraints)

    def explain(self, X: Any, y: Any = None) -> list[Explanation]:
        """For each example, what each weight adds to the score of its prediction, or of its labels in `y`."""
        X, y = (X, None) if y is None else split_pairs(X, y)

        def answer(structure: Any, chunk: Chunk) -> list[Explanation]:
            states = self._states(structure, chunk, y)
            return explain_chunk(
                self, structure, chunk, states, self.present_labels(chunk, self.spell(chunk, states.clip(0)))
            )

        return self._ask(answer, X)

    def factor_graph(self, example: Any) -> Any:
        """The model for one input, as a `MarkovNetwork` that can be drawn and queried."""
        from crfkit.networks.crf import unroll

        return unroll(self, example)

    def stream(self, lag: int, constraints: Constraints | None = None) -> Any:
        """A decoder for a live sequence, which labels each token once `lag` more have come."""
        raise ValueError(f"only chains and semi-Markov models can label a stream, and this is a {self.kind} model")

    def tag_text(self, text: str) -> Any:
        """The spans in a text, which is one sequence, in characters."""
        if not isinstance(text, str):
            raise DataTypeError(f"tag_text takes one string, not {type(text).__name__}")
        offsets = token_offsets(text, self.text_tokenizer())
        found = self.predict_spans([[text[start:end] for start, end in offsets]])[0]
        return (
            tuple(in_characters(spans, offsets) for spans in found)
            if isinstance(found, tuple)
            else in_characters(found, offsets)
        )

    def text_tokenizer(self) -> str:
        if self.kind in ("tree", "graph"):
            raise DataError(f"plain text has no edges, which a {self.kind} model needs")
        if self.encoder.form != "tokens" or self.encoder.n_columns != 1:
            needs = (
                f"{self.encoder.n_columns} columns per token" if self.encoder.form == "tokens" else "dicts or arrays"
            )
            raise DataError(f"plain text gives only words, and this model was trained on {needs}")
        return self.encoder.tokenizer or "words"

    def log_partition(self, X: Any) -> list[float]:
        """For each example, the log of the sum of exp(score) over its allowed labellings."""
        return self._ask(lambda structure, _: queries.log_partitions(structure, self.padded_weights).tolist(), X)

    def log_probability(self, X: Any, y: Any) -> list[float]:
        """log p(y | x) for each example: -inf if the model lacks one of its labels, or forbids their order."""
        X, y = split_pairs(X, y)

        def answer(structure: Any, chunk: Chunk) -> list[float]:
            states = self.states_of(chunk, self.read_labels(chunk, y))
            found = queries.log_probabilities(structure, self.padded_weights, states.clip(0))
            found[owners(structure.example_offsets)[states < 0]] = -np.inf
            return found.tolist()

        return self._ask(answer, X)

    def evaluate(self, X: Any, y: Any, *, strict: bool = False) -> list[Evaluation]:
        """Accuracy, and precision, recall and F1, for each label column."""
        X, y = split_pairs(X, y)

        def answer(structure: Any, chunk: Chunk) -> list[Any]:
            return [(self.read_labels(chunk, y), self.spell(chunk, self.best_states(structure)))]

        return evaluate_columns(self._ask(answer, X), strict)

    def score(self, X: Any, y: Any) -> float:
        """Token accuracy."""
        return float(np.mean([result.accuracy for result in self.evaluate(X, y)]))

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
    def _padded_voters(self) -> list[Array]:
        return [self.layout.padded(each, np.float64) for each in (() if self.voters is None else self.voters)]

    @cached_property
    def weight_index(self) -> tuple[Array, Array, list[list[Axis]]]:
        """The weights in the order of their slots, those slots, and the axes of each table."""
        order = np.argsort(slots := self.layout.slots)
        return order, slots[order], list(map(self.axes, range(len(self.TABLE_NAMES))))

    @cached_property
    def _attribute_numbers(self) -> dict[bytes, int]:
        """Uncompiled, a dict is far quicker than `vocabulary`."""
        return {name: number for number, name in enumerate(self.attribute_names.pieces())}

    def number_names(self, names: Names) -> Array:
        if is_compiled():
            return self.vocabulary.find(names)
        return np.array([self._attribute_numbers.get(name, -1) for name in names.pieces()], np.int32)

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

    def solver(self, structure: Any, chunk: Chunk, constraints: Constraints | None) -> Solver:
        raise NotImplementedError

    def best_states(self, structure: Any) -> Array:
        if self.voters is None:
            return queries.best_labels(structure, self.padded_weights)
        return queries.voted_labels(structure, self._padded_voters, self.padded_weights)

    def _states(self, structure: Any, chunk: Chunk, y: Any) -> Array:
        return self.best_states(structure) if y is None else self.states_of(chunk, self.read_labels(chunk, y))

    def _marginals(self, structure: Any) -> Array:
        return queries.marginals_and_log_partitions(structure, self.padded_weights)[0]

    def _given(self, structure: Any, chunk: Chunk, constraints: Constraints | None) -> Array:
        return self.solver(structure, chunk, constraints).marginals() if constraints else self._marginals(structure)

    def _spans(self, structure: Any, chunk: Chunk, states: Array) -> list[list[list[Span]]]:
        return self.solver(structure, chunk, None).spans(states)

    def _ranked(self, structure: Any, chunk: Chunk, n: int, constraints: Constraints | None) -> Ranked:
        return self.solver(structure, chunk, constraints).ranked(n)

    def _solve(self, answer: Callable[[Solver], list[R]], X: Any, constraints: Constraints | None) -> list[R]:
        return self._ask(lambda structure, chunk: answer(self.solver(structure, chunk, constraints)), X, constraints)

    def _ask(self, answer: Callable[[Any, Chunk], list[R]], X: Any, constraints: Any = None) -> list[R]:
        if not isinstance(constraints, Constraints | None):
            raise TypeError(f"constraints must be a crfkit.Constraints, not {constraints!r:.60}")
        with Threads(self.n_jobs) as threads:
            parts = threads.stream(lambda chunk: answer(self.bind(chunk), chunk), self.chunks(X))
            found = [each for part in parts for each in part]
        if constraints and constraints.allowed is not None and len(constraints.allowed) > len(found):
            raise DataError(f"allowed has {len(constraints.allowed)} entries, and X has {len(found)}")
        return found


def split_pairs(X: Any, y: Any) -> tuple[list[Any], list[Any]]:
    """Two lists of one length. Each entry is copied, since a generator may reuse its list."""
    pairs = [[part[:] if type(part) is list else part for part in pair] for _, *pair in paired(X, y)]
    return [given for given, _ in pairs], [labels for _, labels in pairs]


def evaluate_columns(chunks: Sequence[tuple[Columns, Columns]], strict: bool = False) -> list[Evaluation]:
    """From the reference and the predicted labels of each chunk."""
    return [
        evaluate(*([row for chunk in chunks for row in chunk[side][k]] for side in range(2)), strict=strict)
        for k in range(len(chunks[0][0]) if chunks else 1)
    ]
