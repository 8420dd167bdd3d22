"""What every structure and every trainer must do. A new one joins by an entry in CASES or in TRAINERS."""

import pickle
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from cases import CASES, SMALL, check_gradient, every_case, loss_and_gradient, small_cases
from oracle import Enumeration, segments_of
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.base import clone

from crfkit import Graph, Tree, load
from crfkit.models.drafts import Job
from crfkit.models.queries import log_probabilities
from crfkit.runtime.jit import interpreted
from crfkit.structures import protocol
from crfkit.training import LBFGS, PseudoLikelihood, likelihood
from crfkit.training.registry import TRAINERS

UNDEFINED = [("order-2", "pseudo_likelihood"), ("semi", "pseudo_likelihood")]
DEFINED = [(name, trainer) for name in SMALL for trainer in TRAINERS if (name, trainer) not in UNDEFINED]


def pairings(names):
    chosen = [(name, trainer) for name, trainer in DEFINED if name in names]
    cases = [(replace(CASES[name], signed=trainer not in ("gis", "iis")), trainer) for name, trainer in chosen]
    return pytest.mark.parametrize(("case", "trainer"), cases, ids=list(map("-".join, chosen)))


every_pairing = pairings(SMALL)


@every_case
@pytest.mark.parametrize("scale", [1, 40, 300, 1e6])
def test_inference_equals_enumeration(case, scale):
    check_inference(case, case.random_model(scale), scale)


@small_cases
@pytest.mark.parametrize("scale", [1, 300])
def test_uncompiled_inference_equals_enumeration(case, scale):
    model = case.random_model(scale)
    with interpreted():
        check_inference(case, model, scale)


