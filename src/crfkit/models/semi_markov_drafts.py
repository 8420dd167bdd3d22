"""Training data to the draft of a semi-Markov model."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.chunks import as_list, as_sequence, length_of
from crfkit.features.segments import SegmentFeatures, SegmentFunction
from crfkit.features.shard import Chunk
from crfkit.labels.segmentation import Segmentation, is_span_list, tags_of_spans
from crfkit.models.base import split_pairs
from crfkit.models.drafts import Draft, Job
from crfkit.models.label_column import candidates_of
from crfkit.models.semi_markov import SemiMarkovModel
from crfkit.runtime.agreement import agreed, union
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.structures.semi_markov_design import MAX_LENGTH, design_semi_markov

# A run loses nothing by being cut, and time and memory grow with the longest segment.
_LONGEST_PIECE_OF_A_RUN = 100


def _as_tags(X: list[Any], y: list[Any]) -> tuple[list[Any], str | None]:
    """Lists of spans become IOB2 tags, and the type of their labels is named."""
    y = [as_list(labels, number, "y") for number, labels in enumerate(y)]
    if not agreed(any(map(is_span_list, y)), any):
        return y, None
    tags = [tags_of_spans(spans, length_of(X[number]), number) for number, spans in enumerate(y)]
    own = {"str" if isinstance(span[2], str) else "int" for spans in y for span in spans}
    if len(kinds := own.union(agreed(list(own), union))) > 1:
        raise DataError("the spans' labels must be all strings or all integers")
    return tags, kinds.pop()


def _max_lengths(
    given: Any, least: Mapping[str, int], segmentation: Segmentation, types: Array, positions: Array
) -> Array:
    names = segmentation.tags.type_names
    lengths, numbers = np.ones(len(names), np.int64), {str(name): number for number, name in enumerate(names)}
    np.maximum.at(lengths, types, positions + 1)
    lengths = agreed(lengths, np.maximum.reduce).copy()
    lengths[segmentation.runs] = lengths[segmentation.runs].clip(1, _LONGEST_PIECE_OF_A_RUN)
    for name, length in (
        given if isinstance(given, Mapping) else dict.fromkeys(names if given is not None else (), given)
    ).items():
        check_number("max_length", length, 1, whole=True)
        if str(name) not in numbers:
            raise ValueError(f"max_length names {name!r}, but the segments' labels are {', '.join(numbers)}")
        lengths[numbers[str(name)]] = length
    lengths = np.maximum(lengths, [least.get(str(name), 1) for name in names])
    lengths[segmentation.is_outside] = 1
    if lengths.max() > MAX_LENGTH:
        raise DataError(
            f"{names[lengths.argmax()]!r} reaches {lengths.max():,} tokens; set max_length to at most {MAX_LENGTH:,}"
        )
    if n_cut := agreed(int(np.count_nonzero((positions == lengths[types]) & ~segmentation.runs[types])), sum):
        warnings.warn(f"{n_cut:,} training span(s) are longer than max_length, and were cut into pieces", stacklevel=5)
    return lengths


def draft_semi_markov(
    job: Job,
    X: Any,
    y: Any,
    sample_weight: Any,
    max_length: int | Mapping[Any, int] | None = None,
    segment_text: bool = True,
    word_lists: Mapping[str, Iterable[str]] | None = None,
    segment_features: SegmentFunction | None = None,
    word_key: str = "word",
) -> Draft:
    X, y = split_pairs(X, y)
    X = [as_sequence(sequence, number) for number, sequence in enumerate(X)]
    y, span_form = _as_tags(X, y)
    dataset = job.encode(X, y, sample_weight)
    offsets = dataset.batch.example_offsets
    column = replace(job, options=replace(job.options, span_constraints=True)).settle(dataset)
    labels, ids, scheme = column.labels, column.ids, column.scheme
    segmentation, base = Segmentation.of(labels, scheme), job.base if isinstance(job.base, SemiMarkovModel) else None
    least = {str(name): length for name, length in base.max_lengths_.items()} if base else {}
    lengths = _max_lengths(
        max_length, least, segmentation, segmentation.tags.types[ids], segmentation.positions(ids, offsets)
    )
    states, candidates = segmentation.states(ids, offsets, lengths), None
    if column.sets is not None and column.rows is not None:
        if scheme in ("IOB1", "IOBES"):
            raise DataError(
                f"a semi-Markov model takes partial labels that are plain, IO or IOB2, and these are {scheme}"
            )
        candidates, alternatives = candidates_of([(column.sets @ segmentation.state_masks(), column.rows)], states)
        dataset = replace(dataset, batch=replace(dataset.batch, candidates=alternatives >> 1))

    chunk = Chunk([X[number] for number in dataset.numbers], dataset.numbers, offsets)
    features = SegmentFeatures.of_lists(word_key, word_lists or {}, segment_features)
    if base:
        phrases = {**features.phrases, **base.segment_features.phrases}
        features, span_form = replace(base.segment_features, phrases=phrases), base.span_form
    if segment_text:
        starts = np.flatnonzero(states & 1 == 0)
        is_long = lengths[states[starts] >> 1] > 1
        features = features.with_texts(chunk, starts[is_long], np.append(starts[1:], len(states))[is_long])
    segments = features.encode(chunk, int(lengths.max()), dataset.vocabulary.add)
    dtype = job.precision(dataset.batch, segments.batch)
    design = design_semi_markov(dataset, states, segments, lengths, segmentation.runs, job.options, dtype, job.threads)
    labels = tuple(sorted([*labels, *segmentation.missing_labels(lengths)]))
    parts = labels, dataset.encoder, dataset.vocabulary.names, design.layout, np.zeros(0), scheme
    model = SemiMarkovModel(*parts, segment_features=features, span_form=span_form)
    return Draft(model, job.supervised(design, [column], candidates), column.n_stray_spans, dataset.numbers)
