"""The commands and their options. Their work is imported when they run, so that --help is instant."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import crfkit
from crfkit.cli.messages import announce_compiling, say

app = typer.Typer(
    help="Train, apply and evaluate conditional random fields.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[Path, typer.Argument(help="A model file.", show_default=False)]
Labelled = Annotated[str, typer.Argument(help="A labelled file, or - for standard input.", show_default=False)]
LabelColumn = Annotated[
    str | None,
    typer.Option(
        help="A column number from 0, or a name: XPOS, a CSV heading, a JSON key. A factorial model takes several: 1,2."
    ),
]
Format = Annotated[str, typer.Option("--format", help="columns, conllu, csv, json, xml, crfsuite, svm-hmm or text.")]
IdColumn = Annotated[str | None, typer.Option(help="The heading of the sentence ids in a CSV or TSV file.")]
Output = Annotated[str, typer.Option("--output", "-o", help="Where to write it.", show_default=False)]
Encoding = Annotated[str, typer.Option(help="The encoding of the text files.")]
Jobs = Annotated[int | None, typer.Option("--n-jobs", "-j", help="Threads.", show_default="all cores")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"crfkit {crfkit.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    announce_compiling()


@app.command()
def train(
    data: Labelled,
    output: Annotated[str | None, typer.Option("--output", "-o", help="Where to save the model.")] = None,
    model: Annotated[str, typer.Option(help="chain, semi-markov, tree, skip-chain, factorial or graph.")] = "chain",
    template: Annotated[Path | None, typer.Option(help="Feature templates.", show_default="built-in features")] = None,
    trainer: Annotated[
        str, typer.Option(help="lbfgs, sgd, perceptron, passive_aggressive, arow or pseudo_likelihood.")
    ] = "lbfgs",
    param: Annotated[list[str] | None, typer.Option("--param", "-p", help="A trainer's option, as name=value.")] = None,
    c1: Annotated[float | None, typer.Option(help="The L1 penalty.", show_default="0")] = None,
    c2: Annotated[float | None, typer.Option(help="The L2 penalty.", show_default="0.05")] = None,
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
    dev: Annotated[str | None, typer.Option(help="A development file, for early stopping.")] = None,
    patience: Annotated[
        int | None, typer.Option(help="Iterations to wait for a better dev score.", show_default="10")
    ] = None,
    cv: Annotated[int | None, typer.Option(min=2, help="Report the score over this many folds.")] = None,
    label_column: LabelColumn = None,
    columns: Annotated[str | None, typer.Option(help="The input columns, such as 0,1 or FORM,LEMMA.")] = None,
    id_column: IdColumn = None,
    file_format: Format = "auto",
    encoding: Encoding = "utf-8",
    tokenizer: Annotated[str | None, typer.Option(help="words, whitespace, characters or a regex.")] = None,
    seed: Annotated[int, typer.Option("--seed", "--random-state", help="For the order of examples and folds.")] = 0,
    n_jobs: Jobs = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Train a CRF."""
    if output is None and cv is None:
        raise typer.BadParameter("say where to save the model with -o MODEL, or only measure with --cv")
    from crfkit.cli.train import Recipe, run_training
    from crfkit.cli.training_data import Source
    from crfkit.formats.examples import ReadOptions
    from crfkit.formats.text import read_lines
    from crfkit.structures.design import WeightOptions
    from crfkit.training.registry import trainer_with
    from crfkit.training.trainer import Settings

    given: dict[str, Any] = {"c1": c1, "c2": c2, "max_iter": max_iter, "tol": tol, "patience": patience}
    settings = Settings(random_state=seed, **{name: value for name, value in given.items() if value is not None})
    options = WeightOptions(
        min_freq=min_freq,
        all_possible_states=all_possible_states,
        all_possible_transitions=all_possible_transitions,
        boundary_weights=boundary_weights,
        span_constraints=span_constraints,
        edge_features=edge_features or False,
    )
    inputs = columns.split(",") if columns else None
    reading = ReadOptions(
        file_format, encoding, label_column, inputs, id_column, tokenizer, two_labels=model == "factorial"
    )
    lists = word_lists and {
        f"{number} {path.stem}": read_lines(path, encoding) for number, path in enumerate(word_lists, 1)
    }
    own = {
        "order": order,
        "max_length": max_length,
        "word_lists": lists,
        "max_skips": max_skips,
        "symmetric": symmetric,
        "inference": inference,
    }
    own = {name: value for name, value in own.items() if value is not None}
    recipe = Recipe(options, trainer_with(trainer, param or ()), settings, n_jobs, quiet, model, own)
    run_training(Source(data, reading, dev, template), recipe, output, cv)


