"""The factorial hidden Markov model."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.latent.base import LatentModel, check_choice, named
from crfkit.latent.data import Series, location_and_scale
from crfkit.latent.distributions import check_covariance, check_probabilities, choices, floored, normal_draws
from crfkit.latent.factorial_inference import Beliefs, Chains, exact_beliefs, independent_pairs, mean_field_beliefs
from crfkit.latent.ica import ICA
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.em import Fit, run_em
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

_MOST_JOINT_STATES = 256
# A count added to every start and transition, as in `HMM`.
_SMOOTHING = 0.01


@dataclass(eq=False)
class FactorialHMM(LatentModel):
    """`n_chains` independent chains of `n_states` states, whose means add up under Gaussian noise.

    X is a series of steps by columns, or a list or a three-dimensional array of series. `method` is "exact",
    "mean_field", whose scores are lower bounds, or "auto": exact up to 256 joint states.
    """

    n_chains: int = 2
    n_states: int = 2
    _: KW_ONLY
    method: str = "auto"
    n_init: int = 5
    min_variance: float = 1e-6

    kind, Parameters = "factorial-hmm", Chains
    _AXES = ("n_chains n_states", "n_chains n_states n_states", "n_chains n_states n_features", "n_features n_features")

    def score_samples(self, X: Any, y: Any = None) -> Array:
        return self._beliefs(self.parameters_, self._series(X)).scores

    def posterior(self, X: Any) -> Any:
        """The states' probabilities: steps by chains by states."""
        series = self._series(X)
        return series.shaped(self._beliefs(self.parameters_, series).shares)

    def separate(self, X: Any) -> Any:
        """What each chain is expected to add: steps by chains by columns. Only their sum has a known level."""
        series = self._series(X)
        return series.shaped(np.einsum("tmk,mkp->tmp", self._beliefs(self.parameters_, series).shares, self.means_))

    def sample(self, n_steps: int, *, random_state: Any = 0) -> tuple[Array, Array]:
        """One series, and its states: steps by chains."""
        start, transitions, means, covariance = self.parameters_
        random, chains = self._sampler(n_steps, means[:, 0].size, random_state), np.arange(len(start))
        states = np.tile(choices(start, random), (n_steps, 1))
        for t in range(1, n_steps):
            states[t] = choices(transitions[chains, states[t - 1]], random)
        return means[chains, states].sum(axis=1) + normal_draws(covariance, (n_steps,), random), states

    def _beliefs(self, chains: Chains, series: Series, start: Array | None = None) -> Beliefs:
        """`start` is given in EM, which needs only the sum of the scores."""
        n_chains, n_states = chains.start.shape
        if self.method == "exact" or (self.method == "auto" and n_states**n_chains <= _MOST_JOINT_STATES):
            return exact_beliefs(chains, series, apart=start is None)
        return mean_field_beliefs(chains, series, start)

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        series, size = Series.of(X, None), int(self.n_chains) * int(self.n_states)
        require_memory(48 * (size * (size + len(series.rows)) + series.rows.shape[1] ** 2), "the chains' statistics")
        (centre, scale), latest = location_and_scale(series.rows), None
        rows = series.rows - centre

        def expect(chains: Chains) -> tuple[Beliefs, float]:
            found = self._beliefs(chains, series, latest)
            return found, -found.scores.sum() - _SMOOTHING * sum(np.log(each).sum() for each in chains[:2])

        def maximise(found: Beliefs) -> Chains:
            nonlocal latest
            latest, counts = found.shares, (found.shares[series.offsets[:-1]].sum(axis=0), found.links)
            start, links = ((each + _SMOOTHING) / (each + _SMOOTHING).sum(-1, keepdims=True) for each in counts)
            # One chain's level can be traded for another's, so this system is singular: take its shortest solution.
            products = latest.reshape(len(rows), size).T @ rows
            means = np.linalg.pinv(found.together, 1e-10, hermitian=True) @ products
            covariance = floored((rows.T @ rows - means.T @ products) / len(rows), self.min_variance * scale**2)
            return Chains(start, links, means.reshape(*start.shape, -1) + centre / len(start), covariance)

        def run(number: int) -> Fit:
            guess = self._guess(rows / scale, number == 0, random)
            return run_em(maximise(guess), expect, maximise, self.max_iter, self.tol)

        return min(map(run, range(self.n_init)), key=lambda fit: fit.loss)

    def _guess(self, rows: Array, unmix: bool, random: np.random.Generator) -> Beliefs:
        """Each chain takes clusters, from a few steps of k-means, of what the earlier ones have left.

        With `unmix`, and if the rows vary in enough directions, it takes those of an independent component instead.
        """
        shares, states, sources = np.empty((len(rows), self.n_chains, self.n_states)), np.eye(self.n_states), None
        if unmix and self.n_chains <= rows.shape[1]:
            with suppress(DataError):
                sources = ICA(self.n_chains, random_state=self.random_state).fit(rows).posterior(rows)
        for chain in range(self.n_chains):
            rows = rows if sources is None else sources[:, [chain]]
            centres = rows[random.integers(len(rows), size=self.n_states)]
            for _ in range(random.integers(1, 5) if sources is None else 10):
                members = states[(rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)]
                centres = members.T @ rows / members.sum(axis=0).clip(1)[:, None]
            shares[:, chain], rows = 0.9 * members + 0.1 / self.n_states, rows - members @ centres
        links = np.einsum("tmi,tmj->mij", shares[:-1], shares[1:])
        return Beliefs(np.zeros(0), shares, links, independent_pairs(shares))

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("method", self.method, ("auto", "exact", "mean_field"))

    def _check_parameters(self, parameters: Chains) -> None:
        check_probabilities("start", parameters.start)
        check_probabilities("transitions", parameters.transitions)
        check_covariance("covariance", parameters.covariance)

    def _structure(self, n_steps: int) -> BayesianNetwork:
        steps = [named(f"z{t}.", len(self.start_)) for t in range(n_steps)]
        links = [pair for chain in zip(*steps, strict=True) for pair in pairwise(chain)]
        return BayesianNetwork([*links, *((state, f"x{t}") for t, step in enumerate(steps) for state in step)])