def check_inference(case, model, scale):
    X = case.data(seed=1)[0][:5]
    answers = zip(X, model.predict(X), model.predict_marginals(X), model.log_partition(X), strict=True)
    for items, best, marginals, log_z in answers:
        truth = Enumeration(model, items)
        assert best == truth.best
        assert log_z == pytest.approx(truth.log_z, rel=1e-12, abs=1e-10)
        for found, expected in zip(marginals, truth.marginals, strict=True):
            for pair in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
                assert pair[0] == pytest.approx(pair[1], abs=1e-9 + 1e-14 * scale)
        some = slice(None, None, 1 + len(truth.scores) // 50)
        found = model.log_probability([items] * len(truth.scores[some]), truth.labellings[some])
        np.testing.assert_allclose(found, truth.scores[some] - truth.log_z, atol=1e-12 * scale + 1e-10)


@every_case
@pytest.mark.parametrize("scale", [0.5, 300])
def test_gradient_equals_finite_differences(case, scale):
    problem, random = case.problem(np.float64), np.random.default_rng(0)
    weights = random.normal(0, scale, len(problem.slots))
    gradient = loss_and_gradient(problem, weights)[1]
    for direction in random.normal(size=(4, len(weights))):
        up, down = (loss_and_gradient(problem, weights + step * direction)[0] for step in (1e-5, -1e-5))
        assert gradient @ direction == pytest.approx((up - down) / 2e-5, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("name", [name for name, trainer in DEFINED if trainer == "pseudo_likelihood"])
def test_pseudo_likelihood_equals_its_definition_and_finite_differences(name):
    case, random = CASES[name], np.random.default_rng(0)
    problem = case.problem(np.float64)
    criterion, weights = PseudoLikelihood().criterion(problem), random.normal(size=len(problem.slots))
    loss = check_gradient(problem, criterion, weights)

    structure, padded, expected = problem.structure, problem.padded(weights), 0.0
    for example, (first, last) in enumerate(pairwise(structure.example_offsets)):
        for variable in range(first, last):
            rivals = np.tile(problem.labels, (len(set(problem.labels)), 1))
            rivals[:, variable] = range(len(rivals))
            scores = np.array([log_probabilities(structure, padded, labels)[example] for labels in rivals])
            expected -= problem.example_weights[example] * (scores[problem.labels[variable]] - logsumexp(scores))
    assert loss == pytest.approx(expected)


@pytest.mark.parametrize(("name", "trainer"), UNDEFINED)
def test_an_undefined_pairing_is_refused(name, trainer):
    with pytest.raises(ValueError, match="this model takes lbfgs"):
        CASES[name].fit(trainer=trainer)


@pytest.mark.parametrize("name", ["order-2-iob2", "semi", "semi-cut-runs", "tree", "skip", "graph"])
def test_span_probabilities_equal_enumeration(name):
    model, X = CASES[name].random_model(0.5), CASES[name].data(seed=1)[0][:6]

    def spans_of(labels):
        tags = model.tag_sets[0]
        found = tags.spans(np.array([model.labels.index(label) for label in labels]), np.array([0, len(labels)]))
        return [(start, end, tags.type_names[kind]) for start, end, kind in zip(*found, strict=True)]

    for example, spans in zip(X, model.predict_spans(X), strict=True):
        truth, totals = Enumeration(model, example), Counter()
        for labels, probability in zip(truth.labellings, truth.probabilities, strict=True):
            totals.update(dict.fromkeys(spans_of(labels), probability) if probability else {})
        assert [span[:3] for span in spans] == spans_of(truth.best)
        assert [span.probability for span in spans] == pytest.approx([totals[span[:3]] for span in spans])
        if model.kind == "semi-markov":
            totals = Counter()
            for labels, probability in zip(truth.labellings, truth.probabilities, strict=True):
                totals.update(
                    {each: probability for each in segments_of(model, labels) if each[2] != "O" and probability}
                )
            assert {span[:3]: span.probability for span in model.predict_segments([example], 0)[0]} == pytest.approx(
                totals
            )


@small_cases
def test_a_warm_start_begins_where_the_last_fit_ended(case):
    fitted = case.fit(warm_start=True)
    loss, (X, y) = fitted.loss_, case.data()
    assert fitted.set_params(max_iter=1).fit(X[::-1], y[::-1]).loss_ == pytest.approx(loss, rel=1e-3)


@small_cases
def test_a_development_set_picks_the_best_iteration(case):
    dev = case.data(seed=1)
    fitted = clone(case.estimator).set_params(patience=3).fit(*case.data(), X_dev=dev[0], y_dev=dev[1])
    best = max(record["dev_score"] for record in fitted.history_)
    assert np.mean([result.headline for result in fitted.evaluate(*dev)]) == pytest.approx(best)


@every_case
@pytest.mark.parametrize("scale", [0.5, 5, 15, 50])
def test_single_precision_agrees_with_double(case, scale):
    single, double = case.problem(np.float32), case.problem(np.float64)
    weights = np.random.default_rng(0).normal(0, scale, len(single.slots)).astype(np.float32)
    (loss, gradient), (true_loss, true_gradient) = (loss_and_gradient(problem, weights) for problem in (single, double))
    assert loss == pytest.approx(true_loss, rel=2e-6)
    np.testing.assert_allclose(gradient, true_gradient, atol=5e-4)


@small_cases
def test_shards_add_up_to_the_whole(case, monkeypatch):
    problem = case.problem(np.float64)
    weights = np.random.default_rng(0).normal(size=len(problem.slots))
    loss, gradient = loss_and_gradient(problem, weights)
    monkeypatch.setattr(likelihood, "_MIN_SHARD_TOKENS", 5)
    for max_tokens in (1000, 7):
        monkeypatch.setattr(likelihood, "_MAX_SHARD_TOKENS", max_tokens)
        sharded_loss, sharded_gradient = loss_and_gradient(problem, weights, n_jobs=3)
        assert sharded_loss == pytest.approx(loss, rel=1e-12)
        np.testing.assert_allclose(sharded_gradient, gradient, atol=1e-11)


@every_case
def test_listed_features_explain_the_difference_in_score(case):
    problem = case.problem(np.float64)
    structure, gold, best = problem.structure, problem.labels, problem.labels.copy()
    weights = problem.padded(np.random.default_rng(0).normal(size=len(problem.slots)))
    work, listing = structure.workspace(0, case.n), protocol.Listing.for_any_example(structure)
    with interpreted():
        protocol.load_weights(structure, work, weights, False)
        for example in range(10):
            protocol.score(structure, work, weights, example)
            protocol.decode(structure, work, weights, example, best)
            size = protocol.list_difference(structure, example, gold, best, listing)
            scores = [protocol.score_labelling(structure, work, weights, example, labels) for labels in (gold, best)]
            assert weights[listing.indexes[:size]] @ listing.counts[:size] == pytest.approx(scores[0] - scores[1])
    assert (best != gold).any()


@every_case
def test_a_batch_equals_one_at_a_time(case):
    model, X = case.random_model(1), case.data(seed=1)[0][:8]
    empty = type(X[0])([], []) if isinstance(X[0], Tree | Graph) else []
    X = [empty, *X, empty]
    for query in (model.predict, model.predict_marginals, model.log_partition, model.predict_spans):
        assert query(X) == [query([items])[0] for items in X]
        assert query([]) == []


@every_case
def test_saving_and_pickling_change_nothing(case, tmp_path):
    fitted, X = case.fit(max_iter=5), case.data(seed=1)[0]
    fitted.save(tmp_path / "model")
    for copy in (load(tmp_path / "model", function=fitted.model_.function), pickle.loads(pickle.dumps(fitted))):
        assert copy.classes_ == fitted.classes_
        assert copy.predict_marginals(X) == fitted.predict_marginals(X)


@every_pairing
def test_trainer_learns_and_repeats_itself(case, trainer, monkeypatch):
    if trainer != "lbfgs" and case.estimator is not CASES["chain"].estimator:  # Each precision is compiled apart.
        monkeypatch.setattr(Job, "precision", lambda *_: np.float64)
    first, second = (case.fit(trainer=trainer, max_iter=300 if trainer in ("gis", "iis") else None) for _ in range(2))
    np.testing.assert_array_equal(first.model_.weights, second.model_.weights)
    assert first.score(*case.data()) > 0.8
    assert first.score(*case.data(seed=1)) > 0.55
    assert first.n_iter_ == len(first.history_) > 1
    assert first.history_[-1]["loss"] == first.loss_ < first.history_[0]["loss"]


@pairings(["chain-edges", "order-2", "semi", "graph-symmetric"])
def test_trainer_runs_uncompiled(case, trainer):
    """Uncompiled kernels check their bounds."""
    losses = []
    for mode in (interpreted, nullcontext):
        with mode():
            losses.append(case.fit(trainer=trainer, max_iter=2, c1=0.1 * (trainer == "lbfgs"), tol=1e-9).loss_)
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)


@every_pairing
def test_merging_twin_attributes_changes_nothing(case, trainer, monkeypatch):
    assert case.problem(np.float64).copies.max() > 1
    options = {
        "trainer": trainer,
        "c1": 0.05 * (trainer == "lbfgs"),
        "tol": 1e-13,
        "max_iter": 1000 if issubclass(TRAINERS[trainer], LBFGS) else 1 if trainer == "max_margin" else 3,
    }
    merged = case.fit(**options).model_.state_features_
    monkeypatch.setattr("crfkit.structures.survey.first_twins", lambda batch, kinds: np.arange(len(kinds)))
    apart = case.fit(**options).model_.state_features_
    assert max(abs(merged.get(key, 0) - apart.get(key, 0)) for key in merged | apart) < 1e-4


@pytest.mark.parametrize("case", [CASES[name] for name in ("chain", "chain-edges", "chain-iob2", "tree")])
@pytest.mark.parametrize(("c1", "c2"), [(0, 0.5), (0.3, 0.05), (1, 0)])
def test_lbfgs_reaches_the_optimum_that_scipy_finds(case, c1, c2):
    problem = case.problem(np.float64)
    n = len(problem.slots)

    def objective(parts):
        """L1 is smooth in the positive and negative parts of the weights."""
        weights = parts[:n] - parts[n:]
        loss, gradient = loss_and_gradient(problem, weights)
        gradient += 2 * c2 * weights / problem.copies
        return loss + c1 * parts.sum() + c2 * (weights**2 / problem.copies).sum(), np.append(
            c1 + gradient, c1 - gradient
        )

    optimum = minimize(objective, np.zeros(2 * n), jac=True, bounds=[(0, None)] * 2 * n, tol=1e-13).fun
    for tol, closeness in ((None, 1e-4), (1e-11, 1e-8)):
        fitted = clone(case.estimator).set_params(c1=c1, c2=c2, tol=tol).fit(*case.data(), np.linspace(0.5, 2, case.n))
        assert fitted.loss_ == pytest.approx(optimum, rel=closeness)
        assert fitted.stop_reason_.startswith("converged")
