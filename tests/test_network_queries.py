import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from benchmarks.networks import largest_difference, random_evidence, random_network, to_pyagrum
from crfkit import DataError
from crfkit.networks import BayesianNetwork, Factor, MarkovNetwork, pruning, read_network, solver
from crfkit.runtime.jit import interpreted


class Sample:
    """A random network with evidence, and its joint distribution by enumeration."""

    def __init__(self, seed, is_directed, zeros=0.15):
        random = np.random.default_rng(seed)
        n = int(random.integers(1, 8))
        sizes = random.choice([1, 2, 3, 9], n, p=[0.1, 0.5, 0.35, 0.05]).tolist()
        self.possible, order = random.integers(sizes), random.permutation(n).tolist()
        scopes = [[*random.permutation(order[:k])[: random.integers(4)].tolist(), order[k]] for k in range(n)]
        if not is_directed:
            scopes = [[], *(random.permutation(n)[: random.integers(1, 4)].tolist() for _ in range(n + 1))]
        tables = [self.potentials(random, [sizes[v] for v in scope], scope, zeros) for scope in scopes]
        self.states = {f"v{v}": [f"s{k}" for k in range(size)] for v, size in enumerate(sizes)}
        named = [[f"v{v}" for v in scope] for scope in scopes]
        if is_directed:
            tables = [np.where(table.any(-1, keepdims=True), table, 1) for table in tables]
            tables = [table / table.sum(-1, keepdims=True) for table in tables]
            given = {scope[-1]: table for scope, table in zip(named, tables, strict=True)}
            self.net = BayesianNetwork({scope[-1]: scope[:-1] for scope in named}, self.states, given)
        else:
            self.net = MarkovNetwork(named, self.states, tables)
        grid, self.mass = np.indices(sizes), np.ones(sizes)
        for scope, table in zip(scopes, tables, strict=True):
            self.mass = self.mass * table[tuple(grid[scope])]
        self.z, self.evidence = self.mass.sum(), {}
        for v, kind in enumerate(random.random(n)):
            if kind < 0.2:
                self.evidence[f"v{v}"], self.mass = f"s{self.possible[v]}", self.mass * (grid[v] == self.possible[v])
            elif kind < 0.35:
                likelihoods = self.potentials(random, [sizes[v]], [v], zeros)
                self.evidence[f"v{v}"], self.mass = likelihoods, self.mass * likelihoods[grid[v]]
        self.asked = [f"v{v}" for v in random.permutation(n)[: random.integers(1, 4)]]

    def potentials(self, random, shape, scope, zeros):
        table = np.array(random.exponential(size=shape) * (random.random(shape) >= zeros))
        table[tuple(self.possible[scope])] = random.uniform(0.2, 2)
        return table

    def joint(self, names):
        return np.einsum(self.mass, range(self.mass.ndim), [int(name[1:]) for name in names]) / self.mass.sum()

    def check(self):
        net, evidence, everything = self.net, self.evidence, list(self.states)
        for names in (None, self.asked):
            found = net.marginals(evidence, names)
            assert list(found) == (names or everything)
            for name, marginal in found.items():
                assert marginal == pytest.approx(dict(zip(self.states[name], self.joint([name]), strict=True)))
        np.testing.assert_allclose(net.joint(self.asked, evidence).values, self.joint(self.asked), atol=1e-12)
        assert net.log_partition(evidence) == pytest.approx(np.log(self.mass.sum()), abs=1e-10)
        assert net.probability(evidence) == pytest.approx(self.mass.sum() / self.z)
        for best, names in (
            (net.most_probable(evidence), everything),
            (net.marginal_map(self.asked, evidence), self.asked),
        ):
            joint = self.joint(names)
            assert joint[tuple(int(best.states[name][1:]) for name in names)] == pytest.approx(joint.max())
            assert best.probability == pytest.approx(joint.max())


