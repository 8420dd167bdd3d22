"""What every latent-variable model must do."""

import json
import pickle
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

from crfkit import DataError, ModelFileError, export_crfsuite, export_standalone, latent, load
from crfkit.formats.model_file import read_model_file, write_model_file

FIXTURES = Path(__file__).parent / "fixtures" / "latent"
SHORT, SAMPLED = {"max_iter": 8}, {"max_iter": 3, "n_sweeps": 3}
MODELS = {
    "kalman": latent.KalmanFilter(2, **SHORT),
    "factorial": latent.FactorialHMM(n_init=2, **SHORT),
    "factorial-mean-field": latent.FactorialHMM(method="mean_field", n_init=2, **SHORT),
    "mixture": latent.GaussianMixture(2),
    "mixture-diagonal": latent.GaussianMixture(2, covariance_type="diag"),
    "factors": latent.FactorAnalysis(2, **SHORT),
    "pca": latent.ProbabilisticPCA(2),
    "ica": latent.ICA(2),
    "transformed": latent.TransformedComponents(1, latent.image_shifts((4,), 1)[0], **SHORT),
    "belief": latent.SigmoidBeliefNetwork([1, 2], **SHORT),
    "belief-gibbs": latent.SigmoidBeliefNetwork(2, method="gibbs", **SAMPLED),
    "boltzmann": latent.BoltzmannMachine(2, edges=[(0, 1)], **SHORT),
    "boltzmann-pcd": latent.BoltzmannMachine(2, method="pcd", **SAMPLED),
    "experts": latent.MixtureOfExperts(n_init=1, **SHORT),
    "experts-logistic": latent.MixtureOfExperts(1, 3, experts="logistic", n_init=1, **SHORT),
}
ROWS = np.random.default_rng(0).laplace(size=(40, 4)).cumsum(axis=1)
each_model = pytest.mark.parametrize("name", MODELS)


def is_binary(name):
    return name.startswith(("belief", "boltzmann"))


def data_for(name, rows=ROWS):
    y = {"experts": np.abs(rows[:, 0]), "experts-logistic": np.where(rows[:, 0] * rows[:, 1] > 0, "même", "autre")}
    return (rows > 0).astype(float) if is_binary(name) else rows.copy(), y.get(name)


@cache
def fitted(name):
    return clone(MODELS[name]).fit(*data_for(name))


@each_model
def test_fitting_is_repeatable_and_never_raises_the_loss(name):
    model, (X, y) = fitted(name), data_for(name)
    X.flags.writeable = False
    assert np.array_equal(clone(model).fit(X, y).score_samples(X, y), model.score_samples(X, y))
    assert model.n_iter_ <= model.max_iter and model.stop_reason_ and model.n_features_in_ == 4
    if "sampling" not in model.stop_reason_:
        assert all(later["loss"] <= earlier["loss"] + 1e-6 for earlier, later in pairwise(model.history_))
    if not is_binary(name) and "mean-field" not in name:  # The priors add a little.
        assert model.loss_ == pytest.approx(-model.score_samples(X, y).sum(), abs=6)


@each_model
def test_samples_can_be_scored(name):
    model, asked = fitted(name), ROWS if name.startswith("experts") else len(ROWS)
    (drawn, hidden), again, other = (model.sample(asked, random_state=seed) for seed in (1, 1, 2))
    assert len(drawn) == len(hidden) == len(ROWS)
    assert np.array_equal(drawn, again[0]) and not np.array_equal(drawn, other[0])
    assert np.isfinite(model.score(ROWS, drawn) if asked is ROWS else model.score(drawn))


@each_model
def test_saving_and_pickling_keep_everything(name, tmp_path):
    model, (X, y) = fitted(name), data_for(name)
    scores = model.score_samples(X, y)
    model.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model) and copy.history_ == model.history_
        np.testing.assert_equal(copy.score_samples(X, y), scores)
        np.testing.assert_equal(copy.posterior(X), model.posterior(X))
        np.testing.assert_equal(copy.fit(X, y).parameters_, model.parameters_)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.crfkit")), ids=lambda path: path.stem)
def test_every_released_file_opens(path):
    """Never regenerate these files."""
    expected = json.loads((FIXTURES / "version-1.json").read_text("utf-8"))[path.stem]
    assert load(path).score_samples(expected["X"], expected["y"]) == pytest.approx(expected["scores"], rel=1e-8)