@app.command()
def tag(
    model: Model,
    file: Annotated[str, typer.Argument(help="Tokens with or without labels, or text; - is standard input.")] = "-",
    text: Annotated[bool, typer.Option("--text", help="The input is plain text, a sequence per line.")] = False,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", "--json", help="Write JSON Lines, with spans and confidence.")
    ] = False,
    n_best: Annotated[
        int | None, typer.Option("--n-best", "-n", min=1, help="Write this many labellings of each sequence.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write into the label column, as CoNLL-U needs.")] = False,
    id_column: IdColumn = None,
    file_format: Format = "auto",
    encoding: Encoding = "utf-8",
    n_jobs: Jobs = None,
) -> None:
    """Write each line of a file, followed by its predicted label."""
    from crfkit.cli.tag import run_tagging
    from crfkit.formats.examples import ReadOptions

    options = ReadOptions("text" if text else file_format, encoding, id_column=id_column, labelled=None)
    run_tagging(crfkit.load(model, n_jobs=n_jobs, encoding=encoding), file, options, replace, jsonl, n_best)


@app.command("eval")
def evaluate(
    model: Model,
    file: Labelled,
    as_json: AsJson = False,
    strict: Annotated[bool, typer.Option("--strict", help="Do not count spans that break their scheme.")] = False,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    file_format: Format = "auto",
    encoding: Encoding = "utf-8",
    n_jobs: Jobs = None,
) -> None:
    """Score a model: accuracy, and precision, recall and F1 by span type or label."""
    from crfkit.cli.evaluate import run_evaluation
    from crfkit.formats.examples import ReadOptions

    options = ReadOptions(file_format, encoding, label_column, id_column=id_column)
    run_evaluation(crfkit.load(model, n_jobs=n_jobs, encoding=encoding), file, options, as_json, strict)


@app.command()
def inspect(
    model: Model,
    top: Annotated[int, typer.Option(min=0, help="How many of the strongest weights to list.")] = 15,
    label: Annotated[str | None, typer.Option(help="List only the weights of this label.")] = None,
    template: Annotated[bool, typer.Option("--template", help="Write only the model's template.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a model's labels, training and strongest weights."""
    from crfkit.cli.inspect import run_inspection

    run_inspection(crfkit.load(model), top, label, template, as_json)


@app.command()
def convert(model: Model, output: Output, encoding: Encoding = "utf-8") -> None:
    """Save a model of CRFsuite, CRF++ (text) or Wapiti as a crfkit model."""
    from crfkit.formats.output import check_output

    check_output(output, model)
    crfkit.load(model, encoding=encoding).save(output)


@app.command()
def export(
    model: Model,
    output: Output,
    standalone: Annotated[bool, typer.Option("--standalone", help="Write a package that needs only NumPy.")] = False,
) -> None:
    """Write a model in CRFsuite's format, or as a standalone tagger."""
    from crfkit.formats.output import check_output

    if standalone:
        crfkit.export_standalone(crfkit.load(model), output)
    else:
        check_output(output, model)
        crfkit.export_crfsuite(crfkit.load(model), output)


@app.command()
def demo() -> None:
    """Train, evaluate and tag on a small corpus of recipe ingredients."""
    from crfkit.cli.demo import run_demo

    run_demo()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    try:
        app(prog_name="crfkit")
    except (ValueError, OSError, MemoryError) as error:
        if os.environ.get("CRFKIT_DEBUG"):
            raise
        if isinstance(error, OSError) and error.filename:
            say(f"error: {error.filename}: {error.strerror}")
        else:
            say(f"error: {str(error) or 'out of memory'}")
        sys.exit(1)
