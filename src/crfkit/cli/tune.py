"""`crfkit tune`."""

import json
from dataclasses import replace

from crfkit.cli.recipe import Recipe
from crfkit.cli.topologies import drafter
from crfkit.cli.train import train_and_save
from crfkit.cli.training_data import Source, read_training_data
from crfkit.display.terminal import console, table
from crfkit.formats.output import check_output
from crfkit.models.tuning import Grid, search
from crfkit.runtime.executor import Threads


def run_tuning(source: Source, recipe: Recipe, grid: Grid, output: str | None, as_json: bool) -> None:
    if not (draft := drafter(recipe.kind, recipe.own_options)):
        raise ValueError(f"--model {recipe.kind} cannot be tuned; use train --cv")
    if output is not None:
        check_output(output, *source.paths, source.template)
    data = read_training_data(source, recipe.kind)
    recipe.tell(
        f"{data.describe()}\nTrying {len(grid.path(recipe.trainer))} pairs of penalties on {grid.n_folds} folds."
    )
    with Threads(recipe.n_jobs) as threads:
        inputs, starts = (
            recipe.inputs(replace(data, corpus=data.corpus.for_folds(grid.n_folds)), threads),
            () if recipe.kind == "skip-chain" else data.corpus.document_starts,
        )
        trials = search(draft(*inputs), inputs[0], recipe.trainer, grid, starts)
    best = trials[0]
    if as_json:
        listed = [trial._asdict() | {"score": trial.score} for trial in trials]
        print(json.dumps({"c1": best.c1, "c2": best.c2, "score": best.score, "trials": listed}, indent=2))
    else:
        rows = [
            (f"{each.c1:g}", f"{each.c2:g}", f"{each.score:.2%}", f"{each.spread:.2%}", f"{each.n_weights:,}")
            for each in trials
        ]
        console().print(table(("c1", "c2", "score", "±", "weights"), rows, 0))
        print(f"\nBest: --c1 {best.c1:g} --c2 {best.c2:g}")
    if output is not None:
        train_and_save(data, replace(recipe, settings=replace(recipe.settings, c1=best.c1, c2=best.c2)), output)
