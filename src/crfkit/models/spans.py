"""The spans of a best labelling, with their probabilities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.span_probability import span_probability
from crfkit.labels.spans import TagSet
from crfkit.models import queries
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import offsets_of, owners
from crfkit.structures.chain import Chain
from crfkit.structures.protocol import Changes, adjust, infer, load_weights, score, score_changed

_MAX_CLAMPED = 2000


class Span(NamedTuple):
    """`end` is exclusive. `probability` is that of exactly this span, over all labellings.

    It is None under rules that are past the size limit for probabilities.
    """

    start: int
    end: int
    label: Any
    probability: float


def in_characters(spans: list[Span], offsets: Sequence[tuple[int, int]]) -> list[Span]:
    return [span._replace(start=offsets[span.start][0], end=offsets[span.end - 1][1]) for span in spans]


@kernel
def _weigh_spans(
    chain: Chain, work: Any, weights: Array, spans: Array, types: Array, continues: Array, mass: Array, found: Array
) -> None:
    load_weights(chain, work, weights, True)
    for k in range(len(spans)):
        example = spans[k, 3]
        if k == 0 or example != spans[k - 1, 3]:
            score(chain, work, weights, example)
            infer(chain, work, weights, example)
        first = chain.example_offsets[example]
        length = chain.example_offsets[example + 1] - first
        found[k] = span_probability(work, chain.edges, weights, first, length, spans[k], types, continues, mass)


def chain_spans(chain: Chain, weights: Array, labels: Array, tags: TagSet) -> list[list[Span]]:
    offsets, ids = chain.example_offsets, np.arange(chain.n_labels)
    spans = tags.spans(labels, offsets)
    table = np.column_stack([*spans, offsets.searchsorted(spans.starts, "right") - 1])
    work, probabilities = chain.workspace(0, len(offsets) - 1), np.empty(len(table))
    continues, mass = tags.continues(ids[:, None], ids), np.zeros((2, chain.n_labels))
    _weigh_spans(chain, work, weights, table, tags.types, continues, mass, probabilities)
    return grouped_spans(*spans, probabilities, tags.type_names, offsets)


def grouped_spans(
    starts: Array, ends: Array, types: Array, probabilities: Array, names: Sequence[Any], offsets: Array
) -> list[list[Span]]:
    """From tokens numbered through a chunk to a list for each of its sequences."""
    sequences, found = offsets.searchsorted(starts, "right") - 1, [list[Span]() for _ in offsets[1:]]
    table = np.column_stack([sequences, starts - offsets[sequences], ends - offsets[sequences], types])
    for (sequence, start, end, kind), probability in zip(table.tolist(), probabilities.tolist(), strict=True):
        found[sequence].append(Span(start, end, names[kind], probability))
    return found


@kernel
def _weigh_clamped(
    structure: Any, work: Any, weights: Array, changes: Changes, clamps: Array, held: Changes, found: Array
) -> None:
    """A clamp is a span's number, its example, a variable, and the row of the table that this is held to."""
    load_weights(structure, work, weights, True)
    for k in range(len(clamps)):
        span, example = clamps[k, 0], clamps[k, 1]
        held.rows[clamps[k, 2]] = clamps[k, 3]
        if k + 1 == len(clamps) or span != clamps[k + 1, 0]:
            removed = score_changed(structure, work, weights, example, changes)
            found[span] = removed + adjust(structure, work, example, held) + infer(structure, work, weights, example)
            for variable in range(structure.example_offsets[example], structure.example_offsets[example + 1]):
                held.rows[variable] = len(held.table) - 1


def clamped_spans(
    structure: Any, weights: Array, changes: Changes, states: Array, tag_sets: Sequence[TagSet], offsets: Array
) -> list[list[list[Span]]]:
    """For a graph, by label column. A span holds its tokens to their labels, and its neighbours to labels that
    do not extend it. Each span costs one more inference, so in examples that are long or inexact its probability is
    bounded instead, by the least probable of those conditions."""
    n, n_labels, examples = len(tag_sets), structure.n_states, structure.example_offsets
    marginals, log_z = queries.marginals_and_log_partitions(structure, weights, changes)
    is_clamped, columns = (np.diff(examples) <= _MAX_CLAMPED) & structure.exact_examples, []
    for column, tags in enumerate(tag_sets):
        ids, labels = states[column::n], np.arange(len(tags.labels))
        starts, ends, types = tags.spans(ids, offsets)
        continues = tags.continues(labels[:, None], labels)
        allowed = np.pad(
            np.vstack([~continues.T, labels[:, None] == labels, ~continues]), ((0, 0), (0, n_labels - len(labels)))
        )
        lows, highs = starts - ~np.isin(starts, offsets), ends + ~np.isin(ends, offsets)
        at = offsets_of(highs - lows)
        spans = owners(at)
        tokens = np.arange(at[-1]) - at[spans] + lows[spans]
        nearest = tokens.clip(starts[spans], ends[spans] - 1)
        variables, rows = tokens * n + column, (1 + tokens - nearest) * len(labels) + ids[nearest]
        found = (
            np.minimum.reduceat((marginals[variables] * allowed[rows]).sum(axis=1), at[:-1])
            if len(starts)
            else np.zeros(0)
        )
        holders = examples.searchsorted(starts * n, "right") - 1
        clamps = np.column_stack([spans, holders[spans], variables, rows])[is_clamped[holders[spans]]]
        clamped, table = np.full(len(starts), -np.inf), np.where(np.vstack([allowed, np.ones(n_labels)]), 0, -np.inf)
        held = Changes(table, np.full(len(states), len(allowed), np.int32))
        _weigh_clamped(structure, queries.workspace(structure), weights, changes, clamps, held, clamped)
        found = np.where(is_clamped[holders], np.exp(np.minimum(clamped - log_z[holders], 0)), found.clip(0, 1))
        columns.append(grouped_spans(starts, ends, types, found, tags.type_names, offsets))
    return columns
