"""`crfkit train`."""

import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from statistics import mean, stdev
from threading import Event
from typing import Any

import typer

from crfkit.cli.messages import say
from crfkit.cli.model_input import arranged
from crfkit.cli.topologies import drafter
from crfkit.cli.training_data import Source, TrainingData, read_training_data
from crfkit.display.progress import training_progress
from crfkit.errors import DataError
from crfkit.formats.output import check_output
from crfkit.metrics.folds import make_folds
from crfkit.models.fitting import Fit, Job, fit_draft
from crfkit.runtime.executor import Threads
from crfkit.structures.design import WeightOptions
from crfkit.training.trainer import Record, Settings, Trainer


@dataclass(frozen=True)
class Recipe:
    options: WeightOptions
    trainer: Trainer
    settings: Settings
    n_jobs: int | None = None
    quiet: bool = False
    kind: str = "chain"
    own_options: Mapping[str, Any] = field(default_factory=dict)

    def tell(self, message: str) -> None:
        if not self.quiet:
            say(message)

    def fit(self, data: TrainingData, interrupted: Event | None = None) -> Fit:
        progress = nullcontext(lambda record: None) if self.quiet else training_progress(self.settings.max_iter)
        with Threads(self.n_jobs) as threads, progress as show, _noting_interrupts(interrupted) as start_noting:

            def watch(record: Record, _: object) -> str | None:
                start_noting()
                show(record)
                return "interrupted" if interrupted and interrupted.is_set() else None

            job, corpus = Job(self.options, self.settings, threads, encoder=data.encoder), data.corpus
            weights = (
                [corpus.weights[k] for k in corpus.document_starts] if self.kind == "skip-chain" else corpus.weights
            )
            draft = drafter(self.kind, self.own_options)(job, *arranged(self.kind, corpus), weights)
            fit = fit_draft(
                draft, self.trainer, job, dev=arranged(self.kind, data.dev) if data.dev else None, watch=watch
            )
        selection = data.corpus.selection
        fits = selection and len(selection.inputs) == data.encoder.n_columns
        info = fit.model.info | ({"file": selection._asdict()} if selection and fits else {})
        return replace(fit, model=replace(fit.model, info=info, n_jobs=self.n_jobs))


@contextmanager
def _noting_interrupts(interrupted: Event | None) -> Iterator[Callable[[], None]]:
    """Gives a function to call once there are weights worth saving. From then on the first Ctrl-C only
    sets `interrupted`; a second acts as usual."""
    usual = signal.getsignal(signal.SIGINT)

    def note(*_: object) -> None:
        assert interrupted
        interrupted.set()
        signal.signal(signal.SIGINT, usual)

    def start_noting() -> None:
        if interrupted and not interrupted.is_set():
            signal.signal(signal.SIGINT, note)

    try:
        yield start_noting
    finally:
        signal.signal(signal.SIGINT, usual)


def _unused_path_beside(output: Path) -> Path:
    marks = (".interrupted" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(path for mark in marks if not (path := output.with_stem(output.stem + mark)).exists())


def _cross_validate(data: TrainingData, recipe: Recipe, n_folds: int) -> None:
    corpus, scores = data.corpus, defaultdict[str, list[float]](list)
    folds, unit = make_folds(len(corpus), corpus.document_starts, n_folds, recipe.settings.random_state)
    for number, (kept, held_out) in enumerate(folds, 1):
        model = recipe.fit(replace(data, corpus=corpus.subset(kept))).model
        results = model.evaluate(*arranged(recipe.kind, corpus.subset(held_out)))
        recipe.tell(f"Fold {number} of {n_folds}: {', '.join(f'{result.headline:.2%}' for result in results)}")
        for column, result in enumerate(results, 1):
            prefix = f"column {column}, " * (len(results) > 1)
            scores[f"{prefix}accuracy"].append(result.accuracy)
            scores[f"{prefix}span F1"] += [result.total.f1] if result.has_spans and result.total.support else []
    print(f"Cross-validation over {n_folds} folds of whole {unit}: mean ± standard deviation")
    for name, values in scores.items():
        if len(values) > 1:
            print(f"{name:<9} {mean(values):.2%} ± {stdev(values):.2%}  (from {min(values):.2%} to {max(values):.2%})")


def run_training(source: Source, recipe: Recipe, output: str | None, n_folds: int | None) -> None:
    drafter(recipe.kind, recipe.own_options)
    if output is not None:
        check_output(output, source.data, source.dev, source.template)
    data = read_training_data(source)
    if isinstance(data.corpus.y[0][0], tuple) != (recipe.kind == "factorial"):
        raise DataError("--model factorial, and no other, takes two or more label columns, as in --label-column 1,2")
    recipe.tell(data.describe())
    if n_folds:
        _cross_validate(data, recipe, n_folds)
    if output is None:
        return
    interrupted = Event()
    fit = recipe.fit(data, interrupted)
    model, outcome = fit.model, fit.outcome
    if interrupted.is_set():
        model.save(path := _unused_path_beside(Path(output)))
        say(f"Interrupted after {len(outcome.history)} iterations. The best model so far is in {path}")
        raise typer.Exit(130)
    if schemes := " and ".join(
        filter(None, model.span_scheme) if recipe.kind == "factorial" else [model.span_scheme or ""]
    ):
        strays = f" {fit.n_stray_spans:,} stray span(s) broke it, and were read as conlleval reads them."
        recipe.tell(f"The labels follow {schemes}, and predictions will too.{strays * bool(fit.n_stray_spans)}")
    seconds = outcome.history[-1]["seconds"] if outcome.history else 0
    recipe.tell(
        f"After {len(outcome.history)} iterations in {seconds:.1f} s, loss {outcome.loss:,.2f}: {outcome.stop_reason}."
    )
    model.save(output)
    recipe.tell(f"Saved {output}: {sum(map(len, model.label_columns))} labels, {len(model.weights):,} weights.")
