"""Finds attributes that occur at exactly the same tokens, with the same values.

Training cannot tell such twins apart and gives them equal weights, so one can stand for them all. Most
are rare words and their neighbours, which are often over half of all attributes.
"""

import numpy as np

from crfkit.features.batch import Batch
from crfkit.runtime.jit import Array, kernel


@kernel
def _refine(
    token_offsets: Array, attributes: Array, values: Array, groups: Array, successors: Array, base: int
) -> None:
    """At each token, the members of a group that are present leave it together, for a group that is
    named after the first one's entry. What remains together at the end was never apart."""
    mask = -1 if len(values) > 1 else 0
    for token in range(len(token_offsets) - 1):
        for entry in range(token_offsets[token], token_offsets[token + 1]):
            group = groups[attributes[entry]]
            successor = successors[group] - base
            if successor < token_offsets[token] or values[successor & mask] != values[entry & mask]:
                successors[group] = base + entry
            groups[attributes[entry]] = successors[group]


def first_twins(batch: Batch, kinds: Array) -> Array:
    """For each attribute, the first of its twins. Only attributes of the same kind, a small integer, are twins."""
    base = int(kinds.max(initial=0)) + 1
    size = base + len(batch.attributes)
    groups: Array = kinds.astype(np.int32 if size < 2**31 else np.int64)
    table = np.zeros(size, groups.dtype)
    _refine(
        batch.token_offsets, batch.attributes, np.ones(1) if batch.values is None else batch.values, groups, table, base
    )
    table[groups] = len(groups)
    np.minimum.at(table, groups, np.arange(len(groups), dtype=groups.dtype))
    return table[groups]
