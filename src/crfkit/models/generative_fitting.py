"""Training data, with all, some or none of its labels, to a hidden Markov or naive Bayes model."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.batch import Batch
from crfkit.features.chunks import chunks_of, each_sequence, length_of, numbered_sequences
from crfkit.features.dataset import LabelNumbering, checked_weights, labelled_sequences
from crfkit.features.encoder import Encoder
from crfkit.features.observer import as_column, signatures
from crfkit.features.shard import Chunk
from crfkit.labels.schemes import allowed_links
from crfkit.models.baum_welch import BaumWelch, Generative, Hidden, Part
from crfkit.models.drafts import Job
from crfkit.models.fitting import Fit, Fitting
from crfkit.models.generative import HiddenMarkovModel, NaiveBayesModel, Parameters, large_chunk
from crfkit.models.label_column import Known, LabelColumn, renumbered, settle_labels
from crfkit.networks.em import run_em
from crfkit.runtime.jit import Array
from crfkit.structures.emitting import Emitting
from crfkit.structures.layout import MAX_LABELS
from crfkit.structures.protocol import NO_CHANGES, Changes
from crfkit.training.loop import Outcome

_MAX_ITER = 200
_TOL = 1e-6
_MAX_CLUSTERED = 10_000


def _read(X: Any, y: Any, sample_weight: Any) -> tuple[Chunk, list[Any], Array]:
    """The sequences that have tokens and weight, as one chunk, with their labels and weights."""
    X = map(as_column, each_sequence(X, "X"))
    rows: list[Any] = [(*each, None) for each in numbered_sequences(X)] if y is None else list(labelled_sequences(X, y))
    weights = np.ones(len(rows)) if sample_weight is None else checked_weights(sample_weight)
    if len(weights) != len(rows):
        raise DataError(f"sample_weight has {len(weights)} entries for {len(rows)} sequences")
    if not (rows := [row for row in rows if length_of(row[1]) and weights[row[0]]]):
        raise DataError("there is no data: no sequence has any tokens (and a weight above 0)")
    whole = next(chunks_of((row[:2] for row in rows), sys.maxsize))
    return whole, [row[2] for row in rows], weights[whole.numbers]


def _states(job: Job, whole: Chunk, y: list[Any], options: Generative, start: Any) -> LabelColumn | None:
    """None if no label is known."""
    numbering, ids = LabelNumbering(takes_partial=True), list[int]()
    for number, labels in zip(whole.numbers, y, strict=True) if y[0] is not None else ():
        numbering.check(labels, number)
        ids.extend(numbering.number(labels))
    if set(numbering.numbers) <= {None}:
        return None
    wanted = replace(job.options, span_constraints=job.options.span_constraints and isinstance(options, Hidden))
    known = Known(start.labels, start.span_scheme) if start else Known()
    column = settle_labels(numbering.labels(), np.array(ids, np.int32), whole.offsets, whole.numbers, wanted, known)
    if not start or set(column.labels) != set(start.labels):
        return column
    order = renumbered(np.arange(len(start.labels)), start.labels, column.labels)
    sets = None if column.sets is None else column.sets[:, order]
    return column._replace(labels=start.labels, ids=renumbered(column.ids, column.labels, start.labels), sets=sets)


def _add_unknown_words(steps: BaumWelch, encoder: Encoder, guesses: Iterable[tuple[Array, Array]]) -> None:
    """Words that occur once say how words that never occurred would behave, so each counts for its signature too."""
    observer = encoder.observer
    assert observer
    if not (observer.categoricals and (words := observer.categoricals[0]).are_words):
        return
    counts = steps.count(guesses).categories
    occurrences = sum(np.bincount(part.structure.categories, minlength=len(counts)) for part in steps.parts)
    numbers = {value: number for number, value in enumerate(words.values)}
    for number in np.flatnonzero(np.asarray(occurrences)[: len(numbers)] == 1).tolist():
        own = [numbers[each] for each in signatures(str(words.values[number])) if each in numbers]
        # Most goes to the most telling, and the rest keeps the others from being empty.
        steps.prior[own] += np.outer(0.2 ** np.arange(len(own)), counts[number])


def _random_guesses(steps: BaumWelch, n_states: int, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """States start from clusters of the numbers, or else from a random leaning of each category."""
    parts = [part.structure for part in steps.parts]
    numbers = [np.nan_to_num(part.numbers.T) for part in parts]
    if not len(parts[0].numbers):
        leanings = random.gumbel(size=(len(steps.prior), n_states))
        scores = (
            Batch(part.example_offsets, part.token_offsets, part.categories).matrix(len(leanings)) @ leanings
            for part in parts
        )
    else:
        from sklearn.cluster import KMeans

        sample = np.unique(random.permutation(np.vstack(numbers))[:_MAX_CLUSTERED], axis=0)
        centres = random.normal(size=(n_states, sample.shape[1]))
        found = (
            KMeans(min(n_states, len(sample)), n_init=1, random_state=random.integers(2**31))
            .fit(sample)
            .cluster_centers_
        )
        centres[: len(found)] = found
        scores = (8 * (each @ centres.T - 0.5 * (centres**2).sum(axis=1)) for each in numbers)
    for each in scores:
        shares = np.exp(each - each.max(axis=1, keepdims=True)) + 1e-4
        yield shares / shares.sum(axis=1, keepdims=True), np.arange(len(shares), dtype=np.int32)


def fit_generative(job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting, options: Generative) -> Fit:
    """`Hidden` options make it a hidden Markov model. A model to start from keeps its variables."""
    kind, start = HiddenMarkovModel if isinstance(options, Hidden) else NaiveBayesModel, fitting.start
    if job.base or job.checkpoint or job.class_weight or fitting.dev or not (start is None or type(start) is kind):
        raise ValueError(
            "this model is fitted by counting, and takes no earlier model, checkpoint, class weights or development set"
        )
    whole, y, weights = _read(X, y, sample_weight)
    column, n_states = _states(job, whole, y, options, start), getattr(options, "n_states", None)
    if not (column or start or (n_states and n_states <= MAX_LABELS)):
        raise DataError(
            "no label is known"
            + f", so say how many states there are with n_states, up to {MAX_LABELS:,}" * isinstance(options, Hidden)
        )
    labels, scheme = (
        (column.labels, column.scheme)
        if column
        else (start.labels, start.span_scheme)
        if start
        else (tuple(range(n_states or 0)), None)
    )
    if (n_states or len(labels)) != len(labels) or (start and set(labels) != set(start.labels)):
        raise DataError(
            f"there are {len(labels)} labels, and the model has {n_states or len(start.labels if start else ())} states"
        )
    first = next(
        (
            k
            for k, each in enumerate(whole.sequences)
            if type(each) is not list or any(token is not None for token in each)
        ),
        0,
    )
    encoder = (
        start.encoder
        if start
        else job.encoder or Encoder.suited_to(whole.sequences[first], whole.numbers[first], job.template)
    )
    encoder = encoder if start else encoder.with_tokenizer(job.tokenizer, whole).with_observer(options.emissions, whole)
    assert encoder.observer
    if not encoder.observer.names.size:
        raise DataError("there is no data: nothing is observed")

    sets, rows = column.masks() if column else (np.zeros((0, 0)), NO_CHANGES.rows)
    parts, done, table, n_categories = [], 0, np.where(sets, 0, -np.inf), int(encoder.observer.offsets[-1])
    for chunk in chunks_of(zip(whole.numbers, whole.sequences, strict=True), large_chunk(len(labels))):
        first, done = done, done + len(chunk.sequences)
        known = Changes(table, rows[whole.offsets[first] : whole.offsets[done]])
        parts.append(Part(Emitting.of(encoder.observe(chunk), n_categories, len(labels)), weights[first:done], known))
    steps = BaumWelch(parts, encoder.observer, allowed_links(scheme, labels), options, job.threads)
    shares = sets / sets.sum(axis=1, keepdims=True)
    guesses = [(shares, part.known.rows) for part in parts]
    if column:
        _add_unknown_words(steps, encoder, [((shares == 1) * 1.0, own) for _, own in guesses])

    def starts() -> Iterator[Parameters]:
        random = np.random.default_rng(job.settings.random_state)
        if isinstance(start, HiddenMarkovModel):
            yield start.parameters
        elif column:
            yield steps.maximise(steps.count(guesses))
        else:
            yield from (
                steps.maximise(steps.count(_random_guesses(steps, len(labels), random)))
                for _ in range(getattr(options, "n_init", 1))
            )

    if column and column.sets is None:
        parameters = steps.maximise(steps.count(guesses))
        loss, history, reason = steps.expect(parameters)[1], list[Any](), "counted: all labels are known"
    else:
        limits = job.settings.max_iter or _MAX_ITER, _TOL if job.settings.tol is None else job.settings.tol
        parameters, loss, history, reason = min(
            (run_em(each, steps.expect, steps.maximise, *limits) for each in starts()), key=lambda run: run.loss
        )
    model = kind.of(parameters, labels, scheme, encoder)
    training = {
        "trainer": repr(options),
        "sequences": len(weights),
        "tokens": int(whole.offsets[-1]),
        "iterations": len(history),
        "loss": loss,
        "stop_reason": reason,
    }
    return Fit(
        replace(model, info={"training": training}),
        Outcome(model.weights, loss, history, reason),
        column.n_stray_spans if column else 0,
    )
