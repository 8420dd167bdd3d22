"""From the arrays that inference gives to the lists and dicts that queries return."""

from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np

from crfkit.features.shard import Chunk
from crfkit.models.solver import Ranked, Solver
from crfkit.runtime.jit import Array, is_compiled
from crfkit.runtime.memory import require_memory

R = TypeVar("R")

# Sequences longer than this become lists quicker one by one than by cutting one list.
_LONG = 100


def _cut(flat: list[R], offsets: Array) -> list[list[R]]:
    return [flat[start:end] for start, end in pairwise(offsets.tolist())]


def _named(labels: Any, ids: Array, offsets: Array) -> list[list[Any]]:
    are_numbers = type(labels[0]) is int and labels == tuple(range(len(labels)))
    named = ids if are_numbers else np.array(labels, object).take(ids)
    if offsets[-1] > _LONG * len(offsets):
        return [named[start:end].tolist() for start, end in pairwise(offsets.tolist())]
    return _cut(named.tolist(), offsets)


def spelt(model: Any, chunk: Chunk, ids: Array) -> list[list[Any]]:
    """By label column and sequence."""
    return [
        _named(labels, ids[k :: len(model.label_columns)], chunk.offsets)
        for k, labels in enumerate(model.label_columns)
    ]


def labellings(model: Any, chunk: Chunk, ids: Array) -> list[Any]:
    return model.present_labels(chunk, spelt(model, chunk, ids))


def as_dicts(labels: Any, probabilities: Array) -> list[dict[Any, float]]:
    if not is_compiled():
        return [dict(zip(labels, row, strict=True)) for row in probabilities.tolist()]
    from crfkit.runtime.dicts import dicts_of

    return dicts_of(labels, np.ascontiguousarray(probabilities))


def marginals(model: Any, chunk: Chunk, found: Array) -> list[Any]:
    columns = model.label_columns
    dicts = (as_dicts(labels, found[k :: len(columns), : len(labels)]) for k, labels in enumerate(columns))
    return model.present(chunk, [_cut(each, chunk.offsets) for each in dicts])


def ranked(model: Any, chunk: Chunk, found: Ranked) -> list[Any]:
    counts, probabilities = (found.log_probabilities != -np.inf).sum(axis=1), np.exp(found.log_probabilities)
    by_rank = [labellings(model, chunk, ids) for ids in found.labels[: counts.max()]]
    rows = np.where(np.isnan(probabilities), np.array(None), probabilities).tolist()
    parts = zip(zip(*by_rank, strict=True), rows, counts.tolist(), strict=True)
    return [list(zip(labels[:count], row, strict=False)) for labels, row, count in parts]


def samples(solver: Solver, n: int, seed: int | None) -> list[Any]:
    require_memory(24.0 * n * solver.offsets[-1], f"{n:,} samples of {solver.offsets[-1]:,} labels")
    random = np.random.default_rng(None if seed is None else [seed, solver.chunk.example_numbers[0]])
    drawn = solver.samples(random.random((n, solver.offsets[-1])))
    return list(map(list, zip(*(labellings(solver.model, solver.chunk, ids) for ids in drawn), strict=True)))


def pair_marginals(solver: Solver) -> list[Any]:
    """With several label columns, a position is a token and a column."""
    columns, offsets, (pairs, tables) = solver.model.label_columns, solver.offsets, solver.pair_marginals()
    found, n = [dict[Any, Any]() for _ in offsets[1:]], len(columns)
    keys = {ends: list(product(*(columns[end] for end in ends))) for ends in product(range(n), repeat=2)}
    for example, (a, b), table in zip(
        offsets.searchsorted(pairs[:, 0], "right") - 1, pairs.tolist(), tables, strict=True
    ):
        places = tuple(divmod(end - int(offsets[example]), n) for end in (a, b))
        values = table[: len(columns[a % n]), : len(columns[b % n])].ravel().tolist()
        found[example][places if n > 1 else (places[0][0], places[1][0])] = dict(
            zip(keys[a % n, b % n], values, strict=True)
        )
    return found
