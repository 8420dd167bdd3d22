"""The sequences of a column file or CoNLL-U, with their labels."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from crfkit.errors import DataError
from crfkit.formats.columns import CONLLU_COLUMNS, Dialect, read_blocks
from crfkit.formats.examples import Example, Reading
from crfkit.formats.graphs import Links
from crfkit.formats.groups import in_groups
from crfkit.formats.selection import Selection, select
from crfkit.labels.spans import parse_tags

# How far ahead a label may first occur, and still show that a line is no comment.
_WINDOW_TOKENS = 50_000


def _selection(dialect: Dialect, reading: Reading) -> Selection:
    options = reading.options
    if options.like and options.labelled:
        return options.like.labelled_in(dialect, reading.name, options.label_column)
    if options.like:
        return options.like.adapted_to(dialect, reading.name)
    return select(
        dialect, reading.name, options.label_column, options.columns, bool(options.labelled), options.two_labels
    )


def read_columns(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    is_conllu = {"conllu": True, "columns": False}.get(reading.options.format)
    examples = _examples(lines, reading, is_conllu)
    return _checked(examples, reading) if reading.options.labelled else examples


def _examples(lines: Iterator[str], reading: Reading, is_conllu: bool | None) -> Iterator[Example]:
    for block in read_blocks(lines, reading.name, is_conllu, 1 if reading.is_live else 2000, reading.options.by_token):
        if not block.fields:
            yield Example([], [], block.starts_document, block=block)
            continue
        reading.format = "conllu" if block.dialect.is_conllu else "columns"
        selection = reading.selection = reading.selection or _selection(block.dialect, reading)
        if reading.options.labelled:
            # A corpus stays in memory, and most of its strings recur.
            block.fields[:] = map(sys.intern, block.fields)
        labels = block.rows(selection.labels) if selection.labels else None
        for column in map(block.column, selection.labels if reading.options.labelled else ()):
            if "" in column:
                raise reading.error(block.line_of(column.index("")), "the label is empty")
        is_doubtful = block.fields[0] == "#" and not block.dialect.tabbed
        kept = block if is_doubtful or not reading.options.labelled else None
        links = None
        if block.dialect.is_conllu:
            place = f"{reading.name}, the sentence at line {block.line_of(0)}"
            links = Links(place, {"heads": block.column(CONLLU_COLUMNS.index("HEAD"))})
        yield Example(block.rows(selection.inputs), labels, block.starts_document, block=kept, links=links)


def _checked(examples: Iterator[Example], reading: Reading) -> Iterator[Example]:
    counts: Counter[Any] = Counter()
    for window in in_groups(examples, _WINDOW_TOKENS):
        counts.update(chain.from_iterable(example.labels or () for example in window))
        _settle_comments(window, counts, reading)
        yield from window
    selection = reading.selection
    for k, column in enumerate(selection.labels if selection and selection.is_conllu else ()):
        if {label[k] if isinstance(label, tuple) else label for label in counts} == {"_"}:
            raise DataError(f"{reading.name} has no labels: {CONLLU_COLUMNS[column]} is _ on every line")


def _settle_comments(examples: list[Example], counts: Counter[Any], reading: Reading) -> None:
    """A comment that opens a sequence can have as many words as a token has columns. Its last word gives it away."""
    doubtful = [
        (example.tokens, example.labels, example.block) for example in examples if example.block and example.labels
    ]
    counts.subtract(labels[0] for _, labels, _ in doubtful)
    known = list(+counts)
    are_spans = bool(doubtful) and parse_tags(known) is not None
    for tokens, labels, block in doubtful:
        if counts[labels[0]] or (are_spans and parse_tags([*known, labels[0]])):
            continue
        if are_spans:
            del tokens[0], labels[0]
        elif labels[0] != "#":
            advice = "which no other token has. If it is a comment, write it as '# key = value'"
            reading.report(block.line_of(0), f"read as the token # with the label {labels[0]!r}, {advice}")
