"""CSV and TSV with a header and a row per token: words with their sentence's id, or a series of numbers."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from typing import Any, NamedTuple

from crfkit.formats.examples import Example, Reading, ReadOptions
from crfkit.formats.numeric_rows import Table, parse_cells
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
_TITLE_ROWS = 10
_DECIMAL = re.compile(r"(-?\d+)\.(\d+)")


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _find(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    keys = list(map(_key, names))
    return next((keys.index(name) for name in wanted if name in keys), None)


def _are_titles(lines: Sequence[str], delimiter: str, width: int) -> bool:
    return all(len(list(filter(None, line.strip().split(delimiter)))) < width for line in lines)


def find_header(lines: Sequence[str], id_column: str | None, *, certain: bool) -> Header | None:
    """The first line that names a sentence id and, unless the file is `certain` to be a table, words or labels."""
    for number, line in enumerate(lines[:_TITLE_ROWS]):
        for delimiter in ",;\t|":
            names = _split(line, delimiter)
            has_id = _find(names, [_key(id_column)] if id_column else _ID_NAMES) is not None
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
        if _key(name) not in _ID_NAMES and 2 * sum(isinstance(cell, float) for cell in each) > len(each)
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
    wanted = {_key(like.names[k]) for k in like.inputs} if like and like.names else None
    # A single column needs no delimiter, but a title is not a header of one column while there is a wider one.
    for least, (number, line), delimiter in product((2, 1)[: 2 - labelled], enumerate(lines[:_TITLE_ROWS]), ";\t,|"):
        if len(names := _split(line, delimiter)) < least:
            continue
        if wanted:
            if wanted <= set(map(_key, names)):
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
    if (found := names.index(text) if text in names else _find(names, [_key(text)])) is not None:
        return found
    if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
        return int(text) % len(names)
    raise reading.error(header.line + 1, f"there is no column {column!r}; the columns are {', '.join(names)}")


def _select(header: Header, keys: list[int], reading: Reading) -> Selection:
    names, options, like = header.names, reading.options, reading.options.like
    free = [index for index, name in enumerate(names) if name and index not in keys]
    remembered = [like.names[index] for index in (*like.inputs, like.label or 0)] if like and like.names else []
    label = _find(names, [*map(_key, remembered[-1:]), *_LABEL_NAMES, *_STATE_NAMES * (reading.format == "series")])
    more: list[Any] = (
        [_find(names, [_key(like.names[index])]) for index in like.more_labels] if like and like.names else []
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
        inputs = [k for k in free if k not in (label, *more) and _key(names[k]) not in (*_TIME_NAMES, "id")]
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


def _rows(lines: Iterator[str], header: Header, reading: Reading) -> Iterator[tuple[int, list[str]]]:
    """With tabs, quotes may be plain text: a field counts as quoted only if it is so from end to end."""
    if header.delimiter == "\t":
        for number, line in enumerate(lines, header.line + 2):
            fields = line.removesuffix("\n").split("\t")
            yield (
                number,
                [
                    field[1:-1].replace('""', '"') if len(field) > 2 and field[0] == field[-1] == '"' else field
                    for field in fields
                ],
            )
        return
    reader, number = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True), header.line + 2
    try:
        for row in reader:
            if any(field.count("\n") and header.delimiter in field for field in row):
                raise csv.Error("a quoted field swallows the rows after it")
            yield number, row
            number = header.line + 2 + reader.line_num
    except csv.Error as error:
        raise reading.error(number, f'bad CSV: {error}. A quotation mark as a word is written """"') from None


