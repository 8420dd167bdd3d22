"""The commands that train. Their work is imported when they run."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crfkit.cli.options import AsJson, Scheduler, names_in, numbers_in, only_given, with_options
from crfkit.cli.training_options import training_plan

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


@with_options(training_plan, 2)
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
    recipe = recipe.choosing(kind, trainer, param or (), **only_given(c1=c1, c2=c2, patience=patience))
    run_training(replace(source, dev=dev), recipe, output, cv, shard_dir, scheduler)


@with_options(training_plan, 2)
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

    grid = Grid(
        n_folds=cv, **only_given(c1=c1 and numbers_in(c1, float, "--c1"), c2=c2 and numbers_in(c2, float, "--c2"))
    )
    run_tuning(source, recipe.choosing(kind, trainer, param or ()), grid, output, as_json)


@with_options(training_plan, 2)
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

    recipe = replace(recipe, settings=replace(recipe.settings, **only_given(c1=c1, c2=c2)))
    run_comparison(replace(source, dev=test), recipe, names_in(kinds), names_in(trainers), as_json)
