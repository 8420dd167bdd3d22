"""A parsed template, in any dialect."""

import re
from collections.abc import Callable
from typing import NamedTuple

from crfkit.errors import DataError
from crfkit.features.transforms import Transform

MAX_OFFSET = 1000

# Where a macro's offset counts from.
AT_TOKEN, BEFORE_FIRST, AFTER_LAST = range(3)


class View(NamedTuple):
    """A column after some transforms."""

    column: int
    transforms: tuple[Transform, ...]


class Macro(NamedTuple):
    offset: int
    view: View
    anchor: int = AT_TOKEN


class Rule(NamedTuple):
    """One line. Its attribute is texts[0], macros[0], texts[1], ..., texts[-1], joined."""

    texts: tuple[str, ...]
    macros: tuple[Macro, ...]
    line: int


def split_rule(
    line: str, number: int, pattern: re.Pattern[str], parse: Callable[[re.Match[str]], Macro], example: str
) -> Rule:
    texts, macros, at = [], [], 0
    while (start := line.find("%", at)) >= 0:
        if not (match := pattern.match(line, start)):
            raise DataError(f"cannot read {line[start:]!r:.40}; a macro looks like {example}")
        texts.append(line[at:start])
        macros.append(parse(match))
        if abs(macros[-1].offset) > MAX_OFFSET:
            raise DataError(f"the offset {macros[-1].offset} is beyond the limit of {MAX_OFFSET}")
        at = match.end()
    return Rule((*texts, line[at:]), tuple(macros), number)
