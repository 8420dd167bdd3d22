"""The spans of a chain's best labelling, with their probabilities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.span_probability import span_probability
from crfkit.labels.spans import TagSet
from crfkit.runtime.jit import Array, kernel
from crfkit.structures.chain import Chain
from crfkit.structures.protocol import infer, load_weights, score


class Span(NamedTuple):
    """`end` is exclusive. `probability` is that of exactly this span, over all labellings."""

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


def spans_of(chain: Chain, weights: Array, labels: Array, tags: TagSet) -> list[list[Span]]:
    offsets, ids = chain.example_offsets, np.arange(chain.n_labels)
    spans = tags.spans(labels, offsets)
    table = np.column_stack([*spans, offsets.searchsorted(spans.starts, "right") - 1])
    work, probabilities = chain.workspace(0, len(offsets) - 1), np.empty(len(table))
    continues, mass = tags.continues(ids[:, None], ids), np.zeros((2, chain.n_labels))
    _weigh_spans(chain, work, weights, table, tags.types, continues, mass, probabilities)
    firsts, found = offsets.tolist(), [list[Span]() for _ in offsets[1:]]
    for (start, end, kind, example), probability in zip(table.tolist(), probabilities.tolist(), strict=True):
        found[example].append(Span(start - firsts[example], end - firsts[example], tags.type_names[kind], probability))
    return found
