"""The arguments and options that several commands have."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Model = Annotated[Path, typer.Argument(help="A model file.", show_default=False)]
Labelled = Annotated[str, typer.Argument(help="A labelled file, or - for standard input.", show_default=False)]
LabelColumn = Annotated[
    str | None,
    typer.Option(
        help="A column number from 0, or a name: XPOS, a CSV heading, a JSON key. A factorial model takes several: 1,2."
    ),
]
Format = Annotated[
    str, typer.Option("--format", help="columns, conllu, csv, series, json, xml, crfsuite, svm-hmm or text.")
]
IdColumn = Annotated[str | None, typer.Option(help="The heading of the sentence ids in a CSV or TSV file.")]
Output = Annotated[str, typer.Option("--output", "-o", help="Where to write it.", show_default=False)]
Encoding = Annotated[str, typer.Option(help="The encoding of the text files.")]
Jobs = Annotated[int | None, typer.Option("--n-jobs", "-j", help="Threads.", show_default="all cores")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler, whose workers read the files.")]

Command = Callable[..., None]


def names_in(given: list[str] | None) -> list[str]:
    """Of an option that may be repeated, or have commas."""
    return [name.strip() for each in given or () for name in each.split(",")]


def numbers_in(text: str, kind: Callable[[str], Any], option: str) -> list[Any]:
    try:
        return [kind(each) for each in text.split(",")]
    except ValueError:
        raise typer.BadParameter(f"{option} takes numbers with commas between, not {text!r}") from None


def only_given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def with_options(gather: Callable[..., tuple[Any, ...]], n_values: int) -> Callable[[Command], Command]:
    """A command gains the parameters of `gather`, and gets the values that it returns as its first arguments."""

    def decorate(command: Command) -> Command:
        shared, own = (list(inspect.signature(each).parameters.values()) for each in (gather, command))

        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(*gather(**{each.name: given.pop(each.name) for each in shared}), **given)

        # The help lists the arguments, then the command's own options, then the shared ones.
        n_required = sum(each.default is each.empty for each in shared)
        parameters = [*shared[:n_required], *own[n_values:], *shared[n_required:]]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
