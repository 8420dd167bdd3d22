"""What every structure and every trainer must do. A new one joins by an entry in CASES or in TRAINERS."""

import pickle
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import pytest
from oracle import Enumeration, chain_score
from samples import noisy_dicts
from scipy.optimize import minimize
from sklearn.base import clone

from crfkit import ChainCRF, load
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import interpreted
from crfkit.structures import protocol
from crfkit.training import likelihood
from crfkit.training.registry import TRAINERS
from crfkit.training.trainer import Iterate

IOB2 = ["O", "B-X", "I-X", "B-Y", "B-X"]


@dataclass
class Case:
    estimator: object
    labels: object = "abc"
    max_length: int = 5
    n: int = 30
    score: object = chain_score

    def data(self, seed=0):
        return noisy_dicts(self.labels, self.n, self.max_length, seed)

    def fit(self, **parameters):
        return clone(self.estimator).set_params(**parameters).fit(*self.data())

    def random_model(self, scale):
        model = self.fit(max_iter=1).model_
        return replace(model, weights=np.random.default_rng(1).normal(0, scale, len(model.weights)))

    def problem(self, dtype):
        """What the estimator hands to a trainer."""
        problems = []

        class Capture:
            def run(self, problem, settings, start, executor):
                problems.append(problem)
                yield Iterate({"loss": 0.0}, lambda: start)
                return "captured"

        estimator = clone(self.estimator).set_params(trainer=Capture(), tol=1e-9 if dtype == np.float64 else None)
        estimator.fit(*self.data(), sample_weight=np.linspace(0.5, 2, self.n))
        assert problems[0].dtype == dtype
        return problems[0]


CASES = {
    "chain": Case(ChainCRF()),
    "chain-2-labels": Case(ChainCRF(boundary_weights=False, all_possible_transitions=False), "ab", 8),
    "chain-edges": Case(ChainCRF(edge_features=["hint", "size", "rare", "twin"])),
    "chain-all-pairs": Case(ChainCRF(edge_features=True, all_possible_states=True), max_length=4, n=10),
    "chain-iob2": Case(ChainCRF(edge_features=["odd"]), IOB2, 4),
    "chain-iobes": Case(ChainCRF(), ["O", "S-X", "S-X", "S-Y", "B-X", "E-X"], 4),
    "chain-19-labels": Case(ChainCRF(), range(19), 3, 90),
    "chain-61-labels": Case(ChainCRF(edge_features=["odd"]), range(61), 2, 300),
    "chain-67-labels": Case(ChainCRF(), range(67), 2, 400),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
small_cases = pytest.mark.parametrize("case", [CASES[name] for name in ("chain", "chain-edges", "chain-iob2")])
every_trainer = pytest.mark.parametrize("trainer", TRAINERS)


def loss_and_gradient(problem, weights, n_jobs=1):
    with Threads(n_jobs) as threads:
        loss, parts = likelihood.Likelihood(problem, threads)(problem.padded(weights))
    return loss, parts.sum(axis=0)[problem.slots]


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
        truth = Enumeration(model, items, case.score)
        assert best == truth.best
        assert log_z == pytest.approx(truth.log_z, rel=1e-12, abs=1e-10)
        for found, expected in zip(marginals, truth.marginals, strict=True):
            assert found == pytest.approx(expected, abs=1e-9)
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
    work, indexes, counts = (
        structure.workspace(0, case.n),
        *(np.zeros(structure.max_listed(), kind) for kind in (int, float)),
    )
    with interpreted():
        protocol.load_weights(structure, work, weights, False)
        for example in range(10):
            protocol.score(structure, work, weights, example)
            protocol.decode(structure, work, weights, example, best)
            size = protocol.list_difference(structure, example, gold, best, indexes, counts)
            scores = [protocol.score_labelling(structure, work, weights, example, labels) for labels in (gold, best)]
            assert weights[indexes[:size]] @ counts[:size] == pytest.approx(scores[0] - scores[1])
    assert (best != gold).any()


@every_case
def test_a_batch_equals_one_at_a_time(case):
    model, X = case.random_model(1), [[], *case.data(seed=1)[0][:8], []]
    for query in (model.predict, model.predict_marginals, model.log_partition):
        assert query(X) == [query([items])[0] for items in X]
        assert query([]) == []


@every_case
def test_saving_and_pickling_change_nothing(case, tmp_path):
    fitted, X = case.fit(max_iter=5), case.data(seed=1)[0]
    fitted.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert copy.classes_ == fitted.classes_
        assert copy.predict_marginals(X) == fitted.predict_marginals(X)


@small_cases
@every_trainer
def test_trainer_learns_and_repeats_itself(case, trainer):
    first, second = case.fit(trainer=trainer), case.fit(trainer=trainer)
    np.testing.assert_array_equal(first.model_.weights, second.model_.weights)
    assert first.score(*case.data()) > 0.8
    assert first.score(*case.data(seed=1)) > 0.55
    assert first.n_iter_ == len(first.history_) > 1
    assert first.history_[-1]["loss"] == first.loss_ < first.history_[0]["loss"]


@small_cases
@every_trainer
def test_trainer_runs_uncompiled(case, trainer):
    """Uncompiled kernels check their bounds."""
    losses = []
    for mode in (interpreted, nullcontext):
        with mode():
            losses.append(case.fit(trainer=trainer, max_iter=2, c1=0.1 * (trainer == "lbfgs"), tol=1e-9).loss_)
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)


@small_cases
@every_trainer
def test_merging_twin_attributes_changes_nothing(case, trainer, monkeypatch):
    assert case.problem(np.float64).copies.max() > 1
    options = {
        "trainer": trainer,
        "c1": 0.05 * (trainer == "lbfgs"),
        "tol": 1e-13,
        "max_iter": 1000 if trainer == "lbfgs" else 3,
    }
    merged = case.fit(**options).model_.state_features_
    monkeypatch.setattr("crfkit.structures.chain_design.first_twins", lambda batch, kinds: np.arange(len(kinds)))
    apart = case.fit(**options).model_.state_features_
    assert max(abs(merged.get(key, 0) - apart.get(key, 0)) for key in merged | apart) < 1e-4


@small_cases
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
