"""Column files and CoNLL-U, one block of lines at a time. `docs/files.md` has the rules."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from typing import Any, NamedTuple

from crfkit.errors import DataError

CONLLU_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

_DOCUMENT_MARK = "-DOCSTART-"
_BLANK_CHARACTERS = " \t"
_BLANKS = re.compile("[ \t]+")
_KEY_VALUE_COMMENT = re.compile(r"#+ *[^\s=]+( [^\s=]+)? += ")
_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")


class Dialect(NamedTuple):
    is_conllu: bool
    width: int
    # Whether a space is part of a field on lines that have tabs.
    tabbed: bool


class Block(NamedTuple):
    """Consecutive lines, with at most one sequence among them."""

    dialect: Dialect
    first_line: int
    lines: list[str]
    token_lines: range | list[int]  # indexes into `lines`; a range if all are plain
    fields: list[str]  # row after row
    starts_document: bool
    ends_paragraph: bool

    def column(self, index: int) -> list[str]:
        return self.fields[index :: self.dialect.width]

    def rows(self, indexes: Sequence[int]) -> list[Any]:
        """Strings for one column, and otherwise tuples."""
        return self.column(indexes[0]) if len(indexes) == 1 else list(zip(*map(self.column, indexes), strict=True))

    def line_of(self, token: int) -> int:
        return self.first_line + self.token_lines[token]


def _single_lines(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    return ((number, [] if line.isspace() else [line.removesuffix("\n")]) for number, line in enumerate(lines, 1))


def _paragraphs(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines that are not blank, each with the number of its first."""
    number = 1
    for is_blank, group in groupby(lines, str.isspace):
        if is_blank:
            number += sum(1 for _ in group)
        else:
            # Files that were joined end to end keep their byte order marks.
            text = "".join(group).removeprefix("\ufeff")
            run = text.removesuffix("\n").split("\n")
            if not text.isspace() and text:
                yield number, run
            number += len(run)


def _split_on_blanks(line: str) -> list[str]:
    return _BLANKS.split(line.strip(_BLANK_CHARACTERS))


def _split_on_tabs(line: str) -> list[str]:
    return [field.strip(" ") or field for field in line.split("\t")]


def _is_document_mark(line: str) -> bool:
    return _DOCUMENT_MARK in line and _split_on_blanks(line)[0] == _DOCUMENT_MARK


def _looks_like_conllu(line: str) -> bool:
    fields = line.strip().split("\t")
    return len(fields) == 10 and bool(_CONLLU_ID.fullmatch(fields[0])) and (fields[6] == "_" or fields[6].isdecimal())


def _sniff(lines: list[str], is_conllu: bool | None) -> Dialect:
    """The dialect that most of these lines follow."""
    if is_conllu is None:
        is_conllu = 2 * sum(map(_looks_like_conllu, lines)) > len(lines)
    if is_conllu:
        return Dialect(True, len(CONLLU_COLUMNS), True)
    on_blanks = Counter(len(_split_on_blanks(line)) for line in lines)
    has_tabs = ["\t" in line.strip() for line in lines]
    if not any(has_tabs) or (len(on_blanks) == 1 and len(lines) > 1):
        return Dialect(
            False, on_blanks.most_common(1)[0][0], all(has_tabs) and not any(" " in x.strip() for x in lines)
        )
    # A run of tabs may line fields up, or enclose an empty one. The reading with fewer widths wins.
    rows = [_split_on_tabs(line.strip(" ").rstrip("\t")) for line, tabs in zip(lines, has_tabs, strict=True) if tabs]
    readings = Counter(sum(map(bool, row)) for row in rows), Counter(map(len, rows))
    return Dialect(False, min(readings, key=len).most_common(1)[0][0], True)


def _fields_of(line: str, dialect: Dialect) -> list[str]:
    """The first reading of a line that has the right width, or else the plainest."""
    if not dialect.tabbed or "\t" not in line:
        return _split_on_blanks(line)
    fields = _split_on_tabs(line)
    filled = [field for field in fields if field.strip(" ")]
    trimmed = fields[: dialect.width] if not "".join(fields[dialect.width :]).strip(" ") else fields
    return next((row for row in (filled, trimmed, _split_on_blanks(line)) if len(row) == dialect.width), filled)


def _is_comment(line: str, fields: list[str], dialect: Dialect, is_leading: bool) -> bool:
    if not line.startswith("#"):
        return False
    if dialect.is_conllu or _KEY_VALUE_COMMENT.match(line):
        return True
    stands_alone = not fields[0].strip("#")
    if len(fields) == dialect.width:
        return dialect.tabbed and dialect.width > 1 and stands_alone and "\t" not in line
    return (is_leading and stands_alone) or (len(fields) > dialect.width and (is_leading or stands_alone))


