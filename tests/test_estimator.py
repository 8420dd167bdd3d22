import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from oracle import chain_score
from samples import entities, noisy_dicts
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from crfkit import ChainCRF, Template, evaluate
from crfkit.training import LBFGS


def test_parameters_survive_clone_repr_and_pickle():
    crf = ChainCRF(Template("U:%x[0,0]\nB"), trainer=LBFGS(memory=7), c2=2.0)
    assert clone(crf).get_params() == pickle.loads(pickle.dumps(crf)).get_params() == crf.get_params()
    assert repr(ChainCRF(c2=2.0)) == "ChainCRF(c2=2.0)"


def test_grid_search_over_a_pipeline():
    X, y = entities()
    to_dicts = FunctionTransformer(lambda X: [[{"word": word} for word, _ in tokens] for tokens in X])
    search = GridSearchCV(make_pipeline(to_dicts, ChainCRF()), {"chaincrf__c1": [1e4, 0.01]}, cv=2).fit(X, y)
    assert search.best_params_ == {"chaincrf__c1": 0.01}
    assert search.predict(X) == y


def test_queries_need_a_fit(tmp_path):
    for query in (lambda crf: crf.predict([["a"]]), lambda crf: crf.save(tmp_path / "model")):
        with pytest.raises(NotFittedError):
            query(ChainCRF())


@pytest.mark.parametrize(
    "parameters",
    [
        {"c2": "much"},
        {"c1": -1},
        {"c2": np.nan},
        {"max_iter": 0},
        {"trainer": "adam"},
        {"n_jobs": 0},
        {"min_freq": 0.5},
        {"span_constraints": "no"},
        {"template": "U:%x[0,0]"},
        {"edge_features": ["missing"]},
    ],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises((ValueError, TypeError), match=next(iter(parameters))):
        ChainCRF(**parameters).fit(*noisy_dicts())


def test_loss_is_the_documented_objective():
    X, y = noisy_dicts()
    crf = ChainCRF(c1=0.2, c2=0.3).fit(X, y)
    weights = crf.model_.weights.astype(float)
    penalty = 0.2 * np.abs(weights).sum() + 0.3 * weights @ weights
    assert crf.loss_ == pytest.approx(penalty - sum(crf.log_probability(X, y)), rel=1e-6)
    assert weights.all()
    assert len(weights) < len(ChainCRF().fit(X, y).model_.weights) * 0.8


def test_sample_weights_equal_repeats():
    X, y = noisy_dicts()
    counts = np.arange(len(X)) % 3
    repeats = np.repeat(np.arange(len(X)), counts)
    weighted = ChainCRF(tol=1e-12).fit(X, y, sample_weight=counts)
    repeated = ChainCRF(tol=1e-12).fit([X[k] for k in repeats], [y[k] for k in repeats])
    assert weighted.model_.state_features_ == pytest.approx(repeated.model_.state_features_, abs=1e-4)


def test_options_choose_the_weights():
    X, y = [[["often", "once"], ["often"], ["twice"]], [["twice"]]], [["a", "b", "b"], ["b"]]

    def weights(**options):
        model = ChainCRF(**options).fit(X, y).model_
        return set(model.state_features_), set(model.transition_features_)

    assert weights()[0] == {("often", "a"), ("often", "b"), ("once", "a"), ("twice", "b")}
    assert weights(min_freq=2)[0] == {("often", "a"), ("often", "b"), ("twice", "b")}
    assert len(weights(all_possible_states=True)[0]) == 6
    assert len(weights()[1]) == 8
    assert weights(all_possible_transitions=False, boundary_weights=False)[1] == {("a", "b"), ("b", "b")}


def test_a_feature_whose_values_sum_below_zero_is_kept():
    model = ChainCRF(min_freq=2).fit([[{"x": -1.0}], [{"x": -2.0}], [{"x": 1.0}]], [["low"], ["low"], ["high"]]).model_
    assert model.state_features_["x", "low"] < 0


def test_edge_features_learn_what_plain_transitions_cannot():
    flips = np.random.default_rng(0).integers(2, size=(60, 8))
    flips[:, 0] = 0
    y = (flips.cumsum(axis=1) % 2).tolist()
    dicts, arrays = [[{"flip": str(flip)} for flip in row] for row in flips], list(np.eye(2)[flips])
    words = [list(map(str, row)) for row in flips]
    assert ChainCRF().fit(dicts, y).score(dicts, y) < 0.8
    assert ChainCRF(edge_features=["flip"]).fit(dicts, y).predict(dicts) == y
    assert ChainCRF(edge_features=[0, 1]).fit(arrays, y).predict(arrays) == y
    assert ChainCRF(Template("B0:%x[0,0]")).fit(words, y).predict(words) == y


def test_early_stopping_keeps_the_best_weights():
    (X, y), (X_dev, y_dev) = noisy_dicts(n=80), noisy_dicts(n=80, seed=1)
    crf = ChainCRF(c2=1e-4, patience=10).fit(X, y, X_dev=X_dev, y_dev=y_dev)
    scores = [record["dev_score"] for record in crf.history_]
    assert "stopped early" in crf.stop_reason_
    assert evaluate(y_dev, crf.predict(X_dev)).accuracy == max(scores) > scores[-1]
    with pytest.raises(ValueError, match="both"):
        crf.fit(X, y, X_dev=X_dev)


def test_warm_start_resumes_with_new_labels_and_attributes():
    X, y = noisy_dicts("bcd")
    crf = ChainCRF(edge_features=["odd"], warm_start=True).fit(X, y)
    optimum = crf.loss_
    assert crf.set_params(max_iter=1).fit(X[::-1], y[::-1]).loss_ == pytest.approx(optimum, rel=1e-3)
    more = [[{"new": 1}], *X], [["a"], *y]
    assert crf.fit(*more).loss_ < 0.7 * clone(crf).fit(*more).loss_


def test_the_seed_orders_the_perceptron():
    first, second = (ChainCRF(trainer="perceptron", random_state=seed).fit(*noisy_dicts()) for seed in (1, 2))
    assert first.model_.state_features_ != second.model_.state_features_


def test_perceptron_returns_the_mean_of_its_weights():
    """The first visit predicts a, a, and corrects it. The second finds no mistake, nor would any later one."""
    crf = ChainCRF(trainer="perceptron", boundary_weights=False).fit([[["p"], ["q"]]], [["a", "b"]])
    assert crf.model_.state_features_ == {("q", "b"): 1}
    assert crf.model_.transition_features_ == {("a", "a"): -1, ("a", "b"): 1}
    # Here the second visit undoes the first.
    crf = ChainCRF(trainer="perceptron", max_iter=1, random_state=0, boundary_weights=False).fit(
        [[["p"]]] * 2, [["b"], ["a"]]
    )
    assert crf.model_.state_features_ == {("p", "a"): -0.5, ("p", "b"): 0.5}


def test_threads_give_the_same_bits_each_time():
    X, y = noisy_dicts(n=4000)
    first, second, alone = (ChainCRF(n_jobs=n_jobs).fit(X, y) for n_jobs in (3, 3, 1))
    np.testing.assert_array_equal(first.model_.weights, second.model_.weights)
    assert first.loss_ == pytest.approx(alone.loss_, rel=1e-4)
    assert first.predict_marginals(X) == replace(first.model_, n_jobs=1).predict_marginals(X)


def test_a_model_is_shared_by_threads():
    X, y = entities(300)
    model = ChainCRF().fit(X, y).model_
    expected = replace(model).predict_marginals(X)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda tokens: model.predict_marginals([tokens])[0], X)) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_model_works_after_fork(python):
    script = """
import os, crfkit
X, y = [["a", "b"]] * 9000, [["x", "y"]] * 9000
crf = crfkit.ChainCRF(n_jobs=2).fit(X, y)
assert crf.predict(X) == y
if os.fork() == 0:
    os._exit(crf.predict(X) != y or crf.fit(X, y).predict(X) != y)
print(os.wait()[1])
"""
    assert python("-c", script).stdout == "0\n"