@pytest.fixture(params=["one tree", "pruned"])
def planning(request, monkeypatch):
    """Small networks take the paths of large ones when planning is taken to be free."""
    if request.param == "pruned":
        monkeypatch.setattr(solver, "planning_cost", lambda n_variables: 0)
        monkeypatch.setattr(pruning, "planning_cost", lambda n_variables: 0)
        monkeypatch.setattr(pruning, "_WORTH_SPLITTING", 0)


@pytest.mark.parametrize("is_directed", [True, False])
def test_queries_equal_enumeration(is_directed, planning):
    for seed in range(40):
        Sample(seed, is_directed, zeros=0.15 * (seed % 2)).check()


def test_uncompiled_queries_stay_in_bounds(planning):
    with interpreted():
        for seed in (3, 4):
            (sample := Sample(seed, seed == 3)).check()
            assert len(sample.net.sample(2, sample.evidence)["v0"]) == 2


@pytest.mark.parametrize("is_directed", [True, False])
def test_samples_follow_the_posterior(is_directed, planning):
    for seed in range(8):
        sample = Sample(seed, is_directed)
        columns = sample.net.sample(4000, sample.evidence)
        counts = np.zeros(sample.mass.shape)
        np.add.at(counts, tuple([int(state[1:]) for state in column] for column in columns.values()), 1)
        expected = 4000 * sample.joint(sample.states)
        assert not counts[expected == 0].any()
        assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 3).all()


@pytest.mark.parametrize("is_directed", [True, False])
def test_a_table_of_cases_equals_one_case_at_a_time(is_directed, planning):
    for seed in range(5):
        net, random = (sample := Sample(seed, is_directed)).net, np.random.default_rng(seed)
        frame = pd.DataFrame(net.sample(8)).where(random.random((8, len(net.variables))) < 0.5)
        found, log_probabilities = net.case_marginals(frame, sample.asked), net.case_log_probabilities(frame)
        for row, case in frame.iterrows():
            evidence = case.dropna().to_dict()
            assert log_probabilities[row] == pytest.approx(net.log_probability(evidence))
            for name, marginal in net.marginals(evidence, sample.asked).items():
                assert found[name][row] == pytest.approx(list(marginal.values()))


def test_impossible_evidence_is_an_error_even_far_from_the_target(planning):
    net = BayesianNetwork([("a", "b")], dict.fromkeys("abc", 2), {"a": [0.5, 0.5], "b": np.eye(2), "c": [0.5, 0.5]})
    for evidence in ({"a": 0, "b": 1}, {"a": [1, 0], "b": [0, 3]}):
        for query in (net.marginals, net.most_probable, net.draw, lambda given: net.marginals(given, "c")):
            with pytest.raises(DataError, match="the evidence is impossible"):
                query(evidence)
        for query, first in ((net.joint, "c"), (net.marginal_map, "c"), (net.sample, 1)):
            with pytest.raises(DataError, match="the evidence is impossible"):
                query(first, evidence)
        assert net.probability(evidence) == 0
    cases = {"a": [0, 0], "b": [0, 1]}
    assert net.case_log_probabilities(cases).tolist() == pytest.approx([np.log(0.5), -np.inf])
    with pytest.raises(DataError, match="row 1: the case is impossible"):
        net.case_marginals(cases)


def test_the_marginal_mode_is_not_the_joint_one():
    net = BayesianNetwork([("a", "b")], {"a": 2, "b": 2}, {"a": [0.4, 0.6], "b": [[1, 0], [0.5, 0.5]]})
    assert net.most_probable().states == {"a": 0, "b": 0}
    assert net.marginal_map("a").states == {"a": 1}


def test_evidence_too_unlikely_for_a_float_still_has_a_posterior():
    tables = {"cause": [0.5, 0.5]} | {k: np.roll([[1e-9, 1 - 1e-9], [0.5, 0.5]], k % 2, 0) for k in range(200)}
    net = BayesianNetwork([("cause", k) for k in range(200)], dict.fromkeys(tables, 2), tables)
    evidence = dict.fromkeys(range(200), 0)
    assert net.marginals(evidence, "cause")["cause"][0] == pytest.approx(0.5)
    assert net.log_probability(evidence) == pytest.approx(100 * np.log(0.5e-9))


