"""From a model without weights to a fitted one. Estimators and the command line all come through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.features.batch import Batch
from crfkit.features.dataset import Dataset, Label, encode_dataset
from crfkit.features.encoder import Encoder
from crfkit.features.template import Template
from crfkit.labels.schemes import detect_scheme, mend, strays
from crfkit.labels.spans import parse_tags
from crfkit.models.base import Model, evaluate_columns, split_pairs
from crfkit.models.queries import best_labels
from crfkit.models.weights import matched_weights
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.design import Design, WeightOptions
from crfkit.structures.layout import MAX_LABELS
from crfkit.training.trainer import Outcome, Settings, Trainer, Watch, train


@dataclass(frozen=True)
class Job:
    """What fitting any topology needs besides the examples. Without an `encoder`, the data suggests one."""

    options: WeightOptions
    settings: Settings
    threads: Threads
    template: Template | None = None
    tokenizer: str | None = None
    encoder: Encoder | None = None

    def encode(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        return encode_dataset(X, y, self.threads, self.template, sample_weight, self.encoder, self.tokenizer)

    def precision(self, *batches: Batch) -> Any:
        """Float32 is twice as fast, but its rounding would hide the last digits, or a signal on a large offset."""
        large = any(batch.values is not None and np.abs(batch.values).max(initial=0) > 1e3 for batch in batches)
        return np.float64 if large or (self.settings.tol is not None and self.settings.tol < 1e-6) else np.float32


class Draft(NamedTuple):
    """A model that has no weights yet, and the problem that will give them."""

    model: Model
    design: Design
    n_stray_spans: int


@dataclass(frozen=True)
class Fit:
    model: Any
    outcome: Outcome
    n_stray_spans: int


class LabelColumn(NamedTuple):
    labels: tuple[Label, ...]
    ids: Array
    scheme: str | None
    n_stray_spans: int


def settle_labels(labels: Sequence[Any], ids: Array, offsets: Array, options: WeightOptions) -> LabelColumn:
    """Find their span scheme, respell the spans that stray from it, and sort them."""
    tags = parse_tags(labels) if options.span_constraints else None
    scheme, n_strays = detect_scheme(tags, ids, offsets) if tags else None, 0
    if tags and scheme:
        n_strays = int(strays(scheme, tags, ids, offsets).sum())
        labels, ids = mend(scheme, tags, ids, offsets)
    if len(labels) > MAX_LABELS:
        raise DataError(f"there are {len(labels):,} different labels; the limit is {MAX_LABELS:,}. Are they labels?")
    ordered = sorted(labels) if options.sort_labels else labels
    return LabelColumn(tuple(ordered), renumbered(ids, labels, ordered), scheme, n_strays)


def renumbered(ids: Array, labels: Sequence[Label], new_labels: Sequence[Label]) -> Array:
    numbers = {label: number for number, label in enumerate(new_labels)}
    return np.array([numbers.get(label, -1) for label in labels], np.int32)[ids]


def _validator(draft: Draft, X: Any, y: Any) -> Callable[[Array], float]:
    model, design = draft.model, draft.design
    try:
        X, y = split_pairs(X, y)
        parts = [
            (chunk, model.bind(chunk, design.problem.dtype), model.read_labels(chunk, y)) for chunk in model.chunks(X)
        ]
        for chunk, _, reference in parts:
            model.states_of(chunk, reference)
        evaluate_columns([(reference, reference) for _, _, reference in parts])
    except DataError as error:
        raise type(error)(f"in the development set, {error}") from None

    def validate(solution: Array) -> float:
        weights = design.padded_model_weights(solution)
        pairs = [
            (reference, model.spell(chunk, best_labels(structure, weights))) for chunk, structure, reference in parts
        ]
        return mean(result.headline for result in evaluate_columns(pairs))

    return validate


def _carried_over(old: Model, new: Model) -> Array:
    """The old model's weights in the new layout; those that it lacks are 0."""
    if old.kind != new.kind:
        raise ValueError(f"a {new.kind} model cannot start from the weights of a {old.kind} model")
    parts = enumerate(old.layout.split(old.weights))
    return np.concatenate([matched_weights(new.axes(table), old.axes(table), weights) for table, weights in parts])


def fit_draft(
    draft: Draft,
    trainer: Trainer,
    job: Job,
    *,
    dev: tuple[Any, Any] | None = None,
    start: Model | None = None,
    watch: Watch | None = None,
) -> Fit:
    design, offsets = draft.design, draft.design.problem.structure.example_offsets
    validate = dev and _validator(draft, *dev)
    initial = design.problem_weights(_carried_over(start, draft.model)) if start else None
    outcome = train(trainer, design.problem, job.settings, job.threads, initial, validate, watch)
    training = {
        "trainer": repr(trainer),
        "c1": float(job.settings.c1),
        "c2": float(job.settings.c2),
        "sequences": len(offsets) - 1,
        "tokens": int(offsets[-1]) // len(draft.model.label_columns),
        "iterations": len(outcome.history),
        "loss": outcome.loss,
        "stop_reason": outcome.stop_reason,
    }
    model = replace(draft.model, weights=design.model_weights(outcome.weights), info={"training": training})
    return Fit(model.without_zeros(), outcome, draft.n_stray_spans)
