"""The draft of any topology from data that no one process holds.

Every shard runs the ordinary drafting function, under the answers that all have `agreed`. Their censuses add up to the
model's layout, and each shard is then bound to the part of that layout that it needs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, NoData, renumbered
from crfkit.features.dataset import Dataset
from crfkit.features.encoder import Encoder
from crfkit.features.parts import Part, Peekable
from crfkit.features.row_sample import RowSample
from crfkit.features.vocabulary import Vocabulary
from crfkit.formats.examples import warn_of
from crfkit.models.drafts import Draft, Drafter, Job
from crfkit.runtime.agreement import OpenQuestion, deciding, replaying, summed, union
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import round_up
from crfkit.runtime.names import Names
from crfkit.runtime.stores import Store, combined
from crfkit.structures.census import Census
from crfkit.structures.design import Design, spread_to_twins, unknowns_of
from crfkit.structures.problem import Problem
from crfkit.structures.sharded_problem import ProblemShard, ShardedProblem


class _Encoded(Exception):
    """Stops a draft once its tokens are encoded. It has the dataset, and what that was made from."""


@dataclass(frozen=True)
class _ShardJob(Job):
    dataset: Dataset | None = None

    def encode(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        if self.dataset is None:
            raise _Encoded(super().encode(X, y, sample_weight), X)
        return self.dataset


@dataclass(frozen=True)
class _SamplingJob(Job):
    """It stops a draft with a sample of the rows in place of the dataset."""

    part: Any = None

    def encode(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        assert self.encoder
        raise _Encoded(RowSample.of(self.encoder, self.part, X, y, sample_weight), X)


class _Question(NamedTuple):
    own: Any
    combine: Callable[[list[Any]], Any]


class _Summary(NamedTuple):
    """Of one shard or many. `model` has no weights."""

    census: Census
    model: Any
    dtype: Any
    sizes: Array  # examples, variables and stray spans
    problems: Sequence[str]


class _Drafted(NamedTuple):
    summary: _Summary
    problem: Problem  # without a structure or weights
    bind: Any


@contextmanager
def _locating(part: Part) -> Iterator[None]:
    try:
        yield
    except NoData:
        raise
    except DataError as error:
        message = renumbered(str(error), part.place)
        raise type(error)(f"{part.source}: {message}" if part.source else message) from None


def _encode(drafter: Drafter, job: Job, part: Part) -> tuple[Any, Part] | None:
    """None if it has no tokens. A draft that hands X straight on, as it would a generator, never reads it itself."""
    try:
        with _locating(part):
            drafter(job, part.X, part.y, part.weights)
    except _Encoded as stop:
        dataset, given = stop.args
        return dataset, part._replace(X=None, y=None) if given is part.X else part
    except NoData:
        pass
    return None


def _find_conventions(drafter: Drafter, job: Job, source: Any) -> tuple[Encoder, list[Any]] | None:
    """What is decided before encoding follows the first part: the encoder, and the answers up to there."""
    for part in getattr(source, "peek", source.__iter__)():
        answers: list[Any] = []
        with deciding(lambda own, _, answers=answers: answers.append(own) or own):  # type: ignore[misc]
            if found := _encode(drafter, job, part):
                return found[0].encoder, answers
    return None


def _load(drafter: Drafter, job: Job, answers: list[Any], part: Part) -> tuple[Dataset, Part] | None:
    with replaying(answers):
        return _encode(drafter, job, part)


def _sample(drafter: Drafter, job: Job, answers: list[Any], part: Part) -> Any:
    found = _load(drafter, _SamplingJob(**vars(job), part=part), answers, part)
    return found and found[0]


def _fitted_to_all(drafter: Drafter, job: Job, answers: list[Any], store: Store, sources: Sequence[Any]) -> Any:
    """The job's encoder, with a series that follows all the data. The first part may be one recording of many."""
    assert job.encoder and job.encoder.series
    samples = store.load(partial(_sample, drafter, job, answers), sources)
    sample: RowSample = combined(store, RowSample._make, RowSample.merged, samples)
    with suppress(DataError):  # Encoding meets the same cell, and can say where it is.
        return replace(job.encoder, series=job.encoder.series.refitted(sample.rows))
    return job.encoder