def test_pruning_answers_what_one_tree_could_not():
    """Every two of 40 causes share a child, so the moral graph has a clique of 2^40 states."""
    children, either = list(combinations(range(40), 2)), [[1, 0], [0, 1], [0, 1], [0, 1]]
    tables = {cause: [0.9, 0.1] for cause in range(40)} | dict.fromkeys(children, either)
    net = BayesianNetwork({pair: pair for pair in children}, dict.fromkeys(tables, 2), tables)
    found = net.marginals({(0, 1): 1})
    assert [found[0][1], found[38, 39][1]] == pytest.approx([0.1 / 0.19, 0.19])
    assert net.probability({(0, 1): 1, (2, 3): 0}) == pytest.approx(0.19 * 0.81)
    with pytest.raises(MemoryError, match="max_memory"):
        net.marginals(dict.fromkeys(children, 1))


def test_a_network_is_shared_by_threads_and_survives_pickling():
    cases = random_evidence(net := random_network(40, 6), 30)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(net.marginals, cases))
    assert found == list(map(pickle.loads(pickle.dumps(net)).marginals, cases))


def test_the_factor_graph_has_the_same_distribution():
    sample = Sample(5, True)
    evidence = {"v0": f"s{sample.possible[0]}"}
    with interpreted():
        found = sample.net.to_factor_graph().marginals(sample.net.numbered(evidence))
    for ours, theirs in zip(sample.net.marginals(evidence).values(), found.variables, strict=True):
        assert list(ours.values()) == pytest.approx(theirs)


@pytest.mark.parametrize(
    "name", ["asia", "child", "insurance", "alarm", "hailfinder", "hepar2", "win95pts", "andes", "pigs"]
)
def test_marginals_equal_pyagrums(data, name):
    pytest.importorskip("pyagrum")
    net = read_network(data / f"bnlearn/{name}.bif")
    assert largest_difference(net, to_pyagrum(net), random_evidence(net, 2)) < 1e-9


@pytest.mark.parametrize("is_directed", [True, False])
def test_separation_agrees_with_numerical_independence(is_directed):
    verdicts, n_opened_from_below = set(), 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        net = random_network(6, 6, seed)
        if not is_directed:
            scopes, shapes = zip(*((each.variables, each.values.shape) for each in net.factors), strict=True)
            net = MarkovNetwork(scopes, net.states, [random.exponential(size=shape) for shape in shapes])
        joint = net.joint(net.variables).values
        for a, b in combinations(range(6), 2):
            given = [v for v in range(6) if v not in (a, b) and random.random() < 0.35]
            table = np.einsum(joint, range(6), [a, b, *given])
            table = table / table.sum((0, 1))
            is_independent = np.abs(table - table.sum(0)[None] * table.sum(1)[:, None]).max() < 1e-13
            a, b, *given = (f"v{v}" for v in (a, b, *given))
            assert net.is_independent(a, b, given) == is_independent
            verdicts.add(is_independent)
            if path := net.open_path(a, b, given):
                n_opened_from_below += check_open(net.graph, path, a, b, set(given))
    assert verdicts == {True, False}
    assert n_opened_from_below > 10 or not is_directed


def check_open(graph, path, a, b, given):
    """Returns how many of its colliders are opened by a descendant alone."""
    assert (path[0], path[-1], len(set(path))) == (a, b, len(path))
    assert all(graph.has_edge(u, v) or graph.has_edge(v, u) for u, v in pairwise(path))
    triples = zip(path, path[1:], path[2:], strict=False)
    colliders = {v for u, v, w in triples if graph.is_directed() and graph.has_edge(u, v) and graph.has_edge(w, v)}
    assert not (set(path) - colliders) & given
    assert all(({v} | nx.descendants(graph, v)) & given for v in colliders)
    return len(colliders - given)


