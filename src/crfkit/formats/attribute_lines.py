"""Files with a label and then attributes on each line: CRFsuite's format, and SVM-HMM's."""

import math
import re
from collections.abc import Iterator

from crfkit.formats.examples import Example, Reading

_FIELD = re.compile(r"((?:[^\\:]+|\\[:\\]?)*+)(?::(.*))?", re.DOTALL)
_ESCAPE = re.compile(r"\\([:\\])")
_NUMBER = re.compile(r"\s*[+-]?(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?\d+)?|nan|inf)\s*", re.ASCII)


def _name_and_value(field: str) -> tuple[str, str | None]:
    """Text after a colon that is not a number stays part of the name, as it would from a dict."""
    match = _FIELD.fullmatch(field)
    assert match
    name, value = match.groups()
    if value and not _NUMBER.fullmatch(value):
        name, value = field, None
    return _ESCAPE.sub(r"\1", name), value


def _finite(text: str, what: str, number: int, reading: Reading) -> float:
    if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
        raise reading.error(number, f"{what} has the value {text!r:.40}, which is not a finite number")
    return value


def _item(fields: list[str], number: int, reading: Reading) -> dict[str, float]:
    item: dict[str, float] = {}
    for name, value in map(_name_and_value, fields):
        item[name] = item.get(name, 0.0) + (_finite(value, repr(name), number, reading) if value else 1.0)
    return item


def read_crfsuite_data(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    items: list[object] = []
    labels, weight = list[str](), 1.0
    for number, line in enumerate(lines, 1):
        if line.isspace():
            if items:
                yield Example(items, labels, weight=weight)
                items, labels, weight = [], [], 1.0
            continue
        line = line.removesuffix("\n").rstrip(" ")
        first, *fields = line.split("\t")
        label, value = _name_and_value(first)
        if first.startswith("@weight:") and not any(fields):
            weight = _finite(first.partition(":")[2], "@weight", number, reading)
            continue
        if reading.options.labelled and (not label.strip() or value is not None):
            raise reading.error(number, f"the label {first!r} is empty or cut short by a colon, which is written \\:")
        if first.startswith("@") and not any(fields):
            raise reading.error(number, f"{first!r:.40} is not a declaration; the only one is @weight:N")
        fields = list(filter(None, fields))
        items.append(_item(fields, number, reading) if ":" in line or "\\" in line else fields)
        labels.append(label)
    if items:
        yield Example(items, labels, weight=weight)


def read_svm_hmm(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    items: list[object] = []
    labels, query = list[str](), None
    for number, line in enumerate(lines, 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        if len(fields) < 2 or not fields[1].startswith("qid:"):
            raise reading.error(number, "a line is a label, then qid:N, then feature:value pairs")
        if fields[1] != query and items:
            yield Example(items, labels)
            items, labels = [], []
        query, item = fields[1], dict[str, float]()
        for name, _, value in (field.partition(":") for field in fields[2:]):
            item[name] = item.get(name, 0.0) + (
                1.0 if value == "1" else _finite(value, f"feature {name}", number, reading)
            )
        items.append(item)
        labels.append(fields[0])
    if items:
        yield Example(items, labels)
