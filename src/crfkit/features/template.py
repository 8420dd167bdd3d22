"""Feature templates in the syntax of CRF++, with transforms added."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from crfkit.errors import DataError
from crfkit.features import wapiti
from crfkit.features.rules import Macro, Rule, View, split_rule
from crfkit.features.transforms import ARGUMENTS, Transform, function_of
from crfkit.formats.text import read_lines

# "crf++" is for imported models: it keeps the blanks at the ends of lines, as CRF++ does.
DIALECTS = ("crfkit", "crf++", "wapiti")

_TRANSFORM = re.compile(r'\s*\|\s*(\w+)(?:\(\s*(?:(\d{1,6})|"((?:[^"\\]|\\.)*)")\s*\))?')
_MACRO = re.compile(rf"%x\[\s*([+-]?\d{{1,9}})\s*,\s*(\d{{1,9}})((?:{_TRANSFORM.pattern})*)\s*\]")


class Template:
    """Rules that turn tokens into attributes, such as ``U01:%x[-1,0]/%x[0,0|lower|suffix(3)]``.

    `word_lists` gives the words of each list that the rules name in ``in("name")``.
    Wapiti's patterns are recognised by their own forms, or by ``dialect="wapiti"``.
    """

    def __init__(
        self,
        text: str,
        word_lists: Mapping[str, Iterable[str]] | None = None,
        *,
        dialect: str | None = None,
        source: str = "template",
    ) -> None:
        self.text, self.source, self.dialect = text, source, _dialect_of(text, dialect)
        self.word_lists = {name: frozenset(words) for name, words in (word_lists or {}).items()}
        rules = _parse(text, self.dialect, source)
        # A B line without macros stands for the plain transitions, and is not an attribute.
        self.rules = tuple(rule for rule in rules if rule.macros or rule.texts[0][0] not in "Bb")
        self.transition_names = [rule.texts[0] for rule in rules if not rule.macros and rule.texts[0][0] not in "Uu"]
        for rule, name in _word_list_uses(rules):
            if name not in self.word_lists:
                raise DataError(f"{source}, line {rule.line}: no word list is called {name!r}")

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        word_lists: Mapping[str, Iterable[str]] | None = None,
        *,
        dialect: str | None = None,
        encoding: str = "utf-8",
    ) -> "Template":
        """A word list that is not given is a file beside the template, with one entry on each line."""
        text, lists = "\n".join(read_lines(path, encoding)), dict(word_lists or {})
        for rule, name in _word_list_uses(_parse(text, _dialect_of(text, dialect), os.fspath(path))):
            if name not in lists:
                file = Path(path).parent / name
                if not file.is_file():
                    raise DataError(f"{os.fspath(path)}, line {rule.line}: there is no word list at {file}")
                lists[name] = filter(None, map(str.strip, read_lines(file, encoding)))
        return cls(text, lists, dialect=dialect, source=os.fspath(path))

    @property
    def columns(self) -> list[int]:
        """The columns that it reads."""
        return sorted({macro.view.column for rule in self.rules for macro in rule.macros})

    def first_reading(self, column: int) -> str:
        """Where a column is first read, for error messages."""
        rule = next(rule for rule in self.rules if any(macro.view.column == column for macro in rule.macros))
        return f"{self.source}, line {rule.line}"

    def function_of(self, transform: Transform) -> Callable[[str], str]:
        return wapiti.function_of(transform) if self.dialect == "wapiti" else function_of(transform, self.word_lists)

    def placeholders(self, view: View, reach: int) -> list[str]:
        """What a view shows at each distance before a sequence, farthest first, and then after it."""
        distances = [*range(-reach, 0), *range(1, reach + 1)]
        if self.dialect == "wapiti":
            return [wapiti.placeholder(view, distance) for distance in distances]
        return [f"_B{distance:+}" for distance in distances]

    def to_json(self) -> dict[str, Any]:
        word_lists = {name: sorted(words) for name, words in self.word_lists.items()}
        return {"text": self.text, "word_lists": word_lists, "dialect": self.dialect}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"<Template of {len(self.rules) + bool(self.transition_names)} rules>"


def _word_list_uses(rules: list[Rule]) -> list[tuple[Rule, str]]:
    transforms = ((rule, each) for rule in rules for macro in rule.macros for each in macro.view.transforms)
    return [(rule, str(transform.argument)) for rule, transform in transforms if transform.name == "in"]


def _dialect_of(text: str, given: str | None) -> str:
    if given not in (None, *DIALECTS):
        raise ValueError(f"dialect must be one of {', '.join(DIALECTS)}, not {given!r}")
    if given:
        return given
    rules = "\n".join(line for line in map(str.strip, text.split("\n")) if not line.startswith("#"))
    has_transforms = any(match[3] for match in _MACRO.finditer(rules))
    return "wapiti" if wapiti.OWN_FORMS.search(rules) and not has_transforms else "crfkit"


def _parse(text: str, dialect: str, source: str) -> list[Rule]:
    rules = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                parse = wapiti.parse_rule if dialect == "wapiti" else _parse_rule
                rules.append(parse(line if dialect == "crf++" else line.strip(), number))
            except DataError as error:
                raise DataError(f"{source}, line {number}: {error}") from None
    if not rules:
        raise DataError(f"{source} has no rules")
    return rules


def _parse_rule(line: str, number: int) -> Rule:
    if line[0] not in "UB":
        raise DataError(f"a rule starts with U or B, and a comment with #, but this is {line!r:.40}")
    return split_rule(line, number, _MACRO, _parse_macro, "%x[-1,0] or %x[0,0|suffix(3)]")


def _parse_macro(match: re.Match[str]) -> Macro:
    transforms = tuple(_parse_transform(*found.groups()) for found in _TRANSFORM.finditer(match[3]))
    return Macro(int(match[1]), View(int(match[2]), transforms))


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
