"""Inference in a sigmoid belief network: over all the hidden states, or by Gibbs sampling.

A unit may have any number of parents, so these work on weights, and not on the tables of the junction tree.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crfkit.latent.binary import all_states, flips, sigmoid, softplus
from crfkit.latent.distributions import normalised
from crfkit.runtime.jit import Array


class Logistic(NamedTuple):
    """Hidden units come first, each before its children. weights[i, j] leads from hidden unit i to unit j."""

    weights: Array
    biases: Array

    def fields(self, hidden: Array) -> Array:
        return hidden @ self.weights + self.biases


class Tally(NamedTuple):
    """For some states of the hidden units: how often each unit was on, and how often it was on or off."""

    hidden: Array
    ons: Array
    totals: Array

    @classmethod
    def of(cls, hidden: Array, rows: Array) -> "Tally":
        units = np.hstack([hidden, rows])
        return cls(hidden, np.nan_to_num(units), 1.0 - np.isnan(units))

    def loss(self, net: Logistic) -> tuple[float, Logistic]:
        """-log p(what was tallied), and its gradient."""
        fields = net.fields(self.hidden)
        slopes = self.totals * sigmoid(fields) - self.ons
        loss = (self.totals * softplus(fields) - self.ons * fields).sum()
        return loss, Logistic(self.hidden.T @ slopes, slopes.sum(axis=0))


class Enumeration:
    def __init__(self, net: Logistic) -> None:
        n_hidden = len(net.weights)
        self.hidden = all_states(n_hidden)
        fields = net.fields(self.hidden)
        ons, offs = -softplus(-fields), -softplus(fields)
        self._prior = np.where(self.hidden, ons[:, :n_hidden], offs[:, :n_hidden]).sum(axis=1)
        self._visible = np.hstack([ons[:, n_hidden:], offs[:, n_hidden:]])

    def solve(self, rows: Array) -> tuple[Array, Array]:
        """For each row, the hidden states' probabilities, and its log likelihood."""
        return normalised(np.hstack([rows == 1, rows == 0]) @ self._visible.T + self._prior)


def ancestral(net: Logistic, count: int, random: np.random.Generator) -> Array:
    """Draws of the hidden units."""
    hidden = np.zeros((count, len(net.weights)))
    for unit in range(hidden.shape[1]):
        hidden[:, unit] = flips(hidden @ net.weights[:, unit] + net.biases[unit], random)
    return hidden


def sweep(net: Logistic, hidden: Array, rows: Array, heat: float, random: np.random.Generator) -> Array:
    """Draw each hidden unit again, under p(hidden) p(row | hidden)^heat. Returns the chances that they had."""
    n_hidden, (_, units, counts) = hidden.shape[1], Tally.of(hidden, rows)
    counts[:, n_hidden:] *= heat
    fields, chances = net.fields(hidden), np.empty_like(hidden)
    costs, pulls = softplus(fields), (units * counts) @ net.weights.T
    for unit, weights in enumerate(net.weights):
        linked, signs = np.flatnonzero(weights), 1 - 2 * hidden[:, unit]
        # Only later units are children, and they have yet to be drawn, so `pulls` is still right.
        children = slice(linked[0], linked[-1] + 1) if len(linked) else slice(0)
        flipped_costs = softplus(flipped := fields[:, children] + np.outer(signs, weights[children]))
        rises = np.einsum("ij,ij->i", flipped_costs - costs[:, children], counts[:, children])
        odds = fields[:, unit] + pulls[:, unit] - signs * rises
        chances[:, unit], moved = sigmoid(odds), np.flatnonzero(flips(odds, random) != hidden[:, unit])
        hidden[moved, unit] += signs[moved]
        fields[moved, children], costs[moved, children] = flipped[moved], flipped_costs[moved]
    return chances


def anneal(net: Logistic, rows: Array, n_sweeps: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Annealed importance sampling from the prior: for each row a hidden state, and the log of its weight.

    The weight's expectation is p(row).
    """
    hidden, log_weights = ancestral(net, len(rows), random), np.zeros(len(rows))
    for before, heat in pairwise(np.linspace(0, 1, n_sweeps + 1) ** 2):
        fields = net.fields(hidden)[:, hidden.shape[1] :]
        log_weights += (heat - before) * np.nansum(rows * fields - softplus(fields), axis=1)
        sweep(net, hidden, rows, heat, random)
    return hidden, log_weights
