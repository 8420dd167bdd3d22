"""The options that every command that trains has."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crfkit.cli.options import Encoding, Format, IdColumn, Jobs, LabelColumn, numbers_in, only_given


def _class_weights(given: list[str] | None) -> Any:
    if not given or given == ["balanced"]:
        return given[0] if given else None
    try:
        return {label: float(weight) for label, _, weight in (each.rpartition("=") for each in given)}
    except ValueError:
        raise typer.BadParameter("--class-weight takes LABEL=NUMBER, or balanced") from None


def training_plan(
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
) -> tuple[Any, Any]:
    """A `Source` and a `Recipe`."""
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
    own = only_given(
        order=order,
        max_length=max_length,
        word_lists=lists,
        max_skips=max_skips,
        symmetric=symmetric,
        inference=inference,
    )
    series = only_given(
        standardize=standardize, lags=lags and numbers_in(lags, int, "--lags"), bins=bins, missing=missing
    )
    settings = Settings(max_iter=max_iter, tol=tol, random_state=seed)
    recipe = Recipe(options, settings, n_jobs, quiet, own, _class_weights(class_weight))
    return Source(data, reading, None, template, NumericFeatures(**series) if series else None), recipe
