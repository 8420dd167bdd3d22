"""What networks of binary units share."""

import numpy as np

from crfkit.runtime.jit import Array


def softplus(fields: Array) -> Array:
    """log(1 + exp(field)), several times quicker than `logaddexp`."""
    return np.maximum(fields, 0) + np.log(1 + np.exp(-np.abs(fields)))


def sigmoid(fields: Array) -> Array:
    return (1 + np.tanh(fields / 2)) / 2


def flips(fields: Array, random: np.random.Generator) -> Array:
    """Each unit is on with the probability sigmoid(field)."""
    return (random.random(fields.shape) < sigmoid(fields)).astype(np.float64)


def all_states(n_units: int) -> Array:
    """A row for each, with the last unit changing fastest."""
    return (np.arange(1 << n_units)[:, None] >> np.arange(n_units)[::-1] & 1).astype(np.float64)


def log_odds(rows: Array) -> Array:
    """Of each column being on, with half a count added either way."""
    return np.log((rows == 1).sum(axis=0) + 0.5) - np.log((rows == 0).sum(axis=0) + 0.5)
