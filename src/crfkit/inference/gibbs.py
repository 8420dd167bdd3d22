"""Gibbs sampling in several chains, whose agreement says whether they have converged."""

from typing import NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.inference.belief_propagation import Propagation, choose_states, propagate
from crfkit.inference.conditionals import gibbs_sweeps
from crfkit.inference.semiring import MAX
from crfkit.inference.topology import GraphWork, Topology, score_states
from crfkit.runtime.jit import Array

_N_CHAINS = 8
_DRAWS_AT_ONCE = 1 << 18
_MAX_STANDARD_ERROR = 0.02


class Chains(NamedTuple):
    marginals: Array  # laid out as in `GraphWork`
    samples: Array
    converged: bool


def _start(graph: Topology, work: GraphWork, random: np.random.Generator) -> Array:
    """A good state under much noise, so that chains start apart yet avoid zero potentials."""
    states, rows = np.zeros(len(graph.cardinalities), np.int32), work.scores[work.first_row :]
    scores = rows.copy()
    rows += 3 * random.gumbel(size=len(rows))
    propagate(graph, work, 0, MAX, Propagation(10, 1e-3, 0.0))
    choose_states(graph, work, 0, states)
    rows[:] = scores
    return states


def run_chains(graph: Topology, work: GraphWork, n_samples: int, seed: int | None, keep: bool) -> Chains:
    """Each chain first discards a fifth as many sweeps as it keeps, and at least 100."""
    random, n_variables = np.random.default_rng(seed), len(graph.cardinalities)
    n_sweeps, at_once = -(-n_samples // _N_CHAINS), 1 + _DRAWS_AT_ONCE // n_variables
    means, kept = [], [np.zeros((0, n_variables), np.int32)]
    for _ in range(_N_CHAINS):
        states = _start(graph, work, random)
        for count, is_kept in ((max(100, n_sweeps // 5), False), (n_sweeps, keep)):
            work.marginals.fill(0)
            opening = score_states(graph, work, 0, states)
            for done in range(0, count, at_once):
                uniforms = random.random((min(at_once, count - done), n_variables))
                gibbs_sweeps(graph, work, states, uniforms, samples := np.empty((len(uniforms), n_variables), np.int32))
                kept += [samples] * is_kept
        if opening == -np.inf:
            raise DataError("Gibbs sampling found no possible state; the evidence may be impossible")
        means.append(work.marginals / n_sweeps)
    error = np.std(means, axis=0, ddof=1)[work.first_row :].max() / np.sqrt(_N_CHAINS)
    converged = bool(error <= _MAX_STANDARD_ERROR)
    return Chains(np.mean(means, axis=0), np.concatenate(kept)[:n_samples], converged)
