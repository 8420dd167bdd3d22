"""Where a table's header is, and what its names say of the columns."""

import csv
import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from crfkit.formats.examples import Reading, ReadOptions
from crfkit.formats.numeric_rows import parse_cells
from crfkit.formats.selection import Column, Selection

# Names are compared without case, blanks or punctuation. Earlier ones are preferred.
_SURE_ID_NAMES = [
    stem + end
    for stem in ("sentence", "sent", "sequence", "seq")
    for end in ("id", "idx", "index", "no", "number", "num")
]
_ID_NAMES = [*_SURE_ID_NAMES, "sid", "sentence", "sent", "sequence", "seq", "id"]
_DOCUMENT_NAMES = ("documentid", "docid", "document", "doc")
_WORD_NAMES = ("word", "token", "words", "tokens", "form", "text")
_LABEL_NAMES = ("label", "labels", "tag", "tags", "nertag", "nertags", "ner", "entity", "iob", "bio", "class")
_RECORDING_NAMES = [stem + end for stem in ("recording", "series", "session", "trial", "run") for end in ("id", "")]
_STATE_NAMES = ("state", "target", "activity", "regime", "status", "mode")
_TIME_NAMES = ("time", "timestamp", "date", "datetime", "year", "t", "step", "index", "row", "frame", "unnamed0")
TITLE_ROWS = 10


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _find(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    keys = list(map(plain_name, names))
    return next((keys.index(name) for name in wanted if name in keys), None)


def _are_titles(lines: Sequence[str], delimiter: str, width: int) -> bool:
    return all(len(list(filter(None, line.strip().split(delimiter)))) < width for line in lines)


def find_header(lines: Sequence[str], id_column: str | None, *, certain: bool) -> Header | None:
    """The first line that names a sentence id and, unless the file is `certain` to be a table, words or labels."""
    for number, line in enumerate(lines[:TITLE_ROWS]):
        for delimiter in ",;\t|":
            names = _split(line, delimiter)
            has_id = _find(names, [plain_name(id_column)] if id_column else _ID_NAMES) is not None
            # In a column file, "sentence" may be a word and "sent" a lemma, but not beside two such names.
            is_plain = _find(names, _WORD_NAMES + _LABEL_NAMES) is not None or _find(names, _SURE_ID_NAMES) is not None
            if (
                has_id
                and len(names) > 1
                and (certain or id_column or (is_plain and _are_titles(lines[:number], delimiter, len(names))))
            ):
                return Header(number, delimiter, names)
    return None


def _split(line: str, delimiter: str) -> list[str]:
    fits = len(line) < 100_000 and "\0" not in line
    return (
        [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        if fits
        else []
    )


def _is_header_of_numbers(
    names: list[str], rows: list[tuple[Any, ...]], delimiter: str, certain: bool, labelled: bool
) -> bool:
    """Unless the file is `certain` to be a series, most columns must hold numbers, and none be named for words."""
    pairs = (
        (name, [cell for cell in column if cell == cell])
        for name, column in zip(names, zip(*rows, strict=True), strict=False)
    )
    columns = [
        each
        for name, each in pairs
        if plain_name(name) not in _ID_NAMES and 2 * sum(isinstance(cell, float) for cell in each) > len(each)
    ]
    cells = parse_cells(list(filter(None, names)), delimiter)
    if not (columns and cells and len(cells) >= len(names) - 1 and all(isinstance(cell, str) for cell in cells)):
        return False
    has_fractions = any(isinstance(cell, float) and cell % 1 > 0 for column in columns for cell in column)
    # Integers may be the ids of words. Without commas or a label's name, the first line may be a token like any other.
    are_measures = has_fractions or (delimiter in ",;" and len(names) > 1 and _find(names, _ID_NAMES) is None)
    is_named = delimiter in ",;" or not labelled or _find(names, _LABEL_NAMES + _STATE_NAMES) is not None
    return certain or (
        are_measures and is_named and _find(names, _WORD_NAMES) is None and 2 * len(columns) >= len(names) - 2
    )


def find_series_header(lines: Sequence[str], options: ReadOptions, *, certain: bool) -> Header | None:
    """The first line with the names that the model reads, or else of names over numbers."""
    like, labelled = options.like, bool(options.labelled)
    wanted = {plain_name(like.names[k]) for k in like.inputs} if like and like.names else None
    # A single column needs no delimiter, but a title is not a header of one column while there is a wider one.
    for least, (number, line), delimiter in product((2, 1)[: 2 - labelled], enumerate(lines[:TITLE_ROWS]), ";\t,|"):
        if len(names := _split(line, delimiter)) < least:
            continue
        if wanted:
            if wanted <= set(map(plain_name, names)):
                return Header(number, delimiter, names)
            continue
        if not _are_titles(lines[:number], delimiter, len(names)):
            continue
        rows = [parse_cells(row, delimiter) for each in lines[number + 1 :] if any(row := _split(each, delimiter))]
        rows = [row for row in rows if len(row) == len(names)]
        if 2 * len(rows) >= len(lines) - number - 1 and _is_header_of_numbers(
            names, rows, delimiter, certain, labelled
        ):
            return Header(number, delimiter, names)
    return None


def _index(column: Column, header: Header, reading: Reading) -> int:
    names, text = header.names, str(column).strip()
    if (found := names.index(text) if text in names else _find(names, [plain_name(text)])) is not None:
        return found
    if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
        return int(text) % len(names)
    raise reading.error(header.line + 1, f"there is no column {column!r}; the columns are {', '.join(names)}")


def sentence_keys(header: Header, id_column: str | None) -> list[int]:
    """The column of the document's id, if there is one, and then that of the sentence's."""
    sentence = _find(header.names, [plain_name(id_column)] if id_column else _ID_NAMES) or 0
    document = _find(header.names, _DOCUMENT_NAMES)
    return [sentence] if document is None or document == sentence else [document, sentence]


def recording_keys(header: Header, reading: Reading) -> list[int]:
    """The column of a series that names each row's recording, if there is one."""
    if id_column := reading.options.id_column:
        return [_index(id_column, header, reading)]
    recording = _find(header.names, [*_RECORDING_NAMES, *_ID_NAMES[:-1]])
    return [] if recording is None else [recording]


def select_columns(header: Header, keys: list[int], reading: Reading) -> Selection:
    names, options, like = header.names, reading.options, reading.options.like
    free = [index for index, name in enumerate(names) if name and index not in keys]
    remembered = [like.names[index] for index in (*like.inputs, like.label or 0)] if like and like.names else []
    label = _find(
        names, [*map(plain_name, remembered[-1:]), *_LABEL_NAMES, *_STATE_NAMES * (reading.format == "series")]
    )
    more: list[Any] = (
        [_find(names, [plain_name(like.names[index])]) for index in like.more_labels] if like and like.names else []
    )
    if options.label_column is not None:
        asked = str(options.label_column)
        label, *more = (_index(each, header, reading) for each in ([asked] if asked in names else asked.split(",")))
    elif label is None and options.labelled and len(free) > 1:
        label = free[-1]
    if None in (label, *more) and options.labelled:
        raise reading.error(header.line + 1, "there is no label column")
    if chosen := options.columns or remembered[:-1]:
        inputs = [_index(column, header, reading) for column in chosen]
    elif reading.format == "series":
        inputs = [k for k in free if k not in (label, *more) and plain_name(names[k]) not in (*_TIME_NAMES, "id")]
    else:
        # The words, and what lies between them and the label: columns beyond may be numbers, or may leak.
        free = [index for index in free if index not in (label, *more)]
        word = next((index for index in (_find(names, _WORD_NAMES), *free) if index in free), len(names))
        low, high = sorted((word, len(names) if label is None else label))
        inputs = [word] * (word in free) + [index for index in free if low < index < high]
        inputs = inputs[: len(like.inputs) if like else None]
    if not inputs or {label, *more} & set(inputs):
        raise reading.error(header.line + 1, "the input columns must not be empty or include the label column")
    label = None if options.labelled is False or None in more else label
    return Selection(
        False, len(names), tuple(inputs), label, tuple(names), more_labels=tuple(k for k in more if k is not None)
    )
