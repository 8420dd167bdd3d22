"""Decides which weights a chain of the first or second order gets for some training data."""

from collections.abc import Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np

from crfkit.features.dataset import Dataset
from crfkit.runtime.agreement import agreed, union
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.design import (
    Design,
    WeightOptions,
    attribute_roles,
    chosen_links,
    chosen_support,
    count_pairs,
    has_plain_transitions,
    make_design,
    survey_of,
    with_candidates,
)
from crfkit.structures.second_order import SecondOrderLayout
from crfkit.structures.survey import Survey


def preceding(values: Array, offsets: Array) -> Array:
    """Each token's predecessor's value, or -1. No sequence is empty."""
    previous = np.roll(values, 1)
    previous[offsets[:-1]] = -1
    return previous


def chain_layout(
    dataset: Dataset, labels: Array, previous: Array, allowed: Array, options: WeightOptions, threads: Threads
) -> tuple[ChainLayout, list[Survey]]:
    """With twins merged. `previous` is -1 where no transition leads into a token."""
    batch, n = dataset.batch, allowed.shape[1]
    on_nodes, on_edges = attribute_roles(dataset, options.edge_features)
    nodes, edges = (survey_of(batch, role, options) for role in (on_nodes, on_edges & options.has_edges))
    layout = ChainLayout(
        n,
        chosen_support(nodes, batch, with_candidates(batch, labels), np.ones(n, bool), options, threads),
        chosen_support(edges, batch, np.where(previous < 0, -1, previous * n + labels), allowed[:n], options, threads),
        chosen_links(
            allowed,
            count_pairs(previous, labels, (n, n)),
            options.has_edges and has_plain_transitions(dataset),
            options,
        ),
        allowed,
    )
    return layout, [nodes, edges, Survey.of_counts(np.append(np.bincount(labels, minlength=n), [batch.n_examples] * 2))]


def design_chain(
    dataset: Dataset,
    options: WeightOptions,
    order: int,
    allowed: Array,
    dtype: Any,
    threads: Threads,
    known_pairs: Sequence[int] = (),
) -> Design:
    """A second-order chain has a row of triples for `known_pairs` too."""
    batch, labels, n = dataset.batch, dataset.label_ids, len(dataset.labels)
    previous = preceding(labels, batch.example_offsets)
    layout, surveys = chain_layout(dataset, labels, previous, allowed, options, threads)
    if order == 2:
        earlier = preceding(previous, batch.example_offsets)
        histories = np.where(earlier < 0, -1, previous * n + earlier)
        pairs = np.unique([-1, *agreed([*known_pairs, *np.unique(histories).tolist()], union)])[1:]
        seen = count_pairs(pairs.searchsorted(histories, "right") - 1, labels, (len(pairs), n))
        triples = chosen_links(allowed[pairs // n], seen, True, replace(options, boundary_weights=False))
        layout = SecondOrderLayout(n, layout.nodes, layout.edges, layout.links, allowed, pairs, triples)
        surveys.append(Survey.of_counts(seen.sum(axis=1)))
    return make_design(layout, surveys, methodcaller("bind", batch, dtype), labels, batch.example_weights, dtype)
