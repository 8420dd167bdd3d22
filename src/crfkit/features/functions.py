"""The user's own feature functions, f(previous label, label, x, t)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.batch import MAX_VALUE, Batch
from crfkit.features.shard import Chunk, Shard
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names

Function = Callable[[Any, Any, Any, int], float]
MAX_CALLS_PER_TOKEN = 1_000_000


class FunctionsDiffer(ValueError):
    """A model is loaded with other functions than it was trained with."""


def named_functions(given: Any) -> dict[str, Function]:
    """From a dict, or from a list, whose functions go by their numbers and names."""
    if not isinstance(given, Mapping):
        given = {
            f"{k} {getattr(each, '__name__', 'function')}": each
            for k, each in enumerate([given] if callable(given) else given)
        }
    for name, function in given.items():
        if not callable(function):
            raise TypeError(f"the feature function {name!r} is {function!r:.40}, which cannot be called")
    return {str(name): function for name, function in given.items()}


@dataclass(frozen=True, eq=False)
class FunctionFeatures:
    """A function has an attribute for each label, for where it ignores the previous one, and then one for each pair.

    Each has a single weight, and training ties all those of one function.
    """

    kind: ClassVar[str] = "functions"

    functions: Mapping[str, Function]
    labels: Sequence[Any]

    def __post_init__(self) -> None:
        if len(self.functions) * len(self.labels) ** 2 > MAX_CALLS_PER_TOKEN:
            raise DataError(
                f"functions x labels x labels is the calls for each token, and the limit is {MAX_CALLS_PER_TOKEN:,}"
            )

    @cached_property
    def names(self) -> Names:
        arguments = [f"*, {label!r}" for label in self.labels] + [
            f"{a!r}, {b!r}" for a, b in product(self.labels, repeat=2)
        ]
        return Names.of([f"function {name}({each})" for name in self.functions for each in arguments])

    def _values(self, name: str, sequence: Any, t: int, place: Callable[[], str]) -> Array:
        function, labels = self.functions[name], self.labels
        try:
            given = [
                function(previous, label, sequence, t) for previous in (labels if t else [None]) for label in labels
            ]
        except Exception as error:
            error.add_note(f"in the feature function {name!r}, at {place()}")
            raise
        if not all(issubclass(kind, Real | np.bool_) for kind in set(map(type, given))):
            odd = next(value for value in given if not isinstance(value, Real | np.bool_))
            raise DataTypeError(f"{place()}: the feature function {name!r} returned {odd!r:.40}, not a number")
        values = np.array(given, np.float64).reshape(-1, len(labels))
        if not np.abs(values).max() <= MAX_VALUE:
            raise DataError(f"{place()}: the feature function {name!r} must return finite numbers up to {MAX_VALUE:g}")
        return values

    def derive(self, chunk: Chunk, shard: Shard) -> Shard:
        n, attributes, values, lengths = (
            len(self.labels),
            [np.zeros(0, int)],
            [np.zeros(0)],
            [0] * int(chunk.offsets[-1]),
        )
        for sequence, first, end in zip(
            chunk.sequences, chunk.offsets.tolist(), chunk.offsets[1:].tolist(), strict=False
        ):
            for token, (number, name) in product(range(first, end), enumerate(self.functions)):
                found = self._values(name, sequence, token - first, lambda token=token: chunk.place(token))  # type: ignore[misc]
                found, start = (found[0], 0) if (found == found[0]).all() else (found.ravel(), n)
                attributes.append(number * n * (n + 1) + start + (present := found.nonzero()[0]))
                values.append(found[present])
                lengths[token] += len(present)
        batch = Batch(
            chunk.offsets, offsets_of(lengths), np.concatenate(attributes).astype(np.int32), np.concatenate(values)
        )
        return Shard(batch, self.names)

    def parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"names": list(self.functions), "labels": self.labels}, {}

    @staticmethod
    def restored(settings: dict[str, Any], arrays: dict[str, Array], function: Any) -> "FunctionFeatures":
        """`function` is the dict or list that it was trained with, or one function that stands for all."""
        names = list(map(str, settings["names"]))
        given = dict.fromkeys(names, function) if callable(function) else named_functions(function)
        if sorted(given) != sorted(names):
            raise FunctionsDiffer(f"the model's feature functions are {names}, and those given are {list(given)}")
        return FunctionFeatures({name: given[name] for name in names}, tuple(settings["labels"]))
