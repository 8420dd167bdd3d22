"""Text with inline tags: an XML document whose root holds one element per sequence, or a sequence per line."""

import html
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from crfkit.formats.examples import Example, Reading

# Runs of text, each with its tag or None.
Pieces = list[tuple[str, str | None]]

_MAX_STRAY_SHARE = 0.05
_TAG = re.compile(r"<(/?)([^\W\d][\w.:-]*)(?:\s[^<>]*)?>")
_DECLARATION = re.compile(r"\s*<\?xml\s+(?:version|encoding)")
_ENTITY = re.compile(r"&(?:#\d{1,7}|#x[0-9a-fA-F]{1,6}|\w{1,32});")
_RECORD_MARK = re.compile(r"<NEWREFERENCE>[^<]*")


def _closes_a_tag(line: str) -> bool:
    tags = set(_TAG.findall(line))
    return any(not slash and ("/", name) in tags for slash, name in tags)


def _are_columns(lines: list[str]) -> bool:
    """Tokens may be markup. Their lines then all have tabs, or are equally wide and mostly close no tag."""
    rows = list(map(str.split, lines))
    if any(line[0].isspace() for line in lines) or all(_TAG.search(row[-1]) for row in rows):
        return False
    are_even = len(set(map(len, rows))) == 1 and 2 * sum(map(_closes_a_tag, lines)) <= len(lines)
    return are_even or all("\t" in line.strip() for line in lines)


def has_inline_tags(first_line: str, lines: list[str]) -> bool:
    """Whether the file opens a document, or one of these `lines`, which are no comments, has a tag and its end."""
    if _DECLARATION.match(first_line):
        return True
    return "<" in first_line and any(map(_closes_a_tag, [first_line, *lines])) and not _are_columns(lines)


def _document(root: ElementTree.Element, reading: Reading) -> Iterator[Pieces]:
    for number, sequence in enumerate(root, 1):
        pieces: Pieces = [(sequence.text or "", None)]
        for element in sequence:
            name = element.tag.rpartition("}")[2]
            if len(element):
                raise reading.error(
                    f"sequence {number}", f"<{name}> has tags inside it; a token can have only one label"
                )
            pieces += [(element.text or "", name), (element.tail or "", None)]
        yield pieces


def _line(line: str, number: int, reading: Reading) -> Pieces:
    pieces: Pieces = []
    at, inside = 0, None
    for match in _TAG.finditer(line):
        closes, name = match.groups()
        if inside != (name if closes else None):
            raise reading.error(
                number, f"{match[0]} comes {f'inside <{inside}>' if inside else 'without its opening tag'}"
            )
        pieces.append((line[at : match.start()], inside))
        at, inside = match.end(), None if closes else name
    if inside:
        raise reading.error(number, f"<{inside}> is not closed on its line")
    return [
        (_ENTITY.sub(lambda found: html.unescape(found[0]), text), tag) for text, tag in [*pieces, (line[at:], None)]
    ]


def _sequences(text: str, reading: Reading) -> list[Pieces]:
    first_line = text.lstrip().partition("\n")[0]
    try:
        root = ElementTree.fromstring(text.lstrip())
        if any(map(len, root)) or "</" not in first_line:
            return list(_document(root, reading))
    except (ElementTree.ParseError, UnicodeError) as error:
        if first_line.startswith("<?xml") or (
            "</" not in first_line and _TAG.match(first_line) and not _RECORD_MARK.match(first_line)
        ):
            raise reading.error("as XML", str(error)) from None
    return [_line(_RECORD_MARK.sub("", line), number, reading) for number, line in enumerate(text.split("\n"), 1)]


def read_inline_xml(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    """Where nearly all text is tagged, the tags' names are the labels. Otherwise they mark spans, in IOB2."""
    sequences = _sequences("".join(lines), reading)
    sizes = [(len(text.split()), tag) for pieces in sequences for text, tag in pieces]
    has_outside = sum(size for size, tag in sizes if tag is None) > _MAX_STRAY_SHARE * sum(size for size, _ in sizes)
    for number, pieces in enumerate(filter(lambda pieces: any(text.strip() for text, _ in pieces), sequences), 1):
        tokens, labels = [], []
        for text, tag in pieces:
            words = reading.tokenize(text, "words" if has_outside else "whitespace").tokens
            if words and tag is None and not has_outside:
                reading.report(f"sequence {number}", f"{text.strip()!r:.40} is outside any tag, and gets the label O")
            tokens += words
            labels += [f"{'BI'[k > 0]}-{tag}" if tag and has_outside else tag or "O" for k in range(len(words))]
        if tokens:
            yield Example(tokens, labels)