def _attempt(drafter: Drafter, job: _ShardJob, answers: list[Any], shard: Any) -> _Question | _Drafted:
    dataset, part = shard
    try:
        with replaying(answers), _locating(part):
            model, design, n_strays, _ = drafter(replace(job, dataset=dataset), part.X, part.y, part.weights)
    except OpenQuestion as question:
        return _Question(*question.args)
    problem = design.problem
    blank = replace(model, weights=np.zeros(len(design.sources))).without_zeros()
    sizes = np.array([problem.n_examples, problem.n_variables, n_strays])
    summary = _Summary(
        Census(model.attribute_names, design.layout, design.surveys), blank, problem.dtype, sizes, part.problems
    )
    nothing: Any = dict.fromkeys(("structure", "slots", "counts", "units", "copies"))
    return _Drafted(summary, replace(problem, **nothing), design.bind)


def _question_or_summary(attempt: _Question | _Drafted) -> Any:
    return attempt.summary if isinstance(attempt, _Drafted) else attempt


def _merged(parts: list[Any]) -> Any:
    if isinstance(parts[0], _Question):
        return parts[0]._replace(own=parts[0].combine([each.own for each in parts]))
    censuses, models, dtypes, sizes, problems = zip(*parts, strict=True)
    return _Summary(Census.merged(censuses), models[0], np.result_type(*dtypes).type, summed(sizes), union(problems))


@dataclass(frozen=True)
class _Binder:
    """It has the weights that are trained, and gives each shard its own."""

    names: Names
    layout: Any
    copies: Array

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.names)

    def __call__(self, drafted: _Drafted) -> ProblemShard:
        ids = self._vocabulary.find(drafted.summary.census.names)
        layout, indexes = self.layout.selecting(self.layout.rows_of(ids))
        # In this order the weights of the whole are read and written from end to end.
        order = np.argsort(indexes)
        indexes = indexes[order].astype(np.uint32)
        own = {"slots": layout.slots[order], "copies": self.copies[indexes], "size": layout.size}
        return ProblemShard(replace(drafted.problem, structure=drafted.bind(layout), **own), indexes)


def draft_sharded(drafter: Drafter, job: Job, store: Store, sources: Sequence[Iterable[Part]]) -> Draft:
    if job.base:
        raise ValueError("a model cannot be trained further on shards; start from its weights and refit")
    own = replace(_ShardJob(**vars(job)), options=replace(job.options, min_freq=1), threads=Threads(1))
    found = filter(None, (store.call(partial(_find_conventions, drafter, own), source) for source in sources))
    if not (conventions := next(found, None)):
        raise NoData
    encoder, answers = conventions
    if encoder.series and not (job.encoder and job.encoder.series) and not isinstance(sources[0], Peekable):
        encoder = _fitted_to_all(drafter, replace(job, encoder=encoder, threads=own.threads), answers, store, sources)
    own = replace(own, encoder=encoder, known_names=Names.of([]))
    shards = store.load(partial(_load, drafter, own, answers), sources)
    while True:
        attempts = store.map(partial(_attempt, drafter, own, answers), shards)
        if not isinstance(result := combined(store, _question_or_summary, _merged, attempts), _Question):
            break
        answers = [*answers, result.own]
    del shards
    warn_of(result.problems)
    names, merged, surveys = result.census.for_training(job.options.min_freq)
    unknowns = unknowns_of(merged, surveys, result.dtype)
    n_weights, (n_examples, n_variables, n_strays) = len(unknowns["slots"]), result.sizes.tolist()
    unknowns.update(slots=np.arange(n_weights, dtype=np.uint32), size=round_up(n_weights, 16))
    problem: Any = ShardedProblem(
        store=store,
        shards=store.map(_Binder(names, merged, unknowns["copies"]), attempts),
        n_examples=n_examples,
        n_variables=n_variables,
        **unknowns,
    )
    layout, origins = spread_to_twins(merged, surveys)
    return Draft(
        replace(result.model, attribute_names=names, layout=layout), Design(layout, problem, origins), n_strays, ()
    )
