"""Deciding which weights a model gets for some training data: the part that all topologies share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.batch import Batch
from crfkit.features.dataset import Dataset
from crfkit.runtime.agreement import agreed
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.layout import Layout
from crfkit.structures.problem import Problem
from crfkit.structures.support import Support, observed_support
from crfkit.structures.survey import Survey


@dataclass(frozen=True)
class WeightOptions:
    """As in `ChainCRF`. `min_pair_freq` cuts off (attribute, state) pairs, as CRFsuite does.

    Unsorted, labels are numbered by first appearance, which decides ties.
    """

    min_freq: int = 1
    min_pair_freq: float = 0
    all_possible_states: bool = False
    all_possible_transitions: bool = True
    boundary_weights: bool = True
    span_constraints: bool = True
    edge_features: bool | Sequence[str | int] = False
    sort_labels: bool = True
    merge_twins: bool = True
    has_edges: bool = True


@dataclass(frozen=True)
class Design:
    """The model's layout, and a smaller problem in which twin attributes share their weights."""

    layout: Any
    problem: Problem
    sources: Array  # for each of the model's weights, the problem's weight that it is a copy of, or -1
    fixed: Array | float = 0.0  # the model's weights that have no source
    # From another layout to the structure of the same data, and what was found in that data.
    bind: Callable[[Any], Any] | None = None
    surveys: Sequence[Survey] = ()

    def with_layout(self, layout: Layout) -> "Design":
        """The design for the same data and other weights. Twins must not have been merged."""
        assert self.bind
        unknowns = unknowns_of(layout, self.surveys, self.problem.dtype)
        problem = replace(self.problem, structure=self.bind(layout), **unknowns)
        return Design(layout, problem, np.arange(len(problem.slots)), 0.0, self.bind, self.surveys)

    def model_weights(self, solution: Array) -> Array:
        found = np.append(solution / self.problem.copies, solution.dtype.type(0))[self.sources]
        return np.where(self.sources < 0, self.fixed, found) if isinstance(self.fixed, np.ndarray) else found

    def keeping(self, kept: Array, fixed: Array | float = 0.0) -> "Design":
        """The weights of the problem that are not `kept` take no part in training."""
        sources = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[self.sources]
        return Design(self.layout, self.problem.keeping(kept), sources, fixed)

    def among_problem_weights(self, chosen: Array) -> Array:
        """Which of the problem's weights are the source of a chosen weight of the model."""
        return np.bincount(self.sources[chosen] + 1, minlength=len(self.problem.slots) + 1)[1:] > 0

    @property
    def are_of_attributes(self) -> Array:
        count = sum(table.size for table in self.layout.tables[: self.layout.N_ATTRIBUTE_TABLES])
        return self.among_problem_weights(np.arange(count))

    def padded_model_weights(self, solution: Array) -> Array:
        return self.layout.padded(self.model_weights(solution), self.problem.dtype)

    def problem_weights(self, weights: Array) -> Array:
        """Twins add up, and weights that are tied count once."""
        sums, counts = (
            np.bincount(self.sources + 1, each, len(self.problem.slots) + 1)[1:] for each in (weights, weights != 0)
        )
        return sums / np.maximum(counts / self.problem.copies, 1)


def survey_of(batch: Batch, kinds: Array, options: WeightOptions) -> Survey:
    return Survey.of(batch, kinds, options.min_freq, options.merge_twins)


def chosen_support(
    rows: Survey, batch: Batch, states: Array, possible: Array, options: WeightOptions, threads: Threads
) -> Support:
    """`states` has each token's, or -1, or several rows of those. `possible` says which states can occur."""
    if options.all_possible_states:
        return Support.of_product(rows.chosen, np.flatnonzero(possible))
    found = [
        observed_support(batch, rows.chosen, row, possible.size, options.min_pair_freq, threads)
        for row in np.atleast_2d(states)
    ]
    return Support.union(found, possible.size) if len(found) > 1 else found[0]