@each_model
def test_inconsistent_files_are_refused(name, tmp_path):
    fitted(name).save(path := tmp_path / "model")
    header, arrays = parts = read_model_file(path)
    faults = [{key: damaged} for key, each in arrays.items() for damaged in (each * np.nan, np.stack([each, each], -1))]
    for fault in [*faults, {"n_jobs": np.zeros(1)}]:
        write_model_file(path, parts._replace(arrays=arrays | fault))
        if all(each.size for each in fault.values()):
            with pytest.raises(ModelFileError, match="damaged"):
                load(path)
    write_model_file(path, parts._replace(header=header | {"model": "latent/later"}))
    with pytest.raises(ModelFileError, match="unknown kind"):
        load(path)


DEGENERATE = {
    "a constant column": ROWS * [1, 1, 0, 1] + [0, 0, 0.1, 0],
    "a repeated column": ROWS[:, [0, 1, 1, 2]],
    "two distinct rows": ROWS[[0, 1] * 10],
    "constant": np.full((9, 4), 0.1),
    "one row": ROWS[:1],
    "mixed units": ROWS * [1e-6, 1, 1, 1e6],
    "far from 0": ROWS + 1e9,
}


@each_model
@pytest.mark.parametrize("fault", DEGENERATE)
def test_degenerate_data_gives_a_valid_model_or_names_the_cause(name, fault):
    model, (X, y) = clone(MODELS[name]), data_for(name, DEGENERATE[fault])
    is_too_short = fault == "one row" and name.startswith(("mixture", "factors", "pca", "ica"))
    if is_too_short or (name == "ica" and fault in ("constant", "two distinct rows")):
        with pytest.raises(DataError, match="rows"):
            model.fit(X, y)
    else:
        assert np.isfinite([model.fit(X, y).score(X, y), model.loss_]).all()


@each_model
def test_bad_input_is_refused(name):
    model, (X, y) = fitted(name), data_for(name)
    with pytest.raises(ValueError, match="no parameters yet"):
        clone(model).score(X, y)
    with pytest.raises(ValueError, match="max_iter"):
        clone(model).set_params(max_iter=0).fit(X, y)
    with pytest.raises(DataError, match="3 columns, and the model has 4"):
        model.posterior(X[:, :3])
    with pytest.raises(DataError, match="real numbers"):
        model.posterior([["a"] * 4])
    with pytest.raises(DataError, match="at least one"):
        clone(model).fit(X[:0], y)
    X[5, 2] = np.inf
    with pytest.raises(DataError, match="inf at row 5, column 2"):
        clone(model).fit(X, y)


@pytest.mark.parametrize(
    ("name", "a", "b", "separating", "joining"),
    [
        ("kalman", "x0", "x2", "z1", "x1"),
        ("factorial", "z1.0", "z1.1", [], "x2"),
        ("mixture", "z", "x0", "z", []),
        ("mixture-diagonal", "x0", "x3", "z", []),
        ("factors", "x0", "x1", ["z0", "z1"], "z0"),
        ("pca", "z0", "z1", [], "x0"),
        ("ica", "x0", "x1", ["z0", "z1", "noise"], ["z0", "z1"]),
        ("transformed", "transformation", "z0", [], "x1"),
        ("belief", "z1", "z2", "z0", ["z0", "x0"]),
        ("boltzmann", "x0", "x2", ["z0", "z1"], "z0"),
    ],
)
def test_independence(name, a, b, separating, joining):
    assert fitted(name).is_independent(a, b, separating) and not fitted(name).is_independent(a, b, joining)


@each_model
def test_the_drawing_is_the_graph_with_what_is_observed_shaded(name):
    source, graph = fitted(name).draw().source, fitted(name).graph
    assert source.count(" -> ") == graph.number_of_edges() > 0
    assert source.count("#d0d0d0") == sum(node[0] in "xy" for node in graph)


def test_a_notebook_is_shown_only_a_small_fitted_model(monkeypatch):
    monkeypatch.setattr("crfkit.networks.drawing.Drawing._repr_svg_", lambda drawing: drawing.source)
    assert fitted("pca")._repr_svg_() == fitted("pca").draw().source
    assert (
        latent.ProbabilisticPCA()._repr_svg_() is latent.ProbabilisticPCA().fit(np.tile(ROWS, 30))._repr_svg_() is None
    )


