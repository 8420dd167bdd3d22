from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from benchmarks.corpora import uai_problem
from crfkit import DataError, FactorGraph, Graph
from crfkit.runtime.jit import interpreted


class Sample:
    """A random graph with its joint distribution by enumeration."""

    def __init__(self, seed, is_forest, scale=1.0, zeros=0.15):
        random = np.random.default_rng(seed)
        n = random.integers(1, 8)
        sizes = random.integers(1, 4, n)
        sizes[random.integers(n)] = random.choice([2, 19])
        scopes = [[], *([v] for v in random.integers(n, size=n))]
        if is_forest:
            order, done = random.permutation(n), 1
            while done < n:
                new = order[done : done + random.integers(1, 3)]
                scopes += [random.permutation([random.choice(order[:done]), *new])] * (random.random() < 0.9)
                done += len(new)
        else:
            scopes += [random.permutation(n)[: random.choice([2, 2, 3, 4])] for _ in range(n + 2)]
        self.graph, self.scopes, self.sizes = FactorGraph(sizes), scopes, sizes
        self.states = np.array(list(product(*map(range, sizes))))
        self.scores, possible = np.zeros(len(self.states)), random.integers(sizes)
        for scope in scopes:
            table = np.where(random.random(sizes[scope]) < zeros, -np.inf, random.normal(0, scale, sizes[scope]))
            table[tuple(possible[scope])] = random.normal(0, scale)
            self.graph.add_factor(scope, table, log=True)
            self.scores += table[tuple(self.states[:, scope].T)]
        self.evidence = {v: possible[v] for v in range(n) if random.random() < 0.2}
        for variable, state in self.evidence.items():
            self.scores[self.states[:, variable] != state] = -np.inf

    def marginal(self, scope):
        table, probabilities = np.zeros(self.sizes[scope]), np.exp(self.scores - logsumexp(self.scores))
        if not len(scope):
            return 1.0
        np.add.at(table, tuple(self.states[:, scope].T), probabilities)
        return table

    def check_marginals(self, result, tolerance):
        for scope, found in zip(
            [*self.scopes, *np.arange(len(self.sizes))[:, None]], result.factors + result.variables, strict=True
        ):
            np.testing.assert_allclose(found, self.marginal(scope), atol=tolerance)

    def check_exact(self):
        result, best = self.graph.marginals(self.evidence), self.graph.most_probable(self.evidence)
        assert result.exact and result.converged and best.exact and best.converged
        assert result.log_z == pytest.approx(logsumexp(self.scores), rel=1e-11, abs=1e-10)
        self.check_marginals(result, 1e-8)
        assert best.score == pytest.approx(self.scores.max())
        assert self.scores[np.ravel_multi_index(best.states, self.sizes)] == pytest.approx(best.score)
        return result.method


@pytest.mark.parametrize("scale", [0, 1, 300, 1e6])
@pytest.mark.parametrize("is_forest", [True, False])
def test_exact_inference_equals_enumeration(is_forest, scale):
    methods = {Sample(seed, is_forest, scale).check_exact() for seed in range(60)}
    assert methods == ({"tree"} if is_forest else {"tree", "junction tree"})


@pytest.mark.parametrize("is_forest", [True, False])
def test_uncompiled_inference_stays_in_bounds(is_forest):
    with interpreted():
        for seed in range(6):
            sample = Sample(seed, is_forest, 300 if seed % 2 else 1)
            sample.check_exact()
            sample.graph.marginals(method="bp", max_iter=3)


@pytest.mark.parametrize("damping", [0, 0.5])
def test_loopy_propagation_is_close_for_weak_factors_and_says_that_it_is_inexact(damping):
    for seed in range(20):
        sample = Sample(seed, False, 0.04, zeros=0)
        result = sample.graph.marginals(sample.evidence, method="bp", damping=damping)
        assert result.converged
        assert result.exact == (len(sample.sizes) == 1)
        assert result.log_z == pytest.approx(logsumexp(sample.scores), abs=0.1)
        sample.check_marginals(result, 0.03)
        for scope, table in zip(sample.scopes[1:], result.factors[1:], strict=True):
            np.testing.assert_allclose(table.reshape(len(table), -1).sum(1), result.variables[scope[0]], atol=1e-5)


