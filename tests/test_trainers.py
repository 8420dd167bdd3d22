"""What is particular to each trainer, and learning from partial, weighted or later data."""

import random
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from cases import CASES, SMALL, check_gradient, loss_and_gradient, named, small_cases
from oracle import Enumeration
from samples import entities, noisy_dicts
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from crfkit import ChainCRF, DataError, load
from crfkit.metrics.folds import make_folds
from crfkit.models.queries import marginals_and_log_partitions
from crfkit.training import MarginalLikelihood, Perceptron, VotedPerceptron, checkpoint
from crfkit.training.criteria import likelihood_criterion
from crfkit.training.registry import TRAINERS


def masked(y, labels, rate=0.4, seed=0):
    rng = random.Random(seed)

    def hide(label, choices):
        if isinstance(label, tuple):
            return hide(label[0], choices), hide(label[1], [0, 1])
        return label if rng.random() > rate else rng.choice([None, {label, rng.choice(choices)}])

    return [[hide(label, list(labels)) for label in each] for each in y]


def fits(label, given):
    if isinstance(label, tuple):
        return all(map(fits, label, given))
    return given is None or label in (given if isinstance(given, set) else [given])


def valid_data(case):
    """With stray spans respelt."""
    X = case.data()[0]
    return X, case.fit(c2=1e-3, max_iter=40).predict(X)


@named("chain", "order-2", "semi", "graph")
@pytest.mark.parametrize("trainer", ["gis", "iis"])
def test_iterative_scaling_falls_monotonically_to_the_optimum(case, trainer):
    case = replace(case, signed=False, n=8)
    fitted = case.fit(trainer=trainer, c2=2, tol=1e-8)
    assert (np.diff([record["loss"] for record in fitted.history_]) < 0).all()
    assert fitted.loss_ == pytest.approx(case.fit(c2=2, tol=1e-10).loss_, rel=1e-6)


def test_iis_is_quicker_than_gis():
    gis, iis = (replace(CASES["chain"], signed=False).fit(trainer=name, max_iter=30).loss_ for name in ("gis", "iis"))
    assert iis < 0.97 * gis


@pytest.mark.parametrize(
    ("parameters", "partial", "message"),
    [
        ({"trainer": "gis"}, False, "gis takes no negative feature values; this model takes lbfgs"),
        ({"trainer": "max_margin", "c2": 0}, False, "needs c2 > 0"),
        ({"trainer": "max_margin"}, True, "no partial labels; .* marginal_likelihood$"),
        ({"trainer": "pseudo_likelihood", "class_weight": "balanced"}, False, "no class weights"),
        ({"class_weight": {"z": 2}}, False, "names 'z'"),
    ],
)
def test_what_a_trainer_cannot_do_is_refused(parameters, partial, message):
    X, y = noisy_dicts()
    with pytest.raises(ValueError, match=message):
        ChainCRF(**parameters).fit(X, masked(y, "abc") if partial else y)


@pytest.mark.parametrize(("name", "scale"), [*product(SMALL, [0.5]), *product(SMALL[:3], [30, 300]), ("semi", 300)])
def test_marginal_likelihood_equals_its_definition_and_finite_differences(name, scale):
    case = CASES[name]
    for y in (None, masked(valid_data(case)[1], case.labels)):
        problem = case.problem(np.float64, y, class_weight={case.labels[0]: 2.5})
        weights, sets = np.random.default_rng(0).normal(0, scale, len(problem.slots)), problem.known_sets()
        loss = check_gradient(problem, MarginalLikelihood().criterion(problem), weights)
        if scale < 1:
            marginals = marginals_and_log_partitions(problem.structure, problem.padded(weights))[0]
            costs = problem.label_weights * np.repeat(
                problem.example_weights, np.diff(problem.structure.example_offsets)
            )
            assert loss == pytest.approx(-costs @ np.log((marginals * (sets.table[sets.rows] == 0)).sum(axis=1)))


@pytest.mark.parametrize("scale", [1, 8])
def test_marginal_likelihood_holds_in_single_precision_on_long_sequences(scale):
    case = replace(CASES["chain-edges"], max_length=3000, n=3)
    single, double = case.problem(np.float32), case.problem(np.float64)
    weights = np.random.default_rng(0).normal(0, scale, len(single.slots)).astype(np.float32)
    found, truth = (
        loss_and_gradient(each, weights, 1, MarginalLikelihood().criterion(each)) for each in (single, double)
    )
    assert found[0] == pytest.approx(truth[0], rel=1e-5)
    np.testing.assert_allclose(found[1], truth[1], atol=1e-4 * np.abs(truth[1]).max())