def test_grid_search_finds_the_number_of_factors():
    X = latent.FactorAnalysis.from_parameters(mean=np.zeros(9), loadings=ROWS[:9, :2].T, noise=np.ones(9)).sample(200)[
        0
    ]
    assert GridSearchCV(latent.ProbabilisticPCA(), {"n_components": [1, 2, 7]}).fit(X).best_params_["n_components"] == 2


@pytest.mark.parametrize("command", [["tag", "data"], ["eval", "data"], ["inspect"]])
def test_commands_for_taggers_say_that_this_is_none(command, crfkit, tmp_path):
    (tmp_path / "data").write_text("a O\n")
    done = crfkit(command[0], FIXTURES / "version-1-kalman.crfkit", *command[1:], status=1)
    assert "KalmanFilter is a latent-variable model" in done.stderr


@pytest.mark.parametrize("export", [export_crfsuite, export_standalone])
def test_it_cannot_be_exported(export, tmp_path):
    with pytest.raises(ValueError, match="this is a probabilistic-pca model"):
        export(fitted("pca"), tmp_path / "out")


def test_imports_are_lazy(python):
    code = f"""
import sys, crfkit
crfkit.load
assert "crfkit.latent" not in sys.modules
print(crfkit.load({str(FIXTURES / "version-1-mixture.crfkit")!r}).n_components, "sklearn" in sys.modules)
"""
    assert python("-c", code).stdout == "2 False\n"


@each_model
def test_a_frame_with_its_columns_in_another_order_is_refused(name, tmp_path):
    X, y = data_for(name)
    model = clone(MODELS[name]).set_params(max_iter=1, random_state=2**40)
    model.fit(frame := pd.DataFrame(X, columns=list("abcd")), y).save(tmp_path / "model")
    assert model.score(frame, y) == model.score(X, y)
    with pytest.raises(DataError, match="column 1 of X is 'c', where 'b' is expected"):
        load(tmp_path / "model").score(frame[list("acbd")], y)


def test_the_columns_of_series_and_of_rows_are_checked():
    frame = pd.DataFrame(ROWS, columns=list("abcd"))
    with pytest.raises(DataError, match="column 0 of series 1 is 'd'"):
        latent.KalmanFilter().fit([frame, frame.iloc[:, ::-1]])
    with pytest.raises(DataError, match="column 0 of the row is 'd'"):
        latent.ProbabilisticPCA().fit(frame).condition(frame.iloc[0, ::-1])
    with pytest.raises(DataError, match="the column 'day' of X must hold real numbers"):
        latent.ICA().fit(frame.assign(day=pd.date_range("2020", periods=len(frame))))
    with pytest.raises(DataError, match="real numbers"):
        latent.KalmanFilter().fit(np.array([1, 2, "NaT"], "timedelta64[s]"))


def test_logistic_experts_are_a_classifier():
    X, y = data_for("experts-logistic")
    assert cross_val_score(MODELS["experts-logistic"], X, y, cv=2, scoring="roc_auc", error_score="raise").min() > 0.5
    with pytest.raises(DataError, match="none missing"):
        clone(MODELS["experts-logistic"]).fit(X, [np.nan, *y[1:]])


def test_experts_stay_as_they_were_fitted_until_a_fit_succeeds(tmp_path, monkeypatch):
    model, (X, y) = pickle.loads(pickle.dumps(fitted("experts-logistic"))), data_for("experts-logistic")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("crfkit.latent.experts.run_em", None)
        model.fit(X, y == "autre")
    model.set_params(experts="linear").save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        assert np.array_equal(each.predict(X), fitted("experts-logistic").predict(X))
    assert model.fit(X, X[:, 0]).predict(X).dtype == float
    with pytest.raises(ValueError, match="depth"):
        model.set_params(depth=0).save(tmp_path / "model")


def test_a_sample_that_overflows_is_refused():
    noises = dict.fromkeys(("transition_noise", "observation_noise", "initial_covariance"), 1)
    with pytest.raises(DataError, match=r"step \d+ of the sample overflows"):
        latent.KalmanFilter.from_parameters(transition=100, observation=1, **noises).sample(200)
