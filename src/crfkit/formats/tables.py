"""CSV and TSV with a header and a row per token: words with their sentence's id, or a series of numbers."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from crfkit.formats.examples import Example, Reading
from crfkit.formats.numeric_rows import Table, parse_cells
from crfkit.formats.table_headers import (
    TITLE_ROWS,
    Header,
    find_header,
    find_series_header,
    plain_name,
    recording_keys,
    select_columns,
    sentence_keys,
)

_DECIMAL = re.compile(r"(-?\d+)\.(\d+)")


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
    head, id_column = list(islice(lines, TITLE_ROWS)), reading.options.id_column
    if not (header := find_header(head, id_column, certain=True)):
        raise reading.error(
            1, f"found no header with the column {id_column or 'sentence_id'}; name it with --id-column"
        )
    keys, n_examples, n_rows = sentence_keys(header, id_column), 0, 0
    for example in _examples(chain(head[header.line + 1 :], lines), header, keys, reading):
        n_examples, n_rows = n_examples + 1, n_rows + len(example.tokens)
        yield example
    if n_rows == n_examples > 1 and plain_name(header.names[keys[-1]]) == "id" and not id_column:
        raise reading.error(header.line + 1, "the column id numbers rows, not sentences; name one with --id-column")


def read_series(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    """Without a column that names each row's recording, the file is one."""
    like, head, header = reading.options.like, [], None
    for line in islice(lines, 200):
        head.append(line)
        if like and like.names and (header := find_series_header(head, reading.options, certain=True)):
            break
    if not (header := header or find_series_header(head, reading.options, certain=True)):
        wanted = f"with {', '.join(map(like.name, like.inputs))}" if like and like.names else "over columns of numbers"
        raise reading.error(1, f"found no header {wanted}")
    for example in _examples(chain(head[header.line + 1 :], lines), header, recording_keys(header, reading), reading):
        assert reading.selection
        yield example._replace(tokens=Table(example.tokens, map(reading.selection.name, reading.selection.inputs)))


def _examples(lines: Iterator[str], header: Header, keys: list[int], reading: Reading) -> Iterator[Example]:
    """An example ends where the columns `keys` change. All but the last of them name its document."""
    names, options = header.names, reading.options
    reading.selection = selection = select_columns(header, keys, reading)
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
