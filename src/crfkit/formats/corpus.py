"""A whole file of sequences, in memory."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any

from crfkit.errors import DataError
from crfkit.formats.examples import Example, Reading, ReadOptions, warn_of
from crfkit.formats.graphs import Graph, Links, Tree, inputs_for
from crfkit.formats.numeric_rows import Table
from crfkit.formats.partial_labels import PartialMarks, partial_label
from crfkit.formats.reading import open_examples
from crfkit.formats.selection import Column, Selection
from crfkit.formats.text import FilePath

_LISTS = ("X", "y", "weights", "problems", "links")


@dataclass(frozen=True, repr=False)
class Corpus:
    X: list[list[Any]]
    y: list[list[Any]]  # empty if the file was read without labels
    weights: list[float]
    document_starts: list[int]  # each document's first sequence
    format: str
    selection: Selection | None
    tokenizer: str | None  # what made the tokens, if the file held text
    problems: list[str]  # what could not be taken as given
    links: list[Links | None]

    def __len__(self) -> int:
        return len(self.X)

    def subset(self, numbers: Sequence[int]) -> "Corpus":
        """The sequences with these numbers, which rise."""
        starts = sorted({bisect_left(numbers, start) for start in self.document_starts} - {len(numbers)})
        X, y, weights = (
            [self.X[k] for k in numbers],
            [self.y[k] for k in numbers if self.y],
            [self.weights[k] for k in numbers],
        )
        return replace(self, X=X, y=y, weights=weights, document_starts=starts, links=[self.links[k] for k in numbers])

    def for_folds(self, n_folds: int) -> "Corpus":
        """A series of too few recordings is cut into stretches. Any other corpus stays as it is."""
        if not isinstance(first := self.X[0], Table) or len(self) >= n_folds:
            return self
        cuts = [
            (k, len(X) * at // n_folds, len(X) * (at + 1) // n_folds)
            for k, X in enumerate(self.X)
            for at in range(n_folds)
        ]
        X = [Table(self.X[k][start:end], first.columns) for k, start, end in cuts]
        y, weights = [self.y[k][start:end] for k, start, end in cuts], [self.weights[k] for k, _, _ in cuts]
        return replace(self, X=list(X), y=y, weights=weights, document_starts=[0], links=[None] * len(X))

    def documents(self) -> tuple[list[Any], list[Any]]:
        """X and y, each as a list of documents, which are lists of sequences."""
        X, y = (side and inputs_for("skip-chain", side, self.links, self.document_starts) for side in (self.X, self.y))
        return X, y

    def trees(self) -> list[Tree]:
        """X with the heads of CoNLL-U, or the parents in JSON."""
        return inputs_for("tree", self.X, self.links)

    def graphs(self) -> list[Graph]:
        """X with the edges in JSON."""
        return inputs_for("graph", self.X, self.links)

    def arranged(self, kind: str) -> tuple[list[Any], Any]:
        """X and y as that kind of model takes them."""
        return self.documents() if kind == "skip-chain" else (inputs_for(kind, self.X, self.links), self.y or None)

    def example_weights(self, kind: str) -> list[float]:
        return [self.weights[k] for k in self.document_starts] if kind == "skip-chain" else self.weights

    def options_for_more(self, options: ReadOptions) -> ReadOptions:
        """To read another file the way this one was."""
        own_format = "series" if self.format == "series" else options.format
        return replace(options, format=own_format, like=self.selection, tokenizer=self.tokenizer or options.tokenizer)

    def followed_by(self, others: Sequence["Corpus"]) -> "Corpus":
        parts = [self, *others]
        starts = accumulate(map(len, parts), initial=0)
        lists: Any = {name: [each for part in parts for each in getattr(part, name)] for name in _LISTS}
        documents = [start + each for part, start in zip(parts, starts, strict=False) for each in part.document_starts]
        return replace(self, **lists, document_starts=documents)

    def __repr__(self) -> str:
        return f"<Corpus: {len(self.X):,} sequences, {sum(map(len, self.X)):,} tokens>"


def read_corpus(
    path: FilePath,
    *,
    format: str = "auto",
    encoding: str = "utf-8",
    label_column: Column | Sequence[Column] | None = None,
    columns: Sequence[Column] | None = None,
    id_column: str | None = None,
    tokenizer: str | None = None,
    labelled: bool = True,
    partial: bool | None = None,
) -> Corpus:
    """Read a file in any format of `docs/files.md`. By default its content says which.

    In a column file the label is the last column and the inputs are those before it; in CoNLL-U they are
    UPOS and FORM. A token is a string if there is one input column, and otherwise a tuple; so is its label.
    With `partial`, the label ? is None and A|B is a set. By default that holds where the others are span tags.
    """
    named = {"label_column": label_column, "columns": columns, "id_column": id_column, "tokenizer": tokenizer}
    return read_with(
        path, read_options(format=format, encoding=encoding, labelled=bool(labelled), partial=partial, **named)
    )


def read_options(
    label_column: Any = None, columns: Any = None, partial: bool | None = None, **others: Any
) -> ReadOptions:
    """From the options of `read_corpus`."""
    if isinstance(label_column, Sequence) and not isinstance(label_column, str):
        label_column = ",".join(map(str, label_column))
    columns = [columns] if isinstance(columns, str | int) else columns
    return ReadOptions(label_column=label_column, columns=columns, partial=partial, **others)


def read_with(path: FilePath, options: ReadOptions) -> Corpus:
    (corpus,) = read_in_parts(path, options, math.inf)
    warn_of(corpus.problems)
    return corpus


def read_in_parts(path: FilePath, options: ReadOptions, n_tokens: float, by_document: bool = False) -> Iterator[Corpus]:
    """Each part but the last has at least so many tokens, and has the `problems` that came up in reading it."""
    held, starts, size, is_new_document = list[Example](), list[int](), 0, True
    with open_examples(path, options) as (examples, reading):
        marks = PartialMarks(reading.name)
        for example in examples:
            is_new_document |= example.starts_document
            if not example.tokens:
                continue
            if size >= n_tokens and (is_new_document or not by_document):
                yield _corpus_of(held, starts, reading, marks)
                held, starts, size = [], [], 0
            if is_new_document or not held:
                starts.append(len(held))
            held.append(example)
            size, is_new_document = size + len(example.tokens), False
        if not held:
            raise DataError(f"{reading.name} holds no data")
        yield _corpus_of(held, starts, reading, marks)


def _corpus_of(examples: list[Example], starts: list[int], reading: Reading, marks: PartialMarks) -> Corpus:
    options, y = reading.options, [example.labels or [] for example in examples]
    if options.partial or (options.partial is None and marks.are_partial(chain.from_iterable(y))):
        y = [list(map(partial_label, labels)) for labels in y]
    problems, reading.problems = reading.problems, []
    return Corpus(
        [example.tokens for example in examples],
        y if options.labelled else [],
        [example.weight for example in examples],
        starts,
        reading.format,
        reading.selection,
        reading.tokenizer,
        problems,
        [example.links for example in examples],
    )
