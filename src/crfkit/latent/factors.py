"""Factor analysis and probabilistic PCA: x = mean + z @ loadings + noise, with z standard normal."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.latent.base import named
from crfkit.latent.conditioning import Conditionable, Mixture
from crfkit.latent.data import location_and_scale, patterns, table
from crfkit.latent.delegating import fit_quietly, reported
from crfkit.latent.distributions import LOG_2PI, Gaussians, check_variances, normal_draws, whitener
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.em import Fit
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

FACTOR_AXES = ("n_features", "n_components n_features", "n_features")
_MOST_FOR_FULL_SVD = 200


class Factors(NamedTuple):
    """`noise` has each column's variance."""

    mean: Array
    loadings: Array
    noise: Array


def explained(factors: Factors, rows: Array) -> tuple[Array, Array, Array]:
    """For complete rows: their log densities, the means of their factors, and the covariance that those share."""
    errors, loadings = (rows - factors.mean) / np.sqrt(factors.noise), factors.loadings / np.sqrt(factors.noise)
    whiten = whitener(np.eye(len(loadings)) + loadings @ loadings.T)[0]
    means = errors @ loadings.T @ whiten @ whiten.T
    errors -= means @ loadings
    # A sum of squares, where Woodbury's identity would subtract two large numbers.
    distances = np.einsum("ij,ij->i", errors, errors) + np.einsum("ij,ij->i", means, means)
    log_peak = np.log(whiten.diagonal()).sum() - (np.log(factors.noise) + LOG_2PI).sum() / 2
    return log_peak - distances / 2, means, whiten @ whiten.T


def drawn(factors: Factors, hidden: Array, random: np.random.Generator) -> Array:
    return random.normal(factors.mean + hidden @ factors.loadings, np.sqrt(factors.noise))


def check_components(n_components: int, rows: Array) -> None:
    if n_components > min(rows.shape):
        raise DataError(f"n_components={n_components} is more than X has rows or columns: its shape is {rows.shape}")


@dataclass(eq=False)
class FactorAnalysis(Conditionable):
    """Fitted by scikit-learn's class of this name, on standardised columns. `tol` is the gain for each row."""

    n_components: int = 1
    _: KW_ONLY
    min_variance: float = 1e-6
    tol: float = 1e-4

    kind, Parameters, _AXES = "factor-analysis", Factors, FACTOR_AXES

    def score_samples(self, X: Any, y: Any = None) -> Array:
        return self._solved(self._rows(X))[0]

    def posterior(self, X: Any) -> Gaussians:
        """Of each row's factors."""
        _, means, covariances, kinds = self._solved(self._rows(X))
        return Gaussians(means, covariances[kinds])

    def sample(self, n_samples: int, given: Any = None, *, random_state: Any = 0) -> tuple[Array, Array]:
        """Rows, and their factors. They keep the values that the row `given` has."""
        means, (covariance,) = self.posterior(row := self._given(given))
        random = self._sampler(n_samples, sum(self.loadings_.shape), random_state)
        hidden = means + normal_draws(covariance, (n_samples,), random)
        return np.where(np.isnan(row), drawn(self.parameters_, hidden, random), row), hidden

    def _solved(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """As `explained`, with a covariance for each pattern of gaps, and for each row the number of its own."""
        scores, means = np.empty(len(rows)), np.empty((len(rows), len(self.loadings_)))
        covariances, kinds = list[Array](), np.empty(len(rows), int)
        for kind, (is_seen, group) in enumerate(patterns(rows)):
            seen = Factors(*(each[..., is_seen] for each in self.parameters_))
            scores[group], means[group], covariance = explained(seen, rows[np.ix_(group, is_seen)])
            kinds[group] = kind
            covariances.append(covariance)
        return scores, means, np.array(covariances), kinds

    def _expected(self, rows: Array) -> Array:
        return self.mean_ + self._solved(rows)[1] @ self.loadings_

    def _conditioned(self, row: Array) -> Mixture:
        require_memory(24 * row.size**2, "the row's covariances")
        loadings = self.loadings_ * np.isnan(row)
        covariance = loadings.T @ self.posterior(row).covariances @ loadings + np.diag(self.noise_ * np.isnan(row[0]))
        return Mixture(np.ones(1), self.impute(row), covariance)

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        from sklearn import decomposition

        check_components(self.n_components, rows := table(X, None))
        centre, scale = location_and_scale(rows)
        peer = decomposition.FactorAnalysis(
            self.n_components,
            max_iter=self.max_iter,
            tol=self.tol * len(rows),
            svd_method="lapack" if min(rows.shape) <= _MOST_FOR_FULL_SVD else "randomized",
            random_state=self.random_state,
        )
        fit_quietly(peer, (rows - centre) / scale, 2)
        fitted = Factors(centre, peer.components_ * scale, peer.noise_variance_.clip(self.min_variance) * scale**2)
        losses = len(rows) * np.log(scale).sum() - np.array(peer.loglike_)
        return reported(fitted, -explained(fitted, rows)[0].sum(), peer, losses)

    def _check_parameters(self, parameters: Factors) -> None:
        check_variances("noise", parameters.noise)

    def _structure(self, n_steps: int) -> BayesianNetwork:
        return BayesianNetwork(dict.fromkeys(named("x", self.n_features_in_), named("z", len(self.loadings_))))


class ProbabilisticPCA(FactorAnalysis):
    """Factor analysis with the same noise in every column, from scikit-learn's PCA. It needs no iterations."""

    kind = "probabilistic-pca"

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        from sklearn.decomposition import PCA

        check_components(self.n_components, rows := table(X, None))
        (centre, scale), width = location_and_scale(rows), rows.shape[1]
        fit_quietly(peer := PCA(self.n_components, random_state=self.random_state), rows - centre, 2)
        left = (rows.var(axis=0, ddof=1).sum() - peer.explained_variance_.sum()) / max(width - self.n_components, 1)
        noise = max(left, self.min_variance * scale.min() ** 2, 1e-14 * scale.max() ** 2)
        loadings = peer.components_ * np.sqrt((peer.explained_variance_ - noise).clip(0))[:, None]
        fitted = Factors(centre, loadings, np.full(width, noise))
        return Fit(fitted, -explained(fitted, rows)[0].sum(), [], "solved: in closed form")
