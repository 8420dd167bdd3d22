import gc
import inspect
import pickle
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from samples import noisy_dicts
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from crfkit.compat import pycrfsuite
from crfkit.compat.pycrfsuite import tagger as tagger_module
from crfkit.compat.sklearn_crfsuite import CRF, metrics, scorers

peer = pytest.importorskip("pycrfsuite")
sklearn_peer = pytest.importorskip("sklearn_crfsuite")

X, Y = noisy_dicts("cab", signed=False)
X_TEST, Y_TEST = noisy_dicts("cab", seed=1, signed=False)
ALGORITHMS = ["lbfgs", "l2sgd", "ap", "pa", "arow"]


def train(module, path, algorithm="lbfgs", params=None, data=(X, Y)):
    trainer = module.Trainer(algorithm, params, verbose=False)
    for items, labels in zip(*data, strict=True):
        trainer.append(items, labels)
    trainer.train(str(path))
    return trainer


def opened(module, path):
    tagger = module.Tagger()
    tagger.open(str(path))
    return tagger


@pytest.fixture(scope="module")
def peer_model(tmp_path_factory):
    train(peer, path := tmp_path_factory.mktemp("peer") / "model")
    return path


@pytest.fixture(params=["uncompiled", "compiled"])
def tagger(request, peer_model, monkeypatch):
    monkeypatch.setattr(tagger_module.SlowStart, "seconds_left", 1e9 if request.param == "uncompiled" else 0)
    return opened(pycrfsuite, peer_model)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_parameters_and_defaults_are_the_peer_s(algorithm):
    assert repr(pycrfsuite.Trainer(algorithm.upper()).get_params()) == repr(peer.Trainer(algorithm).get_params())


def test_every_public_name_is_there():
    pairs = [(getattr(peer, name), getattr(pycrfsuite, name)) for name in ("Trainer", "Tagger", "ItemSequence")]
    for theirs, ours in [*pairs, (sklearn_peer.CRF(), CRF())]:
        assert not {name for name in dir(theirs) if name[0] != "_"} - set(dir(ours))
    assert list(inspect.signature(CRF).parameters) == list(inspect.signature(sklearn_peer.CRF).parameters)


def test_tagger_answers_as_the_peer_does(tagger, peer_model):
    theirs = opened(peer, peer_model)
    unusual = [{b"hint": b"1", "size": np.float32(2)}, ("bias", "hint:2"), {"rare": {"3"}}.keys()]
    for items, labels in zip([*X_TEST, X_TEST[0] * 100, unusual], [*Y_TEST, Y_TEST[0] * 100, list("abc")], strict=True):
        assert tagger.tag(items) == theirs.tag(items) == tagger.tag() == tagger.tag(pycrfsuite.ItemSequence(items))
        assert tagger.probability(labels) == pytest.approx(theirs.probability(labels), rel=1e-9)
        for label in "abc":
            assert tagger.marginal(label, len(items) - 1) == pytest.approx(theirs.marginal(label, len(items) - 1))
    assert tagger.tag([]) == []
    assert tagger.labels() == theirs.labels()


def test_info_and_dump_are_the_peer_s(tagger, peer_model, tmp_path):
    theirs = opened(peer, peer_model)
    assert vars(tagger.info()) == vars(theirs.info())
    tagger.dump(tmp_path / "ours")
    theirs.dump(str(tmp_path / "theirs"))
    assert sorted((tmp_path / "ours").read_text().split("\n")) == sorted((tmp_path / "theirs").read_text().split("\n"))


def test_tagger_refuses_misuse(tagger):
    tagger.set([{"hint": "0"}])
    for error, misuse in [
        (RuntimeError, lambda: tagger.marginal("z", 0)),
        (RuntimeError, lambda: tagger.probability(["z"])),
        (ValueError, lambda: tagger.marginal("a", 1)),
        (ValueError, lambda: tagger.marginal("a", -1)),
        (ValueError, lambda: tagger.probability(["a", "a"])),
        (TypeError, lambda: tagger.tag(["word"])),
        (ValueError, lambda: tagger.tag([{"size": np.nan}])),
        (ValueError, lambda: tagger.marginal("a", 0)),
        (ValueError, lambda: tagger.close() or tagger.tag([{}])),
    ]:
        with pytest.raises(error):
            misuse()


def test_marginals_stay_finite_for_huge_values(tagger):
    tagger.set([{"size": 1e4}, {"size": -1e9}])
    assert [sum(tagger.marginal(label, t) for label in "abc") for t in (0, 1)] == pytest.approx([1, 1])


def test_one_tagger_serves_many_threads(tagger):
    def answer(items):
        return tagger.tag(items), round(tagger.marginal("a", 0), 9)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, X_TEST * 10)) == list(map(answer, X_TEST)) * 10


