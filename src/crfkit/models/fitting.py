"""From encoded data to a fitted chain model. The estimator and the command line both come through here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.dataset import Dataset, Label, encode_dataset
from crfkit.labels.schemes import allowed_links, detect_scheme, mend, strays
from crfkit.labels.spans import parse_tags
from crfkit.metrics.evaluation import evaluate_ids
from crfkit.models.chain import ChainModel
from crfkit.models.queries import best_labels
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.chain import MAX_LABELS, ChainLayout
from crfkit.structures.chain_design import ChainDesign, ChainOptions, design_chain
from crfkit.training.trainer import Outcome, Settings, Trainer, Watch, train


@dataclass(frozen=True)
class Fit:
    model: ChainModel
    outcome: Outcome
    n_stray_spans: int


def _relabelled(dataset: Dataset, labels: list[Any], ids: Array) -> Dataset:
    return replace(dataset, labels=labels, batch=replace(dataset.batch, labels=ids[None]))


def _in_span_scheme(dataset: Dataset) -> tuple[Dataset, str | None, int]:
    """The data with stray spans respelt, its scheme, and the number of strays."""
    ids, offsets, tags = dataset.label_ids, dataset.batch.example_offsets, parse_tags(dataset.labels)
    if not tags or not (scheme := detect_scheme(tags, ids, offsets)):
        return dataset, None, 0
    return (
        _relabelled(dataset, *mend(scheme, tags, ids, offsets)),
        scheme,
        int(strays(scheme, tags, ids, offsets).sum()),
    )


def _numbers(labels: list[Label], known: list[Label] | tuple[Label, ...]) -> Array:
    numbers = {label: number for number, label in enumerate(known)}
    return np.array([numbers.get(label, -1) for label in labels], np.int32)


def _precision(dataset: Dataset, settings: Settings) -> Any:
    """Float32 is twice as fast, but its rounding would hide the last digits, or a signal on a large offset."""
    values = dataset.batch.values
    large = values is not None and np.abs(values).max(initial=0) > 1e3
    return np.float64 if large or (settings.tol is not None and settings.tol < 1e-6) else np.float32


def _validator(dataset: Dataset, design: ChainDesign, X: Any, y: Any, threads: Threads) -> Callable[[Array], float]:
    try:
        dev = encode_dataset(X, y, threads, encoder=dataset.encoder)
    except DataError as error:
        raise type(error)(f"in the development set, {error}") from None
    chain = design.layout.bind(
        dev.batch.renumbered(dataset.vocabulary.find(dev.vocabulary.names)), design.problem.dtype
    )
    labels = list(dict.fromkeys([*dataset.labels, *dev.labels]))
    reference = _numbers(dev.labels, labels)[dev.label_ids]

    def validate(weights: Array) -> float:
        predicted = best_labels(chain, design.padded_model_weights(weights))
        return evaluate_ids(labels, reference, predicted, chain.example_offsets).headline

    return validate


def _carried_over(old: ChainModel, dataset: Dataset, layout: ChainLayout) -> Array:
    """The old model's weights in the new layout; those that it lacks are 0."""
    n, old_n = layout.n_labels, len(old.labels)
    attributes, labels = old.vocabulary.find(dataset.vocabulary.names), _numbers(dataset.labels, old.labels)
    pairs = np.where((labels[:, None] < 0) | (labels < 0), -1, labels[:, None] * old_n + labels).reshape(n * n)
    maps = ((attributes, labels), (attributes, pairs), (np.append(labels, [old_n, old_n + 1]), labels))
    parts = []
    for new, was, weights, (rows, states) in zip(
        layout.tables, old.layout.tables, old.layout.split(old.weights), maps, strict=True
    ):
        parts.append(np.append(weights, 0)[was.find(rows[new.attributes], states[new.states])])
    return np.concatenate(parts)


def fit_chain(
    dataset: Dataset,
    options: ChainOptions,
    trainer: Trainer,
    settings: Settings,
    threads: Threads,
    *,
    dev: tuple[Any, Any] | None = None,
    start: ChainModel | None = None,
    watch: Watch | None = None,
    on_design: Callable[[ChainDesign], None] = lambda design: None,
) -> Fit:
    dataset, scheme, n_strays = _in_span_scheme(dataset) if options.span_constraints else (dataset, None, 0)
    labels = sorted(dataset.labels) if options.sort_labels else dataset.labels
    if len(labels) > MAX_LABELS:
        raise DataError(f"there are {len(labels):,} different labels; the limit is {MAX_LABELS:,}. Are they labels?")
    dataset = _relabelled(dataset, labels, _numbers(dataset.labels, labels)[dataset.label_ids])
    allowed = allowed_links(scheme, labels)

    design = design_chain(dataset, options, allowed, _precision(dataset, settings), threads)
    validate = dev and _validator(dataset, design, *dev, threads)
    initial = design.problem_weights(_carried_over(start, dataset, design.layout)) if start else None
    on_design(design)
    outcome = train(trainer, design.problem, settings, threads, initial, validate, watch)

    training = {
        "trainer": repr(trainer),
        "c1": float(settings.c1),
        "c2": float(settings.c2),
        "sequences": dataset.batch.n_examples,
        "tokens": dataset.batch.n_tokens,
        "iterations": len(outcome.history),
        "loss": outcome.loss,
        "stop_reason": outcome.stop_reason,
    }
    parts = dataset.vocabulary.names, design.layout, design.model_weights(outcome.weights)
    model = ChainModel(tuple(labels), dataset.encoder, *parts, scheme, {"training": training})
    return Fit(model.without_zeros(), outcome, n_strays)
