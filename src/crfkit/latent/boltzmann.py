"""The Boltzmann machine."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.latent.base import LatentModel, check_choice, named
from crfkit.latent.binary import flips, log_odds, sigmoid, softplus
from crfkit.latent.boltzmann_inference import Couplings, Edges, Tree, anneal, moments, pseudo_likelihood, sweep
from crfkit.latent.data import numbers, table
from crfkit.latent.distributions import normalised
from crfkit.networks.descent import minimise
from crfkit.networks.em import Fit, run_em
from crfkit.networks.markov import MarkovNetwork
from crfkit.networks.product import distinct_cases
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

# Cells of a junction tree: fitting runs it hundreds of times, and a query once.
_MOST_UNASKED, _MOST = 1 << 21, 1 << 25
_UPDATES_PER_ITERATION = 10


def likelihood_loss(edges: Edges, tree: Tree, rows: Array, counts: Array, vector: Array) -> tuple[float, Array]:
    tree.load(vector)
    (log_z, expected), machine = tree.log_partition(), edges.unpacked(vector)
    loss = counts.sum() * log_z - counts @ machine.log_masses(rows)
    return loss, counts.sum() * expected - edges.packed(moments(machine, rows, counts))


def pseudo_likelihood_loss(edges: Edges, rows: Array, counts: Array, vector: Array) -> tuple[float, Array]:
    loss, gradient = pseudo_likelihood(edges.unpacked(vector), rows, counts)
    return loss, edges.packed(gradient)


@dataclass(eq=False)
class BoltzmannMachine(LatentModel):
    """A Markov network of binary units. Each hidden unit is joined to all the visible ones, and to no hidden one.

    `edges` joins visible units: "all", "none", pairs of columns, or "auto", which is all unless there are hidden
    units. `method` is "likelihood", "pseudo_likelihood", "pcd", or "auto", which is the first if the graph is small.
    """

    n_hidden: int = 0
    _: KW_ONLY
    edges: Any = "auto"
    method: str = "auto"
    c2: float = 0.1
    learning_rate: float = 0.05
    n_chains: int = 100
    n_sweeps: int = 1000

    kind, Parameters = "boltzmann-machine", Couplings
    _AXES = ("n_features", "n_features n_features", "n_features n_hidden", "n_hidden")

    @property
    def is_exact(self) -> bool:
        """Whether log Z and samples come from a junction tree, and not from annealing."""
        return self._tree is not None

    def log_partition(self) -> float:
        return self._log_z

    def score_samples(self, X: Any, y: Any = None) -> Array:
        return self.parameters_.log_masses(self._table(X, binary=True)) - self._log_z

    def posterior(self, X: Any) -> Array:
        """For each row, the probability that each hidden unit is on. Given the row, they are independent."""
        return sigmoid(self.parameters_.hidden_fields(self._table(X, binary=True)))

    def sample(self, n_samples: int, *, random_state: Any = 0) -> tuple[Array, Array]:
        """Independent rows, and their hidden units."""
        machine, random = self.parameters_, self._sampler(n_samples, sum(self.weights_.shape), random_state)
        if self._tree:
            rows = self._tree.solver.sample(self._tree.nothing, n_samples, random)[:, : self.n_features_in_]
        else:
            rows = anneal(machine, n_samples, self.n_sweeps, random)[0]
        return rows.astype(int), flips(machine.hidden_fields(rows), random).astype(int)

    def to_network(self) -> MarkovNetwork:
        """The same distribution with tables, for any query."""
        scopes, tables = self._scopes(), []
        for scope, score in zip(scopes, self._edges.packed(self.parameters_), strict=True):
            tables.append(np.exp(np.append(np.zeros(2 ** len(scope) - 1), score) - max(score, 0)))
        return MarkovNetwork(scopes, dict.fromkeys((scope[0] for scope in scopes), 2), tables)

    @cached_property
    def _edges(self) -> Edges:
        return Edges(self.couplings_ != 0, self.weights_ != 0)

    @cached_property
    def _tree(self) -> Tree | None:
        if tree := Tree.within(self._edges, _MOST):
            tree.load(self._edges.packed(self.parameters_))
        return tree

    @cached_property
    def _log_z(self) -> float:
        if self._tree:
            return self._tree.log_partition()[0]
        random = np.random.default_rng(self.random_state)
        _, log_weights = anneal(self.parameters_, self.n_chains, self.n_sweeps, random)
        return float(normalised(log_weights)[1] - np.log(self.n_chains))

    def _wanted_edges(self, n_visible: int) -> Edges:
        check_number("n_hidden", self.n_hidden, 0, whole=True)
        require_memory(200 * n_visible * (n_visible + int(self.n_hidden)), "the couplings")
        is_coupled = np.zeros((n_visible, n_visible), bool)
        if isinstance(self.edges, str):
            check_choice("edges, unless it is a list of pairs,", self.edges, ("auto", "all", "none"))
            is_coupled[:] = self.edges == "all" or (self.edges == "auto" and not self.n_hidden)
        elif (pairs := numbers(self.edges, "edges")).size:
            if pairs.shape[1:] != (2,) or not np.isin(pairs, range(n_visible)).all() or not np.diff(pairs).all():
                raise DataError(f"edges must be pairs of different columns, from 0 to {n_visible - 1}")
            is_coupled[tuple(np.sort(pairs).astype(int).T)] = True
        return Edges(is_coupled, np.ones((n_visible, self.n_hidden), bool))

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        check_choice("method", method := self.method, ("auto", "likelihood", "pseudo_likelihood", "pcd"))
        edges = self._wanted_edges((rows := table(X, None, binary=True)).shape[1])
        # At 0 the hidden units are alike, and would stay so.
        weights = random.normal(0, 0.1, (rows.shape[1], self.n_hidden))
        start = edges.packed(Couplings(log_odds(rows), np.zeros((len(weights),) * 2), weights, np.zeros(self.n_hidden)))
        most = {"auto": _MOST_UNASKED, "likelihood": _MOST}.get(method)
        if most and (tree := Tree.within(edges, most)):
            loss = partial(likelihood_loss, edges, tree, *distinct_cases(rows)[:2])
        elif method == "likelihood":
            raise MemoryError('this graph is too wide for method="likelihood"; use "pseudo_likelihood" or "pcd"')
        elif method == "pcd" or (method == "auto" and self.n_hidden):
            return self._contrast(edges, rows, start, random)
        else:
            loss = partial(pseudo_likelihood_loss, edges, *distinct_cases(rows)[:2])
        fit = minimise(loss, start, self.c2, self.max_iter, self.tol)
        return fit._replace(parameters=edges.unpacked(fit.parameters))

    def _contrast(self, edges: Edges, rows: Array, start: Array, random: np.random.Generator) -> Fit:
        """Persistent contrastive divergence (Tieleman 2008), with RMSProp's steps, which fall linearly to 0.

        The loss is an estimate of the pseudo-likelihood's, from one unit in each of a fixed sample of rows.
        """
        chains, shares = rows[random.integers(len(rows), size=self.n_chains)], np.full(self.n_chains, 1 / self.n_chains)
        watched = rows[random.integers(len(rows), size=1000)]
        flipped = np.abs(watched - (random.integers(rows.shape[1], size=(1000, 1)) == np.arange(rows.shape[1])))
        rates = iter(np.linspace(self.learning_rate, 0, self.max_iter * _UPDATES_PER_ITERATION, endpoint=False))
        squares = np.full(len(start), 0.01)

        def watch(vector: Array) -> tuple[Array, float]:
            machine = edges.unpacked(vector)
            return vector, rows.size * softplus(machine.log_masses(flipped) - machine.log_masses(watched)).mean()

        def update(vector: Array) -> Array:
            for _ in range(_UPDATES_PER_ITERATION):
                sweep(machine := edges.unpacked(vector), chains, random)
                both = np.vstack([chains, rows[random.integers(len(rows), size=self.n_chains)]])
                gradient = edges.packed(moments(machine, both, np.append(shares, -shares)))
                gradient += 2 * self.c2 / len(rows) * vector
                squares[:] = 0.99 * squares + 0.01 * gradient**2
                vector = vector - next(rates) * gradient / (np.sqrt(squares) + 1e-3)
            return vector

        fit = run_em(start, watch, update, self.max_iter, None)
        return fit._replace(parameters=edges.unpacked(fit.parameters))

    def _completed(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """What is left out is 0."""
        n, n_hidden = np.size(arrays.get("biases", ())), np.size(arrays.get("hidden_biases", ()))
        zeros = {"couplings": (n, n), "weights": (n, n_hidden), "hidden_biases": (n_hidden,)}
        return {name: np.zeros(shape) for name, shape in zeros.items()} | arrays

    def _check_parameters(self, parameters: Couplings) -> None:
        if (parameters.couplings != parameters.couplings.T).any() or parameters.couplings.diagonal().any():
            raise DataError("couplings must be symmetric, with zeros on its diagonal")

    def _scopes(self) -> list[list[str]]:
        names = named("x", self.n_features_in_) + named("z", len(self.hidden_biases_))
        return [[names[unit] for unit in scope] for scope in self._edges.scopes()]

    def _structure(self, n_steps: int) -> MarkovNetwork:
        return MarkovNetwork(self._scopes())
