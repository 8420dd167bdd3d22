"""Decides which weights a chain gets for some training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.dataset import Dataset
from crfkit.features.twins import first_twins
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.chain import ChainLayout
from crfkit.structures.protocol import Problem
from crfkit.structures.support import Support, observed_support


@dataclass(frozen=True)
class ChainOptions:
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


@dataclass(frozen=True)
class ChainDesign:
    """The model's layout, and a smaller problem in which twin attributes share their weights."""

    layout: ChainLayout
    problem: Problem
    sources: Array  # for each of the model's weights, the problem's weight that it is a copy of

    def model_weights(self, solution: Array) -> Array:
        return (solution / self.problem.copies)[self.sources]

    def padded_model_weights(self, solution: Array) -> Array:
        return self.layout.padded(self.model_weights(solution), self.problem.dtype)

    def problem_weights(self, weights: Array) -> Array:
        return np.bincount(self.sources, weights, len(self.problem.slots))


def _roles(dataset: Dataset, edge_features: bool | Sequence[str | int]) -> tuple[Array, Array]:
    """Which attributes score labels, and which score transitions."""
    names, encoder = dataset.vocabulary.names, dataset.encoder
    if encoder.template:
        if edge_features:
            raise ValueError("edge_features is for dicts and arrays; for raw tokens, write B lines in a template")
        initials = names.text[names.offsets[:-1]]
        on_edges = ~np.isin(initials, list(b"Uu"))
        for name in encoder.template.transition_names:
            on_edges &= ~names.start_with(name, whole=True)
        return ~np.isin(initials, list(b"Bb")), on_edges
    on_edges = np.full(names.size, edge_features is True)
    for key in () if isinstance(edge_features, bool) else edge_features:
        by_number = encoder.column_names and not isinstance(key, str) and 0 <= key < encoder.n_columns
        name = encoder.column_names[int(key)] if encoder.column_names and by_number else str(key)
        found = names.start_with(name, whole=True) | names.start_with(f"{name}:")
        if not found.any():
            raise DataError(f"edge_features names {key!r}, but no token has such a key or column")
        on_edges |= found
    return np.ones(names.size, bool), on_edges


def design_chain(dataset: Dataset, options: ChainOptions, allowed: Array, dtype: Any, threads: Threads) -> ChainDesign:
    batch, n_labels = dataset.batch, len(dataset.labels)
    labels = dataset.label_ids
    previous = np.roll(labels, 1)
    previous[batch.example_offsets[:-1]] = -1
    pairs = np.where(previous < 0, -1, previous * n_labels + labels)

    counts = np.bincount(batch.attributes, minlength=dataset.vocabulary.size)
    on_nodes, on_edges = (role & (counts >= options.min_freq) for role in _roles(dataset, options.edge_features))
    twins = first_twins(batch, on_nodes + 2 * on_edges)
    copies = np.bincount(twins, minlength=len(twins))
    on_nodes, on_edges = on_nodes & (copies > 0), on_edges & (copies > 0)
    if options.all_possible_states:
        nodes = Support.of_product(on_nodes, np.arange(n_labels))
        edges = Support.of_product(on_edges, np.flatnonzero(allowed[:n_labels]))
    else:
        nodes = observed_support(batch, on_nodes, labels, n_labels, options.min_pair_freq, threads)
        edges = observed_support(batch, on_edges, pairs, n_labels**2, options.min_pair_freq, threads)

    has_link = allowed.copy()
    if dataset.encoder.template and not dataset.encoder.template.transition_names:
        has_link[:n_labels] = False
    elif not options.all_possible_transitions:
        seen = np.bincount(pairs[pairs >= 0], minlength=n_labels**2).reshape(n_labels, n_labels)
        has_link[:n_labels] &= seen >= max(1, options.min_pair_freq)
    has_link[n_labels:] &= options.boundary_weights
    merged = ChainLayout(n_labels, nodes, edges, Support.of_mask(has_link), allowed)

    def per_weight(of_attributes: Array, of_links: Array) -> Array:
        parts = zip((of_attributes, of_attributes, of_links), merged.tables, strict=True)
        return np.concatenate([np.repeat(part.astype(dtype), table.lengths) for part, table in parts])

    squares = (
        1 if batch.values is None else np.bincount(batch.attributes, batch.values**2, len(counts)) / counts.clip(1)
    )
    link_counts = np.append(np.bincount(labels, minlength=n_labels), [batch.n_examples] * 2)
    problem = Problem(
        structure=merged.bind(batch, dtype),
        labels=labels,
        example_weights=np.ones(batch.n_examples) if batch.example_weights is None else batch.example_weights,
        slots=merged.slots,
        counts=per_weight(counts * copies, link_counts),
        units=per_weight(np.sqrt(copies.clip(1) / np.maximum(squares, 1)), np.ones(n_labels + 2)),
        copies=per_weight(copies, np.ones(n_labels + 2)),
        size=merged.size,
        dtype=dtype,
    )
    (nodes, node_sources), (edges, edge_sources) = nodes.select(twins), edges.select(twins)
    links = np.arange(len(problem.slots) - merged.links.size, len(problem.slots))
    sources = np.concatenate([node_sources, edge_sources + merged.nodes.size, links])
    return ChainDesign(replace(merged, nodes=nodes, edges=edges), problem, sources)