def test_a_tagger_owns_its_buffer_and_frees_it(peer_model):
    def use():
        buffer = bytearray(peer_model.read_bytes())
        with pycrfsuite.Tagger().open_inmemory(buffer) as tagger:
            buffer[:] = bytes(len(buffer))
            assert tagger.tag(X[0]) == opened(peer, peer_model).tag(X[0])
        gc.collect()

    for _ in range(3):
        tagger_module.SlowStart.seconds_left = 0
        use()
    tracemalloc.start()
    for _ in range(20):
        use()
    assert tracemalloc.get_traced_memory()[0] < 5 * peer_model.stat().st_size
    tracemalloc.stop()


def test_a_first_short_call_starts_neither_numba_nor_scikit_learn(python, peer_model):
    script = f"""
import sys
from crfkit.compat.pycrfsuite import Tagger
with Tagger().open({str(peer_model)!r}) as tagger:
    print(tagger.tag([{{"hint": "1"}}]), {{"numba", "sklearn", "scipy"}} & set(sys.modules))
"""
    assert python("-c", script).stdout == "['a'] set()\n"


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"c1": 0.2, "c2": 0.01, "feature.possible_states": True, "feature.possible_transitions": True},
        {"feature.minfreq": 3, "feature.possible_states": True, "feature.possible_transitions": True},
        {"delta": 1e-9, "num_memories": 3, "linesearch": "Backtracking"},
    ],
)
def test_lbfgs_has_the_peer_s_features_and_objective(params, tmp_path):
    data = [[item | {"size": 1} for item in items] for items in X], Y
    ours, theirs = (train(module, tmp_path / "m", params=params, data=data).logparser for module in (pycrfsuite, peer))
    assert ours.featgen_num_features == theirs.featgen_num_features
    assert ours.last_iteration["loss"] == pytest.approx(theirs.last_iteration["loss"], rel=1e-4)
    assert ours.last_iteration.keys() == theirs.last_iteration.keys()


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("pa", {"averaging": False}),
        ("pa", {"averaging": False, "type": 0, "error_sensitive": False}),
        ("pa", {"averaging": False, "type": 2, "c": 0.05}),
        ("pa", {"averaging": False, "c": 0.01}),
        ("arow", {"variance": 0.3, "gamma": 2}),
        ("l2sgd", {"calibration.max_trials": 1, "c2": 0.5}),
    ],
)
def test_online_updates_are_the_peer_s(algorithm, params, tmp_path):
    """With one sequence there is no order to differ in."""
    data = [[item for items in X[:6] for item in items]], [[label for labels in Y[:6] for label in labels]]
    found = []
    for module in (pycrfsuite, peer):
        train(module, tmp_path / "model", algorithm, params | {"max_iterations": 4}, data)
        found.append(opened(peer, tmp_path / "model").info().state_features)
    assert found[1]
    assert max(abs(found[0].get(key, 0) - found[1].get(key, 0)) for key in found[0] | found[1]) < 1e-5


def test_sgd_nears_the_optimum():
    models = [CRF(algorithm).fit(X, Y).model_ for algorithm in ("l2sgd", "lbfgs")]
    losses = [model.weights @ model.weights - sum(model.log_probability(X, Y)) for model in models]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_hooks_and_holdout_scores_are_the_peer_s(tmp_path):
    found = []
    for module in (pycrfsuite, peer):
        events = []
        hooks = {
            name: lambda *_, name=name, seen=events: seen.append(name)
            for name in dir(peer.Trainer)
            if name[:3] == "on_"
        }
        trainer = type("Hooked", (module.Trainer,), hooks)(params={"delta": 1e-8})
        for group, data in enumerate([(X, Y), ([*X_TEST, [{}]], [*Y_TEST, ["new"]])]):
            for items, labels in zip(*data, strict=True):
                trainer.append(items, labels, group)
        trainer.train(str(tmp_path / "model"), holdout=1)
        last = trainer.logparser.last_iteration
        keys = "scores", "avg_f1", "avg_precision", "item_accuracy", "instance_accuracy"
        found.append((list(dict.fromkeys(events)), round(last["loss"], 3), *map(last.get, keys)))
    assert found[0] == found[1]


def test_trainer_refuses_bad_input_and_keeps_its_data(tmp_path):
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append([], [])
    with pytest.raises(ValueError, match="no data"):
        trainer.train(tmp_path / "model")
    trainer.append(items := [{"w": "a "}, {"w": "b"}], ["é", "好"])
    items[0]["w"] = "changed"
    for error, message, misuse in [
        (ValueError, "2 tokens but 1", lambda: trainer.append(items, ["x"])),
        (ValueError, "position 0: key 'v'", lambda: trainer.append([{"v": np.inf}], ["x"])),
        (TypeError, "position 0: key 'v'", lambda: trainer.append([{"v": None}], ["x"])),
        (TypeError, "nesting", lambda: trainer.append(items, "xy")),
        (TypeError, "position 1: the label None", lambda: trainer.append(items, ["x", None])),
        (ValueError, "c2", lambda: trainer.set("c2", "much")),
        (ValueError, "gamma", lambda: trainer.set("gamma", 1)),
        (OSError, "cannot write", lambda: trainer.train(tmp_path / "missing" / "model")),
    ]:
        with pytest.raises(error, match=message):
            misuse()
    trainer.train(tmp_path / "modèle")
    assert list(opened(pycrfsuite, tmp_path / "modèle").info().state_features) == [("w:a ", "é"), ("w:b", "好")]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_estimator_is_repeatable_and_as_accurate_as_the_peer(algorithm):
    train_data, test_data = noisy_dicts(n=300, signed=False), noisy_dicts(n=1000, seed=1, signed=False)
    crf = CRF(algorithm, max_iterations=20).fit(*train_data)
    assert (
        crf.score(*test_data) > sklearn_peer.CRF(algorithm, max_iterations=20).fit(*train_data).score(*test_data) - 0.04
    )
    assert clone(crf).fit(*train_data).state_features_ == crf.state_features_


