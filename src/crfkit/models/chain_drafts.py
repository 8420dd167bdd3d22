"""Training data to the draft of a chain."""

from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.features.dataset import Dataset
from crfkit.labels.schemes import allowed_links
from crfkit.models.chain import ChainModel
from crfkit.models.drafts import Draft, Job
from crfkit.models.label_column import candidates_of, renumbered
from crfkit.models.second_order import SecondOrderModel
from crfkit.structures.chain_design import design_chain


def draft_chain(job: Job, X: Any, y: Any, sample_weight: Any, order: int = 1) -> Draft:
    return draft_encoded_chain(job, job.encode(X, y, sample_weight), order)


def draft_encoded_chain(job: Job, dataset: Dataset, order: int = 1) -> Draft:
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    column, known_pairs = job.settle(dataset), []
    labels, ids, scheme = column.labels, column.ids, column.scheme
    candidates, alternatives = (None, None) if column.sets is None else candidates_of([column.masks()], ids)
    dataset = replace(
        dataset, labels=list(labels), batch=replace(dataset.batch, labels=ids[None], candidates=alternatives)
    )
    if isinstance(job.base, SecondOrderModel):
        last, before = renumbered(
            np.array(np.divmod(job.base.layout.pairs, len(job.base.labels))), job.base.labels, labels
        )
        known_pairs = (last * len(labels) + before).tolist()
    design = design_chain(
        dataset,
        job.options,
        order,
        allowed_links(scheme, labels),
        job.precision(dataset.batch),
        job.threads,
        known_pairs,
    )
    kind = ChainModel if order == 1 else SecondOrderModel
    model = kind(labels, dataset.encoder, dataset.vocabulary.names, design.layout, np.zeros(0), scheme)
    return Draft(model, job.supervised(design, [column], candidates), column.n_stray_spans, dataset.numbers)
