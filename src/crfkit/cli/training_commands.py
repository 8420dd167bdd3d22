"""The commands that train, and the options that they share. Their work is imported when they run."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from crfkit.cli.options import AsJson, Encoding, Format, IdColumn, Jobs, LabelColumn, Scheduler

_MODELS = (
    "chain, second-order, semi-markov, tree, skip-chain, factorial, graph, boosted, induced, pool, "
    "maxent, memm, hmm or naive-bayes"
)
_TRAINERS = (
    "lbfgs, sgd, perceptron, voted_perceptron, passive_aggressive, arow, max_margin, gis, iis, marginal_likelihood "
    "or pseudo_likelihood"
)

Kind = Annotated[str | None, typer.Option("--model", help=f"{_MODELS}.", show_default="chain")]
TrainerName = Annotated[str, typer.Option(help=f"{_TRAINERS}.")]
Params = Annotated[list[str] | None, typer.Option("--param", "-p", help="A trainer's or model's option: name=value.")]
L1 = Annotated[float | None, typer.Option(help="The L1 penalty.", show_default="0")]
L2 = Annotated[float | None, typer.Option(help="The L2 penalty.", show_default="0.05")]
Save = Annotated[str | None, typer.Option("--output", "-o", help="Where to save the model.")]


def _numbers(text: str, kind: Callable[[str], Any], option: str) -> list[Any]:
    try:
        return [kind(each) for each in text.split(",")]
    except ValueError:
        raise typer.BadParameter(f"{option} takes numbers with commas between, not {text!r}") from None


def _class_weights(given: list[str] | None) -> Any:
    if not given or given == ["balanced"]:
        return given[0] if given else None
    try:
        return {label: float(weight) for label, _, weight in (each.rpartition("=") for each in given)}
    except ValueError:
        raise typer.BadParameter("--class-weight takes LABEL=NUMBER, or balanced") from None


def _plan(
    data: Annotated[list[str], typer.Argument(help="Labelled files, or - for standard input.", show_default=False)],
    template: Annotated[Path | None, typer.Option(help="Feature templates.", show_default="built-in features")] = None,
    max_iter: Annotated[int | None, typer.Option(help="The most iterations.")] = None,
    tol: Annotated[float | None, typer.Option(help="Stop this close to the minimum loss, as a fraction.")] = None,
    min_freq: Annotated[int, typer.Option(min=0, help="Drop attributes that occur fewer times.")] = 1,
    all_possible_states: Annotated[bool, typer.Option(help="Give weights to unseen attribute-label pairs.")] = False,
    all_possible_transitions: Annotated[bool, typer.Option(help="Give weights to unseen transitions.")] = True,
    boundary_weights: Annotated[bool, typer.Option(help="Learn start and end weights.")] = True,
    span_constraints: Annotated[bool, typer.Option(help="Predict only valid spans.")] = True,
    edge_features: Annotated[list[str] | None, typer.Option(help="An attribute that scores transitions too.")] = None,
    order: Annotated[int | None, typer.Option(min=1, max=2, help="Of a chain.", show_default="1")] = None,
    max_length: Annotated[
        int | None, typer.Option(min=1, help="Of a segment.", show_default="the longest seen")
    ] = None,
    word_lists: Annotated[
        list[Path] | None,
        typer.Option("--word-list", "--word-lists", help="A file of phrases that segments may match."),
    ] = None,
    max_skips: Annotated[int | None, typer.Option(min=0, help="Links back from each token of a skip chain.")] = None,
    symmetric: Annotated[bool | None, typer.Option("--symmetric", help="A graph's edges have no direction.")] = None,
    inference: Annotated[str | None, typer.Option(help="For graphs with loops: auto, exact or bp.")] = None,
    class_weight: Annotated[list[str] | None, typer.Option(help="LABEL=NUMBER, or balanced.")] = None,
    partial: Annotated[
        bool | None, typer.Option(help="The label ? is unknown, and A|B either.", show_default="among span tags")
    ] = None,
    lags: Annotated[
        str | None, typer.Option(help="For a series: add the values so many steps back, as in 1,2.")
    ] = None,
    bins: Annotated[
        int | None, typer.Option(min=0, help="For a series: add which of so many ranges a value is in.")
    ] = None,
    missing: Annotated[bool | None, typer.Option("--missing", help="For a series: accept missing values.")] = None,
    standardize: Annotated[bool | None, typer.Option(help="For a series.", show_default="on")] = None,
    label_column: LabelColumn = None,
    columns: Annotated[str | None, typer.Option(help="The input columns, such as 0,1 or FORM,LEMMA.")] = None,
    id_column: IdColumn = None,
    file_format: Format = "auto",
    encoding: Encoding = "utf-8",
    tokenizer: Annotated[str | None, typer.Option(help="words, whitespace, characters or a regex.")] = None,
    seed: Annotated[int, typer.Option("--seed", "--random-state", help="For the order of examples and folds.")] = 0,
    n_jobs: Jobs = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
) -> Any:
    from crfkit.cli.recipe import Recipe
    from crfkit.cli.training_data import Source
    from crfkit.features.series import NumericFeatures
    from crfkit.formats.examples import ReadOptions
    from crfkit.formats.text import read_lines
    from crfkit.structures.design import WeightOptions
    from crfkit.training.trainer import Settings

    options = WeightOptions(
        min_freq=min_freq,
        all_possible_states=all_possible_states,
        all_possible_transitions=all_possible_transitions,
        boundary_weights=boundary_weights,
        span_constraints=span_constraints,
        edge_features=edge_features or False,
    )
    inputs = columns.split(",") if columns else None
    reading = ReadOptions(file_format, encoding, label_column, inputs, id_column, tokenizer, partial=partial)
    lists = word_lists and {f"{k} {path.stem}": read_lines(path, encoding) for k, path in enumerate(word_lists, 1)}
    own = _given(
        order=order,
        max_length=max_length,
        word_lists=lists,
        max_skips=max_skips,
        symmetric=symmetric,
        inference=inference,
    )
    series = _given(standardize=standardize, lags=lags and _numbers(lags, int, "--lags"), bins=bins, missing=missing)
    settings = Settings(max_iter=max_iter, tol=tol, random_state=seed)
    recipe = Recipe(options, settings, n_jobs, quiet, own, _class_weights(class_weight))
    return Source(data[0], reading, None, template, NumericFeatures(**series) if series else None, data[1:]), recipe


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _planned(command: Callable[..., None]) -> Callable[..., None]:
    """The command gains the options of `_plan`, and gets its result as its first two arguments."""
    shared, own = (list(inspect.signature(each).parameters.values()) for each in (_plan, command))

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(*_plan(**{each.name: given.pop(each.name) for each in shared}), **given)

    parameters = [shared[0], *own[2:], *shared[1:]]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


@_planned
def train(
    source: Any,
    recipe: Any,
    output: Save = None,
    kind: Kind = None,
    trainer: TrainerName = "lbfgs",
    param: Params = None,
    c1: L1 = None,
    c2: L2 = None,
    dev: Annotated[str | None, typer.Option(help="A development file, for early stopping.")] = None,
    patience: Annotated[
        int | None, typer.Option(help="Iterations to wait for a better dev score.", show_default="10")
    ] = None,
    cv: Annotated[int | None, typer.Option(min=2, help="Report the score over this many folds.")] = None,
    earlier: Annotated[
        Path | None, typer.Option("--from", help="A model to train further. It keeps what it knows.")
    ] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="With --from: fit DATA alone, from that model's weights.")
    ] = False,
    checkpoint: Annotated[
        Path | None, typer.Option(help="A file from which the same command resumes if it is killed.")
    ] = None,
    shard_dir: Annotated[
        Path | None, typer.Option(help="Keep the encoded data in this folder, and not in memory.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a CRF."""
    if output is None and cv is None:
        raise typer.BadParameter("say where to save the model with -o MODEL, or only measure with --cv")
    if refit and not earlier:
        raise typer.BadParameter("--refit needs --from MODEL")
    from dataclasses import replace

    from crfkit.cli.train import run_training
    from crfkit.models.loading import load

    model = load(earlier, encoding=source.options.encoding) if earlier else None
    recipe = replace(recipe, earlier=model, keeps_earlier=not refit, checkpoint=checkpoint)
    recipe = recipe.choosing(kind, trainer, param or (), **_given(c1=c1, c2=c2, patience=patience))
    run_training(replace(source, dev=dev), recipe, output, cv, shard_dir, scheduler)


