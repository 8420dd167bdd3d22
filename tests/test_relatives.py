"""Naive Bayes, MaxEnt, the HMM and the MEMM: against enumeration, scikit-learn and hmmlearn."""

import json
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from cases import CASES, Case, check_gradient
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from oracle import Enumeration
from samples import column_text, entities, noisy_dicts
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB

from crfkit import HMM, MEMM, DataError, MaxEnt, NaiveBayes, Template, load
from crfkit.training.criteria import Local
from examples.label_bias import error_rates


def blobs(n_labels=3, n=300, seed=0):
    random = np.random.default_rng(seed)
    y = random.choice(n_labels, n, p=np.arange(1, n_labels + 1) / sum(range(n_labels + 1)))
    return random.normal(size=(n, 4)) * (1 + y[:, None] / 2) + y[:, None] * [1, -1, 0.5, 0] + [0, 0, 0, 50], y


def cut(rows):
    return [rows[at : at + 10] for at in range(0, rows.shape[0], 10)]


def table_of(marginals):
    return np.array([list(row.values()) for each in marginals for row in each])


def categories(X):
    return np.digitize(X[:, :3], [-1, 0, 1])


@pytest.mark.parametrize(
    ("convert", "ours", "peer"),
    [
        (lambda X: X, lambda rows: rows, GaussianNB(var_smoothing=0)),
        (
            lambda X: X,
            lambda rows: [dict(zip("abcd", row, strict=True)) for row in rows.tolist()],
            GaussianNB(var_smoothing=0),
        ),
        (categories, lambda rows: rows, CategoricalNB(alpha=0.5)),
        (
            categories,
            lambda rows: [dict(zip("abc", map(str, row), strict=True)) for row in rows],
            CategoricalNB(alpha=0.5),
        ),
        (lambda X: 1.0 * (X[:, :3] > 0), sparse.csr_array, BernoulliNB(alpha=0.5)),
    ],
)
def test_naive_bayes_equals_scikit_learn(convert, ours, peer):
    (X, y), test = blobs(), convert(blobs(seed=1)[0])
    model = NaiveBayes(smoothing=0.5).fit(map(ours, cut(convert(X))), cut(y))
    expected, given = peer.fit(convert(X), y).predict_proba(test), list(map(ours, cut(test)))
    np.testing.assert_allclose(np.vstack(model.predict_proba(given)), expected, atol=1e-9)
    np.testing.assert_allclose(table_of(model.predict_marginals(given)), expected, atol=1e-9)


@pytest.mark.parametrize("n_labels", [2, 3])
def test_naive_bayes_is_a_logistic_regression(n_labels):
    X, y = blobs(n_labels)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=categories(X)[:, 0])
    model = NaiveBayes(shared_variance=True).fit([frame], [y])
    linear = model.to_logistic_regression()
    assert linear.columns_ == [*"abcd", *(f"kind:{k}" for k in range(4))]
    np.testing.assert_allclose(
        linear.predict_proba(np.hstack([X, np.eye(4)[frame.kind]])), model.predict_proba([frame])[0], atol=1e-9
    )
    with pytest.raises(ValueError, match="shared_variance=True"):
        NaiveBayes().fit([X], [y]).to_logistic_regression()


