"""A table of cases, from a data frame, a CSV file, a dict of columns or a list of dicts."""

import csv
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.formats.text import FilePath, display_name, open_text
from crfkit.networks.names import Name, Names, listed, loosely, state_names
from crfkit.networks.product import UNOBSERVED
from crfkit.runtime.jit import Array

# These mean "missing", unless they are among a variable's states.
_GAPS = ("", "?", "*", "na", "n/a", "#n/a", "nan", "null")
_TITLE_ROWS = 10


class Column(NamedTuple):
    """Its distinct values, and for each row the number of one."""

    values: list[Any]
    codes: Array


class Cases:
    """The columns of `data` that bear the names of variables. Others are ignored."""

    def __init__(self, data: Any, variables: Names, encoding: str = "utf-8") -> None:
        self._variables, self._source, self._lines = variables, "", list[int]()
        data = list(data) if isinstance(data, Iterator) else data
        if isinstance(data, str | os.PathLike):
            self._source = display_name(data)
            columns = self._read_csv(data, encoding)
        elif isinstance(data, Mapping) or hasattr(data, "columns"):
            columns = [(name, data[name]) for name in getattr(data, "columns", data)]
        elif isinstance(data, Sequence) and all(isinstance(row, Mapping) for row in data):
            columns = [(name, [row.get(name) for row in data]) for name in {key: 0 for row in data for key in row}]
        else:
            raise DataTypeError("cases must be a data frame, a CSV file, a dict of columns or a list of dicts")
        self.columns: dict[int, Column] = {}
        exact = {name for name, _ in columns}.intersection(variables.names)
        for name, values in columns:
            if (variable := variables.find(name)) is None or (name not in exact and variables.names[variable] in exact):
                continue
            if variable in self.columns or getattr(values, "ndim", 1) == 2:
                raise DataError(f"the cases have two columns for {name}")
            self.columns[variable] = _coded(name, values)
        if len(lengths := {len(column.codes) for column in self.columns.values()}) > 1:
            raise DataError(f"the columns differ in length: {listed(sorted(lengths))}")
        if not lengths and not (isinstance(data, list) and not columns):
            raise DataError(
                f"no column of {self._source or 'the cases'} is one of the variables {listed(variables.names)}"
            )
        self.count = lengths.pop() if lengths else len(data)
        self._warn_of_slips([name for name, _ in columns if variables.find(name) is None])

    def _read_csv(self, path: FilePath, encoding: str) -> list[tuple[str, Sequence[str]]]:
        with open_text(path, encoding) as file:
            lines = list(file.lines)

        def reader(first: int, delimiter: str, last: int | None = None) -> Any:
            return csv.reader(lines[first:last], delimiter=delimiter, skipinitialspace=True)

        def n_known(choice: tuple[int, str]) -> int:
            names: list[str] = next(reader(*choice, choice[0] + 1), [])
            return len({self._variables.find(name) for name in names} - {None})

        try:
            # The header is the line, and the delimiter is the one, that names the most variables.
            first, delimiter = max(((line, each) for line in range(_TITLE_ROWS) for each in ",;\t| "), key=n_known)
            records, rows = reader(first, delimiter), list[list[str]]()
            header = [name.strip() for name in next(records, [])]
            width = max((at + 1 for at, name in enumerate(header) if name), default=0)
            for row in records:
                if len(row) < 2 and width > 1 and not "".join(row).strip():
                    continue
                self._lines.append(first + records.line_num)
                if not width <= max(len(row), 1) or any(map(str.strip, row[len(header) :])):
                    raise DataError(f"{self.place(len(rows))}: {len(row)} fields, but the header has {len(header)}")
                rows.append(row or [""])
        except csv.Error as error:
            raise DataError(f"{self._source} cannot be read as CSV: {error}") from None
        return list(zip(header[:width], zip(*rows, strict=False) if rows else [()] * width, strict=False))

    def place(self, row: int) -> str:
        return f"{self._source}, line {self._lines[row]}" if self._source else f"row {row}"

    def _warn_of_slips(self, strangers: list[Name]) -> None:
        absent = Names((name for at, name in enumerate(self._variables.names) if at not in self.columns), "", "")
        for stranger in strangers:
            if close := absent.closest(stranger, 0.8):
                warnings.warn(f"the column {stranger!r} is ignored; did you mean {close[0]!r}?", stacklevel=4)

    def states_seen(self, variable: int) -> Names:
        name = self._variables.names[variable]
        values = self.columns[variable].values if variable in self.columns else []
        seen = {_tidied(value) for value in values if not _is_null(value) and loosely(value) not in _GAPS}
        if not seen:
            raise DataError(f"the cases have no value of {name}; if it is hidden, give its states")
        states = state_names(name, sorted(seen, key=_natural_order))
        if len(set(map(loosely, seen))) < len(seen):
            warnings.warn(f"some states of {name} look alike: {listed(states.names)}; give its states", stacklevel=5)
        return states

    def encoded(self, states: Sequence[Names]) -> Array:
        """A row for each case, and a column for each variable."""
        cases = np.full((self.count, len(states)), UNOBSERVED, np.int32)
        for variable, (values, codes) in self.columns.items():
            numbers = []
            for code, value in enumerate(values):
                try:
                    is_gap = _is_null(value) or (states[variable].find(value) is None and loosely(value) in _GAPS)
                    numbers.append(UNOBSERVED if is_gap else states[variable].number(value))
                except DataError as error:
                    raise DataError(f"{self.place(int((codes == code).argmax()))}: {error}") from None
            cases[:, variable] = np.array(numbers, np.int32)[codes]
        return cases


def _coded(name: Name, values: Any) -> Column:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise DataTypeError(f"the column {name} must be a list of states, not {values!r:.40}")
    try:
        if hasattr(values, "factorize"):
            codes, distinct = values.factorize(use_na_sentinel=False)
            return Column(distinct.tolist(), codes)
        values = values.tolist() if isinstance(values, np.ndarray) else list(values)
        numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        raise DataTypeError(f"the column {name} holds something that is not a state, such as a list") from None
    return Column(list(numbers), np.fromiter(map(numbers.__getitem__, values), np.int64, len(values)))


def _is_null(value: Any) -> bool:
    """None, NaN, or pandas's NA, whose comparisons are not booleans."""
    return value is None or not isinstance(is_same := value == value, bool | np.bool_) or not is_same


def _tidied(value: Any) -> Name:
    """A data frame turns a column of integers with gaps into floats."""
    if isinstance(value, str):
        return loosely(value) if loosely(value).lstrip("-").isdecimal() else value.strip()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _natural_order(name: Name) -> tuple[float, str]:
    try:
        return float(name), str(name)
    except (TypeError, ValueError):
        return np.inf, str(name)
