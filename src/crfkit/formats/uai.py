"""The UAI competitions' format for networks, and its evidence files. A table's last variable changes fastest."""

import itertools
import math
import re
import warnings
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.formats.network_tables import MAX_STATES, Tables, require_table_fits

# A state costs the file nothing, so its size is no bound.
_MAX_STATES_IN_ALL = 10_000_000
_COMMENT = re.compile(r"(?:#|//|^[ \t]*c\s)[^\n]*", re.MULTILINE)
_AGRUM_SCOPE = re.compile(r"^\d+(?: \d+)+   # \S", re.MULTILINE)


class _Words:
    def __init__(self, text: str, source: str) -> None:
        self._text, self._source = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text), source
        self._words, self._at = self._text.split(), 0

    def __len__(self) -> int:
        return len(self._words) - self._at

    def error(self, fault: str) -> DataError:
        """At the word last taken."""
        word = next(itertools.islice(re.finditer(r"\S+", self._text), max(self._at - 1, 0), None), None)
        line = self._text.count("\n", 0, word.start() if word else 0) + 1
        return DataError(f"{self._source}, line {line}: {fault}")

    def take(self, count: int, what: str) -> list[str]:
        if count > len(self):
            raise DataError(f"{self._source} ends before the end of {what}")
        self._at += count
        return self._words[self._at - count : self._at]

    def integer(self, what: str, low: int = 0, high: int = 10**18) -> int:
        (word,) = self.take(1, what)
        if not (word.isdecimal() and len(word) < 19 and low <= int(word) <= high):
            bounds = f" from {low} to {high}" * (high < 10**18)
            raise self.error(f"{what} must be a whole number{bounds}, not {word!r:.40}")
        return int(word)

    def table(self, shape: list[int], what: str) -> Any:
        require_table_fits(shape, f"{self._source}: {what}")
        if (size := self.integer(f"the size of {what}")) != math.prod(shape):
            raise self.error(f"{what} has {size} entries, but its variables have {math.prod(shape)} joint states")
        try:
            return np.array(self.take(size, what), np.float64).reshape(shape)
        except DataError:
            raise
        except ValueError as error:
            raise self.error(f"in {what}: {error}") from None


def parse_uai(text: str, source: str) -> Tables:
    words = _Words(text, source)
    is_directed = words.take(1, "its type")[0].upper() == "BAYES"
    sizes = [
        words.integer("a number of states", 1, MAX_STATES) for _ in range(words.integer("the number of variables"))
    ]
    if sum(sizes) > _MAX_STATES_IN_ALL:
        raise words.error(f"the variables pass the limit of {_MAX_STATES_IN_ALL:,} states in all")
    scopes: list[Any] = [
        [words.integer("a variable", 0, len(sizes) - 1) for _ in range(words.integer("the size of a scope"))]
        for _ in range(words.integer("the number of tables"))
    ]
    tables = [words.table([sizes[each] for each in scope], f"table {at}") for at, scope in enumerate(scopes)]
    if len(words):
        raise words.error(f"{words.take(1, '')[0]!r:.40} follows the last table")
    if is_directed:
        if sorted(scope[-1] if scope else -1 for scope in scopes) != list(range(len(sizes))):
            raise DataError(f"{source}: in a BAYES file, each variable must come last in exactly one scope")
        scopes, tables = _in_standard_order(text, source, scopes, tables)
    return Tables(is_directed, dict(enumerate(map(range, sizes))), scopes, tables)


def _in_standard_order(text: str, source: str, scopes: list[Any], tables: list[Any]) -> tuple[list[Any], list[Any]]:
    """pgmpy writes a table with its first variable fastest, and pyAgrum with its child and then its first parent."""

    def are_conditional(tables: list[Any]) -> bool:
        return all(np.abs(table.sum(axis=-1) - 1).max() < 0.02 for table in tables)

    if len(_AGRUM_SCOPE.findall(text)) == len(scopes) and any(len(scope) > 2 for scope in scopes):
        warnings.warn(f"{source} is laid out as pyAgrum writes it, so its parents are read in reverse", stacklevel=2)
        flipped = [table.reshape(*table.shape[-2::-1], table.shape[-1]) for table in tables]
        return [[*scope[-2::-1], scope[-1]] for scope in scopes], flipped
    if not are_conditional(tables) and are_conditional(flipped := [t.reshape(t.shape[::-1]).T for t in tables]):
        return scopes, flipped
    return scopes, tables


def format_uai(network: Tables) -> str:
    numbers = {variable: number for number, variable in enumerate(network.states)}
    lines: list[Any] = [["BAYES" if network.is_directed else "MARKOV"], [len(numbers)]]
    lines += [map(len, network.states.values()), [len(network.scopes)]]
    lines += [[len(scope), *(numbers[each] for each in scope)] for scope in network.scopes]
    for table in network.tables:
        lines += [[], [table.size], *table.reshape(-1, table.shape[-1] if table.ndim else 1).tolist()]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def parse_evidence(text: str, source: str) -> dict[int, int]:
    """A count, and then pairs of a variable and its state. Older files start with their number of cases."""
    words, observed = _Words(text, source), dict[int, int]()
    count = words.integer("the number of observed variables")
    if count == 1 and len(words) % 2:
        count = words.integer("the number of observed variables")
    if len(words) != 2 * count:
        raise words.error(f"expected one case of {count} variables and their states, but {len(words)} numbers follow")
    for _ in range(count):
        variable, state = words.integer("a variable"), words.integer("a state")
        if observed.setdefault(variable, state) != state:
            raise words.error(f"variable {variable} is given two states")
    return observed


def format_evidence(observed: dict[int, int]) -> str:
    return " ".join(map(str, [len(observed), *itertools.chain(*observed.items())])) + "\n"