def test_maxent_equals_logistic_regression():
    X, y = blobs()
    X = np.column_stack([X[:, :3], np.ones(len(X))])
    ours, peer = (
        MaxEnt(c2=0.25, tol=1e-12).fit(cut(X), cut(y)),
        LogisticRegression(C=2, fit_intercept=False, tol=1e-10).fit(X, y),
    )
    np.testing.assert_allclose(table_of(ours.predict_marginals([X])), peer.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("name", ["chain", "chain-edges", "chain-iob2"])
@pytest.mark.parametrize("scale", [1, 200])
def test_a_memm_normalises_each_state(name, scale):
    case = replace(CASES[name], estimator=MEMM(edge_features=CASES[name].estimator.edge_features))
    model = case.random_model(scale)
    for items in case.data(seed=1)[0][:5]:
        truth = Enumeration(model, items)
        assert model.predict([items]) == [truth.best] == [model.predict_nbest([items], 1)[0][0][0]]
        assert model.log_partition([items]) == pytest.approx([0], abs=1e-9) == [truth.log_z]
        np.testing.assert_allclose(table_of(model.predict_marginals([items])), table_of([truth.marginals]), atol=1e-9)
        assert model.stream(9).extend(items) == [] and model.entropy([items])[0] >= 0


def test_a_memm_trains_on_its_own_likelihood():
    case = Case(MEMM(edge_features=["odd"]))
    problem, fitted = case.problem(np.float64), case.fit(tol=1e-9)
    check_gradient(problem, Local(), np.random.default_rng(0).normal(size=len(problem.slots)))
    assert fitted.loss_ == pytest.approx(
        0.05 * (fitted.model_.weights**2).sum() - sum(fitted.log_probability(*case.data()))
    )
    with pytest.raises(ValueError, match=r"this model takes lbfgs, sgd$"):
        case.fit(trainer="perceptron")


def test_the_memm_suffers_from_label_bias_and_the_crf_does_not():
    rates = error_rates()
    assert rates["MEMM"] > 0.3 > 0.08 > rates["CRF"]


def twins(kind, n=3, **options):
    """Ours and hmmlearn's, with the same parameters."""
    random = np.random.default_rng(0)
    start, transitions = random.dirichlet(np.ones(n)), random.dirichlet(np.ones(n), n)
    if kind == "categorical":
        peer, own = CategoricalHMM(n, init_params="", tol=-1, **options), {"emissions": random.dirichlet(np.ones(5), n)}
        peer.emissionprob_ = own["emissions"]
    else:
        peer = GaussianHMM(n, init_params="", tol=-1, covars_prior=0, **options)
        own = {"means": random.normal(100, 3, (n, 2)), "variances": random.uniform(1, 4, (n, 2))}
        peer.means_, peer.covars_ = own.values()
    peer.startprob_, peer.transmat_ = start, transitions
    return HMM.from_parameters(start, transitions, **own, smoothing=0, tol=0), peer


@pytest.mark.parametrize("kind", ["categorical", "gaussian"])
def test_the_hmm_equals_hmmlearn(kind):
    ours, peer = twins(kind, n_iter=5)
    X = [each[: 20 + 10 * k] for k, each in enumerate(ours.generate(200, 12, random_state=0)[0])]
    joined = np.vstack(X), list(map(len, X))
    for _ in range(2):
        assert ours.score(X) == pytest.approx(peer.score(*joined), rel=1e-10)
        assert np.concatenate(ours.predict(X)).tolist() == peer.predict(*joined).tolist()
        np.testing.assert_allclose(np.vstack(ours.predict_proba(X)), peer.predict_proba(*joined), atol=1e-8)
        ours.set_params(max_iter=5).fit(X), peer.fit(*joined)
        np.testing.assert_allclose(ours.transitions_, peer.transmat_, atol=1e-8)
        np.testing.assert_allclose(
            *((ours.means_, peer.means_) if kind == "gaussian" else (ours.emissions_["0"], peer.emissionprob_)),
            atol=1e-8,
        )


def test_a_missing_observation_is_summed_out():
    ours = twins("categorical")[0]
    filled = np.exp(ours.log_likelihood([[0, k, 3] for k in range(5)])).sum()
    assert ours.log_likelihood([[0, None, 3], np.array([0, np.nan, 3]), [0, 9, 3]]) == pytest.approx(
        [np.log(filled)] * 3
    )
    assert ours.log_likelihood([[None, None]]) == pytest.approx([0])
    both, grid = twins("gaussian")[0], np.linspace(70, 130, 601)
    integral = np.trapezoid(np.exp(both.log_likelihood([np.array([[101.0, value]]) for value in grid])), grid)
    assert both.log_likelihood([np.array([[101, np.nan]])]) == pytest.approx([np.log(integral)])


def test_generated_sequences_follow_the_model():
    for kind in ("categorical", "gaussian"):
        source = twins(kind)[0]
        counted = HMM(smoothing=0).fit(*source.generate(20, 3000, random_state=0))
        for name in ("start_", "transitions_", "means_", "variances_"):
            np.testing.assert_allclose(getattr(counted, name), getattr(source, name), atol=0.03, rtol=0.05)
        assert all(np.abs(table - source.emissions_[name]).max() < 0.02 for name, table in counted.emissions_.items())


@pytest.mark.parametrize("known", [0, 0.05])
def test_baum_welch_finds_the_states_from_few_labels_or_none(known):
    source = HMM.from_parameters([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], means=[0, 1.5], variances=[1, 0.5])
    (X, y), random = source.generate(100, 40, random_state=0), np.random.default_rng(0)
    X = [np.where(random.random(each.shape) < 0.1, np.nan, each) for each in X]
    hmm = HMM(n_states=2).fit(X, [[label if random.random() < known else None for label in each] for each in y])
    assert (np.diff([record["loss"] for record in hmm.history_]) < 1e-9).all() and hmm.stop_reason_.startswith(
        "converged"
    )
    assert hmm.score(X) > source.score(X)
    assert max(hmm.score(X, y), (1 - hmm.score(X, y)) * (not known)) > 0.88


def test_baum_welch_separates_categories():
    source = HMM.from_parameters([1, 0], [[0.9, 0.1], [0.1, 0.9]], emissions=[[0.6, 0.3, 0.1, 0], [0, 0.1, 0.3, 0.6]])
    X = source.generate(100, 20, random_state=0)[0]
    assert HMM(n_states=2, n_init=3).fit(X).score(X) > source.score(X)


@pytest.mark.parametrize(
    "X", [[np.ones((5, 2))], [[1.0]], [[0, 0, 0]], [["a"], ["a", "b"]], [np.array([[1, np.nan], [2, np.nan]])]]
)
@pytest.mark.parametrize("smoothing", [0, 0.01])
def test_a_fitted_model_is_valid_whatever_the_data(X, smoothing):
    hmm = HMM(n_states=4, smoothing=smoothing).fit(X)
    for table in (hmm.start_[None], hmm.transitions_, *hmm.emissions_.values()):
        np.testing.assert_allclose(table.sum(axis=1), 1)
    assert np.isfinite(hmm.score(X)) and np.isfinite(hmm.means_).all() and (hmm.variances_ > 0).all()


def test_unknown_words_go_by_their_look():
    stems = ["".join(letters) for letters in product("bdfg", "aeiou", "kmp")]
    X = [[[stem.title(), stem + "ing", stem + "ly"][(k + t) % 3] for t in range(3)] for k, stem in enumerate(stems)]
    hmm = NaiveBayes().fit(X, [[["name", "verb", "adverb"][(k + t) % 3] for t in range(3)] for k in range(len(X))])
    assert hmm.predict([["slowly", "Zanzibar", "running"]]) == [["adverb", "name", "verb"]]


@pytest.mark.parametrize("estimator", [HMM(), NaiveBayes(), MEMM(), MaxEnt()])
@pytest.mark.parametrize("form", ["tokens", "template", "dicts"])
def test_every_relative_takes_every_input_and_is_saved(estimator, form, tmp_path):
    train, test = (noisy_dicts(n=200, seed=seed) if form == "dicts" else entities(100, seed) for seed in (0, 1))
    if form == "dicts":
        train, test = (
            ([[{key: item[key] for key in ("hint", "size", "odd")} for item in items] for items in X], y)
            for X, y in (train, test)
        )
    estimator.set_params(template=Template("U0:%x[0,0]\nU1:%x[-1,1]\nB") if form == "template" else None).fit(*train)
    assert estimator.score(*test) > 0.8
    estimator.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator)).model_):
        assert (copy.kind, copy.predict(test[0])) == (estimator.model_.kind, estimator.predict(test[0]))
        assert copy.predict_marginals(test[0]) == estimator.predict_marginals(test[0])
    if isinstance(estimator, HMM | NaiveBayes):
        crf = estimator.to_chain_crf()
        assert crf.predict(test[0]) == estimator.predict(test[0])
        assert crf.log_partition(test[0]) == pytest.approx(estimator.log_likelihood(test[0]))
        X, y = estimator.generate(4, 3, random_state=0)
        assert form == "template" or np.isfinite(estimator.log_probability(X, y)).all()


