"""Transformed component analysis (Frey and Jojic 1999): a factor analyser whose rows are then permuted."""

from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.latent.base import LatentModel, named
from crfkit.latent.data import batches, location_and_scale, numbers, table
from crfkit.latent.distributions import (
    Gaussians,
    check_probabilities,
    check_variances,
    choices,
    divided,
    logs,
    normalised,
)
from crfkit.latent.factors import FACTOR_AXES, Factors, check_components, drawn, explained
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.em import Fit, run_em
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

# A count added to every transformation, so that one which training has not met stays possible.
_SMOOTHING = 1.0


class Transformed(NamedTuple):
    """As `Factors`. Transformation t has the probability weights[t], and makes x = image[transformations[t]]."""

    mean: Array
    loadings: Array
    noise: Array
    weights: Array
    transformations: Array


class TransformedPosterior(NamedTuple):
    """For each row and transformation, its probability and the factors' mean. All share one covariance."""

    transformations: Array
    factors: Gaussians


class _Moments(NamedTuple):
    """Sums over the rows, with each turned back, and with a 1 after its factors."""

    counts: Array
    squares: Array
    products: Array
    of_factors: Array


def image_shifts(shape: tuple[int, ...], reach: int) -> tuple[Array, Array]:
    """The transformations that roll a flattened image by up to `reach` along each axis, and those offsets."""
    check_number("reach", reach, 0, whole=True)
    for size in shape:
        check_number(f"each side of an image that shifts by {reach}", size, 2 * reach + 1, whole=True)
    require_memory(16 * np.prod(shape, dtype=float) * (2 * reach + 1) ** len(shape), "the shifts")
    pixels = np.arange(np.prod(shape)).reshape(shape)
    offsets = list(product(range(-reach, reach + 1), repeat=len(shape)))
    return np.array([np.roll(pixels, each, range(len(shape))).ravel() for each in offsets]), np.array(offsets)


def _check_permutations(rows: Array, width: int) -> None:
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != width or (np.sort(rows) != np.arange(width)).any():
        raise DataError(f"each row of transformations must be a permutation of 0 to {width - 1}, as from image_shifts")


def _solved(model: Transformed, rows: Array) -> tuple[Array, TransformedPosterior, Array]:
    """The rows' log likelihoods, their posterior, and the rows as each transformation would have found them."""
    images = rows[:, model.transformations.argsort(axis=1)]
    densities, means, covariance = explained(Factors(*model[:3]), images.reshape(-1, rows.shape[1]))
    shares, scores = normalised(densities.reshape(len(rows), -1) + logs(model.weights))
    return scores, TransformedPosterior(shares, Gaussians(means.reshape(*shares.shape, -1), covariance)), images


def _moments(model: Transformed, rows: Array) -> tuple[_Moments, float]:
    scores, (shares, (means, covariance)), images = _solved(model, rows)
    hidden = np.pad(means.reshape(shares.size, -1), ((0, 0), (0, 1)), constant_values=1)
    images, weighted = images.reshape(shares.size, -1), hidden.T * shares.ravel()
    of_factors = weighted @ hidden + len(rows) * np.pad(covariance, (0, 1))
    return _Moments(shares.sum(axis=0), shares.ravel() @ images**2, weighted @ images, of_factors), -scores.sum()


@dataclass(eq=False)
class TransformedComponents(LatentModel):
    """`transformations` has a row for each: a permutation of the columns, such as `image_shifts` makes."""

    n_components: int = 1
    transformations: Any = None
    _: KW_ONLY
    min_variance: float = 1e-6
    tol: float = 1e-5

    kind, Parameters = "transformed-components", Transformed
    _AXES = (*FACTOR_AXES, "n_transformations", "n_transformations n_features")

    def score_samples(self, X: Any, y: Any = None) -> Array:
        return np.concatenate([_solved(self.parameters_, rows)[0] for rows in self._batches(X)])

    def posterior(self, X: Any) -> TransformedPosterior:
        shares, factors = zip(*(_solved(self.parameters_, rows)[1] for rows in self._batches(X)), strict=True)
        means = np.concatenate([each.means for each in factors])
        return TransformedPosterior(np.concatenate(shares), Gaussians(means, factors[0].covariances))

    def sample(self, n_samples: int, *, random_state: Any = 0) -> tuple[Array, Array]:
        """Rows, and the numbers of their transformations."""
        random = self._sampler(n_samples, sum(self.transformations_.shape), random_state)
        images = drawn(Factors(*self.parameters_[:3]), random.normal(size=(n_samples, len(self.loadings_))), random)
        chosen = choices(np.tile(self.weights_, (n_samples, 1)), random)
        return np.take_along_axis(images, self.transformations_[chosen].astype(int), axis=1), chosen

    def _batches(self, X: Any) -> list[Array]:
        return batches(self._table(X), self.transformations_.size)

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        check_components(self.n_components, rows := table(X, None))
        _check_permutations(moves := numbers(self.transformations, "transformations"), rows.shape[1])
        # Columns trade places, so they share one origin and one scale.
        (centre,), (scale,) = location_and_scale(rows.reshape(-1, 1))
        rows, floor = rows - centre, self.min_variance * scale**2

        def expect(model: Transformed) -> tuple[_Moments, float]:
            parts, losses = zip(*(_moments(model, each) for each in batches(rows, moves.size)), strict=True)
            penalty = -_SMOOTHING * np.log(model.weights).sum()
            return _Moments._make(map(sum, zip(*parts, strict=True))), sum(losses) + penalty

        def maximise(sums: _Moments) -> Transformed:
            slopes, counts = divided(sums.products.T, sums.of_factors).T, sums.counts + _SMOOTHING
            noise = (sums.squares - (slopes * sums.products).sum(axis=0)) / len(rows)
            return Transformed(slopes[-1], slopes[:-1], noise.clip(floor), counts / counts.sum(), moves)

        # Factors would learn to imitate small shifts, so the rows are first aligned to a mean alone.
        no_loadings, even = np.zeros((1, rows.shape[1])), np.full(len(moves), 1 / len(moves))
        blurred = Transformed(rows.mean(axis=0), no_loadings, rows.var(axis=0).clip(floor), even, moves)
        aligned = run_em(blurred, expect, maximise, 20, 1e-3).parameters
        loadings = random.normal(0, 0.1 * np.sqrt(aligned.noise), (self.n_components, rows.shape[1]))
        fit = run_em(aligned._replace(loadings=loadings), expect, maximise, self.max_iter, self.tol)
        return fit._replace(parameters=fit.parameters._replace(mean=fit.parameters.mean + centre))

    def _adopt(self, arrays: dict[str, Array]) -> dict[str, int]:
        sizes = super()._adopt(arrays)
        if self.transformations is None:
            self.transformations = self.transformations_.astype(int)
        return sizes

    def _check_parameters(self, parameters: Transformed) -> None:
        _check_permutations(parameters.transformations, len(parameters.mean))
        check_variances("noise", parameters.noise)
        check_probabilities("weights", parameters.weights)

    def _structure(self, n_steps: int) -> BayesianNetwork:
        parents = ["transformation", *named("z", len(self.loadings_))]
        return BayesianNetwork(dict.fromkeys(named("x", self.n_features_in_), parents))
