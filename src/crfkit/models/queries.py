"""Questions to a structure under fixed weights, for all of its examples at once."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.structures.protocol import (
    NO_CHANGES,
    Changes,
    Structure,
    copy_marginals,
    decode,
    infer,
    load_weights,
    score_changed,
    score_labelling,
)


@kernel
def _decode_all(structure: Any, work: Any, weights: Array, changes: Changes, labels: Array) -> None:
    load_weights(structure, work, weights, False)
    for example in range(len(structure.example_offsets) - 1):
        score_changed(structure, work, weights, example, changes)
        decode(structure, work, weights, example, labels)


@kernel
def infer_all(
    structure: Any, work: Any, weights: Array, changes: Changes, labels: Array, marginals: Array, totals: Array
) -> None:
    """Per example, `totals` gets log Z and the log probability of `labels`. Empty arrays are passed over."""
    load_weights(structure, work, weights, True)
    infer_loaded(structure, work, weights, changes, labels, marginals, totals)


@kernel
def infer_loaded(
    structure: Any, work: Any, weights: Array, changes: Changes, labels: Array, marginals: Array, totals: Array
) -> None:
    for example in range(len(totals)):
        removed = score_changed(structure, work, weights, example, changes)
        log_z = infer(structure, work, weights, example)
        totals[example, 0] = log_z + removed
        if len(labels):
            totals[example, 1] = min(0.0, score_labelling(structure, work, weights, example, labels) - log_z)
        if len(marginals):
            copy_marginals(structure, work, example, marginals)


def workspace(structure: Structure) -> Any:
    return structure.workspace(0, len(structure.example_offsets) - 1)


def best_labels(structure: Structure, weights: Array, changes: Changes = NO_CHANGES) -> Array:
    labels = np.empty(structure.example_offsets[-1], np.int32)
    _decode_all(structure, workspace(structure), weights, changes, labels)
    return labels


def _totals(structure: Structure, weights: Array, changes: Changes, labels: Array, marginals: Array) -> Array:
    totals = np.zeros((len(structure.example_offsets) - 1, 2))
    infer_all(structure, workspace(structure), weights, changes, labels, marginals, totals)
    return totals


def marginals_and_log_partitions(
    structure: Structure, weights: Array, changes: Changes = NO_CHANGES
) -> tuple[Array, Array]:
    found = np.empty((structure.example_offsets[-1], structure.n_states))
    return found, _totals(structure, weights, changes, np.zeros(0, np.int32), found)[:, 0]


def log_partitions(structure: Structure, weights: Array, changes: Changes = NO_CHANGES) -> Array:
    return _totals(structure, weights, changes, np.zeros(0, np.int32), np.zeros((0, 0)))[:, 0]


def log_probabilities(structure: Structure, weights: Array, labels: Array, changes: Changes = NO_CHANGES) -> Array:
    """-inf for an example that has a label of -1, which stands for one that the model cannot give."""
    found = _totals(structure, weights, changes, labels.clip(0), np.zeros((0, 0)))[:, 1]
    found[structure.example_offsets.searchsorted(np.flatnonzero(labels < 0), "right") - 1] = -np.inf
    return found


def voted_labels(structure: Structure, voters: Iterable[Array], weights: Array) -> Array:
    """The allowed labelling whose states have the most votes in all. `weights` settle ties."""
    votes = np.zeros((structure.example_offsets[-1], structure.n_states))
    for ballot, worth in (
        *((best_labels(structure, each), 1) for each in voters),
        (best_labels(structure, weights), 0.01),
    ):
        votes[np.arange(len(votes)), ballot] += worth
    return best_labels(structure, aligned_zeros(len(weights), weights.dtype), Changes.of(votes))
