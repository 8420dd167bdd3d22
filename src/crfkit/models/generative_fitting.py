"""Training data, with all, some or none of its labels, to a hidden Markov or naive Bayes model."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np

from crfkit.errors import DataError, NoData
from crfkit.features.chunks import chunks_of, each_sequence, length_of, numbered_sequences
from crfkit.features.dataset import is_partial, labelled_sequences, weight_of_each
from crfkit.features.encoder import Encoder
from crfkit.features.observer import as_column, signatures
from crfkit.features.shard import Chunk
from crfkit.labels.schemes import allowed_links
from crfkit.models.baum_welch import BaumWelch, Generative, Hidden, Part
from crfkit.models.drafts import Job, first_filled
from crfkit.models.fitting import Fit, Fitting, with_training
from crfkit.models.generative import CHUNK_TOKENS, HiddenMarkovModel, NaiveBayesModel, Parameters
from crfkit.models.label_column import Known, LabelColumn, numbered_labels, renumbered, settle_labels
from crfkit.models.starting_points import at_random, from_labels
from crfkit.networks.em import run_em
from crfkit.runtime.jit import Array
from crfkit.structures.emitting import Emitting
from crfkit.structures.protocol import NO_CHANGES, Changes
from crfkit.training.loop import Outcome

_MAX_ITER = 200
_TOL = 1e-6


def _read(X: Any, y: Any, sample_weight: Any) -> tuple[Chunk, list[Any], Array]:
    """The sequences that have tokens and weight, as one chunk, with their labels and weights."""
    X = map(as_column, each_sequence(X, "X"))
    rows: list[Any] = [(*each, None) for each in numbered_sequences(X)] if y is None else list(labelled_sequences(X, y))
    weights = weight_of_each(sample_weight, len(rows), "sequences")
    if not (rows := [row for row in rows if length_of(row[1]) and weights[row[0]]]):
        raise NoData
    whole = next(chunks_of((row[:2] for row in rows), sys.maxsize))
    return whole, [row[2] for row in rows], weights[whole.numbers]


def _states(job: Job, whole: Chunk, y: list[Any], options: Generative, start: Any) -> LabelColumn:
    """Where no label is known, it has no `ids`. With partial labels, there may be more states than labels."""
    given, ids = numbered_labels(zip(whole.numbers, y, strict=True) if y[0] is not None else ())
    n_states = getattr(options, "n_states", None) or 0
    named = {label for each in given for label in (each or () if is_partial(each) else [each])}
    if not (named or start or n_states):
        raise DataError(
            "no label is known" + ", so say how many states there are with n_states" * isinstance(options, Hidden)
        )
    known, is_complete = Known(), bool(given) and not any(map(is_partial, given))
    if start and not is_complete:
        known = Known(start.labels, start.span_scheme)
    elif n_states > len(named) and not is_complete:
        spare = (f"state {k}" if any(isinstance(each, str) for each in named) else k for k in count())
        known = Known(tuple(islice((each for each in spare if each not in named), n_states - len(named))))
    if not named:
        column = LabelColumn(
            tuple(known.labels),
            NO_CHANGES.rows,
            known.scheme,
            0,
            np.ones((1, len(known.labels)), bool),
            NO_CHANGES.rows,
        )
    else:
        wanted = replace(job.options, span_constraints=job.options.span_constraints and isinstance(options, Hidden))
        column = settle_labels(given, ids, whole.offsets, whole.numbers, wanted, known)
    expected = len(start.labels) if start and not is_complete else n_states or len(column.labels)
    if len(column.labels) != expected:
        raise DataError(f"there are {len(column.labels)} labels, and the model has {expected} states")
    if not start or column.sets is None:
        return column
    return column._replace(
        labels=start.labels, sets=column.sets[:, renumbered(np.arange(expected), start.labels, column.labels)]
    )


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


def _encoder(job: Job, whole: Chunk, options: Generative) -> Encoder:
    first = first_filled(zip(whole.numbers, whole.sequences, strict=True)) or (whole.sequences[0], whole.numbers[0])
    encoder = job.encoder or Encoder.suited_to(*first, job.template)
    return encoder.with_tokenizer(job.tokenizer, whole).with_observer(options.emissions, whole)


def _parts(encoder: Encoder, whole: Chunk, weights: Array, column: LabelColumn) -> Iterator[Part]:
    assert encoder.observer
    if not encoder.observer.names.size:
        raise DataError("there is no data: nothing is observed")
    (sets, rows), done = column.masks(), 0
    table, sizes = (
        np.ascontiguousarray(np.where(sets, 0, -np.inf)),
        (int(encoder.observer.offsets[-1]), len(column.labels)),
    )
    for chunk in chunks_of(zip(whole.numbers, whole.sequences, strict=True), CHUNK_TOKENS):
        first, done = done, done + len(chunk.sequences)
        known = Changes(table, rows[whole.offsets[first] : whole.offsets[done]])
        yield Part(Emitting.of(encoder.observe(chunk), *sizes), weights[first:done], known)


def fit_generative(job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting, options: Generative) -> Fit:
    """`Hidden` options make it a hidden Markov model. EM goes on from a model to start from, with its variables."""
    is_chain = isinstance(options, Hidden)
    kind = HiddenMarkovModel if is_chain else NaiveBayesModel
    if job.base or job.checkpoint or job.class_weight or fitting.dev or type(fitting.start) not in (kind, type(None)):
        raise ValueError("this model takes no earlier model, checkpoint, class weights or development set")
    whole, y, weights = _read(X, y, sample_weight)
    column = _states(job, whole, y, options, fitting.start)
    start: Any = None if column.sets is None else fitting.start
    encoder, sets = start.encoder if start else _encoder(job, whole, options), column.masks()[0]
    parts, allowed = list(_parts(encoder, whole, weights, column)), allowed_links(column.scheme, column.labels)
    assert encoder.observer
    steps = BaumWelch(parts, encoder.observer, allowed, options, job.threads)
    # A token that may have any label says nothing about any.
    shares = sets / sets.sum(axis=1, keepdims=True) * (~sets.all(axis=1, keepdims=True) | (column.sets is None))
    if len(column.ids):
        _add_unknown_words(steps, encoder, [((shares == 1) * 1.0, part.known.rows) for part in parts])

    if column.sets is None:
        parameters = from_labels(steps, shares)
        loss, history, reason = steps.expect(parameters)[1], list[Any](), "counted: all labels are known"
    else:
        random, tol = (
            np.random.default_rng(job.settings.random_state),
            _TOL if job.settings.tol is None else job.settings.tol,
        )
        starts: Iterable[Parameters] = (
            at_random(steps, len(column.labels), is_chain, random) for _ in range(getattr(options, "n_init", 1))
        )
        is_informed = len(column.ids) and shares[np.unique(column.masks()[1])].any(axis=0).all()
        starts = [start.parameters] if start else [from_labels(steps, shares)] if is_informed else starts
        runs = (run_em(each, steps.expect, steps.maximise, job.settings.max_iter or _MAX_ITER, tol) for each in starts)
        parameters, loss, history, reason = min(runs, key=lambda run: run.loss)
    model = kind.of(parameters, column.labels, column.scheme, encoder)
    outcome = Outcome(model.weights, loss, history, reason)
    return Fit(
        with_training(model, options, outcome, len(weights), int(whole.offsets[-1])), outcome, column.n_stray_spans
    )
