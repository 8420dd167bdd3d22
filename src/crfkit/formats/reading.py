"""Opens a file of sequences in any format, which its first lines give away."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

from crfkit.formats.attribute_lines import read_crfsuite_data, read_svm_hmm
from crfkit.formats.column_examples import read_columns
from crfkit.formats.examples import Example, Reading, ReadOptions, warn_of
from crfkit.formats.inline_xml import has_inline_tags, read_inline_xml
from crfkit.formats.json_records import read_json
from crfkit.formats.table_headers import find_header, find_series_header
from crfkit.formats.tables import read_series, read_table
from crfkit.formats.text import FilePath, open_text
from crfkit.formats.tokenizer import check_tokenizer

_SAMPLE_LINES = 200
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_SVM_HMM = re.compile(r"\s*\S+\s+qid:\S")
_ATTRIBUTE = re.compile(r".=|.:[+-]?\.?\d")


def _read_text(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    if reading.options.labelled:
        raise reading.error(1, "plain text has no labels")
    return (reading.tokenize(line.removesuffix("\n")) for line in lines)


READERS: dict[str, Callable[[Iterator[str], Reading], Iterator[Example]]] = {
    "columns": read_columns,
    "conllu": read_columns,
    "csv": read_table,
    "series": read_series,
    "json": read_json,
    "xml": read_inline_xml,
    "crfsuite": read_crfsuite_data,
    "svm-hmm": read_svm_hmm,
    "text": _read_text,
}


def _has_attributes(lines: list[str]) -> bool:
    """Most fields after the first look like w=the or length:3."""
    rows = [line.split("\t")[1:] for line in lines if not line.startswith("@")]
    fields = list(chain.from_iterable(rows))
    return len(fields) > len(rows) and sum(bool(_ATTRIBUTE.search(field)) for field in fields) > 0.6 * len(fields)


def _is_prose(lines: list[str], options: ReadOptions) -> bool:
    """For a model of single words: most lines have no tab, and more words than any column file that it takes."""
    like = options.like
    if options.labelled is not None or not like or len(like.inputs) > 1 or any("\t" in line for line in lines):
        return False
    widths = [len(line.split()) for line in lines]
    if like.width is None:
        return len(set(widths)) > 1
    fitting = {1, 2} if like.is_conllu or like.names else {1, 2, like.width - 1, like.width}
    return 2 * sum(width not in fitting for width in widths) >= len(widths)


def detect_format(head: list[str], options: ReadOptions) -> str:
    filled = [line[:100_000] for line in head if not line.isspace()]
    lines = [line for line in filled if not line.startswith(("#", "-DOCSTART-"))]
    if not lines:
        return "columns"
    if _JSON.match("".join(lines[:3])):
        return "json"
    if _SVM_HMM.match(lines[0]):
        return "svm-hmm"
    if has_inline_tags(filled[0], lines):
        return "xml"
    if not options.like and find_series_header(head, options, certain=False):
        return "series"
    if options.id_column or find_header(head, None, certain=False):
        return "csv"
    return "crfsuite" if _has_attributes(lines) else "text" if _is_prose(lines, options) else "columns"


@contextmanager
def open_examples(path: FilePath, options: ReadOptions) -> Iterator[tuple[Iterator[Example], Reading]]:
    if options.format not in ("auto", *READERS):
        raise ValueError(f"the format must be one of auto, {', '.join(READERS)}, not {options.format!r}")
    if options.tokenizer is not None:
        check_tokenizer(options.tokenizer)
    with open_text(path, options.encoding) as file:
        # Whoever feeds a tagger through a pipe may wait for each answer.
        is_live = options.labelled is None and file.n_ready is not None
        head = list(islice(file.lines, min(file.n_ready or 1, _SAMPLE_LINES) if is_live else _SAMPLE_LINES))
        reading = Reading(file.name, options, options.format, is_live)
        for number in (number for number, line in enumerate(head, 1) if "\0" in line):
            raise reading.error(number, "it holds NUL characters: it is not text, or needs --encoding (such as utf-16)")
        if options.format == "auto":
            reading.format = detect_format(head, options)
        yield READERS[reading.format](chain(head, file.lines), reading), reading
    warn_of(reading.problems)