def read_table(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    head, id_column = list(islice(lines, _TITLE_ROWS)), reading.options.id_column
    if not (header := find_header(head, id_column, certain=True)):
        raise reading.error(
            1, f"found no header with the column {id_column or 'sentence_id'}; name it with --id-column"
        )
    names = header.names
    sentence = _find(names, [_key(id_column)] if id_column else _ID_NAMES) or 0
    document = _find(names, _DOCUMENT_NAMES)
    keys, n_examples, n_rows = [sentence] if document in (None, sentence) else [document or 0, sentence], 0, 0
    for example in _examples(chain(head[header.line + 1 :], lines), header, keys, reading):
        n_examples, n_rows = n_examples + 1, n_rows + len(example.tokens)
        yield example
    if n_rows == n_examples > 1 and _key(names[sentence]) == "id" and not id_column:
        raise reading.error(header.line + 1, "the column id numbers rows, not sentences; name one with --id-column")


def read_series(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    """Without a column that names each row's recording, the file is one."""
    like, id_column, head, header = reading.options.like, reading.options.id_column, [], None
    for line in islice(lines, 200):
        head.append(line)
        if like and like.names and (header := find_series_header(head, reading.options, certain=True)):
            break
    if not (header := header or find_series_header(head, reading.options, certain=True)):
        wanted = f"with {', '.join(map(like.name, like.inputs))}" if like and like.names else "over columns of numbers"
        raise reading.error(1, f"found no header {wanted}")
    recording = _find(header.names, [*_RECORDING_NAMES, *_ID_NAMES[:-1]])
    keys = [_index(id_column, header, reading)] if id_column else [] if recording is None else [recording]
    for example in _examples(chain(head[header.line + 1 :], lines), header, keys, reading):
        assert reading.selection
        yield example._replace(tokens=Table(example.tokens, map(reading.selection.name, reading.selection.inputs)))


def _examples(lines: Iterator[str], header: Header, keys: list[int], reading: Reading) -> Iterator[Example]:
    """An example ends where the columns `keys` change. All but the last of them name its document."""
    names, options = header.names, reading.options
    reading.selection = selection = _select(header, keys, reading)
    used = max([*selection.inputs, *selection.labels, *keys])
    is_series = reading.format == "series"
    is_echoed = is_series and options.labelled is None
    example, current, seen = None, ("",) * len(keys), set()
    for number, row in _rows(lines, header, reading):
        row = [field.strip(" ") for field in row]
        if not any(row) or row == names:
            continue
        if len(row) <= used or any(row[len(names) :]):
            raise reading.error(number, f"found {len(row)} field(s) where the header has {len(names)}")
        # An id may be written only on its sentence's first row.
        key = tuple(row[index] or before for index, before in zip(keys, current, strict=True))
        if keys and not key[-1]:
            raise reading.error(number, f"{names[keys[-1]]} is empty")
        if key != current or not example:
            if key in seen:
                raise reading.error(
                    number, f"{names[keys[-1]]} {key[-1]!r} is back after another; keep a sentence's rows together"
                )
            if example:
                yield example
            example = Example(
                [], None if selection.label is None else [], key[:-1] != current[:-1], cells=[] if is_echoed else None
            )
            seen.add(current := key)
        fields = tuple([row[index] for index in selection.inputs])
        example.tokens.append(
            parse_cells(fields, header.delimiter) if is_series else fields if len(fields) > 1 else fields[0]
        )
        if example.cells is not None:
            example.cells.append(row[: len(names)] + [""] * (len(names) - len(row)))
        if example.labels is not None:
            labels = tuple([row[index] for index in selection.labels])
            if not all(labels) and options.labelled and not options.partial:
                raise reading.error(number, "the label is empty; if that means unknown, give --partial")
            if is_series and "." in labels[0] and (match := _DECIMAL.fullmatch(labels[0])):
                # A column of integers with gaps is often saved as floats.
                if match[2].strip("0") and options.labelled:
                    fault = f"the label, in {names[selection.labels[0]]}, is {labels[0]}"
                    raise reading.error(number, f"{fault}; name another column with --label-column")
                labels = (match[1], *labels[1:])
            example.labels.append(labels if len(labels) > 1 else labels[0])
        if options.by_token:
            yield example
            example = Example([], example.labels and [], cells=example.cells and [])
    if example:
        yield example
