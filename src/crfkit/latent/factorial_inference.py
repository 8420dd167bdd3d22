"""The posterior of a factorial HMM: exact, by the junction tree, or by structured mean field, chain by chain."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crfkit.inference.factor_graph import FactorGraph
from crfkit.inference.forward_backward import add_transition_counts, forward_backward
from crfkit.inference.lattice import EdgeScores, Lattice, load_transitions, new_lattice
from crfkit.inference.rows import centre_rows, copy_probabilities
from crfkit.latent.data import Series
from crfkit.latent.distributions import logs, whitener
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import balanced_ranges
from crfkit.runtime.simd import lanes_for, stride_for

_WARMING_SWEEPS, _MAX_SWEEPS, _RESUMED_SWEEPS, _SETTLED = 100, 100, 3, 1e-4
# The junction tree keeps about a table of the joint states for each chain and step.
_MAX_CELLS, _CELLS_PER_GRAPH = 1 << 28, 1 << 20


class Chains(NamedTuple):
    """Each chain has its own start and transitions. A step's mean is the sum of those of the chains' states."""

    start: Array
    transitions: Array
    means: Array
    covariance: Array


class Beliefs(NamedTuple):
    """`shares` is steps by chains by states. `links` counts transitions, and `together` pairs of states at one step."""

    scores: Array
    shares: Array
    links: Array
    together: Array


def _whitened(chains: Chains, series: Series) -> tuple[Array, Array, float]:
    """The rows and the states' means, centred and with standard normal noise, and the log density at the mean."""
    (whiten, log_peak), centres = whitener(chains.covariance), chains.means.mean(axis=1, keepdims=True)
    return (series.rows - centres.sum(axis=0)) @ whiten, (chains.means - centres) @ whiten, log_peak


def exact_beliefs(chains: Chains, series: Series, apart: bool) -> Beliefs:
    """The tree eliminates one chain's state at a time, so a step costs about M K^(M+1) and not K^(2M).

    Unless they are kept `apart`, short series share a graph and a score, which is far quicker.
    """
    (n_chains, n_states), (rows, means, log_peak) = chains.start.shape, _whitened(chains, series)
    if (longest := int(np.diff(series.offsets).max())) * n_chains * n_states**n_chains > _MAX_CELLS:
        raise MemoryError(
            f"{n_chains} chains of {n_states} states over {longest:,} steps are too many for exact inference; "
            'use method="mean_field"'
        )
    shape = (n_states,) * n_chains
    indicators = np.eye(n_states)[np.indices(shape).reshape(n_chains, -1).T].reshape(-1, n_chains * n_states)
    sums = indicators @ means.reshape(n_chains * n_states, -1)
    scores, shares, links, joint = [], [], np.zeros_like(chains.transitions), np.zeros(len(sums))
    offsets, n_graphs = series.offsets, 1 + len(rows) * n_chains * len(sums) // _CELLS_PER_GRAPH
    for first, end in pairwise(range(len(offsets))) if apart else balanced_ranges(offsets, n_graphs):
        part, firsts = rows[offsets[first] : offsets[end]], offsets[first:end] - offsets[first]
        variables = np.arange(len(part) * n_chains).reshape(len(part), n_chains)
        graph, later = FactorGraph(np.full(variables.size, n_states)), np.delete(np.arange(len(part)), firsts)
        emissions = log_peak + part @ sums.T - ((part**2).sum(axis=1)[:, None] + (sums**2).sum(axis=1)) / 2
        graph.add_factors(variables, emissions.reshape(-1, *shape), log=True)
        for chain, transitions in zip(variables.T, chains.transitions, strict=True):
            graph.add_factors(np.column_stack([chain[later - 1], chain[later]]), transitions)
        graph.add_factors(variables[firsts].reshape(-1, 1), np.tile(chains.start, (len(firsts), 1)))
        found = graph.marginals(method="exact", max_memory=64 * _MAX_CELLS)
        by_step = np.reshape(found.factors[: len(part)], (len(part), -1))
        by_link = found.factors[len(part) : -n_chains * len(firsts)]
        links += np.reshape(by_link, (n_chains, -1, n_states, n_states)).sum(axis=1)
        joint += by_step.sum(axis=0)
        scores.append(found.log_z)
        shares.append((by_step @ indicators).reshape(-1, n_chains, n_states))
    return Beliefs(np.array(scores), np.concatenate(shares), links, indicators.T * joint @ indicators)


