"""Questions to a structure under fixed weights, for all of its examples at once."""

from typing import Any

import numpy as np

from crfkit.runtime.jit import Array, kernel
from crfkit.structures.protocol import Structure, copy_marginals, decode, infer, load_weights, score, score_labelling


@kernel
def _decode_all(structure: Any, work: Any, weights: Array, labels: Array) -> None:
    load_weights(structure, work, weights, False)
    for example in range(len(structure.example_offsets) - 1):
        score(structure, work, weights, example)
        decode(structure, work, weights, example, labels)


@kernel
def infer_all(structure: Any, work: Any, weights: Array, labels: Array, marginals: Array, totals: Array) -> None:
    """Per example, `totals` gets log Z and the log probability of `labels`. Empty arrays are passed over."""
    load_weights(structure, work, weights, True)
    for example in range(len(totals)):
        removed = score(structure, work, weights, example)
        log_z = infer(structure, work, weights, example)
        totals[example, 0] = log_z + removed
        if len(labels):
            totals[example, 1] = min(0.0, score_labelling(structure, work, weights, example, labels) - log_z)
        if len(marginals):
            copy_marginals(structure, work, example, marginals)


def _workspace(structure: Structure) -> Any:
    return structure.workspace(0, len(structure.example_offsets) - 1)


def best_labels(structure: Structure, weights: Array) -> Array:
    labels = np.empty(structure.example_offsets[-1], np.int32)
    _decode_all(structure, _workspace(structure), weights, labels)
    return labels


def _totals(structure: Structure, weights: Array, labels: Array, marginals: Array) -> Array:
    totals = np.zeros((len(structure.example_offsets) - 1, 2))
    infer_all(structure, _workspace(structure), weights, labels, marginals, totals)
    return totals


def marginals_and_log_partitions(structure: Structure, weights: Array, n_labels: int) -> tuple[Array, Array]:
    found = np.empty((structure.example_offsets[-1], n_labels))
    return found, _totals(structure, weights, np.zeros(0, np.int32), found)[:, 0]


def log_partitions(structure: Structure, weights: Array) -> Array:
    return _totals(structure, weights, np.zeros(0, np.int32), np.zeros((0, 0)))[:, 0]


def log_probabilities(structure: Structure, weights: Array, labels: Array) -> Array:
    return _totals(structure, weights, labels, np.zeros((0, 0)))[:, 1]
