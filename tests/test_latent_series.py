"""The Kalman filter and the factorial HMM."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from benchmarks.latent import appliances, flattened_hmm, random_system, statsmodels_smoother, switches_recovered
from crfkit import DataError
from crfkit.latent import FactorialHMM, KalmanFilter
from crfkit.runtime.jit import interpreted

close = partial(assert_allclose, rtol=1e-7, atol=1e-8)


def full_system(n, p):
    """With correlated noises and no zeros."""
    random, arrays = np.random.default_rng(1), random_system(n, p).parameters_._asdict()
    for name in ("transition_noise", "observation_noise", "initial_covariance"):
        arrays[name] = np.atleast_2d(np.cov(random.normal(size=(len(arrays[name]), 40))))
    return KalmanFilter.from_parameters(
        **arrays | {"initial_mean": random.normal(size=n), "offset": random.normal(size=p)}
    )


def with_gaps(X, share=0.3):
    return np.where(np.random.default_rng(2).random(X.shape) < share, np.nan, X)


def by_one_gaussian(model, X):
    """The log likelihood, and each state's mean and covariance, from the joint Gaussian of all the steps."""
    (A, C, Q, R, mean, first, offset), T, n = model.parameters_, len(X), model.n_states
    spread = np.block([[np.linalg.matrix_power(A, abs(t - s)) * (s <= t) for s in range(T)] for t in range(T)])
    means, states = spread[:, :n] @ mean, spread @ block_diag(first, *[Q] * (T - 1)) @ spread.T
    seen = ~np.isnan(X.ravel())
    see, noise = np.kron(np.eye(T), C)[seen], np.kron(np.eye(T), R)[seen][:, seen]
    errors, covariance = (X - offset).ravel()[seen] - see @ means, see @ states @ see.T + noise
    gain = np.linalg.solve(covariance, see @ states).T
    blocks = np.einsum("titj->tij", (states - gain @ see @ states).reshape(T, n, T, n))
    return multivariate_normal(cov=covariance).logpdf(errors), (means + gain @ errors).reshape(T, n), blocks


def assert_exact(model, X):
    score, means, covariances = by_one_gaussian(model, X)
    close(model.score(X), score)
    close(model.smooth(X).means, means)
    close(model.smooth(X).covariances, covariances)
    for found, expected in zip(model.filter(X), by_one_gaussian(model, X[:5])[1:], strict=True):
        close(found[4], expected[-1])


@pytest.mark.parametrize(("n", "p"), [(1, 1), (2, 5), (3, 2), (9, 11), (16, 1), (17, 3)])
def test_kalman_equals_conditioning_one_gaussian(n, p):
    model = full_system(n, p)
    assert_exact(model, X := with_gaps(model.sample(8)[0]))
    with interpreted():  # which checks every index
        close(full_system(n, p).smooth(X).means, model.smooth(X).means)


@pytest.mark.parametrize(
    "arrays",
    [
        {"transition": [[0, 1], [0, 0]], "transition_noise": [[1, 0.4], [0.4, 0.16]], "observation_noise": 0},
        {"transition": [[0.5, 0.3], [1, 0]], "transition_noise": [[1, 0], [0, 0]], "observation_noise": 0},
        {"transition": [[0.3, 0.2], [0, 0.9]], "transition_noise": 0, "observation_noise": 1},
        {
            "transition": np.eye(2),
            "transition_noise": [[1, 0], [0, 0]],
            "observation_noise": 1,
            "initial_covariance": 0,
        },
    ],
    ids=["moving average", "autoregression", "no noise in the state", "an unused state"],
)
def test_singular_covariances_are_exact_too(arrays):
    model = KalmanFilter.from_parameters(**{"observation": [1, 0], "initial_covariance": 1} | arrays)
    assert_exact(model, model.sample(80)[0])


