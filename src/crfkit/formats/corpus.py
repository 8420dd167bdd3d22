"""A whole file of sequences, in memory."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from crfkit.errors import DataError
from crfkit.formats.examples import ReadOptions
from crfkit.formats.reading import open_examples
from crfkit.formats.selection import Column, Selection
from crfkit.formats.text import FilePath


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
        return replace(self, X=X, y=y, weights=weights, document_starts=starts)

    def __repr__(self) -> str:
        return f"<Corpus: {len(self.X):,} sequences, {sum(map(len, self.X)):,} tokens>"


def read_corpus(
    path: FilePath,
    *,
    format: str = "auto",
    encoding: str = "utf-8",
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    id_column: str | None = None,
    tokenizer: str | None = None,
    labelled: bool = True,
) -> Corpus:
    """Read a file in any format of `docs/files.md`. By default its content says which.

    In a column file the label is the last column and the inputs are those before it; in CoNLL-U they are
    UPOS and FORM. A token is a string if there is one input column, and otherwise a tuple.
    """
    columns = [columns] if isinstance(columns, str | int) else columns
    return read_with(path, ReadOptions(format, encoding, label_column, columns, id_column, tokenizer, bool(labelled)))


def read_with(path: FilePath, options: ReadOptions) -> Corpus:
    X, y, weights, starts, is_new_document = [], [], list[float](), list[int](), True
    with open_examples(path, options) as (examples, reading):
        for example in examples:
            is_new_document |= example.starts_document
            if example.tokens:
                if is_new_document:
                    starts.append(len(weights))
                X.append(example.tokens)
                y.append(example.labels or [])
                weights.append(example.weight)
                is_new_document = False
    if not X:
        raise DataError(f"{reading.name} holds no data")
    return Corpus(
        X,
        y if options.labelled else [],
        weights,
        starts,
        reading.format,
        reading.selection,
        reading.tokenizer,
        reading.problems,
    )
