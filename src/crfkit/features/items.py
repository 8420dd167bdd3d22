"""CRFsuite-style items, which are dicts or lists of attribute names, to a shard."""

from collections.abc import Iterator, KeysView, Mapping
from itertools import chain, count
from numbers import Real
from typing import Any

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.features.batch import MAX_VALUE, Batch
from crfkit.features.shard import Chunk, Shard
from crfkit.runtime.jit import Array, is_compiled
from crfkit.runtime.memory import offsets_of, owners
from crfkit.runtime.names import Names

_COLLECTIONS = (list, set, frozenset, tuple, KeysView)
_MAX_DEPTH = 50
MISSING = "(missing)"


def encode_items(chunk: Chunk, tuples_are_names: bool = False) -> Shard:
    if is_compiled():
        from crfkit.features.item_walker import walk_items

        if walked := walk_items(chunk.sequences, int(chunk.offsets[-1])):
            names, token_offsets, values = walked
            return Shard(Batch(chunk.offsets, token_offsets, np.arange(names.size, dtype=np.int32), values), names)
    return _encode_any_items(chunk, tuples_are_names)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value)


def with_missing_named(chunk: Chunk) -> Chunk:
    """In dicts, None and NaN become a category."""

    def named(item: Any) -> Any:
        return (
            {key: MISSING if is_missing(value) else value for key, value in item.items()}
            if isinstance(item, dict)
            else item
        )

    return chunk._replace(sequences=[list(map(named, sequence)) for sequence in chunk.sequences])


def flatten(item: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """An item's attribute names, each with a number or a NumPy vector."""
    if isinstance(item, _COLLECTIONS):
        # A set's order changes from one process to the next, and would change the model's bits.
        names = [prefix + _text(name, f"an attribute name{_under(prefix)}") for name in item]
        yield from ((name, 1.0) for name in (sorted(names) if isinstance(item, set | frozenset) else names))
        return
    if not isinstance(item, Mapping):
        raise DataTypeError(f"a token must be a dict or a list of attribute names, not {_describe(item)}")
    if depth > _MAX_DEPTH:
        raise DataError(f"dicts are nested more than {_MAX_DEPTH} deep")
    for key, value in item.items():
        name = prefix + (key if type(key) is str else _text(key, f"a key{_under(prefix)}"))
        if type(value) is str:
            yield f"{name}:{value}", 1.0
        elif isinstance(value, float | int | np.bool_ | Real):
            if not abs(value if isinstance(value, int) else float(value)) <= MAX_VALUE:
                raise DataError(f"key {name!r} {_bad_value(value)}")
            yield name, float(value)
        elif isinstance(value, str | bytes):
            yield f"{name}:{_text(value, f'the value of key {name!r}')}", 1.0
        elif isinstance(value, np.ndarray) and value.ndim <= 1 and value.dtype.kind in "biuf":
            yield from flatten({name: value.item()}) if value.ndim == 0 else [(name, value)]
        elif isinstance(value, (Mapping, *_COLLECTIONS)):
            yield from flatten(value, f"{name}:", depth + 1)
        else:
            raise DataTypeError(
                f"key {name!r} has the value {_describe(value)}; use a string, a number, "
                "a list of strings, a dict or a one-dimensional NumPy array of numbers"
            )


def named_values(item: Any, place: str) -> dict[str, float]:
    """An item as a flat dict."""
    values: dict[str, float] = {}
    try:
        for name, value in flatten(item):
            for key, number in (
                [(name, value)]
                if type(value) is float
                else flatten({name: dict(zip(map(str, count()), value, strict=False))})
            ):
                values[key] = values.get(key, 0.0) + number
    except DataError as error:
        raise type(error)(f"{place}: {error}") from None
    return values


def _under(prefix: str) -> str:
    return f" under key {prefix[:-1]!r}" if prefix else ""


def _describe(value: Any) -> str:
    return f"{value!r:.40} ({type(value).__name__})"


def _bad_value(value: Any) -> str:
    shown = "a huge integer" if isinstance(value, int) else value
    return f"has the value {shown}; values must be finite, and at most {MAX_VALUE:g} in size"


def _text(value: Any, what: str) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    if not isinstance(value, bytes):
        raise DataTypeError(f"{what} must be a string, not {_describe(value)}")
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise DataError(f"{what} is not UTF-8: {value!r:.40}") from None


def check_values(values: Array, place: Any) -> None:
    """Refuse NaN and huge values. `place` says where the one at a given flat index is."""
    if values.size and not (values.min() >= -MAX_VALUE and values.max() <= MAX_VALUE):
        index = int(np.argmin(np.abs(values) <= MAX_VALUE))
        raise DataError(f"{place(index)} {_bad_value(values.flat[index])}")


def _encode_any_items(chunk: Chunk, tuples_are_names: bool) -> Shard:
    names: list[str] = []
    values: list[float] = []
    ends = [0]
    vectors: dict[tuple[str, int], list[tuple[int, Array]]] = {}
    for token, item in enumerate(chain.from_iterable(chunk.sequences)):
        try:
            if isinstance(item, tuple) and not tuples_are_names:
                raise DataTypeError("this token is a tuple of columns, but others are dicts or lists of names")
            for name, value in flatten(item):
                if type(value) is float:
                    names.append(name)
                    values.append(value)
                else:
                    vectors.setdefault((name, len(value)), []).append((token, value))
        except DataError as error:
            raise type(error)(f"{chunk.place(token)}: {error}") from None
        ends.append(len(names))
    batch = Batch(chunk.offsets, np.array(ends), np.arange(len(names), dtype=np.int32), np.array(values))
    if vectors:
        batch = _with_vectors(chunk, batch, names, vectors)
    return Shard(batch, Names.of(names))


def _with_vectors(
    chunk: Chunk, batch: Batch, names: list[str], vectors: dict[tuple[str, int], list[tuple[int, Array]]]
) -> Batch:
    """Add element i of each vector under `key` as the attribute key:i, which is appended to `names`."""
    tokens, attributes, values = [owners(batch.token_offsets)], [batch.attributes], [batch.values_or_ones()]
    for (key, size), rows in vectors.items():
        matrix = np.array([vector for _, vector in rows], np.float64)
        check_values(matrix, lambda at, k=key, n=size, r=rows: f"{chunk.place(r[at // n][0])}: key {k!r}")
        tokens.append(np.repeat([token for token, _ in rows], size))
        attributes.append(np.tile(np.arange(len(names), len(names) + size, dtype=np.int32), len(rows)))
        values.append(matrix.ravel())
        names.extend(f"{key}:{i}" for i in range(size))
    token_of = np.concatenate(tokens)
    order = np.argsort(token_of, kind="stable")
    token_offsets = offsets_of(np.bincount(token_of, minlength=batch.n_tokens))
    return Batch(chunk.offsets, token_offsets, np.concatenate(attributes)[order], np.concatenate(values)[order])