def test_the_steady_state_changes_nothing():
    X = (model := full_system(3, 2)).sample(900)[0]
    X[300:303], X[500:800, 1] = np.nan, np.nan
    peer = statsmodels_smoother(model, X, tolerance=0).smooth()
    close(model.score(X), peer.llf)
    close(model.filter(X).covariances, peer.filtered_state_cov.T)
    close(model.smooth(X).means, peer.smoothed_state.T)
    close(model.smooth(X).covariances, peer.smoothed_state_cov.T)
    ahead = statsmodels_smoother(model, np.vstack([X, np.full((3, 2), np.nan)]), tolerance=0).filter()
    close(model.forecast(X, 3).means, ahead.forecasts.T[-3:])
    close(model.forecast(X, 3).covariances, ahead.forecasts_error_cov.T[-3:])


def test_the_nile(data):
    flow = pd.read_csv(data / "nile" / "nile.csv")[["volume"]]
    noises = {"transition_noise": 1000, "observation_noise": 10000}
    model = KalmanFilter.from_parameters(transition=1, observation=1, initial_covariance=1e7, **noises)
    model.set_params(learn=list(noises), tol=1e-11).fit(flow)
    assert [model.transition_noise_.item(), model.observation_noise_.item()] == pytest.approx([1469, 15099], rel=0.005)
    peer = statsmodels_smoother(model, flow.to_numpy(float)).smooth()
    close(model.score(flow), peer.llf)
    close(model.smooth(flow).means, peer.smoothed_state.T)


def test_covariances_stay_positive_definite_for_a_million_steps():
    noises = {"transition_noise": 1e-12, "observation_noise": 1e-6, "initial_covariance": 1e6}
    model = KalmanFilter.from_parameters(transition=[[1, 1], [0, 1]], observation=[1, 0], **noises)
    for means, covariances in (run(with_gaps(np.arange(1e6))) for run in (model.filter, model.smooth)):
        assert (np.linalg.cholesky(covariances).diagonal(axis1=1, axis2=2) > 0).all()
        close(means[-1], [1e6 - 1, 1])


def test_many_series_are_each_as_if_alone():
    model = full_system(3, 2)
    series = [with_gaps(model.sample(length, random_state=length)[0]) for length in (200, 1, 7)]
    close(model.score_samples(series), [model.score(each) for each in series])
    for run in (model.filter, model.smooth, partial(model.forecast, n_steps=2)):
        for alone, *together in zip(map(run, series), *run(series), strict=True):
            close(together[0], alone.means)
            close(together[1], alone.covariances)
    assert model.smooth(np.stack([series[2]] * 5)).covariances.shape == (5, 7, 3, 3)


@pytest.mark.parametrize("name", KalmanFilter.Parameters._fields)
def test_em_stops_where_the_likelihood_is_flat(name):
    truth = full_system(2, 3)
    X = [with_gaps(truth.sample(6, random_state=seed)[0]) for seed in range(40)] + [truth.sample(150)[0]]
    arrays = truth.parameters_._asdict()
    found = KalmanFilter.from_parameters(**arrays, learn=[name], tol=1e-12).fit(X).parameters_._asdict()
    assert [key for key in arrays if not np.array_equal(arrays[key], found[key])] == [name]
    change = 1e-5 * np.random.default_rng(0).normal(size=found[name].shape)
    change = change + change.T if "noise" in name or "covariance" in name else change
    up, down = (
        KalmanFilter.from_parameters(**found | {name: found[name] + each}).score(X) for each in (change, -change)
    )
    assert abs(up - down) / 2e-5 < 1e-3


def test_em_from_nothing_finds_the_dynamics():
    truth = random_system(2, 3)
    model, test = (
        KalmanFilter(2, tol=1e-5).fit(with_gaps(truth.sample(1500)[0], 0.1)),
        truth.sample(500, random_state=1)[0],
    )
    assert_allclose(*(np.sort(np.linalg.eigvals(each.transition_)) for each in (model, truth)), atol=0.03)
    assert model.score(test) > truth.score(test) - 10