def test_structure_needs_no_tables():
    net = BayesianNetwork([("rain", "wet"), ("hose", "wet"), ("wet", "slip")])
    assert net.is_independent("rain", "hose") and net.is_independent(["rain", "hose"], "slip", given="wet")
    assert net.open_path("rain", "hose", given={"slip": "yes"}) == ["rain", "wet", "hose"]
    assert net.markov_blanket("rain") == {"wet", "hose"}
    assert net.maximal_cliques() == net.moralise().maximal_cliques() == [("rain", "wet", "hose"), ("wet", "slip")]
    assert net.factorisation() == "p(rain, wet, hose, slip) = p(rain) p(hose) p(wet | rain, hose) p(slip | wet)"
    assert MarkovNetwork(nx.path_graph("abc")).factorisation() == "p(a, b, c) = φ(a, b) φ(b, c) / Z"
    with pytest.raises(DataError, match="no tables yet"):
        net.marginals()


def test_factor_algebra():
    left, right = (
        Factor({"a": ["x", "y"], "b": 3}, [[1, 2, 3], [4, 5, 6]]),
        Factor({"c": 2, "a": ["y", "x"]}, [1, 2, 3, 4]),
    )
    product = left * right
    np.testing.assert_array_equal(product.values, np.einsum("ab,ca->abc", left.values, right.values[:, ::-1]))
    assert product["y", 2, 1] == product[{"c": 1, "b": 2, "a": "y"}] == 18
    assert product.sum_out(["b", "c"]).to_dict() == {("x",): 36, ("y",): 60}
    assert product.condition({"a": "x", "c": 0}).normalise().values == pytest.approx([1 / 6, 2 / 6, 3 / 6])
    assert MarkovNetwork([left, right]).joint(["a", "b", "c"]).values == pytest.approx(product.normalise().values)
    with pytest.raises(DataError, match="a has the states"):
        left * Factor({"a": ["x", "z"]}, [1, 1])
    with pytest.raises(DataError, match="0 everywhere"):
        Factor({"a": 2}, [0, 0]).normalise()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0.5, 0.5, 0], [0.5, 0.4, 0]], "probabilities of b given a=y sum to 0.9"),
        ([[0.5, 0.5], [0.5, 0.5], [0, 0]], r"table of b must have the shape \(2, 3\)"),
        ([[1.5, -0.5, 0], [1, 0, 0]], "table of b must hold finite numbers that are not negative"),
        ([[np.nan, 1, 0], [1, 0, 0]], "finite"),
        ([[1, 0, 0], [1]], "rows of equal length"),
    ],
)
def test_a_bad_table_is_refused_by_name(table, message):
    with pytest.raises(DataError, match=message):
        BayesianNetwork({"b": "a"}, {"a": ["x", "y"], "b": 3}, {"a": [0.5, 0.5], "b": table})


def test_cycles_are_refused_and_rounding_is_not():
    with pytest.raises(DataError, match="a is its own ancestor: a -> b -> a"):
        BayesianNetwork([("a", "b"), ("b", "a")])
    assert BayesianNetwork([], {"a": 3}, {"a": [0.33] * 3}).marginals()["a"][0] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"smoek": "yes"}, "no variable 'smoek'; did you mean 'smoke'"),
        ({"smoke": "ys"}, "smoke has no state 'ys'; did you mean 'yes'"),
        ({"smoke": 1}, "its states are yes, no"),
        ({"smoke": {"yes": 0.8}}, "a likelihood for each of yes, no"),
        ({"smoke": [1, np.nan]}, "finite"),
        ({"smoke": [0, 0]}, "impossible"),
        (["smoke"], "must be a dict"),
    ],
)
def test_bad_evidence_is_explained(evidence, message):
    with pytest.raises(DataError, match=message):
        BayesianNetwork([], {"smoke": ["yes", "no"]}, {"smoke": [0.5, 0.5]}).marginals(evidence)
