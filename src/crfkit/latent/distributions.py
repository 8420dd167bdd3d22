"""Gaussian and categorical distributions: checks, densities, conditioning and draws."""

import math
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.runtime.jit import Array

LOG_2PI = math.log(2 * math.pi)


class Gaussians(NamedTuple):
    """A mean and a covariance for each row or step."""

    means: Any
    covariances: Any


def _spectrum(covariance: Array) -> tuple[Array, Array, Array]:
    """The deviations, and the eigenvalues and eigenvectors of the correlations, so that units do not matter."""
    scale = np.sqrt(np.abs(covariance.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return scale, np.where(np.abs(values) > 1e-15 * len(values), values, 0), vectors


def check_covariance(name: str, covariance: Array, *, singular: bool = False) -> None:
    scale, values, _ = _spectrum(covariance)
    if (np.abs(covariance - covariance.T) > 1e-8 * np.outer(scale, scale)).any():
        raise DataError(f"{name} is not symmetric")
    if values[0] < -1e-8:
        raise DataError(f"{name} is not a covariance: it gives some direction a negative variance")
    if values[0] <= 0 and not singular:
        raise DataError(f"{name} is singular: it gives some direction no variance")


def check_variances(name: str, variances: Array) -> None:
    if not (variances > 0).all():
        raise DataError(f"{name} must be above 0")


def check_probabilities(name: str, rows: Array) -> None:
    if (rows < 0).any() or np.abs(rows.sum(axis=-1) - 1).max() > 1e-6:
        raise DataError(f"{name} must hold probabilities that sum to 1")


def root_of(covariance: Array) -> Array:
    """An upper triangular U with U'U = covariance and no negative diagonal entry, even if that is singular."""
    scale, values, vectors = _spectrum(covariance)
    root = np.linalg.qr(np.sqrt(values.clip(0))[:, None] * vectors.T).R * scale
    return root * np.where(root.diagonal() < 0, -1, 1)[:, None]


def divided(products: Array, squares: Array) -> Array:
    """products @ inverse(squares), as in a regression. Directions in which `squares` is singular get no weight."""
    scale, values, vectors = _spectrum(squares)
    kept = vectors[:, values > 0] / scale[:, None]
    return products @ kept / values[values > 0] @ kept.T


def floored(covariance: Array, floors: Array) -> Array:
    """The likeliest covariance for this scatter among those that are at least diag(floors)."""
    scale = np.outer(np.sqrt(floors), np.sqrt(floors))
    values, vectors = np.linalg.eigh(covariance / scale)
    raised = (vectors * values.clip(1)) @ vectors.T
    return (raised + raised.T) / 2 * scale


def conditional(covariance: Array, is_seen: Array) -> tuple[Array, Array]:
    """Given the seen entries, the mean of all moves by gain @ their deviations. Returns that and the covariance."""
    gain, left = np.eye(len(is_seen))[:, is_seen], np.zeros_like(covariance)
    if not is_seen.all():
        across, unseen = covariance[np.ix_(~is_seen, is_seen)], np.ix_(~is_seen, ~is_seen)
        gain[~is_seen] = divided(across, covariance[np.ix_(is_seen, is_seen)])
        left[unseen] = covariance[unseen] - gain[~is_seen] @ across.T
    return gain, (left + left.T) / 2


def whitener(covariance: Array) -> tuple[Array, float]:
    """W such that deviations @ W are standard normal, and the log density at the mean."""
    lower = np.linalg.cholesky(covariance)
    return np.linalg.inv(lower).T, -np.log(lower.diagonal()).sum() - len(lower) * LOG_2PI / 2


def normal_draws(covariance: Array, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    return random.standard_normal((*shape, len(covariance))) @ root_of(covariance)


def logs(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def normalised(scores: Array) -> tuple[Array, Array]:
    """The softmax of scores along their last axis, and the log of the sum of their exponentials."""
    shares = np.exp(scores - (top := scores.max(axis=-1, keepdims=True)))
    mass = shares.sum(axis=-1, keepdims=True)
    return shares / mass, (top + np.log(mass))[..., 0]


def choices(probabilities: Array, random: np.random.Generator) -> Array:
    """One draw from each distribution along the last axis."""
    sums = probabilities.cumsum(axis=-1)
    return (sums <= random.random((*sums.shape[:-1], 1)) * sums[..., -1:]).sum(axis=-1)
