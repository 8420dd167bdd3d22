"""Tables and tagged text for a terminal. Users' text is never taken for markup or control codes."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from crfkit.display.escaping import printable

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue", "red")


def console(*, stderr: bool = False) -> Console:
    found = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not found.is_terminal:
        found.width = 10_000  # A file or a pipe gets each line whole.
    return found


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], n_text_columns: int = 1) -> Table:
    """The columns after the first `n_text_columns` are numbers."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        result.add_column(heading, justify="left" if index < n_text_columns else "right", overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(cell)) for cell in row))
    return result


def tagged_text(pieces: Iterable[tuple[str, str | None]], types: Sequence[str]) -> Text:
    """Runs of text, each with its type or None. The type is spelt out too, for where there is no colour."""
    parts = []
    for text, kind in pieces:
        if kind is None:
            parts.append(Text(printable(text)))
        else:
            colour = _COLOURS[types.index(kind) % len(_COLOURS)]
            parts.append(
                Text.assemble((f"[{printable(text)}", f"bold {colour}"), (f" {printable(kind)}]", f"dim {colour}"))
            )
    return Text(" ").join(parts)