def test_impossible_systems_are_refused():
    arrays = {"transition": 1, "observation": [[1], [1]], "transition_noise": 1, "initial_covariance": 1}
    with pytest.raises(DataError, match=r"step 1 of series 1 .* singular"):
        KalmanFilter.from_parameters(**arrays, observation_noise=0).score([[[1, np.nan]], [[np.nan, 1], [2, 2]]])
    with pytest.raises(DataError, match=r"observation_noise .* negative variance"):
        KalmanFilter.from_parameters(**arrays, observation_noise=[[1, 2], [2, 1]])
    with pytest.raises(DataError, match=r"observation_noise must have the shape \(n_features=2, n_features=2\)"):
        KalmanFilter.from_parameters(**arrays, observation_noise=np.eye(3))
    with pytest.raises(DataError, match="overflow"):
        KalmanFilter.from_parameters(**arrays | {"transition": 9}, observation_noise=1).forecast([[1, 1]], 200)
    with pytest.raises(DataError, match="column 1 has no values"):
        KalmanFilter().fit([[1, np.nan], [2, np.nan]])


def random_chains(n_chains, n_states, **options):
    random = np.random.default_rng(n_chains)
    return FactorialHMM.from_parameters(
        start=random.dirichlet(np.ones(n_states), n_chains),
        transitions=random.dirichlet(np.ones(n_states), (n_chains, n_states)),
        means=random.normal(size=(n_chains, n_states, 2)),
        covariance=[[1, 0.3], [0.3, 0.5]],
        **options,
    )


@pytest.mark.parametrize(
    ("n_chains", "n_states", "method"), [(1, 3, "mean_field"), (1, 2, "exact"), (2, 5, "exact"), (4, 2, "exact")]
)
def test_factorial_equals_the_flattened_hmm(n_chains, n_states, method):
    model = random_chains(n_chains, n_states, method=method)
    series, peer = [model.sample(length)[0] for length in (1, 30)], flattened_hmm(model)
    close(model.score_samples(series), [peer.score(each) for each in series])
    joint = peer.predict_proba(series[1]).reshape(30, *[n_states] * n_chains)
    for chain in range(n_chains):
        close(model.posterior(series)[1][:, chain], np.moveaxis(joint, chain + 1, 1).reshape(30, n_states, -1).sum(2))


@pytest.mark.parametrize("method", ["exact", "mean_field"])
def test_em_on_many_series_learns_their_starts_and_transitions(method):
    truth = random_chains(2, 2).parameters_._replace(means=appliances(np.eye(2)).means_, covariance=np.eye(2) / 100)
    series = [FactorialHMM.from_parameters(**truth._asdict()).sample(1 + k % 7, random_state=k)[0] for k in range(120)]
    model, states = FactorialHMM(method=method, n_init=1).fit(series), [each.round().astype(int) for each in series]
    pairs = np.concatenate([2 * each[:-1] + each[1:] for each in states])
    counts = np.array([np.bincount(chain, minlength=4).reshape(2, 2) for chain in pairs.T])
    expected = counts / counts.sum(axis=2, keepdims=True)
    assert_allclose(np.sort(model.transitions_, axis=None), np.sort(expected, axis=None), atol=1e-3)
    ons = np.mean([each[0] for each in states], axis=0)
    assert_allclose(np.sort(model.start_, axis=None), np.sort([*ons, *(1 - ons)]), atol=1e-3)


def test_mean_field_is_a_lower_bound_which_is_tight_for_chains_that_do_not_mix():
    X = (model := random_chains(3, 2)).sample(50)[0]
    assert model.score(X) - 10 < random_chains(3, 2, method="mean_field").score(X) < model.score(X)
    X = (model := appliances(np.eye(3), 0.5)).sample(50)[0]
    exact = model.score(X), model.posterior(X)
    close(model.set_params(method="mean_field").score(X), exact[0])
    close(model.posterior(X), exact[1])


@pytest.mark.parametrize(
    "powers", [[1.0, 2.5], np.random.default_rng(0).normal(size=(9, 16))], ids=["exact", "mean field"]
)
def test_summed_signals_are_separated(powers):
    X, states = appliances(powers).sample(400)
    model = FactorialHMM(len(powers), n_init=2).fit(X)
    assert switches_recovered(model, X, states) > 0.97
    assert np.std(model.separate(X).sum(axis=1) - X) < 0.25


def test_too_many_joint_states_are_refused():
    with pytest.raises(MemoryError, match="mean_field"):
        random_chains(40, 2, method="exact").score(np.zeros((3, 2)))
