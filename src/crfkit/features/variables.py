"""Which variables some training data has, for an `Observer`."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from crfkit.errors import DataTypeError
from crfkit.features.items import MISSING, is_missing
from crfkit.features.observer import ABSENT, Categorical, Gaussian, Observer, distinct, signatures
from crfkit.features.series import cells_of, column_numbers
from crfkit.features.shard import Chunk, Shard
from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import owners

EMISSIONS = ("auto", "categorical", "gaussian")

_FEWEST_PER_SIGNATURE = 3
# More names than this without a key are one bag, and not each a variable of yes or no.
_MAX_FLAGS = 1000
_KEY_END = re.compile("[:=]")
_MAX_KEY_DEPTH = 6


def typed_columns(chunk: Chunk, n_columns: int, names: tuple[str, ...] | None) -> list[Array]:
    """Of arrays or data frames. A frame's integers stay integers beside columns of floats."""
    frames = [each.astype(object) if len(set(getattr(each, "dtypes", ()))) > 1 else each for each in chunk.sequences]
    return list(cells_of(chunk._replace(sequences=frames), n_columns, names).T)


def column_kinds(columns: Sequence[Array]) -> list[str]:
    def kind(column: Array) -> str:
        given = [value for value in column if not is_missing(value)]
        return "f" if 2 * sum(isinstance(value, float | np.floating) for value in given) > len(given) else "O"

    return [kind(column) if column.dtype.kind == "O" else column.dtype.kind for column in columns]


def _gaussian(name: str, column: int, values: Array) -> Gaussian:
    values = values[~np.isnan(values)]
    return (
        Gaussian(name, column, float(values.mean()), float(values.std()) or 1.0)
        if len(values)
        else Gaussian(name, column, 0, 1)
    )


def _categorical(name: str, number: int, column: Any, are_words: bool, chunk: Chunk) -> Categorical:
    values, places = distinct(column)
    for place, value in enumerate(values):
        if not (isinstance(value, str | Real) or is_missing(value)):
            raise DataTypeError(
                f"{chunk.place(int((places == place).argmax()))}: {name} is {value!r:.40}, not text or a number"
            )
    counts = {
        value: n
        for value, n in zip(values, np.bincount(places, minlength=len(values)), strict=True)
        if n and not is_missing(value)
    }
    known = sorted(
        (int(each) if isinstance(each, float) and each.is_integer() else each for each in counts),
        key=lambda each: (isinstance(each, str), each),
    )
    if are_words:
        shared = Counter(
            each for word, n in counts.items() if n == 1 and isinstance(word, str) for each in signatures(word)
        )
        known += sorted(each for each, n in shared.items() if n >= _FEWEST_PER_SIGNATURE and each not in counts)
    return Categorical(name, number, known, are_words)


def observer_of_columns(
    columns: Sequence[Any], names: Sequence[str], kinds: Sequence[str], emissions: str, chunk: Chunk
) -> Observer:
    """`kinds` has NumPy's letter for the type of each column, or w for words. By default floats are Gaussian."""
    categoricals, gaussians = [], []
    for number, (column, name, kind) in enumerate(zip(columns, names, kinds, strict=True)):
        if emissions == "gaussian" or (emissions == "auto" and kind == "f"):
            gaussians.append(_gaussian(name, number, column_numbers(np.asarray(column), name, chunk)))
        elif (found := _categorical(name, number, column, kind == "w", chunk)).values:
            categoricals.append(found)
    return Observer(True, tuple(categoricals), tuple(gaussians))


def _keys(names: list[str], tokens: Array, ids: Array, is_gaussian: Array) -> list[str]:
    """Each name's shortest start, up to a : or =, that no two attributes of one token share."""
    keys, pending = names[:], np.flatnonzero(~is_gaussian)
    for depth in range(_MAX_KEY_DEPTH):
        ends = (next(islice(_KEY_END.finditer(names[k]), depth, None), None) for k in pending.tolist())
        starts, groups = distinct(
            [names[k][: end.start() if end else None] for k, end in zip(pending.tolist(), ends, strict=True)]
        )
        of_names = np.full(len(names), -1)
        of_names[pending] = groups
        pairs, counts = np.unique((tokens * len(starts) + of_names[ids])[of_names[ids] >= 0], return_counts=True)
        is_shared = np.isin(groups, pairs[counts > 1] % max(len(starts), 1))
        for k, group in zip(pending[~is_shared].tolist(), groups[~is_shared].tolist(), strict=True):
            keys[k] = starts[group]
        pending = pending[is_shared]
    flags = [k for k, name in enumerate(names) if keys[k] == name and not is_gaussian[k]]
    for k in flags if len(flags) > _MAX_FLAGS else ():
        keys[k] = "(names)"
    return keys


def observer_of_attributes(shard: Shard, rules: Sequence[str], emissions: str) -> Observer:
    """Each of a template's `rules` is a variable, or else each key. Values besides 0 and 1 make it Gaussian."""
    vocabulary = Vocabulary()
    batch = shard.batch.renumbered(vocabulary.add(shard.names))
    names, ids, values = vocabulary.names.strings(), batch.attributes, batch.values_or_ones()
    tokens, order = owners(batch.token_offsets), np.argsort(ids, kind="stable")
    starts = ids.searchsorted(np.arange(len(names) + 1), sorter=order)
    is_gaussian = (np.bincount(ids, (values != 0) & (values != 1), len(names)) > 0) | (emissions == "gaussian")
    if emissions == "categorical" and is_gaussian.any():
        raise DataTypeError(
            f"{names[is_gaussian.argmax()]!r} has numbers besides 0 and 1; to make them categories, give strings"
        )
    marks = {name.removesuffix(f":{MISSING}"): k for k, name in enumerate(names) if name.endswith(f":{MISSING}")}
    is_gaussian[list(marks.values())], gaussians = False, []
    for k in np.flatnonzero(is_gaussian).tolist():
        own, mark = order[starts[k] : starts[k + 1]], marks.get(names[k])
        column = np.bincount(tokens[own], values[own], batch.n_tokens)
        column[tokens[order[starts[mark] : starts[mark + 1]]] if mark is not None else []] = np.nan
        gaussians.append(_gaussian(names[k], k, column))

    tokens, ids = tokens[values != 0], ids[values != 0]
    of_rules = (f"{k % len(rules)} {rules[k % len(rules)]}" for k in order[starts[:-1]].tolist())
    variables, of_names = distinct(list(of_rules) if rules else _keys(names, tokens, ids, is_gaussian))
    present = np.unique(tokens * len(variables) + of_names[ids]) % max(len(variables), 1)
    is_optional, members = (
        np.bincount(present, minlength=len(variables)) < batch.n_tokens,
        [list[str]() for _ in variables],
    )
    for k in np.flatnonzero(~is_gaussian).tolist():
        members[of_names[k]] += [names[k]] * (not names[k].endswith(f":{MISSING}"))
    parts = zip(variables, members, is_optional.tolist(), strict=True)
    found = (Categorical(key, 0, sorted(own) + [f"{key}:{ABSENT}"] * optional) for key, own, optional in parts if own)
    return Observer(False, tuple(found), tuple(gaussians))
