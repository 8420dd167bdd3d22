"""Training data to the draft of a chain."""

from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.features.dataset import Dataset
from crfkit.labels.schemes import allowed_links
from crfkit.models.chain import ChainModel
from crfkit.models.fitting import Draft, Job, settle_labels
from crfkit.models.second_order import SecondOrderModel
from crfkit.structures.chain_design import design_chain


def draft_chain(job: Job, X: Any, y: Any, sample_weight: Any, order: int = 1) -> Draft:
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    return draft_encoded_chain(job, job.encode(X, y, sample_weight), order)


def draft_encoded_chain(job: Job, dataset: Dataset, order: int = 1) -> Draft:
    labels, ids, scheme, n_strays = settle_labels(
        dataset.labels, dataset.label_ids, dataset.batch.example_offsets, job.options
    )
    dataset = replace(dataset, labels=list(labels), batch=replace(dataset.batch, labels=ids[None]))
    design = design_chain(
        dataset, job.options, order, allowed_links(scheme, labels), job.precision(dataset.batch), job.threads
    )
    kind = ChainModel if order == 1 else SecondOrderModel
    return Draft(
        kind(labels, dataset.encoder, dataset.vocabulary.names, design.layout, np.zeros(0), scheme), design, n_strays
    )
