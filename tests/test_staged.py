"""Boosting, pools, induction and feature functions."""

import pickle
import random
from itertools import product

import numpy as np
import pandas as pd
import pytest
from samples import entities, noisy_dicts
from scipy.optimize import minimize
from scipy.special import logsumexp

from crfkit import BoostedCRF, ChainCRF, DataError, InducedCRF, LogOpinionPool, ModelFileError, Template, load
from crfkit.formats.model_file import read_model_file, write_model_file


def interacting(seed, n=150):
    """The label is whether a colour and a shape agree, and none of the three tells anything alone."""
    rng = random.Random(seed)
    X = [[{key: rng.choice("01") for key in ("colour", "shape", "noise")} for _ in range(5)] for _ in range(n)]
    return X, [["same" if item["colour"] == item["shape"] else "other" for item in items] for items in X]


def mixed_frames(seed, n=80):
    random, X, y = np.random.default_rng(seed), [], []
    for _ in range(n):
        size, kind, is_lost = random.normal(size=10), random.choice(["p", "q"], 10), random.random(10) < 0.2
        X.append(pd.DataFrame({"size": np.where(is_lost, np.nan, 1e4 * size), "kind": kind}))
        y.append(np.where(is_lost, 2, (size > 0) ^ (kind == "p")))
    return X, y


def check_copies(fitted, X, tmp_path):
    fitted.save(tmp_path / "model")
    for copy in (load(tmp_path / "model", function=fitted.model_.function), pickle.loads(pickle.dumps(fitted))):
        assert copy.predict_marginals(X) == fitted.predict_marginals(X)
        assert copy.predict(X[:1]) == fitted.predict(X)[:1]


@pytest.mark.parametrize(
    "estimator",
    [BoostedCRF(n_trees=20), BoostedCRF(n_trees=20, linear=False, early_stopping=False), InducedCRF(n_rounds=2)],
)
def test_interactions_are_found(estimator, tmp_path):
    test = interacting(1)
    assert ChainCRF().fit(*interacting(0)).score(*test) < 0.6
    assert estimator.fit(*interacting(0)).score(*test) == 1
    assert estimator.loss_ < estimator.history_[0]["loss"] or isinstance(estimator, InducedCRF)
    check_copies(estimator, test[0], tmp_path)


@pytest.mark.parametrize("as_dicts", [False, True])
def test_boosting_takes_numeric_categorical_and_missing_values(as_dicts, tmp_path):
    (X, y), (X_test, y_test) = (
        ([each.to_dict("records") for each in X] if as_dicts else X, y) for X, y in map(mixed_frames, (0, 1))
    )
    crf = BoostedCRF(n_trees=25).fit(X, y)
    assert crf.score(X_test, y_test) > 0.96
    assert crf.loss_ == pytest.approx(-sum(crf.log_probability(X, y)), rel=1e-3)
    check_copies(crf, X_test[:3], tmp_path)


def test_boosting_stops_before_it_overfits():
    train, dev = noisy_dicts(n=200), noisy_dicts(n=100, seed=1)
    assert BoostedCRF(c2=3).fit(*train).stop_reason_.startswith("stopped early")
    crf = BoostedCRF(linear=False, patience=4).fit(*train, X_dev=dev[0], y_dev=dev[1])
    assert crf.score(*dev) == pytest.approx(max(record["dev_score"] for record in crf.history_))


def test_induced_features_can_be_read():
    crf = InducedCRF(n_rounds=1, per_round=8).fit(*interacting(0))
    assert {frozenset(name.split(" & ")) for name in crf.induced_features_} == {
        frozenset([f"colour:{a}", f"shape:{b}"]) for a, b in product("01", repeat=2)
    }
    words = InducedCRF(n_rounds=2).fit(*entities(100))
    assert words.score(*entities(seed=1)) > 0.95
    assert not any("/" in name for name in words.induced_features_)


@pytest.mark.parametrize(
    ("estimator", "array"), [(BoostedCRF(n_trees=2), "derived0_nodes"), (InducedCRF(n_rounds=1), "derived0_pairs")]
)
def test_damaged_derivations_are_refused(estimator, array, tmp_path):
    estimator.fit(*interacting(0)).save(path := tmp_path / "model")
    parts = read_model_file(path)
    write_model_file(path, parts._replace(arrays=parts.arrays | {array: parts.arrays[array] + 10_000}))
    with pytest.raises(ModelFileError, match="malformed"):
        load(path)


