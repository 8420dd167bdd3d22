"""Independent component analysis, with a density for each source so that it can score and sample."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from crfkit.errors import DataError
from crfkit.latent.base import LatentModel, named
from crfkit.latent.data import location_and_scale, table
from crfkit.latent.delegating import fit_quietly, reported
from crfkit.latent.distributions import LOG_2PI, check_variances
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.em import Fit
from crfkit.runtime.jit import Array

# From more peaked than Laplace's (1), through the Gaussian (2), to nearly uniform.
_SHAPES = 2 ** np.linspace(-1, 3, 17)


class Sources(NamedTuple):
    """x = mean + z @ mixing, plus noise of that variance in each direction that `mixing` does not span.

    Source k has variance 1, and a density proportional to exp(-|z / width|^shapes[k]).
    """

    mean: Array
    mixing: Array
    shapes: Array
    noise: Array


def _widths(shapes: Array) -> Array:
    return np.exp((gammaln(1 / shapes) - gammaln(3 / shapes)) / 2)


def _log_densities(hidden: Array, shapes: Array) -> Array:
    with np.errstate(over="ignore"):
        return -(np.abs(hidden / _widths(shapes)) ** shapes) - np.log(2 * _widths(shapes)) - gammaln(1 + 1 / shapes)


def _unmixed(errors: Array, mixing: Array) -> tuple[Array, Array]:
    """The sources, and what they leave."""
    hidden = errors @ np.linalg.pinv(mixing)
    return hidden, errors - hidden @ mixing


def _scores(sources: Sources, rows: Array) -> Array:
    (hidden, left), n_left = _unmixed(rows - sources.mean, sources.mixing), rows.shape[1] - len(sources.mixing)
    log_volume = np.log(np.linalg.svd(sources.mixing, compute_uv=False)).sum()
    of_noise = (left**2).sum(axis=1) / sources.noise + n_left * (np.log(sources.noise) + LOG_2PI) if n_left else 0
    return _log_densities(hidden, sources.shapes).sum(axis=1) - log_volume - of_noise / 2


@dataclass(eq=False)
class ICA(LatentModel):
    """Fitted by scikit-learn's FastICA. By default there are as many sources as the data has dimensions."""

    n_components: int | None = None
    _: KW_ONLY
    min_variance: float = 1e-6
    tol: float = 1e-4

    kind, Parameters = "ica", Sources
    _AXES = ("n_features", "n_components n_features", "n_components", "one")

    def score_samples(self, X: Any, y: Any = None) -> Array:
        return _scores(self.parameters_, self._table(X))

    def posterior(self, X: Any) -> Array:
        """Each row's sources, which it determines."""
        return _unmixed(self._table(X) - self.mean_, self.mixing_)[0]

    def sample(self, n_samples: int, *, random_state: Any = 0) -> tuple[Array, Array]:
        """Rows, and their sources."""
        mean, mixing, shapes, noise = self.parameters_
        random, size = self._sampler(n_samples, sum(mixing.shape), random_state), (n_samples, len(shapes))
        hidden = random.gamma(1 / shapes, size=size) ** (1 / shapes) * _widths(shapes) * random.choice([-1, 1], size)
        left = _unmixed(random.normal(0, np.sqrt(noise), (n_samples, len(mean))), mixing)[1]
        return mean + hidden @ mixing + left, hidden

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        from sklearn.decomposition import FastICA

        centre, scale = location_and_scale(rows := table(X, None))
        # FastICA divides by every singular value, so it is given only the directions in which the data varies.
        whitened, sizes, axes = np.linalg.svd(errors := rows - centre, full_matrices=False)
        rank = int((sizes > 1e-14 * np.sqrt(rows.size) * np.abs(rows).max()).sum())
        if not 1 <= (k := self.n_components or rank) <= rank:
            raise DataError(
                f"X varies in {rank} directions, too few for {max(k, 1)} sources: it has too few rows or columns, "
                "or some columns are constant or are combinations of others"
            )
        peer = FastICA(whiten=False, max_iter=self.max_iter, tol=self.tol, random_state=self.random_state)
        fit_quietly(peer, whitened[:, :k] * np.sqrt(len(rows)), 2)
        mixing = peer.mixing_.T * sizes[:k] / np.sqrt(len(rows)) @ axes[:k]
        hidden, left = _unmixed(errors, mixing)
        shapes = _SHAPES[np.argmax([_log_densities(hidden, shape).sum(axis=0) for shape in _SHAPES], axis=0)]
        noise = max((left**2).sum() / max(left.size - hidden.size, 1), self.min_variance * scale.min() ** 2)
        fitted = Sources(centre, mixing, shapes, np.array([noise]))
        return reported(fitted, -_scores(fitted, rows).sum(), peer)

    def _check_parameters(self, parameters: Sources) -> None:
        check_variances("noise", parameters.noise)
        if parameters.noise.size != 1 or parameters.shapes.min() < 0.1:
            raise DataError("noise must be one number, and shapes must be at least 0.1")
        if np.linalg.matrix_rank(parameters.mixing) < len(parameters.mixing):
            raise DataError("the rows of mixing must be linearly independent")

    def _structure(self, n_steps: int) -> BayesianNetwork:
        """The noise is one variable, because its entries depend on each other."""
        k, width = self.mixing_.shape
        return BayesianNetwork(dict.fromkeys(named("x", width), named("z", k) + ["noise"] * (k < width)))
