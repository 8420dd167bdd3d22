"""The Bayesian Interchange Format, as bnlearn, pgmpy, pyAgrum and JavaBayes write it.

A `table` lists the child's states slowest and the last parent's fastest. A `default` is the row for all states of
the parents that have no row of their own.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.formats.network_tables import Tables, require_table_fits

_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_QUOTED})|(?<!:)//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|^[ \t]*[#%][^\n;{{}}]*$", re.MULTILINE)


def _until(stops: str) -> str:
    return rf'(?:[^"{stops}]++|{_QUOTED})*+'


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(rf"[\s;]*+(?:{text})", re.IGNORECASE)


_BLOCK = _pattern(rf"(network|variable|probability)\b({_until('{};')})\{{")
_CLOSE = _pattern(r"\}")
_END = _pattern(r"\Z")
_PROPERTY = _pattern(rf"property\b(?:{_QUOTED}|[^;])*+;")
_TYPE = _pattern(rf"type\s+discrete\s*\[\s*(\d{{1,9}})\s*\]\s*\{{({_until('{}')})\}}")
# A state may hold brackets, so a row's states end at the bracket that its numbers follow.
_ENTRY = _pattern(rf'(?:(table|default)\b|\(((?:{_QUOTED}|[^"{{}};])*)\))([^;(){{}}"]*+)(?:;|(?=\}}))')
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^,(\[]*[)\]])")
_PLAIN = re.compile(r"(?:(?!//)[\w.+<>=/&@!?~^$-])+")


def _name(text: str) -> str:
    text = text.strip()
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if text[:1] == '"' == text[-1:] else text


def _names(text: str, expected: int | None = None) -> list[str]:
    """Commas part them if there are any, so that a name may hold blanks. Otherwise blanks do."""
    if '"' in text:
        return list(map(_name, re.findall(rf'{_QUOTED}|[^\s,|"]+', text)))
    if "," in text or expected == 1:
        parts = text.split(",")
        # Binned numbers have states such as (0.5, 1.0].
        parts = parts if expected in (None, len(parts)) else _COMMA_OUTSIDE_BRACKETS.split(text)
        return list(filter(None, map(str.strip, parts)))
    return text.split()


class _Reader:
    def __init__(self, text: str, source: str) -> None:
        self._text = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n") or " ", text)
        self._source, self._at = source, 0
        self._states: dict[str, dict[str, int]] = {}
        self._spellings: dict[str, list[str]] = {}

    def _error(self, at: int, fault: str) -> DataError:
        return DataError(f"{self._source}, line {self._text.count(chr(10), 0, at) + 1}: {fault}")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _unexpected(self, wanted: str) -> DataError:
        rest = self._text[self._at :].lstrip("; \t\n")
        found = repr(rest[:40].partition("\n")[0]) if rest else "the end of the file"
        return self._error(len(self._text) - len(rest), f"expected {wanted}, but found {found}")

    def _statements(self, pattern: re.Pattern[str], wanted: str) -> Iterator[re.Match[str]]:
        while True:
            if match := self._take(pattern):
                yield match
            elif self._take(_CLOSE):
                return
            elif not self._take(_PROPERTY):
                raise self._unexpected(f"{wanted} or }}")

    def read(self) -> Tables:
        blocks = []
        while not self._take(_END):
            if not (block := self._take(_BLOCK)):
                raise self._unexpected("a network, variable or probability block")
            if block[1].lower() == "probability":
                blocks.append((block, list(self._statements(_ENTRY, "a row of probabilities"))))
            elif block[1].lower() == "variable":
                self._declare(block, list(self._statements(_TYPE, "type discrete [n] { states }")))
            else:
                list(self._statements(_PROPERTY, "a property"))
        tables = {}
        for block, entries in blocks:
            child, *parents = self._scope(block)
            if child in tables:
                raise self._error(block.start(1), f"{child} has a second probability block")
            tables[child] = (*parents, child), self._table(block, entries, child, parents)
        for variable in (each for each in self._states if each not in tables):
            raise DataError(f"{self._source}: {variable} has no probability block")
        states: dict[Any, Sequence[Any]] = {variable: list(names) for variable, names in self._states.items()}
        return Tables(True, states, [tables[each][0] for each in states], [tables[each][1] for each in states])

    def _declare(self, block: re.Match[str], types: list[re.Match[str]]) -> None:
        variable = _name(block[2])
        if variable in self._states or len(types) != 1:
            raise self._error(block.start(1), f"{variable} must be declared once, with one type")
        count, names = int(types[0][1]), _names(types[0][2], int(types[0][1]))
        self._spellings.setdefault(variable.casefold(), []).append(variable)
        self._states[variable] = {name: number for number, name in enumerate(names)}
        if not 0 < count == len(names) == len(self._states[variable]):
            raise self._error(types[0].start(1), f"{variable} needs {count} different states, and lists {names}")

    def _scope(self, block: re.Match[str]) -> list[str]:
        """The child, and then its parents."""
        text = block[2].strip().removeprefix("(").removesuffix(")").strip()
        names = _names(text if '"' in text else text.replace("|", ",")) or [""]
        names = [text] if text in self._states else names
        scope = []
        for name in (part for each in names for part in ([each] if self._declared(each) else each.split() or [""])):
            if (variable := self._declared(name)) is None:
                raise self._error(block.start(1), f"the variable {name!r} is not declared")
            scope.append(variable)
        return scope

    def _declared(self, name: str) -> str | None:
        if name in self._states:
            return name
        alike = self._spellings.get(name.casefold(), [])
        return alike[0] if len(alike) == 1 else None

    def _table(self, block: re.Match[str], entries: list[re.Match[str]], child: str, parents: list[str]) -> Any:
        states, size = [self._states[parent] for parent in parents], len(self._states[child])
        shape = (*map(len, states), size)
        require_table_fits(shape, f"{self._source}: the table of {child}")
        rows: dict[int, list[float]] = {}
        base = None
        for entry in entries:
            if entry[1] and base is not None:
                raise self._error(entry.start(3), f"{child} has a second table or default")
            if entry[1]:
                is_whole = entry[1].lower() == "table"
                base = np.reshape(self._numbers(entry, math.prod(shape) if is_whole else size, child), (size, -1)).T
            elif (row := self._row(entry, parents, states)) in rows:
                raise self._error(entry.start(3), f"{child} has a second row for ({entry[2]})")
            else:
                rows[row] = self._numbers(entry, size, child)
        if base is None and len(rows) < math.prod(shape[:-1]):
            absent = next(given for row, given in enumerate(itertools.product(*states)) if row not in rows)
            raise self._error(block.start(1), f"{child} has no row for ({', '.join(absent)})")
        table = np.full((math.prod(shape[:-1]), size), 0.0 if base is None else base)
        table[list(rows)] = np.reshape(list(rows.values()), (-1, size))
        return table.reshape(shape)

    def _row(self, entry: re.Match[str], parents: list[str], states: list[dict[str, int]]) -> int:
        names, row = _names(entry[2], len(parents)), 0
        if len(names) != len(parents):
            raise self._error(entry.start(3), f"({entry[2]}) must have a state for each of ({', '.join(parents)})")
        for parent, known, name in zip(parents, states, names, strict=True):
            if name not in known:
                raise self._error(entry.start(3), f"{parent} has no state {name!r}")
            row = row * len(known) + known[name]
        return row

    def _numbers(self, entry: re.Match[str], count: int, child: str) -> list[float]:
        try:
            numbers = list(map(float, entry[3].replace(",", " ").split()))
        except ValueError as error:
            raise self._error(entry.start(3), f"in the table of {child}: {error}") from None
        if len(numbers) != count:
            raise self._error(entry.start(3), f"{child} needs {count} probabilities here, and has {len(numbers)}")
        return numbers


def parse_bif(text: str, source: str) -> Tables:
    return _Reader(text, source).read()


def _spelt(names: Sequence[Any]) -> list[str]:
    """Quoted only where they must be, because few readers take quotes."""
    texts = list(map(str, names))
    if len(set(texts)) < len(texts) or any("\n" in text or "\r" in text for text in texts):
        raise DataError(f"in BIF, names must differ as text and have no line breaks: {texts!r:.200}")
    return [text if _PLAIN.fullmatch(text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"' for text in texts]


def format_bif(network: Tables) -> str:
    if not network.is_directed:
        raise ValueError("BIF holds only Bayesian networks; save a Markov network as .uai")
    names = dict(zip(network.states, _spelt(list(network.states)), strict=True))
    states = {variable: _spelt(each) for variable, each in network.states.items()}
    lines = ["network unknown {", "}"]
    for variable, each in states.items():
        lines += [f"variable {names[variable]} {{", f"  type discrete [ {len(each)} ] {{ {', '.join(each)} }};", "}"]
    for (*parents, child), table in zip(network.scopes, network.tables, strict=True):
        given = " | " * bool(parents) + ", ".join(names[parent] for parent in parents)
        lines.append(f"probability ( {names[child]}{given} ) {{")
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for key, row in zip(itertools.product(*(states[parent] for parent in parents)), rows, strict=True):
            start = f"({', '.join(key)})" if parents else "table"
            lines.append(f"  {start} {', '.join(map(repr, row))};")
        lines.append("}")
    return "\n".join(lines) + "\n"
