"""Training data to the draft of a tree, skip-chain, factorial or graph model."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from crfkit.errors import DataTypeError
from crfkit.features.chain_wirings import FactorialWiring, SkipWiring
from crfkit.features.chunks import as_list, length_of
from crfkit.features.dataset import weight_of_each
from crfkit.features.given_wirings import GraphWiring, TreeWiring
from crfkit.features.graph_batch import graph_batch
from crfkit.features.wiring import Wiring, chunk_of, example_offsets
from crfkit.labels.schemes import allowed_links
from crfkit.models.base import split_pairs
from crfkit.models.drafts import Draft, Job
from crfkit.models.graph import GraphModel, label_columns
from crfkit.models.label_column import candidates_of, numbered_labels, settle_labels
from crfkit.runtime.agreement import agreed, first
from crfkit.runtime.checks import check_number
from crfkit.structures.design import attribute_roles, has_plain_transitions
from crfkit.structures.graph_layout import GraphLayout, design_graph
from crfkit.structures.graph_plans import INFERENCE


def draft_tree(job: Job, X: Any, y: Any, sample_weight: Any) -> Draft:
    return _draft(job, TreeWiring(), "auto", *split_pairs(X, y), sample_weight)


def draft_graph(
    job: Job, X: Any, y: Any, sample_weight: Any, symmetric: bool = False, inference: str = "auto"
) -> Draft:
    job = replace(job, options=replace(job.options, boundary_weights=False))
    return _draft(job, GraphWiring(bool(symmetric)), inference, *split_pairs(X, y), sample_weight)


def draft_skip_chain(
    job: Job,
    X: Any,
    y: Any,
    sample_weight: Any,
    link_key: Callable[[Any], Hashable] | None = None,
    max_skips: int = SkipWiring.max_skips,
    skip_features: bool = SkipWiring.skip_features,
    word_key: str = "word",
    inference: str = "auto",
) -> Draft:
    check_number("max_skips", max_skips, 0, whole=True)
    X, y = split_pairs(X, y)
    # Where a document is one sequence whose tokens are lists, only its labels tell it from a list of sentences.
    y = [as_list(labels, number, "y") for number, labels in enumerate(y)]
    pairs = zip(X, y, strict=True)
    is_flat = any(
        labels
        and not isinstance(labels[0], list | tuple | np.ndarray)
        and type(tokens) is list
        and tokens
        and type(tokens[0]) is list
        for tokens, labels in pairs
    )
    wiring = SkipWiring(int(max_skips), word_key, bool(skip_features), agreed(bool(is_flat), any), link_key)
    return _draft(job, wiring, inference, X, y, sample_weight)


def draft_factorial(job: Job, X: Any, y: Any, sample_weight: Any, inference: str = "auto") -> Draft:
    X, y = split_pairs(X, y)
    y = [as_list(labels, number, "y") for number, labels in enumerate(y)]
    label = agreed(next((each for each in chain.from_iterable(y) if each is not None), (None, None)), first)
    if not isinstance(label, tuple | list) or len(label) < 2:
        raise DataTypeError(f"a factorial model needs a tuple of two or more labels for each token, not {label!r:.40}")
    return _draft(job, FactorialWiring(len(label)), inference, X, y, sample_weight)


def _draft(job: Job, wiring: Wiring, inference: str, X: list[Any], y: list[Any], sample_weight: Any) -> Draft:
    if inference not in INFERENCE:
        raise ValueError(f"inference must be one of {', '.join(INFERENCE)}, not {inference!r}")
    if job.base:
        if (job.base.kind, len(job.base.label_columns)) != (wiring.kind, wiring.n_columns):
            raise ValueError(
                f"this {job.base.kind} model cannot be trained further on the data of a {wiring.kind} model"
            )
        wiring = job.base.layout.wiring
    examples = [wiring.read(given, number) for number, given in enumerate(X)]
    weights = weight_of_each(sample_weight, len(X), "examples")
    whole = chunk_of(examples)
    given = label_columns(wiring, whole, y)
    dataset = job.encode(whole.sequences, given[0], np.repeat(weights, [len(each.sequences) for each in examples]))
    options = replace(job.options, span_constraints=job.options.span_constraints and wiring.has_chains)
    offsets = dataset.batch.example_offsets
    columns = [replace(job, options=options).settle(dataset)]
    for k, rows in enumerate(given[1:], 1):
        numbered = numbered_labels((number, rows[number]) for number in dataset.numbers)
        columns.append(settle_labels(*numbered, offsets, dataset.numbers, options, job.known(k)))

    chunk = chunk_of([each for each in examples if weights[each.number] and any(map(length_of, each.sequences))])
    wiring = wiring.fitted_to(chunk.examples, bool(job.base))
    edges = wiring.connect(chunk)
    own = edges.own and edges.own.batch.renumbered(dataset.vocabulary.add(edges.own.names))
    for_nodes, for_edges = attribute_roles(dataset, options.edge_features)
    if own:
        for_edges[own.attributes] = True
    batch = graph_batch(
        dataset.batch, example_offsets(chunk), wiring.n_columns, edges, own, wiring.lent(for_nodes, for_edges)
    )

    blank = GraphLayout.without_weights(
        wiring, inference, [allowed_links(each.scheme, each.labels) for each in columns]
    )
    states, weights = (
        np.column_stack([each.ids for each in columns]).ravel(),
        weights[[each.number for each in chunk.examples]],
    )
    candidates = None
    if any(each.sets is not None for each in columns):
        candidates, alternatives = candidates_of([each.masks() for each in columns], states)
        batch = batch._replace(variables=replace(batch.variables, candidates=alternatives))
    dtype = job.precision(batch.variables, batch.edges)
    design = design_graph(
        blank, batch, states, for_nodes, has_plain_transitions(dataset), weights, options, dtype, job.threads
    )
    labels, _, schemes, n_strays, *_ = zip(*columns, strict=True)
    labels, scheme = (labels, list(schemes)) if len(columns) > 1 else (labels[0], schemes[0])
    model = GraphModel(labels, dataset.encoder, dataset.vocabulary.names, design.layout, np.zeros(0), scheme)
    return Draft(model, job.supervised(design, columns, candidates), sum(n_strays), chunk.example_numbers)
