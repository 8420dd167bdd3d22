"""The draft of a chain with the user's feature functions, each of which has one weight."""

from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.features.batch import concatenate
from crfkit.features.chunks import as_sequence, chunks_of
from crfkit.features.dataset import Dataset
from crfkit.features.encoder import Encoder
from crfkit.features.functions import FunctionFeatures, named_functions
from crfkit.features.shard import Shard, joined
from crfkit.features.template import Template
from crfkit.features.vocabulary import Vocabulary
from crfkit.models.base import Model, split_pairs
from crfkit.models.chain_drafts import draft_encoded_chain
from crfkit.models.drafts import Draft, Job, first_filled
from crfkit.runtime.jit import Array
from crfkit.structures.design import Design
from crfkit.structures.support import Support


def _tied(design: Design, groups: Array) -> Design:
    """`groups` has a number for each weight that is tied, and else -1. The structure reads one weight of each group."""
    problem, tied, own = design.problem, np.flatnonzero(groups >= 0), np.arange(len(groups))
    leaders, aliases = own.copy(), np.arange(problem.size)
    leaders[tied] = tied[np.unique(groups[tied], return_index=True)[1]][groups[tied]]
    aliases[problem.slots] = problem.slots[leaders]
    chain: Any = getattr(problem.structure, "chain", problem.structure)
    for indexes in (chain.tokens.cell_weights, chain.edges.indexes):
        indexes[:] = aliases[indexes]
    counts, units = np.bincount(leaders, problem.counts, len(own)).astype(problem.dtype), problem.units.copy()
    np.minimum.at(units, leaders, problem.units)
    # The model's own layout must not share the indexes that were changed.
    return Design(replace(design.layout), replace(problem, counts=counts, units=units), leaders).keeping(leaders == own)


def _with_values(plain: Dataset, X: list[Any], features: FunctionFeatures) -> Dataset:
    """As if its encoder had derived them."""
    chunks = chunks_of((number, X[number]) for number in plain.numbers)
    values = concatenate([features.derive(chunk, plain.shard).batch for chunk in chunks])
    (batch, names), vocabulary = joined([plain.shard, Shard(values, features.names)]), Vocabulary()
    encoder = replace(plain.encoder, derivations=(features,))
    return replace(plain, batch=batch.renumbered(vocabulary.add(names)), encoder=encoder, vocabulary=vocabulary)


def draft_with_functions(job: Job, X: Any, y: Any, sample_weight: Any, order: int, functions: Any) -> Draft:
    if job.base:
        raise ValueError("a model with feature functions cannot be trained further; use warm_start")
    X, y = split_pairs(X, y)
    X = [as_sequence(sequence, number) for number, sequence in enumerate(X)]
    if (first := first_filled(enumerate(X))) and Encoder.suited_to(*first, job.template).template_is_builtin:
        job = replace(job, template=Template("B"))
    plain = job.encode(X, y, sample_weight)
    features = FunctionFeatures(named_functions(functions), job.settle(plain).labels)
    job = replace(job, options=replace(job.options, merge_twins=False))
    draft = draft_encoded_chain(job, _with_values(plain, X, features), order)
    model, n = draft.model, len(features.labels)
    ids, tables, groups = model.vocabulary.find(features.names).reshape(-1, n * (n + 1)), [], []
    group_of = np.full(model.attribute_names.size, -1)
    group_of[ids] = np.arange(len(ids))[:, None]
    for table, own in ((model.layout.nodes, ids[:, :n]), (model.layout.edges, ids[:, n:])):
        added = Support.of_pairs(own.ravel(), np.tile(np.arange(own.shape[1]), len(own)), len(group_of))
        tables.append(Support.union([table.keep_pairs(group_of[table.attributes] < 0), added], own.shape[1]))
        groups.append(group_of[tables[-1].attributes])
    design = draft.with_tables(tables).design
    problem = replace(
        design.problem, has_negative_features=any((each < 0).any() for each in _values_of(design.problem.structure))
    )
    rest = np.full(len(design.sources) - sum(map(len, groups)), -1)
    return draft.with_design(_tied(replace(design, problem=problem), np.concatenate([*groups, rest])))


def _values_of(structure: Any) -> list[Array]:
    chain = getattr(structure, "chain", structure)
    return [chain.edges.values, *[chain.tokens.row_values, chain.tokens.cell_values] * bool(chain.tokens.value_mask)]


def function_weights(model: Model) -> dict[str, float]:
    if not (features := next((each for each in model.encoder.derivations if isinstance(each, FunctionFeatures)), None)):
        return {}
    label = features.labels[0]
    return {
        name: model.state_features_.get((f"function {name}(*, {label!r})", label), 0.0) for name in features.functions
    }