@pytest.mark.parametrize("scale", [1e6, 1e90])
def test_columns_of_any_scale_train(scale):
    random = np.random.default_rng(0)
    y = random.integers(2, size=(30, 5))
    X = list(np.stack([(y - 0.5) * scale, random.normal(size=y.shape)], axis=2))
    crf = ChainCRF().fit(X, y)
    assert crf.predict(X) == y.tolist()
    assert all(sum(row.values()) == pytest.approx(1) for rows in crf.predict_marginals(X) for row in rows)


@pytest.mark.parametrize("size", [1.0, 1e6])
def test_a_million_tokens(size):
    """Without transitions the answer has a closed form."""
    model = ChainCRF(boundary_weights=False).fit([np.eye(2)], [[0, 1]]).model_
    model = replace(model, weights=np.array([1.0, 1.0, 0, 0, 0, 0]))
    x = np.random.default_rng(0).normal(0, size, (1_000_000, 2))
    best, log_z = x.argmax(axis=1), np.logaddexp(*x.T)
    assert model.predict([x]) == [best.tolist()]
    assert model.log_partition([x])[0] == pytest.approx(log_z.sum(), rel=1e-10)
    assert model.log_probability([x], [best])[0] == pytest.approx(-np.log1p(np.exp(-np.ptp(x, axis=1))).sum(), abs=1e-4)
    np.testing.assert_allclose([row[0] for row in model.predict_marginals([x])[0]], np.exp(x[:, 0] - log_z), atol=1e-8)


def test_a_state_that_underflows_can_still_win():
    """Staying in b falls 2,000 behind, seen from either end, and is best all the same."""
    model = ChainCRF(boundary_weights=False).fit([[{"a": 1}, {"b": 1}]], [["a", "b"]]).model_
    model = replace(model, weights=np.array([1.0, 1.0, 0, -1e5, -1e5, 0]))
    items = [{"a": 10}] * 200 + [{"b": 10}] * 401 + [{"a": 10}] * 200
    assert model.log_partition([items])[0] == pytest.approx(
        np.logaddexp(*(chain_score(model, items, label * 801) for label in "ab"))
    )
    assert [row["b"] for row in model.predict_marginals([items])[0]] == pytest.approx([1 / (1 + np.exp(-10))] * 801)


def test_degenerate_data_gives_a_model():
    assert ChainCRF().fit([["a", "b"]], [["x", "x"]]).predict([["c"]]) == [["x"]]
    assert ChainCRF(c1=1e9).fit(*entities()).model_.weights.size == 0
    assert ChainCRF(boundary_weights=False, all_possible_transitions=False).fit([[{}], [{}]], [[2], [1]]).predict(
        [[{}]]
    ) == [[1]]