def _regular_fields(lines: list[str], dialect: Dialect) -> list[str] | None:
    """The fields of lines that need no care, which is most lines: whole-string methods are far quicker."""
    separator, other = ("\t", " ") if "\t" in lines[0] else (" ", "\t")
    text = separator.join(lines)
    if dialect.is_conllu or other in text or _DOCUMENT_MARK in text or lines[0][:1] == "#" or "\ufeff" in text:
        return None
    fields = text.split(separator)
    is_regular = set(map(str.count, lines, repeat(separator))) == {dialect.width - 1} and all(fields)
    return fields if is_regular else None


def _parse(first_line: int, lines: list[str], dialect: Dialect, source: str) -> Iterator[Block]:
    if lines and (fields := _regular_fields(lines, dialect)):
        yield Block(dialect, first_line, lines, range(len(lines)), fields, False, True)
        return
    start, starts_document, fields = 0, False, []
    token_lines: list[int] = []
    for index, line in enumerate(lines):
        line = line.removeprefix("\ufeff")
        if _is_document_mark(line):
            if token_lines:
                yield Block(
                    dialect, first_line + start, lines[start:index], token_lines, fields, starts_document, False
                )
                start, token_lines, fields = index, [], []
            starts_document = True
            continue
        row = _fields_of(line, dialect)
        if _is_comment(line, row, dialect, not token_lines):
            starts_document |= line.lstrip("# ").startswith("newdoc")
        elif len(row) != dialect.width:
            raise DataError(
                f"{source}, line {first_line + index}: found {len(row)} column(s) where the other lines have "
                f"{dialect.width}: {line!r:.60}"
            )
        elif dialect.is_conllu and not _CONLLU_ID.fullmatch(row[0]):
            raise DataError(f"{source}, line {first_line + index}: {row[0]!r:.40} is not a CoNLL-U word number")
        elif not dialect.is_conllu or row[0].isdecimal():  # not a multiword range or an empty node
            token_lines.append(index - start)
            fields += row
    yield Block(dialect, first_line + start, lines[start:], token_lines, fields, starts_document, True)


def read_blocks(
    lines: Iterable[str], source: str, is_conllu: bool | None = None, lookahead: int = 2000, by_line: bool = False
) -> Iterator[Block]:
    """The dialect is settled by the first `lookahead` lines of tokens, or a few more to end a paragraph.

    `by_line`, each line is a block, and a blank one has no lines.
    """
    paragraphs, head = (_single_lines if by_line else _paragraphs)(lines), []
    sample: list[str] = []
    for paragraph in paragraphs:
        head.append(paragraph)
        sample += [line for line in paragraph[1] if not line.startswith("#") and not _is_document_mark(line)]
        if len(sample) >= lookahead:
            break
    if not sample:
        every_line = (line for _, run in head for line in run)
        sample = [line for line in every_line if not _is_document_mark(line) and not line.startswith("# ")]
    dialect = _sniff(sample[:2000], is_conllu) if sample else Dialect(True, len(CONLLU_COLUMNS), True)
    for first_line, run in chain(head, paragraphs):
        for block in _parse(first_line, run, dialect, source):
            yield block._replace(ends_paragraph=False) if by_line else block


def with_labels(block: Block, labels: Sequence[Any], into: Sequence[int] = ()) -> str:
    """The block's text, with a label, or a tuple of them, after each token's line or else in the columns `into`."""
    lines, width, end = block.lines[:], block.dialect.width, "\n\n" if block.ends_paragraph else "\n"
    separator = " " if width > 1 and not block.dialect.tabbed else "\t"
    if isinstance(block.token_lines, range) and not into and type(labels[0]) is str:
        return "\n".join(map(separator.join, zip(lines, labels, strict=True))) + end
    for token, (index, label) in enumerate(zip(block.token_lines, labels, strict=True)):
        if into:
            row = block.fields[token * width : (token + 1) * width]
            for column, each in zip(into, label if isinstance(label, tuple) else [label], strict=True):
                row[column] = str(each)
            lines[index] = separator.join(row)
        else:
            text = separator.join(map(str, label)) if isinstance(label, tuple) else label
            lines[index] = f"{lines[index].rstrip(_BLANK_CHARACTERS)}{separator}{text}"
    return "\n".join(lines) + end
