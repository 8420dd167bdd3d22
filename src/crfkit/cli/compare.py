"""`crfkit compare`."""

import json
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from crfkit.cli.recipe import Recipe
from crfkit.cli.topologies import is_counted, options_for
from crfkit.cli.training_data import Source, TrainingData, read_training_data
from crfkit.display.terminal import console, table
from crfkit.metrics.folds import make_folds
from crfkit.runtime.jit import compile_listeners
from crfkit.structures.design import WeightOptions
from crfkit.training.registry import TRAINERS

_QUICK = ("lbfgs", "sgd", "perceptron", "passive_aggressive", "arow", "max_margin")
_RELATIVES = ("naive-bayes", "hmm", "maxent", "memm")


def _measure(recipe: Recipe, data: TrainingData, test: Any) -> dict[str, Any]:
    """A fit that had to compile anything is made again for its time."""
    compiled = [""]
    compile_listeners.append(compiled.append)
    while compiled:
        compiled.clear()
        began = time.perf_counter()
        model = recipe.fit(data).model
        seconds = time.perf_counter() - began
    results = model.evaluate(*test.arranged(recipe.kind))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        size = path.stat().st_size
    scores = [result.total.f1 for result in results if result.has_spans]
    accuracy, f1 = fmean(result.accuracy for result in results), fmean(scores) if scores else None
    return {"accuracy": accuracy, "f1": f1, "seconds": seconds, "weights": len(model.weights), "bytes": size}


def _cells(row: dict[str, Any]) -> list[str]:
    if "refused" in row:
        return ["-"] * 5
    f1 = "-" if row["f1"] is None else f"{row['f1']:.2%}"
    return [f"{row['accuracy']:.2%}", f1, f"{row['seconds']:.1f}", f"{row['weights']:,}", f"{row['bytes'] / 1e6:.2f}"]


def run_comparison(source: Source, recipe: Recipe, kinds: list[str], trainers: list[str], as_json: bool) -> None:
    """`source.dev` is the test file."""
    pairs = list(
        product(
            kinds or ["chain"], list(TRAINERS) if trainers == ["all"] else trainers or _QUICK[: 1 if kinds else None]
        )
    )
    pairs += [(kind, "lbfgs") for kind in _RELATIVES if not (kinds or trainers)]
    pairs = list(dict.fromkeys((kind, "lbfgs" if is_counted(kind) else name) for kind, name in pairs))
    recipes = [
        replace(
            recipe,
            quiet=True,
            options=WeightOptions() if is_counted(kind) else recipe.options,
            own_options=options_for(kind.replace("second-order", "chain"), recipe.own_options),
        ).choosing(kind, name, ())
        for kind, name in pairs
    ]
    data = read_training_data(source, recipes[0].kind)
    corpus, test, rows = data.corpus, data.dev, []
    recipe.tell(data.describe())
    if test is None:
        corpus = corpus.for_folds(5)
        folds, unit = make_folds(len(corpus), corpus.document_starts, 5, recipe.settings.random_state)
        corpus, test = map(corpus.subset, folds[0])
        recipe.tell(f"Scoring on a fifth of the {unit}.")
    for (kind, name), each in zip(pairs, recipes, strict=True):
        name = "counting" if is_counted(kind) else name
        recipe.tell(f"Training {kind} by {name}.")
        try:
            found = _measure(each, replace(data, corpus=corpus, dev=None), test)
        except (ValueError, MemoryError) as error:
            recipe.tell(str(error))
            found = {"refused": str(error)}
        rows.append({"model": kind, "trainer": name, **found})
    if all("refused" in row for row in rows):
        raise ValueError(rows[0]["refused"])
    if as_json:
        return print(json.dumps(rows, indent=2))
    headings = ("model", "trainer", "accuracy", "span F1", "seconds", "weights", "MB")
    return console().print(table(headings, [(row["model"], row["trainer"], *_cells(row)) for row in rows], 2))
