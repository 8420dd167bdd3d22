"""`crfkit train`."""

import signal
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import mean, stdev
from threading import Event

import typer

from crfkit.cli.cluster import connect
from crfkit.cli.messages import say
from crfkit.cli.recipe import Recipe
from crfkit.cli.training_data import Source, TrainingData, read_training_data
from crfkit.formats.output import check_output
from crfkit.metrics.folds import make_folds
from crfkit.models.sharded_fitting import opened_store
from crfkit.runtime.executor import Threads
from crfkit.runtime.memory import physical_memory
from crfkit.training.checkpoint import discard_checkpoint

# A column file takes about 100 times its size to train on, with the built-in features.
_MEMORY_PER_BYTE = 200


def _unused_path_beside(output: Path) -> Path:
    marks = (".interrupted" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(path for mark in marks if not (path := output.with_stem(output.stem + mark)).exists())


def _cross_validate(data: TrainingData, recipe: Recipe, n_folds: int) -> None:
    corpus, scores = data.corpus.for_folds(n_folds), defaultdict[str, list[float]](list)
    folds, unit = make_folds(len(corpus), corpus.document_starts, n_folds, recipe.settings.random_state)
    for number, (kept, held_out) in enumerate(folds, 1):
        model = recipe.fit(replace(data, corpus=corpus.subset(kept))).model
        results = model.evaluate(*corpus.subset(held_out).arranged(recipe.kind))
        recipe.tell(f"Fold {number} of {n_folds}: {', '.join(f'{result.headline:.2%}' for result in results)}")
        for column, result in enumerate(results, 1):
            prefix = f"column {column}, " * (len(results) > 1)
            scores[f"{prefix}accuracy"].append(result.accuracy)
            scores[f"{prefix}span F1"] += [result.total.f1] if result.has_spans and result.total.support else []
    print(f"Cross-validation over {n_folds} folds of whole {unit}: mean ± standard deviation")
    for name, values in scores.items():
        if len(values) > 1:
            print(f"{name:<9} {mean(values):.2%} ± {stdev(values):.2%}  (from {min(values):.2%} to {max(values):.2%})")


def _exceeds_memory(source: Source) -> bool:
    paths = list(map(Path, source.paths))
    n_bytes = sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else 0
    return _MEMORY_PER_BYTE * n_bytes > physical_memory()


def run_training(
    source: Source,
    recipe: Recipe,
    output: str | None,
    n_folds: int | None,
    shard_dir: Path | None,
    scheduler: str | None,
) -> None:
    if output is not None:
        check_output(output, *source.paths, source.dev, source.template)
    if output and recipe.checkpoint and recipe.checkpoint.resolve() == Path(output).resolve():
        raise ValueError("the checkpoint is removed when training ends, so it cannot be the output too")
    if getattr(recipe.fitter_options, "n_states", None) and source.options.label_column is None:
        if n_folds:
            raise ValueError("--cv needs labels, and n_states is for data that has none")
        source = replace(source, options=replace(source.options, labelled=False))
    obstacle = "--cv needs its data in memory" if n_folds else recipe.obstacle_to_shards()
    if (shard_dir or scheduler) and obstacle:
        raise ValueError(obstacle)
    if output and not (shard_dir or scheduler or obstacle) and _exceeds_memory(source):
        shard_dir = Path(output).resolve().parent
        recipe.tell(f"The data may not fit in memory, so its shards lie in {shard_dir} while it trains.")
    with ExitStack() as stack:
        store = None
        if shard_dir:
            # By default `kill` would end the process at once, and leave the shards on the disk.
            usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, usual)
        if shard_dir or scheduler:
            client = stack.enter_context(connect(scheduler)) if scheduler else None
            store = stack.enter_context(opened_store(client, shard_dir, stack.enter_context(Threads(recipe.n_jobs))))
        data = read_training_data(source, recipe.kind, recipe.earlier, store)
        recipe.tell(data.describe(recipe.kind))
        if n_folds:
            _cross_validate(data, replace(recipe, checkpoint=None), n_folds)
        if output is not None:
            train_and_save(data, recipe, output)


def train_and_save(data: TrainingData, recipe: Recipe, output: str) -> None:
    if recipe.checkpoint and recipe.checkpoint.exists():
        recipe.tell(f"Resuming from {recipe.checkpoint}.")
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
    discard_checkpoint(recipe.checkpoint)
    recipe.tell(f"Saved {output}: {sum(map(len, model.label_columns))} labels, {len(model.weights):,} weights.")