def test_estimator_keeps_negative_features_and_one_return_type():
    crf = CRF(min_freq=1).fit([[{"x": -1.0}], [{"x": 1.0}]], [[0], [1]])
    assert crf.state_features_["x", 0] < 0
    assert crf.predict([[{"x": -2}], [{"x": 2}]]).tolist() == [[0], [1]]
    assert crf.predict([[{"x": -2}], []]) == [[0], []]
    assert crf.predict_marginals_single([{"x": 2}]) == [pytest.approx(crf.predict_marginals([[{"x": 2}]])[0][0])]
    assert crf.predict_marginals_single([]) == []
    with pytest.raises(ValueError, match="differ in length"):
        crf.fit(X, Y[:-1])


def test_estimator_before_and_after_each_fit():
    crf = CRF(c2=0.5)
    assert [crf.tagger_, crf.classes_, crf.size_, crf.attributes_, crf.state_features_, crf.modelfile.name] == [
        None
    ] * 6
    assert repr(crf) == "CRF(c2=0.5)"
    with pytest.raises(NotFittedError):
        crf.predict_single([{}])
    theirs = sklearn_peer.CRF(c2=0.5).fit(X, Y)
    assert (crf.fit(X, Y).classes_, crf.attributes_, crf.size_) == (theirs.classes_, theirs.attributes_, theirs.size_)
    assert crf.fit([[["new"], []]], [["p", "q"]]).attributes_ == ["new"]


def test_no_temporary_file_until_its_name_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    crf = pickle.loads(pickle.dumps(CRF().fit(X, Y)))
    assert crf.score(X, Y) > 0.8
    assert not list(tmp_path.iterdir())
    assert opened(peer, crf.modelfile.name).tag(X[0]) == crf.predict_single(X[0])
    del crf
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_model_filename_is_written_and_read(tmp_path):
    crf = CRF(model_filename=str(tmp_path / "model")).fit(X, Y)
    assert CRF(model_filename=crf.modelfile.name).predict(X_TEST) == crf.predict(X_TEST)
    with pytest.raises(ValueError, match="no data"):
        crf.fit([], [])
    assert Path(crf.modelfile.name).stat().st_size == crf.size_


def test_verbose_fit_prints_a_line_per_iteration(capsys):
    CRF(verbose=True, max_iterations=2).fit(iter(X), iter(Y), X_TEST, Y_TEST)
    assert "\nIter 2   time=" in (log := capsys.readouterr().out)
    assert "Support" in log


def test_metrics_and_scorers():
    truth, found = [["a", "b"], ["a", "a"]], [["a", "b"], ["a", "b"]]
    assert (metrics.flat_accuracy_score(truth, found), metrics.sequence_accuracy_score(truth, found)) == (0.75, 0.5)
    assert metrics.flat_f1_score(truth, found, average="weighted", labels=["a"]) == pytest.approx(0.8)
    assert "0.800" in metrics.flat_classification_report(truth, found, labels=["a"], digits=3)
    search = GridSearchCV(CRF(), {"c1": [1e3, 0.1]}, scoring=scorers.flat_accuracy, cv=2, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"c1": 0.1}


def test_install_opens_the_peer_s_pickles_without_the_peer(python, tmp_path):
    theirs = sklearn_peer.CRF(c1=0.1).fit(X, Y, X_TEST, Y_TEST)
    (tmp_path / "crf.pickle").write_bytes(pickle.dumps((theirs, X_TEST)))
    script = """
import pickle, sys, crfkit.compat
crfkit.compat.install()
import pycrfsuite
assert "sklearn" not in sys.modules
import sklearn_crfsuite.metrics
from sklearn_crfsuite import CRF, scorers
crf, X = pickle.load(open("crf.pickle", "rb"))
assert type(crf) is CRF and crf.get_params()["c1"] == 0.1 and crf.training_log_.last_iteration["scores"]["a"].ref
assert all(module.__name__.startswith("crfkit") for name, module in sys.modules.items() if "crfsuite" in name)
print(pickle.loads(pickle.dumps(crf)).predict(X))
"""
    assert python("-c", script).stdout.strip() == str(theirs.predict(X_TEST).tolist())
