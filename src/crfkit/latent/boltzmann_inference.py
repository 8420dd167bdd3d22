"""A Boltzmann machine's energies, partition function and samples. Its hidden units are summed out in closed form."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crfkit.latent.binary import flips, sigmoid, softplus
from crfkit.networks.product import UNOBSERVED, Evidence, Product
from crfkit.networks.solver import Solver
from crfkit.runtime.jit import Array

# A graph with more edges for each unit has a clique of more units than this.
_WIDEST = 30


class Couplings(NamedTuple):
    """log p(x, z) + log Z = x @ biases + x @ couplings @ x / 2 + x @ weights @ z + z @ hidden_biases."""

    biases: Array
    couplings: Array
    weights: Array
    hidden_biases: Array

    def hidden_fields(self, rows: Array) -> Array:
        return rows @ self.weights + self.hidden_biases

    def log_masses(self, rows: Array) -> Array:
        """log p(row) + log Z."""
        return ((rows @ self.couplings / 2 + self.biases) * rows).sum(1) + softplus(self.hidden_fields(rows)).sum(1)

    def heated(self, heat: float) -> "Couplings":
        return self._replace(couplings=heat * self.couplings, weights=heat * self.weights)


class Edges:
    """Which couplings and weights exist. A vector has the units' biases, visible first, and a number for each edge."""

    def __init__(self, is_coupled: Array, is_weighted: Array) -> None:
        self._n_visible, n_hidden = is_weighted.shape
        self._is_edge, self.n_units = np.hstack([np.triu(is_coupled, 1), is_weighted]), self._n_visible + n_hidden
        self.pairs = np.argwhere(self._is_edge)

    def packed(self, machine: Couplings) -> Array:
        joined = np.hstack([machine.couplings, machine.weights])
        return np.concatenate([machine.biases, machine.hidden_biases, joined[self._is_edge]])

    def unpacked(self, vector: Array) -> Couplings:
        joined, n = np.zeros(self._is_edge.shape), self._n_visible
        joined[self._is_edge] = vector[self.n_units :]
        return Couplings(vector[:n], joined[:, :n] + joined[:, :n].T, joined[:, n:], vector[n : self.n_units])

    def scopes(self) -> list[list[int]]:
        """The units of each entry of a vector."""
        return [[unit] for unit in range(self.n_units)] + self.pairs.tolist()


class Tree:
    """The junction tree of some edges. Each entry of a vector is the last score of a table that is otherwise 0."""

    def __init__(self, edges: Edges, max_memory: float) -> None:
        scopes = edges.scopes()
        product = Product.of([2] * edges.n_units, scopes, [np.ones((2,) * len(scope)) for scope in scopes])
        self.solver = Solver(product, max_memory)
        self.nothing = Evidence(np.full(edges.n_units, UNOBSERVED, np.int32), {})
        self._cells = np.cumsum([table.size for table in product.tables]) - 1

    @classmethod
    def within(cls, edges: Edges, most_cells: float) -> "Tree | None":
        if len(edges.pairs) > _WIDEST * edges.n_units:
            return None
        tree = cls(edges, 128 * most_cells)
        return tree if tree.solver.cost(tree.nothing.states) <= most_cells else None

    def load(self, vector: Array) -> None:
        scores = np.zeros(self._cells[-1] + 1)
        scores[self._cells] = vector
        self.solver.load_scores(scores)

    def log_partition(self) -> tuple[float, Array]:
        """With its gradient."""
        found = self.solver.marginals(self.nothing, of_tables=True)
        return float(found.log_z[0]), found.counts[self._cells]


def moments(machine: Couplings, rows: Array, counts: Array) -> Couplings:
    """The gradient of counts @ log_masses."""
    hidden, weighted = sigmoid(machine.hidden_fields(rows)), rows.T * counts
    return Couplings(counts @ rows, weighted @ rows, weighted @ hidden, counts @ hidden)


def pseudo_likelihood(machine: Couplings, rows: Array, counts: Array) -> tuple[float, Couplings]:
    """-sum of log p(visible unit | the other visible ones), and its gradient."""
    signs, fields = 1 - 2 * rows, machine.hidden_fields(rows)
    # `gaps` is how much flipping each unit would raise the log mass.
    gaps, at_rest = signs * (rows @ machine.couplings + machine.biases), softplus(fields).sum(axis=1)
    by_weight, by_field = np.zeros_like(machine.weights), np.zeros_like(fields)
    for unit in range(rows.shape[1] if fields.size else 0):
        flipped = fields + signs[:, unit, None] * machine.weights[unit]
        gaps[:, unit] += softplus(flipped).sum(axis=1) - at_rest
        slopes = sigmoid(flipped) * (counts * sigmoid(gaps[:, unit]))[:, None]
        by_weight[unit], by_field = signs[:, unit] @ slopes, by_field + slopes
    by_gap = sigmoid(gaps) * counts[:, None]
    by_field -= sigmoid(fields) * by_gap.sum(axis=1, keepdims=True)
    by_pair = rows.T @ (by_gap * signs)
    gradient = (by_gap * signs).sum(axis=0), by_pair + by_pair.T, by_weight + rows.T @ by_field, by_field.sum(axis=0)
    return counts @ softplus(gaps).sum(axis=1), Couplings(*gradient)


def sweep(machine: Couplings, rows: Array, random: np.random.Generator) -> None:
    """Gibbs sampling, with a chain for each row: all the hidden units, and then the visible ones."""
    fields = flips(machine.hidden_fields(rows), random) @ machine.weights.T + machine.biases
    if not machine.couplings.any():
        rows[:] = flips(fields, random)
        return
    thresholds = random.logistic(size=fields.shape) - fields
    for unit, couplings in enumerate(machine.couplings):
        rows[:, unit] = rows @ couplings > thresholds[:, unit]


def anneal(machine: Couplings, count: int, n_sweeps: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Annealed importance sampling from independent units: rows, and the logs of weights whose expectation is Z."""
    rows = flips(np.tile(machine.biases, (count, 1)), random)
    log_weights = np.full(count, softplus(machine.biases).sum() + softplus(machine.hidden_biases).sum())
    for before, now in pairwise(map(machine.heated, np.linspace(0, 1, n_sweeps + 1))):
        log_weights += now.log_masses(rows) - before.log_masses(rows)
        sweep(now, rows, random)
    return rows, log_weights
