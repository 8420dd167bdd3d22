"""Feature templates in the syntax of CRF++, with transforms added."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from crfkit.errors import DataError
from crfkit.features.transforms import ARGUMENTS, Transform, function_of
from crfkit.formats.text import read_lines

MAX_OFFSET = 1000

_TRANSFORM = re.compile(r'\s*\|\s*(\w+)(?:\(\s*(?:(\d{1,6})|"((?:[^"\\]|\\.)*)")\s*\))?')
_MACRO = re.compile(rf"%x\[\s*([+-]?\d{{1,9}})\s*,\s*(\d{{1,9}})((?:{_TRANSFORM.pattern})*)\s*\]")


class View(NamedTuple):
    """A column after some transforms."""

    column: int
    transforms: tuple[Transform, ...]


class Macro(NamedTuple):
    offset: int
    view: View


class Rule(NamedTuple):
    """One line. Its attribute is texts[0], macros[0], texts[1], ..., texts[-1], joined."""

    texts: tuple[str, ...]
    macros: tuple[Macro, ...]
    line: int


class Template:
    """Rules that turn tokens into attributes, such as ``U01:%x[-1,0]/%x[0,0|lower|suffix(3)]``.

    `word_lists` gives the words of each list that the rules name in ``in("name")``.
    """

    def __init__(
        self, text: str, word_lists: Mapping[str, Iterable[str]] | None = None, *, source: str = "template"
    ) -> None:
        self.text, self.source = text, source
        self.word_lists = {name: frozenset(words) for name, words in (word_lists or {}).items()}
        rules = _parse(text, source)
        # A B line without macros stands for the plain transitions, and is not an attribute.
        self.rules = tuple(rule for rule in rules if rule.macros or rule.texts[0][0] == "U")
        self.has_transitions = len(self.rules) < len(rules)
        for rule, name in _word_list_uses(rules):
            if name not in self.word_lists:
                raise DataError(f"{source}, line {rule.line}: no word list is called {name!r}")

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        word_lists: Mapping[str, Iterable[str]] | None = None,
        *,
        encoding: str = "utf-8",
    ) -> "Template":
        """A word list that is not given is a file beside the template, with one entry on each line."""
        text, lists = "\n".join(read_lines(path, encoding)), dict(word_lists or {})
        for rule, name in _word_list_uses(_parse(text, os.fspath(path))):
            if name not in lists:
                file = Path(path).parent / name
                if not file.is_file():
                    raise DataError(f"{os.fspath(path)}, line {rule.line}: there is no word list at {file}")
                lists[name] = filter(None, map(str.strip, read_lines(file, encoding)))
        return cls(text, lists, source=os.fspath(path))

    @property
    def columns(self) -> list[int]:
        """The columns that it reads."""
        return sorted({macro.view.column for rule in self.rules for macro in rule.macros})

    def first_reading(self, column: int) -> str:
        """Where a column is first read, for error messages."""
        rule = next(rule for rule in self.rules if any(macro.view.column == column for macro in rule.macros))
        return f"{self.source}, line {rule.line}"

    def function_of(self, transform: Transform) -> Callable[[str], str]:
        return function_of(transform, self.word_lists)

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "word_lists": {name: sorted(words) for name, words in self.word_lists.items()}}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and (self.text, self.word_lists) == (other.text, other.word_lists)

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"<Template of {len(self.rules) + self.has_transitions} rules>"


def _word_list_uses(rules: list[Rule]) -> list[tuple[Rule, str]]:
    transforms = ((rule, each) for rule in rules for macro in rule.macros for each in macro.view.transforms)
    return [(rule, str(transform.argument)) for rule, transform in transforms if transform.name == "in"]


def _parse(text: str, source: str) -> list[Rule]:
    rules = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            try:
                rules.append(_parse_rule(line, number))
            except DataError as error:
                raise DataError(f"{source}, line {number}: {error}") from None
    if not rules:
        raise DataError(f"{source} has no rules")
    return rules


def _parse_rule(line: str, number: int) -> Rule:
    if line[0] not in "UB":
        raise DataError(f"a rule starts with U or B, and a comment with #, but this is {line!r:.40}")
    texts, macros, at = [], [], 0
    while (start := line.find("%", at)) >= 0:
        if not (match := _MACRO.match(line, start)):
            raise DataError(f"cannot read {line[start:]!r:.40}; a macro looks like %x[-1,0] or %x[0,0|suffix(3)]")
        if abs(int(match[1])) > MAX_OFFSET:
            raise DataError(f"the offset {match[1]} is beyond the limit of {MAX_OFFSET}")
        transforms = tuple(_parse_transform(*found.groups()) for found in _TRANSFORM.finditer(match[3]))
        texts.append(line[at:start])
        macros.append(Macro(int(match[1]), View(int(match[2]), transforms)))
        at = match.end()
    return Rule((*texts, line[at:]), tuple(macros), number)


def _parse_transform(name: str, number: str | None, string: str | None) -> Transform:
    if name not in ARGUMENTS:
        raise DataError(f"there is no transform {name!r}; choose from {', '.join(ARGUMENTS)}")
    argument, wanted = int(number) if number else string, ARGUMENTS[name]
    if not isinstance(argument, wanted or type(None)) or argument == 0:
        form = "(3), with a number from 1 up" if wanted is int else '("text")' if wanted else ""
        raise DataError(f"write {name} as {name}{form}")
    if name in ("matches", "extract"):
        try:
            re.compile(str(argument))
        except (re.error, OverflowError, RecursionError) as error:
            raise DataError(f"bad regular expression {argument!r}: {error}") from None
    return Transform(name, argument)
