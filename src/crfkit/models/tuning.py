"""A cross-validated search of c1 and c2, which encodes the data once and warm-starts each fit from a neighbour."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import mean, stdev
from typing import Any, NamedTuple, cast

import numpy as np

from crfkit.errors import DataError
from crfkit.features.shard import Chunk
from crfkit.metrics.folds import make_folds
from crfkit.models.base import evaluate_columns
from crfkit.models.drafts import Draft, Job
from crfkit.models.held_out import without_examples
from crfkit.models.queries import best_labels
from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.training import LBFGS
from crfkit.training.loop import train
from crfkit.training.mistakes import Unpenalised
from crfkit.training.registry import check_suited
from crfkit.training.trainer import Trainer

C1_GRID = (0.0, 0.03, 0.3)
C2_GRID = (0.003, 0.03, 0.3, 3.0)

# Scores settle long before the loss does.
_TOL = 1e-3


class Trial(NamedTuple):
    """A score is span F1, or accuracy where there are no spans."""

    c1: float
    c2: float
    scores: list[float]
    n_weights: int

    @property
    def score(self) -> float:
        return mean(self.scores)

    @property
    def spread(self) -> float:
        return stdev(self.scores)


@dataclass(frozen=True)
class Grid:
    c1: Sequence[float] | None = None  # by default C1_GRID, or 0 for a trainer without L1
    c2: Sequence[float] = C2_GRID
    n_folds: int = 5

    def __post_init__(self) -> None:
        check_number("the number of folds", self.n_folds, 2, whole=True)
        for name, values in (("c1", C1_GRID if self.c1 is None else self.c1), ("c2", self.c2)):
            if not len(values):
                raise ValueError(f"{name} needs one or more values")
            for value in values:
                check_number(name, value, 0)

    def path(self, trainer: Trainer) -> list[tuple[float, float]]:
        """From the strongest penalties, which are quickest, back and forth, so that each point is next to the last."""
        if isinstance(trainer, Unpenalised):
            raise ValueError(f"{type(trainer).__name__} has no penalties to search for")
        given = self.c1 if self.c1 is not None else C1_GRID if isinstance(trainer, LBFGS) else [0]
        c1s, c2s = (sorted(set(map(float, values)), reverse=True) for values in (given, self.c2))
        return [(c1, c2) for row, c2 in enumerate(c2s) for c1 in (c1s if row % 2 else c1s[::-1])]


def _scorer(draft: Draft, is_held: Array) -> Callable[[Array], float]:
    model, problem = draft.model, draft.design.problem
    chunk = Chunk([], (), problem.structure.example_offsets // len(model.label_columns))
    # A document's sentences are read as one, which can join only spans that no scheme marks the start of.
    held = np.flatnonzero(is_held).tolist()

    def spelt(states: Array) -> list[list[Any]]:
        return [[column[example] for example in held] for column in model.spell(chunk, states)]

    reference, structure = spelt(problem.labels), cast(Any, problem.structure)
    structure = structure._replace(is_local=True) if problem.is_local else structure
    return lambda weights: mean(
        each.headline for each in evaluate_columns([(reference, spelt(best_labels(structure, weights)))])
    )


def search(draft: Draft, job: Job, trainer: Trainer, grid: Grid, document_starts: Sequence[int] = ()) -> list[Trial]:
    """The trials, best first. Documents stay whole if there are enough."""
    problem, path = draft.design.problem, grid.path(trainer)
    if problem.candidates:
        raise DataError("a search needs complete labels to score against")
    settings = [
        replace(job.settings, c1=c1, c2=c2, tol=_TOL if job.settings.tol is None else job.settings.tol)
        for c1, c2 in path
    ]
    for each in settings:
        check_suited(trainer, problem, each)
    n_examples = len(problem.example_weights)
    starts = sorted(set(np.searchsorted(draft.numbers, document_starts).tolist()) - {n_examples})
    folds = make_folds(n_examples, starts, grid.n_folds, job.settings.random_state)[0]

    def walk(held_out: list[int], threads: Threads) -> list[tuple[float, int]]:
        is_held = np.isin(np.arange(n_examples), held_out)
        part, score, weights, found = without_examples(draft.design, is_held).problem, _scorer(draft, is_held), None, []
        for each in settings:
            weights = train(trainer, part, each, threads, weights).weights
            found.append((score(part.padded(weights)), int(part.copies[weights != 0].sum())))
        return found

    # A thread for each fold wastes less than all threads on one. Those that are left over get all threads.
    n_alone = len(folds) - len(folds) % job.threads.n_workers
    results = list(job.threads.stream(lambda fold: walk(fold[1], Threads(1)), folds[:n_alone]))
    results += [walk(held_out, job.threads) for _, held_out in folds[n_alone:]]
    trials = [
        Trial(*point, [score for score, _ in column], round(mean(size for _, size in column)))
        for point, column in zip(path, zip(*results, strict=True), strict=True)
    ]
    return sorted(trials, key=lambda trial: (-trial.score, trial.n_weights))