@named("chain", "chain-iob2", "order-2", "tree", "factorial")
def test_max_margin_closes_its_duality_gap_on_the_true_objective(case):
    case = replace(case, n=12)
    X, y = valid_data(case)
    fitted = clone(case.estimator).set_params(trainer="max_margin", c2=1, tol=1e-3, max_iter=5000).fit(X, y)
    assert fitted.stop_reason_.startswith("converged")
    assert fitted.history_[0]["duality_gap"] > 1e-3 * fitted.loss_ >= fitted.history_[-1]["duality_gap"]
    objective = float((fitted.model_.weights.astype(float) ** 2).sum())
    for example, labels in zip(X, y, strict=True):
        truth = Enumeration(fitted.model_, example)
        costs = (np.array(truth.labellings) != np.array(labels)).reshape(len(truth.scores), -1).sum(axis=1)
        objective += (costs + truth.scores).max() - truth.scores[truth.labellings.index(labels)]
    assert fitted.loss_ == pytest.approx(objective, rel=1e-4)
    assert max(record["loss"] - record["duality_gap"] for record in fitted.history_) <= objective * (1 + 1e-5)


def test_snapshots_vote_and_are_saved(tmp_path):
    case, X = replace(CASES["chain"], n=200), CASES["chain"].data(seed=1)[0]
    voted, averaged = (
        case.fit(trainer=each, max_iter=10).model_ for each in (VotedPerceptron(n_snapshots=5), Perceptron())
    )
    assert len(voted.voters) == 5
    assert np.abs(voted.voters.mean(axis=0) - voted.weights).max() < 1e-4
    assert all(voted.state_features_[key] == pytest.approx(weight) for key, weight in averaged.state_features_.items())
    voted = replace(voted, voters=np.random.default_rng(0).normal(size=voted.voters.shape))
    ballots = [replace(voted, weights=row, voters=None).predict(X) for row in voted.voters]
    voted.save(tmp_path / "model")
    for found, *rows in zip(load(tmp_path / "model").predict(X), *ballots, strict=True):
        assert all(
            votes.count(label) == max(map(votes.count, votes)) for label, *votes in zip(found, *rows, strict=True)
        )
    assert voted.predict(X[:1]) == voted.predict(X)[:1]


@pytest.mark.parametrize("kind", [Perceptron, VotedPerceptron])
def test_a_whole_pass_applies_the_mean_update(kind):
    X, y = [[["x"]], [["x"]], [["z"]], [["z"]]], [["b"], ["b"], ["a"], ["b"]]
    crf = ChainCRF(trainer=kind(whole_pass=True), max_iter=1, boundary_weights=False).fit(X, y)
    assert crf.model_.state_features_ == {("x", "b"): 0.5, ("z", "a"): -0.25, ("z", "b"): 0.25}
    assert CASES["tree"].fit(trainer=kind(whole_pass=True)).score(*CASES["tree"].data()) > 0.85


@named(*SMALL, "semi-cut-runs")
def test_partial_labels_are_summed_out(case):
    X, y = valid_data(case)
    y = masked(y, case.labels)
    fitted = clone(case.estimator).set_params(c2=1, tol=1e-7, max_iter=8).fit(X, y)
    loss = float((fitted.model_.weights**2).sum())
    for example, given in zip(X, y, strict=True):
        truth = Enumeration(fitted.model_, example)
        loss -= np.log(truth.probabilities @ [all(map(fits, labels, given)) for labels in truth.labellings])
    assert fitted.loss_ == pytest.approx(loss)
    problem = case.problem(np.float64, y, class_weight="balanced")
    for scale in (0.5, 100):
        check_gradient(
            problem, likelihood_criterion(problem), np.random.default_rng(0).normal(0, scale, len(problem.slots))
        )


@pytest.mark.parametrize("trainer", ["lbfgs", "sgd", "perceptron", "arow", "marginal_likelihood"])
def test_half_the_labels_are_enough(trainer):
    X, y = entities(150)
    fitted = ChainCRF(trainer=trainer).fit(X, masked(y, sorted({label for each in y for label in each}), 0.5))
    assert fitted.span_scheme_ == "IOB2"
    assert fitted.score(*entities(seed=1)) > 0.95


def test_a_candidate_that_is_never_certain_can_be_learned():
    X, y = [[["x"]], [["x"]], [["z"]], [["w"]]] * 5, [[{"a", "b"}], [{"b", "c"}], ["a"], ["c"]] * 5
    assert ChainCRF(boundary_weights=False).fit(X, y).predict([[["x"]]]) == [["b"]]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[None, None]], "every label is unknown"),
        ([["a", set()]], "position 1: the set of labels is empty"),
        ([["a", {"a", 1}]], "position 1: the label 1"),
    ],
)
def test_bad_partial_labels_are_refused(y, message):
    with pytest.raises(DataError, match=message):
        ChainCRF().fit([["x", "y"]], y)


def test_class_weights_give_the_weighted_log_loss_of_lone_tokens():
    X, y = noisy_dicts(max_length=1, n=60)
    weights = {"a": 4.0, "b": 0.5, "c": 1.0}
    by_class, by_example = (
        ChainCRF(class_weight=weights, tol=1e-9).fit(X, y),
        ChainCRF(tol=1e-9).fit(X, y, [weights[label] for (label,) in y]),
    )
    assert by_class.loss_ == pytest.approx(by_example.loss_)


