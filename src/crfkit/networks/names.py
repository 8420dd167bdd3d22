"""The names of variables and states: checked, looked up, and suggested when misspelt."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.formats.network_tables import MAX_STATES

# Any hashable value, usually a string or an integer.
Name = Any

_MOST_LISTED = 12


def loosely(name: Name) -> str:
    """What stays the same when a name passes through a spreadsheet, a data frame or a shell."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", str(name)).strip().casefold())


def listed(names: Iterable[Name]) -> str:
    names = list(names)
    return ", ".join(map(str, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)


class Names:
    """Distinct names in order. `owner` and `kind` word the errors: "smoke" has no "state" 'ys'."""

    def __init__(self, names: Iterable[Name], owner: str, kind: str) -> None:
        self.names = tuple(name.item() if isinstance(name, np.generic) else name for name in names)
        self._owner, self._kind = owner, kind
        try:
            self._numbers = {name: number for number, name in enumerate(self.names)}
        except TypeError:
            raise DataTypeError(f"{owner}: a {kind} needs a name such as a string or an integer") from None
        if len(self._numbers) < len(self.names):
            raise DataError(f"{owner} has the {kind} {Counter(self.names).most_common(1)[0][0]!r} twice")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _loose_numbers(self) -> dict[str, int]:
        counts = Counter(keys := list(map(loosely, self.names)))
        unique = {key: number for number, key in enumerate(keys) if counts[key] == 1}
        return unique | {str(name): number for number, name in enumerate(self.names)}

    def find(self, name: Name) -> int | None:
        try:
            return self._numbers[name]
        except (KeyError, TypeError):
            return self._loose_numbers.get(str(name).strip(), self._loose_numbers.get(loosely(name)))

    def closest(self, name: Name, cutoff: float = 0.6) -> list[Name]:
        """One name, or none."""
        spelt = {loosely(each): each for each in self.names}
        return [spelt[each] for each in difflib.get_close_matches(loosely(name)[:200], spelt, 1, cutoff)]

    def number(self, name: Name) -> int:
        if (found := self.find(name)) is not None:
            return found
        close = self.closest(name)
        hint = f"did you mean {close[0]!r}?" if close else f"its {self._kind}s are {listed(self.names)}"
        raise DataError(f"{self._owner} has no {self._kind} {name!r:.80}; {hint}")

    def numbers(self, names: Any) -> list[int]:
        """Of one name or of several, without repeats."""
        is_one = isinstance(names, str) or not isinstance(names, Iterable)
        is_one = is_one or (isinstance(names, tuple) and self.find(names) is not None)
        return list(dict.fromkeys(map(self.number, [names] if is_one else names)))


def state_names(variable: Name, given: Any) -> Names:
    """From a list of names, or from a count n, which stands for 0 to n - 1."""
    states = range(min(int(given), MAX_STATES + 1)) if isinstance(given, Integral) else given
    if isinstance(states, str | Set | Mapping) or not hasattr(states, "__len__"):
        raise DataTypeError(f"the states of {variable} must be a list of names or a count, not {given!r:.40}")
    if not 1 <= len(states) <= MAX_STATES:
        raise DataError(f"{variable} must have from 1 to {MAX_STATES:,} states")
    return Names(states, str(variable), "state")
