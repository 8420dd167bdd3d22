"""The linear Gaussian state-space model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.latent.base import LatentModel, check_choice, named
from crfkit.latent.data import Series
from crfkit.latent.distributions import Gaussians, check_covariance, normal_draws
from crfkit.latent.kalman_learning import SystemLearner
from crfkit.latent.kalman_passes import FILTER, SCORE, SMOOTH, LinearSystem, Passes
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.em import Fit, run_em
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

_MAX_SIZE, _SERIES_PER_STATE = 2000, 10


@dataclass(eq=False)
class KalmanFilter(LatentModel):
    """A hidden state of `n_states` numbers that moves, and is observed, linearly and with Gaussian noise.

    X is a series of steps by columns, or a list or a three-dimensional array of series. NaN is a missing value.
    With `learn`, a list of parameters' names, `fit` starts from the present parameters and changes only those.
    """

    n_states: int = 1
    _: KW_ONLY
    learn: Sequence[str] | None = None
    min_variance: float = 1e-6

    kind, Parameters = "kalman-filter", LinearSystem
    _AXES = (
        "n_states n_states",
        "n_features n_states",
        "n_states n_states",
        "n_features n_features",
        "n_states",
        "n_states n_states",
        "n_features",
    )

    def score_samples(self, X: Any, y: Any = None) -> Array:
        return self._passes.run(self._series(X, missing=True), SCORE).scores

    def filter(self, X: Any) -> Gaussians:
        """Each step's state, given the steps up to it."""
        return self._states(X, FILTER)

    def smooth(self, X: Any) -> Gaussians:
        """Each step's state, given the whole series."""
        return self._states(X, SMOOTH)

    posterior = smooth

    def forecast(self, X: Any, n_steps: int = 1) -> Gaussians:
        """The observations of the steps that follow each series."""
        check_number("n_steps", n_steps, 1, whole=True)
        series, system = self._series(X, missing=True), self.parameters_
        count, (p, n) = len(series.offsets) - 1, system.observation.shape
        require_memory(16 * count * int(n_steps) * (p + n) ** 2, "the forecasts")
        rows = np.insert(series.rows, np.repeat(series.offsets[1:], n_steps), np.nan, axis=0)
        longer = Series(rows, series.offsets + n_steps * np.arange(count + 1), series.form)
        found, future = self._passes.run(longer, FILTER), (longer.offsets[1:, None] + np.arange(-n_steps, 0)).ravel()
        means = found.means[future] @ system.observation.T + system.offset
        covariances = system.observation @ found.covariances[future] @ system.observation.T + system.observation_noise
        return Gaussians(*map(series._replace(offsets=n_steps * np.arange(count + 1)).shaped, (means, covariances)))

    def sample(self, n_steps: int, *, random_state: Any = 0) -> tuple[Array, Array]:
        """One series, and its states."""
        system = self.parameters_
        random = self._sampler(n_steps, sum(system.observation.shape), random_state)
        states = normal_draws(system.transition_noise, (n_steps,), random)
        states[0] = system.initial_mean + normal_draws(system.initial_covariance, (), random)
        noise = normal_draws(system.observation_noise, (n_steps,), random)
        with np.errstate(over="ignore", invalid="ignore"):
            for t in range(1, n_steps):
                states[t] += system.transition @ states[t - 1]
            rows = states @ system.observation.T + system.offset + noise
        for t in np.flatnonzero(~np.isfinite(rows).all(axis=1))[:1]:
            raise DataError(f"step {t} of the sample overflows, because the transition is unstable")
        return rows, states

    @cached_property
    def _passes(self) -> Passes:
        return Passes(self.parameters_)

    def _states(self, X: Any, mode: int) -> Gaussians:
        found = self._passes.run(series := self._series(X, missing=True), mode)
        return Gaussians(series.shaped(found.means), series.shaped(found.covariances))

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        learn = [self.learn] if isinstance(self.learn, str) else self.learn
        for name in learn or ():
            check_choice("each name in learn", name, LinearSystem._fields)
        if learn is not None and not hasattr(self, "parameters_"):
            raise ValueError("learn needs parameters to start from: make the model with from_parameters")
        series = Series.of(X, None, missing=True) if learn is None else self._series(X, missing=True)
        if max(self.n_states, series.rows.shape[1]) > _MAX_SIZE:
            raise DataError(f"EM takes at most {_MAX_SIZE:,} states and columns; steps must be the rows of X")
        require_memory(32 * len(series.rows) * self.n_states**2, "the states' covariances")
        if learn is None:
            # From a few series, the first state would be learned as certain, and a new series would be misread.
            is_ample = len(series.offsets) > _SERIES_PER_STATE * self.n_states
            learn = [name for name in LinearSystem._fields if is_ample or not name.startswith("initial")]
        learner = SystemLearner(series, learn, self.min_variance)
        start = learner.start(self.n_states, random) if self.learn is None else self.parameters_
        return run_em(start, learner.expect, learner.maximise, self.max_iter, self.tol)

    def _completed(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """A number stands for that multiple of the identity, and the two means are 0 unless they are given."""
        n = len(np.atleast_2d(arrays.get("transition", 0)))
        p = len(np.atleast_2d(arrays.get("observation", 0)))
        sizes = {"transition_noise": n, "initial_covariance": n, "observation_noise": p}
        scaled = {name: each * np.eye(sizes[name]) for name, each in arrays.items() if name in sizes and not each.ndim}
        return {"initial_mean": np.zeros(n), "offset": np.zeros(p)} | arrays | scaled

    def _check_parameters(self, parameters: LinearSystem) -> None:
        for name in ("transition_noise", "observation_noise", "initial_covariance"):
            check_covariance(name, getattr(parameters, name), singular=True)

    def _structure(self, n_steps: int) -> BayesianNetwork:
        states = named("z", n_steps)
        return BayesianNetwork([*pairwise(states), *zip(states, named("x", n_steps), strict=True)])
