"""The commands and their options. Their work is imported when they run, so that --help is instant."""

import gc
import os
import sys
import warnings
from typing import Annotated, Any

import typer

import crfkit
from crfkit.cli import training_commands
from crfkit.cli.messages import announce_compiling, say
from crfkit.cli.options import (
    AsJson,
    Encoding,
    Format,
    IdColumn,
    Jobs,
    LabelColumn,
    Labelled,
    Model,
    Output,
    Scheduler,
    names_in,
    with_options,
)
from crfkit.cli.query import query
from crfkit.runtime.extras import MissingExtra

app = typer.Typer(
    help="Train, apply and evaluate conditional random fields.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


for _command in (training_commands.train, training_commands.tune, training_commands.compare):
    app.command()(_command)


@app.command()
def tag(
    model: Model,
    files: Annotated[
        list[str] | None, typer.Argument(help="Tokens with or without labels, or text.", show_default="standard input")
    ] = None,
    text: Annotated[bool, typer.Option("--text", help="The input is plain text, a sequence per line.")] = False,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", "--json", help="Write JSON Lines, with spans and confidence.")
    ] = False,
    n_best: Annotated[
        int | None, typer.Option("--n-best", "-n", min=1, help="Write this many labellings of each sequence.")
    ] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Write this many random labellings of each.")] = None,
    seed: Annotated[int | None, typer.Option("--seed", "--random-state", min=0, help="For --sample.")] = None,
    posterior: Annotated[bool, typer.Option("--posterior", help="Get the most labels right, not the whole.")] = False,
    lag: Annotated[int | None, typer.Option(min=0, help="Label each token once this many more have come.")] = None,
    show: Annotated[
        list[str] | None, typer.Option(help="Add to the JSON: marginals, pairs, entropy or explanation.")
    ] = None,
    uncertain_first: Annotated[bool, typer.Option("--uncertain-first", help="Start with the least probable.")] = False,
    pinned: Annotated[
        bool, typer.Option("--pinned", help="Keep to the file's labels: ? is any, and A|B either.")
    ] = False,
    forbid: Annotated[
        list[str] | None, typer.Option(help="A transition, as 'A B'. ^ is the start and $ the end.")
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option(help="A pattern for the labels, such as 'O* (B-X I-X*)? O*'.")
    ] = None,
    at_most_one: Annotated[list[str] | None, typer.Option(help="A type of span, or * for each.")] = None,
    at_least_one: Annotated[list[str] | None, typer.Option(help="A type of span, or * for each.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write into the label column, as CoNLL-U needs.")] = False,
    id_column: IdColumn = None,
    file_format: Format = "auto",
    encoding: Encoding = "utf-8",
    n_jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Write each line of a file, followed by its predicted label."""
    from crfkit.cli.questions import Questions, constraints_of
    from crfkit.cli.tag import run_tagging
    from crfkit.formats.examples import ReadOptions

    options = ReadOptions("text" if text else file_format, encoding, id_column=id_column, labelled=None)
    loaded = crfkit.load(model, n_jobs=n_jobs, encoding=encoding)
    constraints = constraints_of(loaded, forbid or (), rule or (), at_most_one or (), at_least_one or ())
    shown = names_in(show)
    asked = Questions(
        jsonl or bool(shown), n_best, sample, seed, posterior, lag, shown, uncertain_first, pinned, constraints
    )
    run_tagging(loaded, files or ["-"], options, asked, replace, scheduler)


def _scoring(
    model: Model,
    file: Labelled,
    strict: Annotated[bool, typer.Option("--strict", help="Do not count spans that break their scheme.")] = False,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    file_format: Format = "auto",
    encoding: Encoding = "utf-8",
    n_jobs: Jobs = None,
) -> tuple[Any]:
    from crfkit.cli.evaluate import Scoring
    from crfkit.formats.examples import ReadOptions

    return (
        Scoring(model, file, ReadOptions(file_format, encoding, label_column, id_column=id_column), strict, n_jobs),
    )


@app.command("eval")
@with_options(_scoring, 1)
def evaluate(scoring: Any, as_json: AsJson = False) -> None:
    """Score a model: accuracy, and precision, recall and F1 by span type or label."""
    from crfkit.cli.evaluate import run_evaluation

    run_evaluation(scoring, as_json)


@app.command()
@with_options(_scoring, 1)
def report(
    scoring: Any,
    output: Annotated[
        str, typer.Option("--output", "-o", help="Where to write it; - is standard output.", show_default=False)
    ],
    mistakes: Annotated[int, typer.Option(min=0, help="How many of the most confident mistakes to explain.")] = 20,
) -> None:
    """Write one HTML page with a model's scores, weights, calibration and worst mistakes."""
    from crfkit.cli.report import run_report

    run_report(scoring, output, mistakes)


@app.command()
def inspect(
    model: Model,
    top: Annotated[int, typer.Option(min=0, help="How many of the strongest weights to list.")] = 15,
    label: Annotated[str | None, typer.Option(help="List only the weights of this label.")] = None,
    template: Annotated[bool, typer.Option("--template", help="Write only the model's template.")] = False,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Show a model's labels, training and strongest weights."""
    from crfkit.cli.inspect import run_inspection

    run_inspection(crfkit.load(model, encoding=encoding), top, label, template, as_json)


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
    encoding: Encoding = "utf-8",
) -> None:
    """Write a model in CRFsuite's format, or as a standalone tagger."""
    from crfkit.formats.output import check_output

    if standalone:
        crfkit.export_standalone(crfkit.load(model, encoding=encoding), output)
    else:
        check_output(output, model)
        crfkit.export_crfsuite(crfkit.load(model, encoding=encoding), output)


app.command()(query)


@app.command()
def demo() -> None:
    """Train, evaluate and tag on a small corpus of recipe ingredients."""
    from crfkit.cli.demo import run_demo

    run_demo()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    # The data holds no cycles, and looking for them among millions of tokens takes a third of the time.
    gc.set_threshold(1_000_000)
    try:
        app(prog_name="crfkit")
    except (ValueError, OSError, MemoryError, MissingExtra) as error:
        if os.environ.get("CRFKIT_DEBUG"):
            raise
        if isinstance(error, OSError) and error.filename:
            say(f"error: {error.filename}: {error.strerror}")
        else:
            say(f"error: {str(error) or 'out of memory'}")
        sys.exit(1)
