"""The questions that every fitted CRF answers."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.dataset import paired
from crfkit.features.shard import Chunk
from crfkit.formats.tokenizer import token_offsets
from crfkit.inference.n_best import MAX_N_BEST
from crfkit.metrics.evaluation import Evaluation, evaluate
from crfkit.models import answers, queries
from crfkit.models.constraints import Constraints
from crfkit.models.core import Columns, ModelCore
from crfkit.models.explanation import Explanation, explain_chunk
from crfkit.models.solver import Ranked, Solver
from crfkit.models.spans import Span, in_characters
from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array

R = TypeVar("R")


class Model(ModelCore):
    """A subclass says how its examples are read, bound and solved."""

    def predict(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """The most probable labelling of each example."""

        def answer(structure: Any, chunk: Chunk) -> list[Any]:
            if constraints:
                return answers.labellings(self, chunk, self.solver(structure, chunk, constraints).best())
            return self.present_labels(chunk, self.spell(chunk, self.best_states(structure)))

        return self._ask(answer, X, constraints)

    def predict_marginals(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each token, the probability of each label."""

        def answer(structure: Any, chunk: Chunk) -> list[Any]:
            if constraints:
                return answers.marginals(self, chunk, self.solver(structure, chunk, constraints).marginals())
            return answers.marginals(self, chunk, self._marginals(structure))

        return self._ask(answer, X, constraints)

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
            solver = self.solver(structure, chunk, constraints)
            gains = solver.marginals() if constraints else self._marginals(structure)
            return answers.labellings(self, chunk, solver.best(gains))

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

    def show(self, X: Any, y: Any = None, *, limit: int = 20) -> Any:
        """The first sequences, or one text, with their predicted labels, for a notebook. `y` marks the mistakes."""
        from crfkit.models.tagged import tag_for_display

        return tag_for_display(self, X, y, limit)

    def _repr_html_(self) -> str | None:
        try:
            from crfkit.models.overview import overview
        except ModuleNotFoundError:  # in a standalone export
            return None
        return overview(self)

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
            return queries.log_probabilities(structure, self.padded_weights, states).tolist()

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
    def _padded_voters(self) -> list[Array]:
        return [self.layout.padded(each, np.float64) for each in (() if self.voters is None else self.voters)]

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
