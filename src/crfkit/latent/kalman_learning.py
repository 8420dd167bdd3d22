"""The two steps of EM for a linear system, and where they start."""

from collections.abc import Collection

import numpy as np

from crfkit.latent.data import Series, location_and_scale, patterns
from crfkit.latent.distributions import conditional, divided, floored, root_of
from crfkit.latent.kalman_passes import LEARN, Estimates, LinearSystem, Passes
from crfkit.runtime.jit import Array

_STARTING_DOUBT = 0.1


def _repaired(covariance: Array) -> Array:
    """Without the negative variances that rounding can leave."""
    root = root_of((covariance + covariance.T) / 2)
    return root.T @ root


class SystemLearner:
    """Only the parameters named in `learn` change."""

    def __init__(self, series: Series, learn: Collection[str], min_variance: float) -> None:
        self._series, self._learn = series, learn
        self._centre, self._scale = location_and_scale(series.rows)
        self._floors = min_variance * self._scale**2
        # A step with no values says nothing about how states are observed.
        self._patterns = [(is_seen, steps) for is_seen, steps in patterns(series.rows) if is_seen.any()]
        self._later = np.delete(np.arange(len(series.rows)), series.offsets[:-1])

    def start(self, n: int, random: np.random.Generator) -> LinearSystem:
        """As if the states were the principal components of the next few steps."""
        rows = np.nan_to_num((self._series.rows - self._centre) / self._scale)
        (count, p), n_lags = rows.shape, -(-n // rows.shape[1])
        windows = np.hstack([np.roll(rows, -lag, axis=0) for lag in range(n_lags + 1)])
        states = windows @ np.linalg.eigh(windows.T @ windows)[1][:, : -n - 1 : -1]
        states += random.normal(0, 0.01, states.shape)
        doubts = np.broadcast_to(_STARTING_DOUBT * np.eye(n), (count, n, n))
        guess = Estimates(np.zeros(0), states / np.sqrt((states**2).mean(axis=0)), doubts, np.zeros((n, n)))
        noise, unit = np.diag(self._scale**2), np.eye(n)
        blank = LinearSystem(unit, np.zeros((p, n)), unit, noise, np.zeros(n), unit, self._centre)
        return self.maximise((blank, guess))._replace(initial_covariance=unit)

    def expect(self, system: LinearSystem) -> tuple[tuple[LinearSystem, Estimates], float]:
        found = Passes(system).run(self._series, LEARN)
        return (system, found), -float(found.scores.sum())

    def maximise(self, expected: tuple[LinearSystem, Estimates]) -> LinearSystem:
        system, found = expected
        firsts = self._series.offsets[:-1]
        system = self._with(system, initial_mean=found.means[firsts].mean(axis=0))
        errors = found.means[firsts] - system.initial_mean
        scatter = errors.T @ errors + found.covariances[firsts].sum(axis=0)
        system = self._with(system, initial_covariance=_repaired(scatter / len(firsts)))
        return self._observations(self._dynamics(system, found) if len(self._later) else system, found)

    def _with(self, system: LinearSystem, **best: Array) -> LinearSystem:
        return system._replace(**{name: value for name, value in best.items() if name in self._learn})

    def _dynamics(self, system: LinearSystem, found: Estimates) -> LinearSystem:
        before, after = found.means[self._later - 1], found.means[self._later]
        doubt_before, doubt_after = (found.covariances[steps].sum(axis=0) for steps in (self._later - 1, self._later))
        system = self._with(
            system, transition=divided(after.T @ before + found.lagged, before.T @ before + doubt_before)
        )
        A = system.transition
        errors, shared = after - before @ A.T, found.lagged @ A.T
        scatter = errors.T @ errors + doubt_after - shared - shared.T + A @ doubt_before @ A.T
        return self._with(system, transition_noise=_repaired(scatter / len(errors)))

    def _observations(self, system: LinearSystem, found: Estimates) -> LinearSystem:
        """Missing values are hidden too. A row is its expectation + slope @ (z - its mean) + what is `left`."""
        groups, filled, states, left = [], [], [], np.zeros_like(system.observation_noise)
        for is_seen, steps in self._patterns:
            gain, remainder = conditional(system.observation_noise, is_seen)
            states.append(found.means[steps])
            predicted = states[-1] @ system.observation.T + system.offset
            filled.append(predicted + (self._series.rows[steps] - predicted)[:, is_seen] @ gain.T)
            groups.append(
                (system.observation - gain @ system.observation[is_seen], found.covariances[steps].sum(axis=0))
            )
            left += len(steps) * remainder
        x, z = np.concatenate(filled), np.concatenate(states)
        x_centre, z_centre = (x.mean(axis=0), z.mean(axis=0)) if "offset" in self._learn else (system.offset, 0)
        products = (x - x_centre).T @ (z - z_centre) + sum(slope @ doubt for slope, doubt in groups)
        squares = (z - z_centre).T @ (z - z_centre) + sum(doubt for _, doubt in groups)
        system = self._with(system, observation=divided(products, squares))
        C = system.observation
        system = self._with(system, offset=(x - z @ C.T).mean(axis=0))
        errors = x - z @ C.T - system.offset
        scatter = errors.T @ errors + left + sum((slope - C) @ doubt @ (slope - C).T for slope, doubt in groups)
        return self._with(system, observation_noise=floored(scatter / len(x), self._floors))
