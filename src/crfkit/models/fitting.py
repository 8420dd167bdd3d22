"""From a model without weights to a fitted one. Estimators and the command line all come through here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import repeat
from statistics import mean
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.shard import Chunk
from crfkit.models.base import Model, evaluate_columns, split_pairs
from crfkit.models.drafts import Draft, Job
from crfkit.models.history import with_history
from crfkit.models.merging import carried_over, continuing
from crfkit.models.queries import best_labels
from crfkit.runtime.jit import Array
from crfkit.structures.protocol import NO_CHANGES, Changes
from crfkit.training.checkpoint import Checkpoint
from crfkit.training.loop import Outcome, Watch, train
from crfkit.training.registry import check_suited
from crfkit.training.trainer import Trainer


@dataclass(frozen=True)
class Fit:
    model: Any
    outcome: Outcome
    n_stray_spans: int


@dataclass(frozen=True)
class Fitting:
    """How to train a draft. `start` is a model whose weights to begin with."""

    trainer: Trainer
    dev: tuple[Any, Any] | None = None
    start: Model | None = None
    watch: Watch | None = None

    def require_fresh(self, job: Job, what: str) -> None:
        if self.start or job.base or job.checkpoint is not None:
            raise ValueError(f"{what} is trained in stages, and so takes no warm start, earlier model or checkpoint")


class DevelopmentSet:
    """`bind` stands in for the model's, for a caller that needs more from each chunk's encoding."""

    def __init__(self, draft: Draft, X: Any, y: Any, bind: Callable[[Chunk, Any], Any] | None = None) -> None:
        self._model, self._design, bind = draft.model, draft.design, bind or draft.model.bind
        try:
            X, y = split_pairs(X, y)
            self._chunks = list(self._model.chunks(X))
            self._structures = [bind(chunk, self._design.problem.dtype) for chunk in self._chunks]
            self._references = [self._model.read_labels(chunk, y) for chunk in self._chunks]
            for chunk, reference in zip(self._chunks, self._references, strict=True):
                self._model.states_of(chunk, reference)
            evaluate_columns([(reference, reference) for reference in self._references])
        except DataError as error:
            raise type(error)(f"in the development set, {error}") from None

    def score(self, solution: Array, changes: Iterable[Changes] = ()) -> float:
        weights, parts = (
            self._design.padded_model_weights(solution),
            zip(self._chunks, self._structures, changes or repeat(NO_CHANGES), strict=False),
        )
        found = [self._model.spell(chunk, best_labels(structure, weights, each)) for chunk, structure, each in parts]
        return mean(result.headline for result in evaluate_columns(list(zip(self._references, found, strict=True))))


def fit_draft(draft: Draft, job: Job, fitting: Fitting) -> Fit:
    draft, trainer = continuing(draft, job.base) if job.base else draft, fitting.trainer
    design, problem = draft.design, draft.design.problem
    check_suited(trainer, problem, job.settings)
    validate = DevelopmentSet(draft, *fitting.dev).score if fitting.dev else None
    initial = design.problem_weights(carried_over(fitting.start, draft.model)) if fitting.start else None
    checkpoint = (
        None if job.checkpoint is None else Checkpoint(job.checkpoint, problem, trainer, job.settings, bool(validate))
    )
    return finished(
        draft,
        trainer,
        job,
        train(trainer, problem, job.settings, job.threads, initial, validate, fitting.watch, checkpoint),
    )


def with_training(
    model: Any, trainer: Any, outcome: Outcome, n_sequences: int, n_tokens: int, **penalties: float
) -> Any:
    """The model with an `info` that says how it was trained."""
    sizes = {"sequences": n_sequences, "tokens": n_tokens, "iterations": len(outcome.history)}
    facts = {"trainer": repr(trainer), **penalties, **sizes, "loss": outcome.loss, "stop_reason": outcome.stop_reason}
    return with_history(replace(model, info={"training": facts}), outcome.history)


def finished(draft: Draft, trainer: Any, job: Job, outcome: Outcome) -> Fit:
    design = draft.design
    sizes = design.problem.n_examples, design.problem.n_variables // len(draft.model.label_columns)
    voters = None if outcome.voters is None else np.array(list(map(design.model_weights, outcome.voters)))
    model = replace(draft.model, weights=design.model_weights(outcome.weights), voters=voters)
    model = with_training(model, trainer, outcome, *sizes, c1=float(job.settings.c1), c2=float(job.settings.c2))
    return Fit(model.without_zeros(), outcome, draft.n_stray_spans)
