"""A batch of tokens and their edges, as a batch of variables and a batch of edges."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crfkit.features.batch import Batch, concatenate
from crfkit.features.wiring import Edges
from crfkit.runtime.jit import Array


class GraphBatch(NamedTuple):
    """Attribute a is a * n_columns + column on a variable, and a * n_slots + slot on an edge.

    `edges` has a token for each edge, and both batches have the same examples.
    """

    variables: Batch
    edges: Batch
    pairs: Array
    types: Array
    boundaries: Array  # per variable: 1 for a start, plus 2 for an end


def _in_slots(batch: Batch, slots: Array, n_slots: int) -> Batch:
    """Unknown attributes stay -1."""
    attributes = batch.attributes * n_slots + np.repeat(slots.astype(np.int32), np.diff(batch.token_offsets))
    return replace(batch, attributes=attributes.clip(-1))


def graph_batch(
    tokens: Batch, offsets: Array, n_columns: int, edges: Edges, own: Batch | None, lent: Array
) -> GraphBatch:
    """`offsets` says where each example's tokens start, and `lent` which attributes may score edges, by slot."""
    variables, n_edges, n_slots = tokens, len(edges.pairs), lent.shape[1]
    if n_columns > 1:
        numbers = np.arange(tokens.n_tokens * n_columns)
        variables = _in_slots(tokens.select_tokens(numbers // n_columns), numbers % n_columns, n_columns)
    loans = edges.loans[np.array([slot.any() for slot in lent.T])[edges.loans[:, 2]]]
    borrowed = _in_slots(tokens.select_tokens(loans[:, 1]), loans[:, 2], n_slots)
    parts, holders = [borrowed.keep_entries(np.append(lent, False)[borrowed.attributes])], [loans[:, 0]]
    if own:
        own = _in_slots(own, np.zeros(n_edges, int), n_slots)
        parts, holders = (
            [*parts, own.keep_entries(np.append(lent, False)[own.attributes])],
            [*holders, np.arange(n_edges)],
        )

    order = np.argsort(edges.pairs[:, 1], kind="stable")
    places = np.argsort(order)[np.concatenate(holders)]
    by_place = np.argsort(places, kind="stable")
    joined = concatenate(parts).select_tokens(by_place)
    token_offsets = joined.token_offsets[places[by_place].searchsorted(np.arange(n_edges + 1))]
    pairs, boundaries = edges.pairs[order], np.zeros(variables.n_tokens, np.uint8)
    boundaries[edges.starts] = 1
    boundaries[edges.ends] |= 2
    return GraphBatch(
        replace(variables, example_offsets=offsets * n_columns),
        replace(joined, example_offsets=pairs[:, 1].searchsorted(offsets * n_columns), token_offsets=token_offsets),
        pairs,
        edges.types[order],
        boundaries,
    )
