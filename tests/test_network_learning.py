from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest

from benchmarks.networks import random_network
from crfkit import DataError
from crfkit.networks import BayesianNetwork, MarkovNetwork
from crfkit.runtime.jit import interpreted

WEATHER = {"rain": ["no", "no", "yes", "yes", "no"], "wet": [0, 0, 1, 0, 1]}
RING = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")]


def with_gaps(net, count, share):
    return pd.DataFrame(net.sample(count)).mask(np.random.default_rng(1).random((count, len(net.variables))) < share)


def ring():
    return MarkovNetwork(RING, dict.fromkeys("abcd", 2), np.exp(np.random.default_rng(0).normal(0, 0.7, (4, 2, 2))))


@pytest.mark.parametrize(
    ("prior", "rows"),
    [
        (0, [[2 / 3, 1 / 3], [0.5, 0.5]]),
        (1, [[0.6, 0.4], [0.5, 0.5]]),
        ({"wet": [[0, 1], [2, 0]]}, [[0.5, 0.5], [0.75, 0.25]]),
    ],
)
def test_counting_with_a_prior(prior, rows):
    net = BayesianNetwork([("rain", "wet")]).fit(WEATHER, prior=prior)
    assert net.states == {"rain": ("no", "yes"), "wet": (0, 1)}
    np.testing.assert_allclose(net.table("wet").values, rows)
    assert (net.n_iter_, net.stop_reason_) == (0, "counted: the cases are complete")


def test_parents_that_never_occur_get_a_uniform_row():
    net = BayesianNetwork([("rain", "wet")], {"rain": ["no", "yes", "hail"]}).fit(WEATHER, prior=0)
    assert net.table("wet")["hail", 1] == 0.5


@pytest.mark.parametrize(
    "text",
    [
        "rain,wet\nno,0\nno,\nyes,1\n,0\nno,1\n",
        '\ufeffWeather log\r\n\r\nday;"Wet"; rain ;\r\n1;0;no;\r\n2;NA;"no";\r\n\r\n3;1.0; yes ;\r\n4;0;?;\r\n5;1;no;',
        "rain\twet\nno\t0\nno\tnan\nyes\t1\n\t0\nno\t1\n\n",
    ],
)
def test_every_form_of_cases_gives_the_same_tables(tmp_path, text):
    columns = {"rain": ["no", "no", "yes", None, "no"], "wet": [0, None, 1, 0, 1]}
    (tmp_path / "cases.csv").write_bytes(text.encode())
    frame = pd.DataFrame(columns)
    forms = (
        tmp_path / "cases.csv",
        frame,
        frame.convert_dtypes(),
        frame.astype("category"),
        iter(frame.to_dict("records")),
    )
    expected = BayesianNetwork([("rain", "wet")]).fit(columns).table("wet").values
    for form in forms:
        np.testing.assert_allclose(BayesianNetwork([("rain", "wet")]).fit(form).table("wet").values, expected)


def test_an_em_step_equals_enumeration():
    net = random_network(5, 4, seed=3)
    frame, joint = with_gaps(net, 40, 0.4).dropna(how="all"), net.joint(net.variables).values
    counts = np.zeros_like(joint)
    for row in frame.to_numpy():
        allowed = tuple(slice(None) if np.isnan(state) else int(state) for state in row)
        counts[allowed] += joint[allowed] / joint[allowed].sum()
    net.fit(frame, prior=0.5, max_iter=1, warm_start=True)
    assert net.stop_reason_ == "reached the limit of 1 iterations (max_iter)"
    for name in net.variables:
        expected = np.einsum(counts, range(5), [int(each[1:]) for each in net.table(name).variables]) + 0.5
        np.testing.assert_allclose(net.table(name).values, expected / expected.sum(-1, keepdims=True))


def test_em_never_loses_likelihood_and_beats_the_truth():
    truth = random_network(6, 4, seed=2)
    net = BayesianNetwork(truth.graph, truth.states).fit(frame := with_gaps(truth, 1000, 0.3), prior=0)
    assert net.stop_reason_.startswith("converged")
    assert all(later["loss"] <= earlier["loss"] + 1e-9 for earlier, later in pairwise(net.history_))
    assert net.loss_ == pytest.approx(-net.case_log_probabilities(frame).sum())
    assert net.loss_ < -truth.case_log_probabilities(frame).sum()


@pytest.mark.parametrize("kind", [BayesianNetwork, MarkovNetwork])
def test_a_hidden_class_is_recovered(kind):
    edges = [("class", sign) for sign in "abcd"]
    tables = {"class": [0.3, 0.7]} | {sign: [[0.9, 0.1], [0.15, 0.85]] for sign in "abcd"}
    cases = BayesianNetwork(edges, dict.fromkeys(tables, 2), tables).sample(5000)
    net = kind(edges, {"class": 2}).fit({sign: cases[sign] for sign in "abcd"})
    assert sorted(net.marginals()["class"].values()) == pytest.approx([0.3, 0.7], abs=0.03)


def test_maximum_likelihood_matches_the_counts_of_each_factor():
    net = MarkovNetwork(RING).fit(frame := pd.DataFrame(ring().sample(500)), c2=0)
    assert net.stop_reason_.startswith("converged") and net.history_[-1]["loss"] == pytest.approx(net.loss_)
    for a, b in RING:
        np.testing.assert_allclose(net.joint([a, b]).values, pd.crosstab(frame[a], frame[b]) / 500, atol=1e-5)
    assert net.loss_ == pytest.approx(-net.case_log_probabilities(frame).sum())


def test_pseudo_likelihood_has_besags_loss_and_finds_the_distribution():
    cases = (truth := ring()).sample(20_000)
    with interpreted():
        net = MarkovNetwork(RING).fit(cases, method="pseudo_likelihood", c2=0)
    joint, counts = net.joint(list("abcd")).values, pd.DataFrame(cases).value_counts()
    conditionals = sum(np.log(joint / joint.sum(axis, keepdims=True)) for axis in range(4))
    assert net.loss_ == pytest.approx(-sum(counts[each] * conditionals[each] for each in product((0, 1), repeat=4)))
    np.testing.assert_allclose(joint, truth.joint(list("abcd")).values, atol=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rain,wet\nno,0\n\nyse,1\n", "cases.csv, line 4: rain has no state 'yse'; did you mean 'yes'"),
        ("rain,wet,day\nno,0,1\nno,0\n", "line 3: 2 fields, but the header has 3"),
        ("rain,wet\n", "no cases"),
        ("no,0\nyes,1\n", "no column of .* is one of the variables rain, wet"),
        ("rain\nno\n", "no value of wet; if it is hidden, give its states"),
        ("rain,wet,wet\nno,0,0\n", "two columns for wet"),
    ],
)
def test_bad_cases_are_located(tmp_path, text, message):
    (tmp_path / "cases.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        BayesianNetwork([("rain", "wet")], {"rain": ["no", "yes"]}).fit(tmp_path / "cases.csv")


def test_gaps_and_slips_do_not_pass_silently():
    with pytest.raises(DataError, match="row 1 lacks b"):
        MarkovNetwork([("a", "b")]).fit({"a": [0, 1], "b": [0, None]}, method="pseudo_likelihood")
    with pytest.warns(UserWarning, match="'rainn' is ignored; did you mean 'rain'"):
        BayesianNetwork([("rain", "wet")]).fit(WEATHER).case_marginals({"rainn": ["no"], "wet": [1]})