def test_a_pool_is_the_best_geometric_mean_of_its_experts(tmp_path):
    (X, y), (X_dev, y_dev) = entities(30), entities(60, seed=1)
    rules = ("U0:%x[0,0]\nB", "U0:%x[0,1]\nU1:%x[-1,0]\nB", "U0:%x[1,0]")
    experts = [ChainCRF(Template(rules[0])).fit(X, y).model_, *(ChainCRF(Template(each)) for each in rules[1:])]
    pool = LogOpinionPool(experts=experts).fit(X, y, X_dev=X_dev, y_dev=y_dev)
    tokens = next(each for each in X_dev if len(each) == 3)
    labellings = list(map(list, product(pool.classes_, repeat=3)))
    given = np.array([each.log_probability([tokens] * len(labellings), labellings) for each in pool.experts_])
    mean = np.where(np.isinf(given).any(axis=0), -np.inf, pool.expert_weights_ @ np.where(np.isinf(given), 0, given))
    np.testing.assert_allclose(
        pool.log_probability([tokens] * len(labellings), labellings), mean - logsumexp(mean), atol=1e-5
    )
    assert pool.expert_weights_.min() >= 0 and pool.expert_weights_.sum() == pytest.approx(1)
    assert pool.loss_ == pytest.approx(-sum(pool.log_probability(X_dev, y_dev)))
    assert pool.loss_ < min(-sum(each.log_probability(X_dev, y_dev)) for each in pool.experts_)
    check_copies(pool, X_dev, tmp_path)


@pytest.mark.parametrize("split", ["features", "labels"])
def test_a_pool_makes_its_own_experts(split):
    pool, test = LogOpinionPool(split=split, n_experts=2).fit(*noisy_dicts(n=200)), noisy_dicts(n=200, seed=1)
    whole, *parts = (each.state_features_ for each in pool.experts_)
    assert parts[0].keys() | parts[1].keys() == whole.keys()
    assert split == "features" or not {label for _, label in parts[0]} & {label for _, label in parts[1]}
    assert sum(pool.log_probability(*test)) > sum(pool.experts_[0].log_probability(*test))
    for key, weight in pool.model_.state_features_.items():
        assert weight == pytest.approx(pool.expert_weights_ @ [each.get(key, 0) for each in (whole, *parts)], abs=1e-5)


def repeats(previous, label, x, t):
    return previous == label and x[t] == x[t - 1]


def matches(previous, label, x, t):
    return 0.5 * (label == x[t].lower())


def opens_with_b(previous, label, x, t):
    return previous is None and label == "b"


FUNCTIONS = [repeats, matches, opens_with_b]


def letters(seed):
    rng = random.Random(seed)
    y = [rng.choices("abc", k=rng.randint(1, 4)) for _ in range(25)]
    return [[label.upper() if rng.random() < 0.7 else rng.choice("ABC") for label in labels] for labels in y], y


def test_feature_functions_have_one_weight_each(tmp_path):
    X, y = letters(0)

    def counts(x, labels):
        return [sum(f(labels[t - 1] if t else None, labels[t], x, t) for t in range(len(x))) for f in FUNCTIONS]

    tables = [
        (np.array([counts(x, each) for each in product("abc", repeat=len(x))]), counts(x, labels))
        for x, labels in zip(X, y, strict=True)
    ]
    best = minimize(lambda w: 0.3 * w @ w + sum(logsumexp(table @ w) - w @ gold for table, gold in tables), np.zeros(3))
    options = {"feature_functions": FUNCTIONS, "c2": 0.3, "tol": 1e-10, "boundary_weights": False}
    crf = ChainCRF(Template("U:%x[0,0]"), min_freq=1000, **options).fit(X, y)
    assert crf.function_weights_ == pytest.approx(
        dict(zip(["0 repeats", "1 matches", "2 opens_with_b"], best.x, strict=True)), abs=1e-4
    )
    assert crf.loss_ == pytest.approx(best.fun) == 0.3 * best.x @ best.x - sum(crf.log_probability(X, y))
    check_copies(crf, X, tmp_path)
    with pytest.raises(DataError, match="function="):
        load(tmp_path / "model").predict(X)
    with pytest.raises(ValueError, match="those given are"):
        load(tmp_path / "model", function=FUNCTIONS[:2])


@pytest.mark.parametrize(
    "options", [{"trainer": "perceptron"}, {"trainer": "iis"}, {"trainer": "max_margin", "c2": 1}, {"order": 2}]
)
def test_feature_functions_are_called_once_and_suit_every_trainer(options):
    (X, y), calls = letters(0), []
    crf = ChainCRF(
        feature_functions={"match": lambda *given: calls.append(0) or matches(*given)}, max_iter=50, **options
    ).fit(X, y)
    assert len(calls) == sum(9 * len(x) - 6 for x in X)
    assert crf.function_weights_["match"] > 0.5
    assert set(crf.model_.state_features_.values()) == {crf.function_weights_["match"]}


def test_a_bad_feature_function_is_named():
    with pytest.raises(DataError, match="sequence 0, position 0: the feature function 'f' returned None"):
        ChainCRF(feature_functions={"f": lambda *given: None}).fit(*letters(0))