def test_the_weights_of_the_converted_crf_are_log_probabilities():
    hmm = twins("categorical")[0]
    crf = hmm.to_chain_crf().model_
    assert crf.kind == "chain"
    assert crf.state_features_["0:4", 1] == pytest.approx(np.log(hmm.emissions_["0"][1, 4]))
    assert crf.transition_features_[0, 2] == pytest.approx(np.log(hmm.transitions_[0, 2]))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: HMM().fit([[1, 2]]), "n_states"),
        (lambda: HMM(n_states=3).fit([[1, 2]], [["a", "b"]]), "2 labels, and the model has 3 states"),
        (lambda: HMM(n_states=2).fit([[1.5, np.inf]]), "sequence 0, position 1"),
        (lambda: HMM.from_parameters([1, 0], [[1, 0], [0.5, 0.6]], emissions=[[1], [1]]), "row 1 of transitions"),
        (lambda: HMM.from_parameters([1], [[1]], means=[0], variances=[0]), "above 0"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(DataError, match=message):
        attempt()


def test_the_relatives_on_the_command_line(crfkit, tmp_path):
    (tmp_path / "train").write_text(column_text(*entities(100)), "utf-8")
    rows = json.loads(crfkit("compare", "train", "--model", "naive-bayes,hmm,maxent,memm", "--json").stdout)
    assert [row["f1"] > 0.9 for row in rows] == [True] * 4
    X, y = HMM.from_parameters([1, 0], [[0.9, 0.1], [0.1, 0.9]], means=[0, 9], variances=[1, 1]).generate(
        300, random_state=0
    )
    pd.DataFrame({"level": X[0].ravel()}).to_csv(tmp_path / "levels.csv", index=False)
    crfkit("train", "levels.csv", "--model", "hmm", "-p", "n_states=2", "-o", "hmm")
    found = [line.split()[-1] for line in crfkit("tag", "hmm", "levels.csv").stdout.strip().split("\n")[1:]]
    assert len(set(zip(found, y[0], strict=True))) == 2
    means = json.loads(crfkit("inspect", "hmm", "--json").stdout)["means"]
    assert sorted(round(each["value"]) for each in means) == [0, 9]


def test_keys_with_colons_are_variables_of_their_own():
    items = [{"-1:word": "a:b", "-1:tag": "N", "-1:title": True}, {"-1:word": "c", "-1:tag": "V", "-1:title": False}]
    assert list(NaiveBayes().fit([items], [[0, 1]]).categories_) == ["-1:word", "-1:tag", "-1:title"]


def test_the_dishonest_casino_is_found_from_any_seed():
    casino = HMM.from_parameters([0.5, 0.5], [[0.95, 0.05], [0.05, 0.95]], emissions=[[1 / 6] * 6, [0.1] * 5 + [0.5]])
    X = casino.generate(300, 10, 0)[0]
    assert all(HMM(n_states=2, random_state=seed).fit(X).score(X) > casino.score(X) for seed in range(10))


def test_states_may_outnumber_partial_labels_and_a_warm_start_recounts():
    X, y = [[0.0, 0.1, 5.0, 5.1, 0.2]] * 4, [["rest", None, None, None, None]] * 4
    hmm = HMM(n_states=2, warm_start=True).fit(X, y)
    assert hmm.predict(X[:1]) == [["rest", "rest", "state 0", "state 0", "rest"]]
    assert hmm.fit([["a", "b"]], [["A", "B"]]).categories_ == {"word": ["a", "b"]}


def test_a_model_takes_what_it_generates():
    frame = pd.DataFrame({"size": [1.0, 2, 4, 3], "kind": list("ppqq")})
    for X in (frame, sparse.csr_array(np.eye(4))):
        model = NaiveBayes().fit([X], [[0, 0, 1, 1]])
        assert np.isfinite(model.log_likelihood(model.generate(5, 2, random_state=0)[0])).all()


@pytest.mark.parametrize("estimator", [NaiveBayes(), MaxEnt(), HMM(), MEMM()])
def test_the_factor_graph_has_the_model_s_marginals_and_independences(estimator):
    X, y = noisy_dicts()
    items = max(X, key=len)
    network = estimator.fit(X, y).factor_graph(items)
    assert network.marginals()["y1"] == pytest.approx(estimator.predict_marginals([items])[0][1])
    assert network.is_independent("y0", "y1") == isinstance(estimator, NaiveBayes | MaxEnt)
