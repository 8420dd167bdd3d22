"""The sigmoid belief network (Neal 1992)."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.formats.network_tables import require_table_fits
from crfkit.latent.base import LatentModel, check_choice, named
from crfkit.latent.belief_inference import Enumeration, Logistic, Tally, ancestral, anneal, sweep
from crfkit.latent.binary import all_states, flips, log_odds, softplus
from crfkit.latent.data import batches, table
from crfkit.latent.distributions import normalised
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.descent import minimise
from crfkit.networks.em import Fit, run_em
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

_MOST_EXACT_UNASKED, _MOST_EXACT = 12, 20
_STEPS_PER_UPDATE = 5


@dataclass(eq=False)
class SigmoidBeliefNetwork(LatentModel):
    """Layers of binary units, each a logistic function of the layer above. The last layer is X; NaN is missing.

    `layers` has the sizes of the hidden ones, from the top. `method` is "exact", "gibbs", or "auto": exact up to 12
    hidden units. Sampled answers come from `n_chains` chains for each row, of `n_sweeps` sweeps each.
    """

    layers: int | Sequence[int] = 8
    _: KW_ONLY
    method: str = "auto"
    c2: float = 0.1
    n_chains: int = 4
    n_sweeps: int = 100
    max_iter: int = 100
    tol: float = 1e-4

    kind, Parameters, _AXES = "sigmoid-belief-network", Logistic, ("n_hidden n_units", "n_units")

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """When sampled, it errs on the low side."""
        net, rows = self.parameters_, self._rows(X)
        if self._is_exact(net):
            return np.concatenate([scores for _, _, scores in _enumerated(net, rows)])
        weights = [log_weights for _, _, log_weights, _ in self._annealed(rows)]
        return normalised(np.concatenate(weights).reshape(len(rows), -1))[1] - np.log(self.n_chains)

    def posterior(self, X: Any) -> Array:
        """For each row, the probability that each hidden unit is on."""
        net, rows = self.parameters_, self._rows(X)
        if self._is_exact(net):
            hidden = all_states(len(net.weights))
            return np.concatenate([shares @ hidden for _, shares, _ in _enumerated(net, rows)])
        sums = [
            sum(sweep(net, hidden, part, 1.0, random) for _ in range(self.n_sweeps))
            for part, hidden, _, random in self._annealed(rows)
        ]
        return np.concatenate(sums).reshape(len(rows), self.n_chains, -1).mean(axis=1) / self.n_sweeps

    def sample(self, n_samples: int, *, random_state: Any = 0) -> tuple[Array, Array]:
        """Exact, independent rows, and their hidden units."""
        net, random = self.parameters_, self._sampler(n_samples, len(self.biases_), random_state)
        hidden = ancestral(net, n_samples, random)
        return flips(net.fields(hidden)[:, len(net.weights) :], random).astype(int), hidden.astype(int)

    def to_network(self) -> BayesianNetwork:
        """The same distribution with tables, for any exact query."""
        structure, tables = self.structure(), {}
        for name, weights, bias in zip(structure.variables, self.weights_.T, self.biases_, strict=True):
            require_table_fits([2] * (np.count_nonzero(weights) + 1), f"the table of {name}")
            fields = np.full(1, bias)
            for weight in weights[weights != 0]:
                fields = np.add.outer(fields, [0, weight]).ravel()
            tables[name] = np.exp(-softplus(np.outer(fields, [1, -1])))
        return BayesianNetwork(self._parents(), dict.fromkeys(tables, 2), tables)

    def _rows(self, X: Any) -> Array:
        return self._table(X, missing=True, binary=True)

    def _is_exact(self, net: Logistic) -> bool:
        n_hidden = len(net.weights)
        if self.method == "exact" and n_hidden > _MOST_EXACT:
            raise ValueError(f'method="exact" takes at most {_MOST_EXACT} hidden units, not {n_hidden}; use "gibbs"')
        return self.method == "exact" or (self.method == "auto" and n_hidden <= _MOST_EXACT_UNASKED)

    def _annealed(self, rows: Array) -> Iterator[tuple[Array, Array, Array, np.random.Generator]]:
        random = np.random.default_rng(self.random_state)
        for part in batches(rows, 64 * self.n_chains * len(self.biases_)):
            part = part.repeat(self.n_chains, axis=0)
            yield part, *anneal(self.parameters_, part, self.n_sweeps, random), random

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        """EM with a few steps of L-BFGS for each update. Sampling keeps one chain going for each row."""
        rows, sizes = table(X, None, missing=True, binary=True), np.ravel(self.layers).tolist()
        for size in sizes or [0]:
            check_number("the size of each of the layers", size, 1, whole=True)
        n_hidden = sum(sizes)
        require_memory(400 * (n_hidden + rows.shape[1]) * (n_hidden + len(rows) // 5), "the weights and the units")
        depths = np.repeat(np.arange(len(sizes) + 1), [*sizes, rows.shape[1]])
        is_edge = depths[:n_hidden, None] + 1 == depths

        def unpacked(vector: Array) -> Logistic:
            weights = np.zeros(is_edge.shape)
            weights[is_edge] = vector[len(depths) :]
            return Logistic(weights, vector[: len(depths)])

        def expect(vector: Array) -> tuple[tuple[Array, Tally], float]:
            if self._is_exact(net := unpacked(vector)):
                tally, loss = _expected_tally(net, rows)
            else:
                sweep(net, hidden, rows, 1.0, random)
                loss = (tally := Tally.of(hidden, rows)).loss(net)[0]
            return (vector, tally), loss + self.c2 * float(vector @ vector)

        def maximise(expected: tuple[Array, Tally]) -> Array:
            def objective(vector: Array) -> tuple[float, Array]:
                loss, slopes = expected[1].loss(unpacked(vector))
                return loss, np.append(slopes.biases, slopes.weights[is_edge])

            return minimise(objective, expected[0], self.c2, _STEPS_PER_UPDATE, 0).parameters

        start = np.concatenate(
            [np.zeros(n_hidden), log_odds(rows), random.normal(0, 0.5 / n_hidden**0.5, is_edge.sum())]
        )
        hidden = ancestral(unpacked(start), len(rows), random)
        fit = run_em(start, expect, maximise, self.max_iter, self.tol if self._is_exact(unpacked(start)) else None)
        return fit._replace(parameters=unpacked(fit.parameters))

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("method", self.method, ("auto", "exact", "gibbs"))

    def _check_parameters(self, parameters: Logistic) -> None:
        if not 0 < len(parameters.weights) < len(parameters.biases) or np.tril(parameters.weights).any():
            raise DataError("weights needs a row for each hidden unit, which may lead only to the units after it")

    def _count_features(self, sizes: dict[str, int]) -> int:
        return sizes["n_units"] - sizes["n_hidden"]

    def _parents(self) -> dict[str, list[str]]:
        names = named("z", len(self.weights_)) + named("x", self.n_features_in_)
        return {name: [names[k] for k in np.flatnonzero(self.weights_[:, unit])] for unit, name in enumerate(names)}

    def _structure(self, n_steps: int) -> BayesianNetwork:
        return BayesianNetwork(self._parents())


def _enumerated(net: Logistic, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each batch of rows: those, the hidden states' probabilities, and the log likelihoods."""
    require_memory(96 * len(net.biases) << len(net.weights), "the states of the hidden units")
    states = Enumeration(net)
    return ((part, *states.solve(part)) for part in batches(rows, len(states.hidden)))


def _expected_tally(net: Logistic, rows: Array) -> tuple[Tally, float]:
    counts, loss = np.zeros(1), 0.0
    for part, shares, scores in _enumerated(net, rows):
        counts = counts + shares.T @ np.hstack([np.ones((len(part), 1)), part == 1, ~np.isnan(part)])
        loss -= scores.sum()
    hidden, (masses, ons, totals) = all_states(len(net.weights)), np.split(counts, [1, 1 + rows.shape[1]], axis=1)
    return Tally(hidden, np.hstack([masses * hidden, ons]), np.hstack([masses * np.ones_like(hidden), totals])), loss
