"""`crfkit train`."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from statistics import mean, stdev
from threading import Event

import typer

from crfkit.cli.messages import say
from crfkit.cli.training_data import Source, TrainingData, read_training_data
from crfkit.display.progress import training_progress
from crfkit.features.dataset import encode_dataset
from crfkit.formats.output import check_output
from crfkit.metrics.evaluation import evaluate
from crfkit.metrics.folds import make_folds
from crfkit.models.fitting import Fit, fit_chain
from crfkit.runtime.executor import Threads
from crfkit.structures.chain_design import ChainOptions
from crfkit.training.trainer import Record, Settings, Trainer


@dataclass(frozen=True)
class Recipe:
    options: ChainOptions
    trainer: Trainer
    settings: Settings
    n_jobs: int | None = None
    quiet: bool = False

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

            dataset = encode_dataset(data.corpus.X, data.corpus.y, threads, None, data.corpus.weights, data.encoder)
            dev = (data.dev.X, data.dev.y) if data.dev else None
            fit = fit_chain(dataset, self.options, self.trainer, self.settings, threads, dev=dev, watch=watch)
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
    corpus, results = data.corpus, []
    folds, unit = make_folds(len(corpus), corpus.document_starts, n_folds, recipe.settings.random_state)
    for number, (kept, held_out) in enumerate(folds, 1):
        model = recipe.fit(replace(data, corpus=corpus.subset(kept))).model
        test = corpus.subset(held_out)
        results.append(evaluate(test.y, model.predict(test.X)))
        recipe.tell(f"Fold {number} of {n_folds}: {results[-1].headline:.2%}")
    scores = {"accuracy": [result.accuracy for result in results]}
    if any(result.has_spans for result in results):
        scores["span F1"] = [result.total.f1 for result in results if result.has_spans and result.total.support]
    print(f"Cross-validation over {n_folds} folds of whole {unit}: mean ± standard deviation")
    for name, values in scores.items():
        if len(values) > 1:
            print(f"{name:<9} {mean(values):.2%} ± {stdev(values):.2%}  (from {min(values):.2%} to {max(values):.2%})")


def run_training(source: Source, recipe: Recipe, output: str | None, n_folds: int | None) -> None:
    if output is not None:
        check_output(output, source.data, source.dev, source.template)
    data = read_training_data(source)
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
    if model.span_scheme:
        strays = f" {fit.n_stray_spans:,} stray span(s) broke it, and were read as conlleval reads them."
        recipe.tell(
            f"The labels follow {model.span_scheme}, and predictions will too.{strays * bool(fit.n_stray_spans)}"
        )
    seconds = outcome.history[-1]["seconds"] if outcome.history else 0
    recipe.tell(
        f"After {len(outcome.history)} iterations in {seconds:.1f} s, loss {outcome.loss:,.2f}: {outcome.stop_reason}."
    )
    model.save(output)
    recipe.tell(f"Saved {output}: {len(model.labels)} labels, {len(model.weights):,} weights.")