@pytest.mark.parametrize("trainer", ["lbfgs", "sgd", "marginal_likelihood", "perceptron"])
def test_class_weights_raise_recall(trainer):
    random = np.random.default_rng(0)
    y = (random.random((200, 10)) < 0.1).astype(int)
    X = list(np.dstack([y + random.normal(size=y.shape), np.ones(y.shape)]))
    plain, balanced = (
        np.array(ChainCRF(trainer=trainer, c2=1, class_weight=each).fit(X, y).predict(X))[y == 1].mean()
        for each in (None, "balanced")
    )
    assert balanced > plain + 0.1


@named(*SMALL, "semi-cut-runs")
def test_partial_fit_keeps_the_old_weights_and_learns_new_labels(case):
    fitted, new = case.fit(), replace(case, labels=[*case.labels, "B-A" if "O" in case.labels else "A"])
    old, (X, y) = fitted.model_, new.data(seed=3)
    stiff = clone(case.estimator).set_params(c2=1e7, max_iter=1)
    stiff.model_ = old
    stiff.partial_fit(X, y)
    for table in old.TABLE_NAMES:
        before, after = old.weights_of(table), stiff.model_.weights_of(table)
        assert all(abs(after.get(key, 0) - before.get(key, 0)) < 1e-3 for key in before | after)
    fitted.partial_fit(X, y)
    assert sum(map(len, fitted.model_.label_columns)) > sum(map(len, old.label_columns))
    assert fitted.score(X, y) > 0.8
    assert fitted.score(*case.data()) > 0.6


@pytest.mark.parametrize("trainer", ["lbfgs", "iis", "sgd"])
def test_partial_fit_pulls_towards_the_old_weights(trainer):
    first, second = noisy_dicts(signed=False, n=6), noisy_dicts(seed=1, signed=False, n=12)
    crf = ChainCRF(c2=3, tol=1e-9).fit(*first)
    old = crf.model_
    new = crf.set_params(trainer=trainer, max_iter=1000).partial_fit(*second).model_
    prior = np.array([old.weights_of(name).get(key, 0) for name in new.TABLE_NAMES for key in new.weights_of(name)])

    def objective(weights):
        return 3 * ((weights - prior) ** 2).sum() - sum(replace(new, weights=weights).log_probability(*second))

    assert objective(new.weights) == pytest.approx(
        minimize(objective, new.weights, options={"maxiter": 3}).fun, rel=1e-4
    )


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_killed_run_resumes(trainer, tmp_path, monkeypatch):
    (X, y), path, write = noisy_dicts(n=200, signed=False), tmp_path / "state", checkpoint.Checkpoint.write
    crf = ChainCRF(trainer=trainer, max_iter=8, c2=1, checkpoint=path)

    def write_and_die(self, progress):
        write(self, progress)
        if len(progress.history) == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint.Checkpoint, "write", write_and_die)
        patch.setattr(checkpoint.Checkpoint, "is_due", lambda self: True)
        crf.fit(X, y)
    with pytest.raises(ValueError, match="other data or settings"):
        crf.fit(X[1:], y[1:])
    saved = checkpoint.read_model_file(path).header["history"]
    resumed, whole = crf.fit(X, y), clone(crf).fit(X, y)
    assert resumed.history_[:4] == saved
    assert resumed.n_iter_ == whole.n_iter_ and not path.exists()
    assert resumed.loss_ == pytest.approx(whole.loss_, rel=0.05 if "gradient_norm" in saved[0] else 1e-5)


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        ChainCRF(checkpoint=tmp_path / "notes").fit(*noisy_dicts())
    assert (tmp_path / "notes").read_text() == "mine"


@named("chain", "tree")
def test_tuning_equals_a_search_from_scratch(case):
    X, y = replace(case, n=90).data()
    crf = clone(case.estimator).set_params(tol=1e-7, n_jobs=2)
    trials = crf.tune(X, y, c1=[0, 0.5], c2=[0.1, 30], cv=3)
    assert len(trials) == 4 and all(a.score >= b.score for a, b in pairwise(trials))
    for trial in trials:
        scores = cross_val_score(clone(crf).set_params(c1=trial.c1, c2=trial.c2), X, y, cv=make_folds(90, (), 3, 0)[0])
        assert trial.scores == pytest.approx(scores)


@small_cases
def test_every_model_can_be_tuned(case):
    assert clone(case.estimator).tune(*case.data(), c1=[0, 100], c2=[0.1], cv=2)[0].c1 == 0


@pytest.mark.parametrize("trainer", ["perceptron", "voted_perceptron"])
def test_a_perceptron_does_not_swamp_the_weights_that_it_starts_from(trainer):
    crf, test = ChainCRF(c2=3).fit(*noisy_dicts(n=300)), noisy_dicts(n=300, seed=2)
    before = crf.score(*test)
    assert crf.set_params(trainer=trainer).partial_fit(*noisy_dicts(n=5, seed=1)).score(*test) > before - 0.03
    with pytest.raises(ValueError, match="no penalties to search for"):
        crf.tune(*test)
