"""What every reader of sequences is told, and what it gives."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crfkit.errors import DataError
from crfkit.formats.columns import Block
from crfkit.formats.graphs import Links
from crfkit.formats.selection import Column, Selection
from crfkit.formats.tokenizer import token_offsets

_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class ReadOptions:
    """As in `read_corpus`. `labelled` None takes labels if they are there; `like` is a model's training file."""

    format: str = "auto"
    encoding: str = "utf-8"
    label_column: Column | None = None
    columns: Sequence[Column] | None = None
    id_column: str | None = None
    tokenizer: str | None = None
    labelled: bool | None = True
    like: Selection | None = None
    two_labels: bool = False  # unless `label_column` says otherwise
    partial: bool | None = False
    by_token: bool = False  # each token is an example, as soon as it is read, and an empty one ends a sequence


class Example(NamedTuple):
    """One sequence. It is empty only where lines without tokens must be echoed."""

    tokens: list[Any]
    labels: list[Any] | None
    starts_document: bool = False
    weight: float = 1.0
    text: str | None = None
    offsets: list[tuple[int, int]] | None = None
    block: Block | None = None
    links: Links | None = None
    cells: list[list[str]] | None = None  # the rows of a series that is to be tagged, as they were written


@dataclass
class Reading:
    """One pass over one file. Its reader notes here what it settled on, and what it could not take as given."""

    name: str
    options: ReadOptions
    format: str = "auto"
    is_live: bool = False
    selection: Selection | None = None
    tokenizer: str | None = None
    problems: list[str] = field(default_factory=list)

    def error(self, place: int | str, fault: str) -> DataError:
        """`place` is a line number, or says where in other words."""
        return DataError(f"{self.located(place)}: {fault}")

    def report(self, place: int | str, problem: str) -> None:
        self.problems.append(f"{self.located(place)}: {problem}")

    def located(self, place: int | str) -> str:
        return f"{self.name}, {f'line {place}' if isinstance(place, int) else place}"

    def tokenize(self, text: str, default: str = "words") -> Example:
        self.tokenizer = self.options.tokenizer or default
        offsets = token_offsets(text, self.tokenizer)
        return Example([text[start:end] for start, end in offsets], None, text=text, offsets=offsets)


def warn_of(problems: Sequence[str]) -> None:
    if problems:
        more = len(problems) - _PROBLEMS_SHOWN
        rest = [f"and {more:,} more; read_corpus(...).problems lists all"] * (more > 0)
        warnings.warn("\n".join([*problems[:_PROBLEMS_SHOWN], *rest]), stacklevel=2)