@kernel
def _solve_chain(
    lattice: Lattice, edges: EdgeScores, transitions: Array, offsets: Array, rows: Array, log_z: Array, links: Array
) -> None:
    """Replace each step's scores by its marginals. `links` begins as zeros, and ends as the transitions' counts."""
    load_transitions(lattice, transitions, links, True)
    for series in range(len(log_z)):
        part, stride = rows[offsets[series] : offsets[series + 1]], lattice.stride
        for t in range(len(part)):
            for state in range(stride):
                lattice.scores[t * stride + state] = part[t, state] if state < lattice.n_labels else -np.inf
        log_z[series] = centre_rows(lattice.scores, 0, len(part), stride, lattice.lanes)
        log_z[series] += forward_backward(lattice, edges, transitions, 0, len(part))
        add_transition_counts(lattice, edges, transitions, 0, len(part), 1.0, links)
        copy_probabilities(lattice.marginals, 0, stride, part)


def mean_field_beliefs(chains: Chains, series: Series, start: Array | None = None) -> Beliefs:
    """Scores are lower bounds. Given the shares `start`, it takes only a few sweeps from those.

    Mean field has many local optima, so otherwise each series keeps the better of two runs. One starts from a ridge
    regression, which suits many columns. The other heeds the rows little at first, which suits few.
    """
    if start is None:
        (n_chains, n_states), (rows, means, _) = chains.start.shape, _whitened(chains, series)
        flat, cooled = means.reshape(n_chains * n_states, -1), [1.0] * _MAX_SWEEPS
        left, sizes, right = np.linalg.svd(flat, full_matrices=False)
        moves = (rows @ right.T * (sizes / (sizes**2 + n_states)) @ left.T).reshape(-1, n_chains, n_states)
        regressed = _swept(chains, series, 1 / n_states + moves, cooled)
        warming = np.geomspace(1 / max((flat**2).sum(), 1), 1, _WARMING_SWEEPS).tolist()
        warmed = _swept(chains, series, np.full(moves.shape, 1 / n_states), warming + cooled)
        is_better = (regressed.scores > warmed.scores).repeat(np.diff(series.offsets))
        start = np.where(is_better[:, None, None], regressed.shares, warmed.shares)
    return _swept(chains, series, start, [1.0] * _RESUMED_SWEEPS)


def _swept(chains: Chains, series: Series, start: Array, heats: list[float]) -> Beliefs:
    """Each chain in turn is an HMM for what the others leave unexplained (Ghahramani and Jordan 1997)."""
    (n_chains, n_states), (rows, means, log_peak) = chains.start.shape, _whitened(chains, series)
    stride, firsts, longest = stride_for(n_states), series.offsets[:-1], int(np.diff(series.offsets).max())
    lattice = new_lattice(n_states, stride, lanes_for(stride, np.float64), np.float64, longest)
    edges = EdgeScores.none(longest)
    transitions = np.full((n_chains, stride, stride), -np.inf)
    transitions[:, :n_states, :n_states] = logs(chains.transitions)
    shares = start.swapaxes(0, 1).copy()
    errors, sizes = rows - np.einsum("mtk,mkp->tp", shares, means), (means**2).sum(axis=2)
    links, scores = np.zeros_like(transitions), np.zeros((n_chains, len(firsts)))
    for heat in heats:
        moved, links[:] = 0.0, 0
        for m in range(n_chains):
            errors += shares[m] @ means[m]
            emissions = heat * (errors @ means[m].T - sizes[m] / 2)
            found = emissions.copy()
            found[firsts] += logs(chains.start[m])
            _solve_chain(lattice, edges, transitions[m].ravel(), series.offsets, found, scores[m], links[m].ravel())
            moved, shares[m], expected = max(moved, np.abs(found - shares[m]).max()), found, found @ means[m]
            errors -= expected
            # log Z less the expected emissions is the chain's prior and entropy. Its variance adds to the error.
            variances = found @ sizes[m] - np.einsum("tp,tp->t", expected, expected)
            scores[m] -= np.add.reduceat(np.einsum("tk,tk->t", found, emissions) + variances / 2, firsts)
        if heat == 1 and moved <= _SETTLED:
            break
    bounds = scores.sum(axis=0) + np.add.reduceat(log_peak - (errors**2).sum(axis=1) / 2, firsts)
    shares = np.ascontiguousarray(shares.swapaxes(0, 1))
    return Beliefs(bounds, shares, links[:, :n_states, :n_states], independent_pairs(shares))


def independent_pairs(shares: Array) -> Array:
    """`together`, if the chains are independent."""
    flat = shares.reshape(len(shares), -1)
    together = flat.T @ flat
    for first, end in pairwise(range(0, len(together) + 1, shares.shape[2])):
        together[first:end, first:end] = np.diag(flat[:, first:end].sum(axis=0))
    return together
