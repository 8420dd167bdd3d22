"""A model that has no weights yet, and what drafting one for any topology needs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.chunks import length_of
from crfkit.features.dataset import Dataset, encode_dataset
from crfkit.features.encoder import Encoder
from crfkit.features.series import NumericFeatures
from crfkit.features.template import Template
from crfkit.formats.text import FilePath
from crfkit.models.label_column import Known, LabelColumn, settle_labels
from crfkit.runtime.agreement import agreed, summed
from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names
from crfkit.structures.design import Design, WeightOptions
from crfkit.structures.protocol import Changes
from crfkit.structures.support import Support
from crfkit.training.trainer import Settings

# Float32 cannot add up the gradient of a longer example.
_LONGEST_IN_FLOAT32 = 100_000


@dataclass(frozen=True)
class Job:
    """All but the examples. Without an `encoder`, the data suggests one. `base` is a model to be trained further."""

    options: WeightOptions
    settings: Settings
    threads: Threads
    template: Template | None = None
    tokenizer: str | None = None
    encoder: Encoder | None = None
    numeric: NumericFeatures | None = None
    class_weight: Mapping[Any, float] | str | None = None
    checkpoint: FilePath | None = None
    base: Any = None
    known_names: Names | None = None  # with these, the encoder is a fitted one

    def continuing(self, base: Any) -> "Job":
        options, names = replace(self.options, merge_twins=False), base.attribute_names
        return replace(self, base=base, encoder=base.encoder, known_names=names, tokenizer=None, options=options)

    def encode(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        given = self.template, sample_weight, self.encoder, self.tokenizer, self.numeric, self.known_names
        return encode_dataset(X, y, self.threads, *given)

    def known(self, column: int = 0) -> Known:
        if not self.base:
            return Known()
        columns, scheme = self.base.label_columns, self.base.span_scheme
        return Known(columns[column], scheme[column] if len(columns) > 1 else scheme)

    def settle(self, dataset: Dataset) -> LabelColumn:
        return settle_labels(
            dataset.labels,
            dataset.label_ids,
            dataset.batch.example_offsets,
            dataset.numbers,
            self.options,
            self.known(),
        )

    def precision(self, *batches: Batch) -> Any:
        """Float32 is twice as fast, but its rounding would hide the last digits, or a signal on a large offset."""
        large = any(batch.values is not None and np.abs(batch.values).max(initial=0) > 1e3 for batch in batches)
        is_long = np.diff(batches[0].example_offsets).max() > _LONGEST_IN_FLOAT32
        return (
            np.float64
            if large or is_long or (self.settings.tol is not None and self.settings.tol < 1e-6)
            else np.float32
        )

    def supervised(self, design: Design, columns: Sequence[LabelColumn], candidates: Changes | None) -> Design:
        """With the partial labels and the class weights."""
        weights = None if self.class_weight is None else _label_weights(self.class_weight, columns)
        weights = None if weights is None or (weights == 1).all() else weights
        return replace(design, problem=replace(design.problem, candidates=candidates, label_weights=weights))


class Draft(NamedTuple):
    """`numbers` says which of the given examples are those of the problem."""

    model: Any
    design: Design
    n_stray_spans: int
    numbers: Sequence[int]

    def with_tables(self, tables: Sequence[Support]) -> "Draft":
        """With other weights. Twins must not have been merged."""
        return self.with_design(self.design.with_layout(self.design.layout.with_tables(tables)))

    def with_design(self, design: Design) -> "Draft":
        return self._replace(model=replace(self.model, layout=design.layout), design=design)


# From a job, X, y and the examples' weights.
Drafter = Callable[[Job, Any, Any, Any], Draft]


def first_filled(numbered: Iterable[tuple[int, Any]]) -> tuple[Any, int] | None:
    """The first sequence that shows the form of the data, and its number. Missing tokens show nothing."""
    for number, sequence in numbered:
        if any(token is not None for token in sequence) if type(sequence) is list else length_of(sequence):
            return sequence, number
    return None


def _label_weights(given: Any, columns: Sequence[LabelColumn]) -> Array:
    """For each variable. A set of candidates weighs their mean."""
    if given != "balanced" and not isinstance(given, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict from labels to weights, not {given!r:.60}")
    named, found = {} if given == "balanced" else {str(label): weight for label, weight in given.items()}, []
    for name, weight in named.items():
        check_number(f"the class_weight of {name!r}", weight, 0)
        if all(name not in map(str, column.labels) for column in columns):
            raise ValueError(f"class_weight names {name!r}, which is not among the labels")
    for column in columns:
        sets, rows = column.masks()
        shares = sets / sets.sum(axis=1, keepdims=True)
        counts = agreed(np.bincount(rows, minlength=len(sets)) @ (shares * ~sets.all(axis=1, keepdims=True)), summed)
        balanced = counts.sum() / max(np.count_nonzero(counts), 1) / counts.clip(1) if counts.any() else counts + 1
        by_label = balanced if given == "balanced" else [named.get(str(each), 1.0) for each in column.labels]
        found.append((shares @ by_label)[rows])
    if not agreed(any(weights.any() for weights in found), any):
        raise ValueError("class_weight gives every label the weight 0")
    return np.column_stack(found).ravel()