def with_candidates(batch: Batch, labels: Array) -> Array:
    """The rows of states for `chosen_support`."""
    return labels if batch.candidates is None else np.vstack([labels, batch.candidates])


def attribute_roles(dataset: Dataset, edge_features: bool | Sequence[str | int]) -> tuple[Array, Array]:
    """Which attributes score labels, and which score transitions."""
    names, encoder = dataset.vocabulary.names, dataset.encoder
    if encoder.template:
        if edge_features:
            raise ValueError("edge_features is for dicts and arrays; for raw tokens, write B lines in a template")
        initials = names.text[names.offsets[:-1]]
        on_edges = np.isin(initials, list(b"Bb*"))
        for name in encoder.template.transition_names:
            on_edges &= ~names.start_with(name, whole=True)
        return ~np.isin(initials, list(b"Bb")), on_edges
    on_edges = np.full(names.size, edge_features is True)
    for key in () if isinstance(edge_features, bool) else edge_features:
        by_number = encoder.column_names and not isinstance(key, str) and 0 <= key < encoder.n_columns
        name = encoder.column_names[int(key)] if encoder.column_names and by_number else str(key)
        found = names.start_with(name, whole=True) | names.start_with(f"{name}:")
        if not agreed(bool(found.any()), any):
            raise DataError(f"edge_features names {key!r}, but no token has such a key or column")
        on_edges |= found
    return np.ones(names.size, bool), on_edges


def has_plain_transitions(dataset: Dataset) -> bool:
    return not dataset.encoder.template or bool(dataset.encoder.template.transition_names)


def chosen_links(allowed: Array, seen: Array, are_wanted: bool, options: WeightOptions) -> Support:
    """`seen` counts the transitions in the first rows of `allowed`. The rows after them are starts and ends."""
    has_link = allowed.copy()
    has_link[: len(seen)] &= are_wanted & (options.all_possible_transitions | (seen >= max(1, options.min_pair_freq)))
    has_link[len(seen) :] &= options.boundary_weights
    return Support.of_mask(has_link)


def count_pairs(rows: Array, states: Array, shape: tuple[int, int]) -> Array:
    """A row of -1 is passed over."""
    keys = rows.astype(np.int64) * shape[1] + states
    return np.bincount(keys[rows >= 0], minlength=shape[0] * shape[1]).reshape(shape)


def unknowns_of(merged: Layout, surveys: Sequence[Survey], dtype: Any) -> dict[str, Any]:
    """The fields of `Unknowns`."""

    def per_weight(of_rows: Callable[[Survey], Array]) -> Array:
        parts = (pair for pair in zip(surveys, merged.tables, strict=True) if pair[1].size)
        found = [np.repeat(of_rows(rows).astype(dtype), table.lengths) for rows, table in parts]
        return np.concatenate([np.zeros(0, dtype), *found])

    return {
        "slots": merged.slots,
        "counts": per_weight(lambda rows: rows.counts * rows.copies),
        "units": per_weight(lambda rows: rows.units),
        "copies": per_weight(lambda rows: rows.copies),
        "size": merged.size,
        "dtype": dtype,
    }


def spread_to_twins(merged: Layout, surveys: Sequence[Survey]) -> tuple[Layout, Array]:
    """The layout in which every twin has weights, and the source of each."""
    return merged.selecting([rows.twins for rows in surveys])


def make_design(
    merged: Layout,
    surveys: Sequence[Survey],
    bind: Callable[[Any], Any],
    labels: Array,
    example_weights: Array | None,
    dtype: Any,
) -> Design:
    """`merged` has weights for only the first of any twins, and `bind` gives a layout's structure."""
    structure = bind(merged)
    problem = Problem(
        structure=structure,
        labels=labels,
        example_weights=np.ones(len(structure.example_offsets) - 1) if example_weights is None else example_weights,
        has_negative_features=any(rows.is_signed for rows in surveys),
        **unknowns_of(merged, surveys, dtype),
    )
    layout, sources = spread_to_twins(merged, surveys)
    return Design(layout, problem, sources, 0.0, bind, surveys)
