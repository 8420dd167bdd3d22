"""A whole file of sequences, in memory."""

import sys
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from crfkit.errors import DataError
from crfkit.formats.columns import Block, Dialect, read_blocks
from crfkit.formats.selection import Column, Selection, select
from crfkit.formats.text import FilePath, display_name, open_text
from crfkit.labels.spans import parse_tags

FORMATS = {"auto": None, "columns": False, "conllu": True}


@dataclass(frozen=True, repr=False)
class Corpus:
    """`y` is empty if the file was read without labels. `document_starts` has each document's first sequence."""

    X: list[list[Any]]
    y: list[list[str]]
    document_starts: list[int]
    selection: Selection

    def __len__(self) -> int:
        return len(self.X)

    def subset(self, numbers: Sequence[int]) -> "Corpus":
        """The sequences with these numbers, which rise."""
        starts = sorted({bisect_left(numbers, start) for start in self.document_starts} - {len(numbers)})
        return Corpus([self.X[k] for k in numbers], [self.y[k] for k in numbers if self.y], starts, self.selection)

    def __repr__(self) -> str:
        return f"<Corpus: {len(self.X):,} sequences, {sum(map(len, self.X)):,} tokens>"


def is_conllu(format: str) -> bool | None:
    if format not in FORMATS:
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    return FORMATS[format]


def read_corpus(
    path: FilePath,
    *,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    labelled: bool = True,
    format: str = "auto",
    encoding: str = "utf-8",
) -> Corpus:
    """Read a CoNLL column file or CoNLL-U.

    By default the label is the last column and the inputs are those before it; in CoNLL-U they are UPOS
    and FORM. A token is a string if there is one input column, and otherwise a tuple.
    """
    return read_selected(
        path, lambda dialect, source: select(dialect, source, label_column, columns, labelled), format, encoding
    )


def read_selected(path: FilePath, choose: Callable[[Dialect, str], Selection], format: str, encoding: str) -> Corpus:
    with open_text(path, encoding) as file:
        return _collect(read_blocks(file, display_name(path), is_conllu(format)), choose, display_name(path))


def _collect(blocks: Iterable[Block], choose: Callable[[Dialect, str], Selection], source: str) -> Corpus:
    X: list[list[Any]] = []
    y: list[list[str]] = []
    selection, starts, is_new_document, doubtful = None, [], True, []
    for block in blocks:
        is_new_document |= block.starts_document
        if not block.fields:
            continue
        selection = selection or choose(block.dialect, source)
        if is_new_document:
            starts.append(len(X))
            is_new_document = False
        block.fields[:] = map(sys.intern, block.fields)
        X.append(selection.tokens(block))
        if selection.label is not None:
            y.append(block.column(selection.label))
            if "" in y[-1]:
                raise DataError(f"{source}, line {block.line_of(y[-1].index(''))}: the label is empty")
            if block.fields[0] == "#" and not block.dialect.tabbed:
                doubtful.append((len(y) - 1, block.line_of(0)))
    if not selection:
        raise DataError(f"{source} holds no data")
    if selection.is_conllu and selection.label is not None and set(chain.from_iterable(y)) == {"_"}:
        raise DataError(f"{source} has no labels: {selection.name(selection.label)} is _ on every line")
    corpus = Corpus(X, y, starts, selection)
    return _without_comments(corpus, doubtful, source) if doubtful else corpus


def _without_comments(corpus: Corpus, doubtful: list[tuple[int, int]], source: str) -> Corpus:
    """A comment that opens a sequence can have as many words as a token has columns. Its last word gives it away."""
    counts = Counter(chain.from_iterable(corpus.y))
    counts.subtract(corpus.y[number][0] for number, _ in doubtful)
    are_spans = parse_tags(list(+counts)) is not None
    for number, line in doubtful:
        label = corpus.y[number][0]
        if counts[label] or (are_spans and parse_tags([*+counts, label])):
            continue
        if are_spans:
            del corpus.X[number][0], corpus.y[number][0]
        elif label != "#":
            counts[label] = 1
            warnings.warn(
                f"{source}, line {line}: read as the token # with the label {label!r}, which no other token has. "
                "If it is a comment, write it as '# key = value'",
                stacklevel=2,
            )
    return corpus.subset([number for number, tokens in enumerate(corpus.X) if tokens])