@pytest.mark.parametrize("damping", [0, 0.3, 0.5])
def test_binary_messages_equal_general_ones(damping):
    random, pairs, results = np.random.default_rng(0), Graph.grid(np.zeros((5, 4))).edges, []
    unary, tables = random.normal(size=(20, 2)), random.normal(size=(len(pairs), 2, 2))
    for extra in ([], [3]):
        graph = FactorGraph([2] * 20 + extra)
        graph.add_factors(np.arange(20)[:, None], unary, log=True)
        graph.add_factors(pairs, tables, log=True)
        results.append(graph.marginals({3: 1, 9: 0}, method="bp", damping=damping, tol=1e-12))
    assert results[0].converged
    assert results[0].log_z + np.log(3) == pytest.approx(results[1].log_z)
    np.testing.assert_allclose(results[0].factors[20:], results[1].factors[20:], atol=1e-9)


def test_loopy_propagation_never_rules_out_a_possible_state():
    for seed in range(40):
        sample = Sample(seed, False, zeros=0.4)
        for variable, found in enumerate(sample.graph.marginals(sample.evidence, method="bp").variables):
            assert found.sum() == pytest.approx(1)
            assert (found > 0)[sample.marginal([variable]) > 0].all() or found.max() == 1


def test_gibbs_sampling_approaches_the_marginals():
    for seed in range(8):
        sample = Sample(seed, False, 0.4, zeros=0.02)
        result = sample.graph.marginals(sample.evidence, method="gibbs", n_samples=40_000)
        assert result.converged and not result.exact and result.log_z is None
        sample.check_marginals(result, 0.02)
        states = sample.graph.sample(20_000, sample.evidence).states
        assert (sample.scores[np.ravel_multi_index(states.T, sample.sizes)] > -np.inf).all()
        np.testing.assert_allclose((states == 0).mean(0), [row[0] for row in result.variables], atol=0.03)


def test_chains_that_are_stuck_apart_have_not_converged():
    graph = FactorGraph([2, 2])
    graph.add_factor([0, 1], np.eye(2))
    assert not graph.marginals(method="gibbs").converged


def frustrated_clique(n):
    graph, random = FactorGraph([2] * n), np.random.default_rng(0)
    pairs = np.transpose(np.triu_indices(n, 1))
    graph.add_factors(pairs, random.normal(0, 4, (len(pairs), 2, 2)), log=True)
    return graph


def test_too_large_a_graph_is_refused_or_approximated():
    with pytest.raises(MemoryError, match="max_memory"):
        frustrated_clique(60).marginals(method="exact")
    with pytest.raises(MemoryError, match="max_memory"):
        frustrated_clique(12).most_probable(method="exact", max_memory=1000)
    result = frustrated_clique(60).marginals(max_iter=3)
    assert (result.method, result.exact, result.converged, result.iterations) == ("bp", False, False, 3)
    assert frustrated_clique(60).marginals(dict.fromkeys(range(50), 0)).exact


@pytest.mark.parametrize("pairs", [[[0, 1], [1, 2]], [[0, 1], [1, 2], [2, 0]]])
def test_impossible_evidence_is_an_error(pairs):
    graph = FactorGraph([2, 2, 2])
    graph.add_factors(pairs, np.eye(2))
    for query in (graph.marginals, graph.most_probable, lambda evidence: graph.sample(2, evidence)):
        with pytest.raises(DataError, match="impossible"):
            query({0: 0, 2: 1})


def test_a_hub_of_many_neighbours_with_a_loop():
    n, graph = 50_000, FactorGraph([2] * 50_000)
    graph.add_factors([[1, 2], *([0, leaf] for leaf in range(1, n))], [[2, 1], [1, 2]])
    result = graph.marginals({0: 1})
    assert result.exact
    assert result.variables[-1] == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("variables", "table", "message"),
    [
        ([0, 2], np.ones((2, 2)), r"factor 1, on the variables \[0, 2\]: variables run from 0 to 1"),
        ([0, 0], np.ones((2, 2)), "repeated"),
        ([0, 1], np.ones((3, 2)), "shape"),
        ([0, 1], np.ones((2, 3, 1)), "axis"),
        ([0], [1, -1], "not negative"),
        ([0], [1, np.nan], "finite"),
        ([0.5], [1, 1], "integers"),
    ],
)
def test_a_bad_factor_is_named(variables, table, message):
    graph = FactorGraph([2, 3])
    graph.add_factor([0], [1, 2])
    with pytest.raises(DataError, match=message):
        graph.add_factor(variables, table)


@pytest.mark.parametrize("name", ["Grids_12", "CSP_12", "Promedus_24", "Promedus_26"])
def test_uai_marginals_equal_the_reference(data, name):
    graph, evidence, reference = uai_problem(name)
    result = graph.marginals(evidence, method="exact")
    np.testing.assert_allclose(np.concatenate(result.variables), np.concatenate(reference), atol=1e-4)
