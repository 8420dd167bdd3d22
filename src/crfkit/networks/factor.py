"""A table of potentials over named variables, and its algebra."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.formats.network_tables import require_table_fits
from crfkit.networks.names import Name, Names, listed, state_names
from crfkit.runtime.jit import Array


def checked_table(values: Any, shape: tuple[int, ...], owner: str) -> Array:
    """A copy in that shape. Leading axes may come merged, so a flat list or a list of rows will do."""
    require_table_fits(shape, owner)
    try:
        table = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise DataTypeError(f"{owner} must hold numbers, in rows of equal length") from None
    if table.size != math.prod(shape) or table.shape[1:] != shape[len(shape) - table.ndim + 1 :]:
        raise DataError(f"{owner} must have the shape {shape}, not {table.shape}")
    if not (table.min() >= 0 and table.max() < np.inf):
        raise DataError(f"{owner} must hold finite numbers that are not negative")
    return table.reshape(shape)


class Factor:
    """`states` maps each variable to its states or their count, and `values` has an axis for each, in that order.

    A factor never changes: each operation gives a new one.
    """

    def __init__(self, states: Mapping[Name, Any], values: Any) -> None:
        if not isinstance(states, Mapping):
            raise DataTypeError(f"a factor needs a dict from its variables to their states, not {states!r:.40}")
        self._variables = Names(states, "the factor", "variable")
        self._states = [each if isinstance(each, Names) else state_names(name, each) for name, each in states.items()]
        self.values = checked_table(values, tuple(map(len, self._states)), f"the table over ({listed(states)})")
        self.values.flags.writeable = False

    @property
    def variables(self) -> tuple[Name, ...]:
        return self._variables.names

    @property
    def states(self) -> dict[Name, tuple[Name, ...]]:
        return {variable: states.names for variable, states in zip(self.variables, self._states, strict=True)}

    def __getitem__(self, states: Any) -> float:
        """By a state for each variable, in order or as a dict."""
        if not isinstance(states, Mapping):
            states = states if isinstance(states, tuple) else (states,)
            states = dict(zip(self.variables, states, strict=True)) if len(states) == self.values.ndim else {}
        if (found := self.condition(states)).variables:
            raise DataError(f"an entry needs one state for each of {listed(self.variables)}")
        return float(found.values)

    def to_dict(self) -> dict[tuple[Name, ...], float]:
        return dict(zip(itertools.product(*self.states.values()), self.values.ravel().tolist(), strict=True))

    def aligned(self, states: Mapping[Name, tuple[Name, ...]]) -> Array:
        """The values, with variables and states in the order of `states`. Variables that it lacks get axes of 1."""
        values, own = self.values, self.states
        for axis, (variable, names) in enumerate(own.items()):
            if set(names) != set(states[variable]):
                raise DataError(f"{variable} has the states {listed(names)}, but also {listed(states[variable])}")
            if names != states[variable]:
                values = values.take(self._states[axis].numbers(list(states[variable])), axis)
        values = values.transpose([self.variables.index(variable) for variable in states if variable in own])
        return values.reshape([len(names) if variable in own else 1 for variable, names in states.items()])

    def __mul__(self, other: "Factor") -> "Factor":
        if not isinstance(other, Factor):
            return NotImplemented
        states = self.states | other.states | self.states
        require_table_fits(map(len, states.values()), "the product")
        with np.errstate(over="ignore"):
            return Factor(states, self.aligned(states) * other.aligned(states))

    def sum_out(self, variables: Any) -> "Factor":
        axes = self._variables.numbers(variables)
        return self._without(axes, self.values.sum(tuple(axes)))

    def condition(self, evidence: Mapping[Name, Name]) -> "Factor":
        """The slice at some variables' states, not normalised."""
        index: list[Any] = [slice(None)] * self.values.ndim
        for variable, state in evidence.items():
            axis = self._variables.number(variable)
            index[axis] = self._states[axis].number(state)
        return self._without(self._variables.numbers(list(evidence)), self.values[tuple(index)])

    def normalise(self) -> "Factor":
        if not (top := self.values.max()):
            raise DataError(f"the factor over ({listed(self.variables)}) is 0 everywhere, so it cannot be normalised")
        return self._without([], self.values / top / (self.values / top).sum())

    def _without(self, axes: list[int], values: Array) -> "Factor":
        kept = (axis for axis in range(self.values.ndim) if axis not in axes)
        return Factor({self.variables[axis]: self._states[axis] for axis in kept}, values)

    def __repr__(self) -> str:
        return f"Factor({self.states},\n{np.array2string(self.values, precision=6)})"
