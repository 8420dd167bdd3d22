"""The mixture of Gaussians."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.latent.base import check_choice, named
from crfkit.latent.conditioning import Conditionable, Mixture
from crfkit.latent.data import location_and_scale, patterns, table
from crfkit.latent.delegating import fit_quietly, reported
from crfkit.latent.distributions import (
    LOG_2PI,
    check_covariance,
    check_probabilities,
    check_variances,
    choices,
    conditional,
    logs,
    normal_draws,
    normalised,
    whitener,
)
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.em import Fit
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory


def _given_component(mean: Array, covariance: Array, is_seen: Array, rows: Array) -> tuple[Array, Array]:
    """The log density of the seen columns, and the expectations of the others."""
    errors, seen = rows[:, is_seen] - mean[is_seen], covariance[is_seen]
    if covariance.shape[1] == 1:
        return -(errors**2 / seen.T + np.log(seen.T) + LOG_2PI).sum(axis=1) / 2, mean[~is_seen]
    whiten, log_peak = whitener(seen[:, is_seen])
    errors = errors @ whiten
    return log_peak - (errors**2).sum(axis=1) / 2, mean[~is_seen] + errors @ (whiten.T @ seen[:, ~is_seen])


def _solved(mixture: Mixture, rows: Array) -> tuple[Array, Array, Array]:
    """For each row, its log likelihood, the components' probabilities, and itself with its gaps filled."""
    scores, shares, filled = np.empty(len(rows)), np.empty((len(rows), len(mixture.weights))), rows.copy()
    for is_seen, group in patterns(rows):
        found = (_given_component(*each, is_seen, rows[group]) for each in zip(*mixture[1:], strict=True))
        densities, means = zip(*found, strict=True)
        shares[group], scores[group] = normalised(np.transpose(densities) + logs(mixture.weights))
        filled[np.ix_(group, ~is_seen)] = sum(shares[group, k, None] * mean for k, mean in enumerate(means))
    return scores, shares, filled


@dataclass(eq=False)
class GaussianMixture(Conditionable):
    """Fitted by scikit-learn's class of this name, on standardised columns. `tol` is the gain for each row."""

    n_components: int = 1
    _: KW_ONLY
    covariance_type: str = "full"
    n_init: int = 1
    min_variance: float = 1e-6
    tol: float = 1e-4

    kind, Parameters = "gaussian-mixture", Mixture
    _AXES = ("n_components", "n_components n_features", "n_components n_features width")

    def score_samples(self, X: Any, y: Any = None) -> Array:
        return _solved(self.parameters_, self._rows(X))[0]

    def posterior(self, X: Any) -> Array:
        """For each row, the components' probabilities."""
        return _solved(self.parameters_, self._rows(X))[1]

    def sample(self, n_samples: int, given: Any = None, *, random_state: Any = 0) -> tuple[Array, Array]:
        """Rows, and their components. They keep the values that the row `given` has."""
        weights, means, covariances = self.condition(given)
        random = self._sampler(n_samples, sum(means.shape), random_state)
        rows = means[components := choices(np.tile(weights, (n_samples, 1)), random)]
        for component, covariance in enumerate(covariances):
            members = np.flatnonzero(components == component)
            if covariance.shape[1] == 1:
                rows[members] += random.normal(0, np.sqrt(covariance.T), rows[members].shape)
            else:
                rows[members] += normal_draws(covariance, members.shape, random) * (covariance.diagonal() > 0)
        return rows, components

    def _expected(self, rows: Array) -> Array:
        return _solved(self.parameters_, rows)[2]

    def _conditioned(self, row: Array) -> Mixture:
        is_seen, means, covariances = ~np.isnan(row[0]), row.repeat(len(self.means_), 0), self.covariances_.copy()
        for k, (mean, covariance) in enumerate(zip(self.means_, self.covariances_, strict=True)):
            means[k : k + 1, ~is_seen] = _given_component(mean, covariance, is_seen, row)[1]
            is_diagonal = covariance.shape[1] == 1
            covariances[k] = covariance * ~is_seen[:, None] if is_diagonal else conditional(covariance, is_seen)[1]
        return Mixture(self.posterior(row)[0], means, covariances)

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        from sklearn import mixture

        (count, width), k, form = (rows := table(X, None)).shape, self.n_components, self.covariance_type
        check_choice("covariance_type", form, ("full", "tied", "diag", "spherical"))
        require_memory(32 * int(k) * width**2 * (form in ("full", "tied")), "the covariances")
        centre, scale = location_and_scale(rows)
        scale = np.full(width, scale.max()) if form == "spherical" else scale
        options = {
            name: getattr(self, name) for name in ("covariance_type", "n_init", "max_iter", "tol", "random_state")
        }
        fit_quietly(
            peer := mixture.GaussianMixture(k, reg_covar=self.min_variance, **options), (rows - centre) / scale, k
        )
        if form in ("full", "tied"):
            covariances = np.broadcast_to(peer.covariances_, (k, width, width)) * np.outer(scale, scale)
        else:
            covariances = (peer.covariances_.reshape(k, -1) * scale**2)[..., None]
        fitted = Mixture(peer.weights_, peer.means_ * scale + centre, covariances)
        losses = count * (np.log(scale).sum() - np.array(getattr(peer, "lower_bounds_", ())))
        return reported(fitted, -_solved(fitted, rows)[0].sum(), peer, losses)

    def _completed(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """Covariances with two axes are each component's variances."""
        return {
            name: each[..., None] if (name, each.ndim) == ("covariances", 2) else each for name, each in arrays.items()
        }

    def _check_parameters(self, parameters: Mixture) -> None:
        check_probabilities("weights", parameters.weights)
        for number, covariance in enumerate(parameters.covariances):
            if covariance.shape[1] not in (1, len(covariance)):
                raise DataError(
                    f"each of the covariances must be square, or a row of variances, not {covariance.shape}"
                )
            check = check_variances if covariance.shape[1] == 1 else check_covariance
            check(f"the covariance of component {number}", covariance)

    def _structure(self, n_steps: int) -> BayesianNetwork:
        """Unless its covariance is diagonal, a component leaves the columns dependent."""
        columns, is_full = named("x", self.n_features_in_), self.covariances_.shape[2] > 1
        return BayesianNetwork({name: ["z", *columns[: number * is_full]] for number, name in enumerate(columns)})