@_planned
def tune(
    source: Any,
    recipe: Any,
    output: Annotated[str | None, typer.Option("--output", "-o", help="Train with the best, and save it here.")] = None,
    kind: Kind = None,
    trainer: TrainerName = "lbfgs",
    param: Params = None,
    c1: Annotated[str | None, typer.Option(help="The L1 penalties to try.", show_default="0,0.03,0.3")] = None,
    c2: Annotated[str | None, typer.Option(help="The L2 penalties to try.", show_default="0.003,0.03,0.3,3")] = None,
    cv: Annotated[int, typer.Option(min=2, help="The number of folds.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Search for the best c1 and c2 by cross-validation."""
    from crfkit.cli.tune import run_tuning
    from crfkit.models.tuning import Grid

    grid = Grid(n_folds=cv, **_given(c1=c1 and _numbers(c1, float, "--c1"), c2=c2 and _numbers(c2, float, "--c2")))
    run_tuning(source, recipe.choosing(kind, trainer, param or ()), grid, output, as_json)


@_planned
def compare(
    source: Any,
    recipe: Any,
    test: Annotated[str | None, typer.Option(help="The file to score on.", show_default="a fifth of DATA")] = None,
    kinds: Annotated[
        list[str] | None, typer.Option("--model", "--models", help=f"Any of {_MODELS}.", show_default="chain")
    ] = None,
    trainers: Annotated[
        list[str] | None,
        typer.Option("--trainer", "--trainers", help=f"all, or any of {_TRAINERS}.", show_default="the quick ones"),
    ] = None,
    c1: L1 = None,
    c2: L2 = None,
    as_json: AsJson = False,
) -> None:
    """Train several models or trainers on one split, and list their accuracy, time and size."""
    from dataclasses import replace

    from crfkit.cli.compare import run_comparison

    chosen = ([name.strip() for each in given or () for name in each.split(",")] for given in (kinds, trainers))
    recipe = replace(recipe, settings=replace(recipe.settings, **_given(c1=c1, c2=c2)))
    run_comparison(replace(source, dev=test), recipe, next(chosen), next(chosen), as_json)
