"""The Kalman smoother beside statsmodels', and a measure of each latent-variable model."""

import os
from argparse import Namespace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.tsa.statespace import kalman_smoother

from benchmarks.timing import duration, print_table, race
from crfkit import latent

_TRAIN = 1300


def random_system(n: int, p: int, seed: int = 0) -> latent.KalmanFilter:
    random = np.random.default_rng(seed)
    return latent.KalmanFilter.from_parameters(
        transition=0.95 * np.linalg.qr(random.normal(size=(n, n)))[0],
        observation=random.normal(size=(p, n)),
        transition_noise=0.1,
        observation_noise=1.0,
        initial_covariance=1.0,
    )


def statsmodels_smoother(model: latent.KalmanFilter, X: np.ndarray, **options):
    """Asked for the smoothed states and their covariances alone, with its steady-state shortcut on."""
    wanted = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    peer = kalman_smoother.KalmanSmoother(*model.observation_.shape, smoother_output=wanted, **options)
    peer.bind(np.ascontiguousarray(X))
    peer["design"], peer["obs_cov"], peer["obs_intercept"] = model.observation_, model.observation_noise_, model.offset_
    peer["transition"], peer["state_cov"] = model.transition_, model.transition_noise_
    peer["selection"] = np.eye(model.n_states)
    peer.initialize_known(model.initial_mean_.copy(), model.initial_covariance_.copy())
    return peer


def flattened_hmm(model: latent.FactorialHMM) -> GaussianHMM:
    """hmmlearn's HMM over the joint states, with the last chain changing fastest."""
    start, transitions, means = np.ones(1), np.ones((1, 1)), np.zeros((1, model.n_features_in_))
    for chain in range(model.n_chains):
        start, transitions = np.kron(start, model.start_[chain]), np.kron(transitions, model.transitions_[chain])
        means = (means[:, None] + model.means_[chain]).reshape(len(start), -1)
    peer = GaussianHMM(len(start), "tied")
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = start, transitions, means, model.covariance_
    return peer


def appliances(powers, noise: float = 0.2) -> latent.FactorialHMM:
    """Signals that switch on and off, under one meter."""
    return latent.FactorialHMM.from_parameters(
        start=[[0.5, 0.5]] * len(powers),
        transitions=[[[0.95, 0.05], [0.05, 0.95]]] * len(powers),
        means=[[0 * np.atleast_1d(power), np.atleast_1d(power)] for power in powers],
        covariance=noise**2 * np.eye(np.size(powers[0])),
    )


def switches_recovered(model: latent.FactorialHMM, X: np.ndarray, states: np.ndarray) -> float:
    """For the true chain that is matched worst. Chains and their two states may come in any order."""
    agreement = (model.posterior(X).argmax(axis=2)[:, :, None] == states[:, None]).mean(axis=0)
    return np.maximum(agreement, 1 - agreement).max(axis=0).min()


def shifted_digits(count: int | None = None):
    """On a 12 by 12 canvas, moved by up to 2 pixels each way, with noise of one grey level in 16."""
    random, (moves, _) = np.random.default_rng(0), latent.image_shifts((12, 12), 2)
    images = np.pad(load_digits().images[:count], ((0, 0), (2, 2), (2, 2))).reshape(-1, 144)
    chosen = random.integers(len(moves), size=len(images))
    return random.normal(np.take_along_axis(images, moves[chosen], axis=1), 1), moves, chosen


def independent_pixels(train: np.ndarray, test: np.ndarray) -> float:
    on = (train.sum(axis=0) + 0.5) / (len(train) + 1)
    return np.log(np.where(test, on, 1 - on)).sum(axis=1).mean()


def _timing(n: int, p: int, length: int, share_missing: float, rounds: int) -> str:
    model = random_system(n, p)
    X, repeats = model.sample(length)[0], range(1 + 2000 // length)
    X[np.random.default_rng(1).random(X.shape) < share_missing] = np.nan

    def repeated(run):
        return [run() for _ in repeats][-1]

    ways = []
    for method in ("conventional", "classical", "alternative", "univariate"):
        peer = statsmodels_smoother(model, X)
        peer.filter_univariate = method == "univariate"
        peer.set_smooth_method(getattr(kalman_smoother, f"SMOOTH_{method.upper()}"))
        if np.allclose(peer.smooth().smoothed_state.T, model.smooth(X).means, atol=1e-6):
            ways.append(partial(repeated, peer.smooth))
    quickest = min(ways, key=lambda way: min(race(way, rounds=1).seconds[0] for _ in range(2)))
    seconds, ratios, _ = race(quickest, partial(repeated, partial(model.smooth, X)), rounds=3 * rounds)
    return f"{duration(seconds[1] / length / len(repeats))}, **{ratios[1]:.1f}×**"


def _kalman():
    flow = np.loadtxt(Path(os.environ["CRFKIT_DATA"], "nile", "nile.csv"), delimiter=",", skiprows=1)[:, 1:]
    noises = {"transition_noise": 1000, "observation_noise": 10000}
    model = latent.KalmanFilter.from_parameters(transition=1, observation=1, initial_covariance=1e7, **noises)
    model.set_params(learn=list(noises), tol=1e-12, max_iter=2000).fit(flow)
    peer = statsmodels_smoother(model, flow, tolerance=0).smooth()
    gaps = abs(peer.llf - model.score(flow)), np.abs(peer.smoothed_state.T - model.smooth(flow).means).max()
    yield "Nile: difference from statsmodels in log likelihood, and in level", "{:.0e}, {:.0e}".format(*gaps)
    yield (
        "Nile: the two variances by EM",
        f"{model.transition_noise_.item():.0f}, {model.observation_noise_.item():.0f}",
    )
    model = latent.KalmanFilter.from_parameters(
        transition=[[1, 1], [0, 1]],
        observation=[1, 0],
        transition_noise=1e-12,
        observation_noise=1e-6,
        initial_covariance=1e6,
    )
    X = np.where(np.random.default_rng(0).random(10**6) < 0.3, np.nan, np.arange(10**6))
    lowest = min(np.linalg.eigvalsh(run(X).covariances).min() for run in (model.filter, model.smooth))
    yield "A million steps with gaps: the lowest eigenvalue of any covariance", f"{lowest:.1e}"


def _factorial():
    X, states = (truth := appliances([1.0, 2.3, 4.9])).sample(2000)
    yield (
        "Factorial HMM: difference from the flattened HMM",
        f"{abs(truth.score(X) - flattened_hmm(truth).score(X)):.0e}",
    )
    found = switches_recovered(latent.FactorialHMM(3).fit(X), X, states)
    yield "3 summed signals in 1 column, exact: the worst one's accuracy", f"{found:.1%}"
    X, states = appliances(np.random.default_rng(0).normal(size=(10, 12)), 0.5).sample(2000)
    found = switches_recovered(latent.FactorialHMM(10).fit(X), X, states)
    yield "10 summed signals in 12 columns, mean field: the worst one's accuracy", f"{found:.1%}"


def _gaussians():
    train, test = np.split(load_digits().data, [_TRAIN])
    is_masked = np.random.default_rng(0).random(test.shape) < 0.3
    models = latent.GaussianMixture(10, min_variance=0.01), latent.FactorAnalysis(20), latent.ProbabilisticPCA(20)
    guesses = {type(each).__name__: each.fit(train).impute(np.where(is_masked, np.nan, test)) for each in models}
    for name, guess in (guesses | {"column means": train.mean(axis=0)}).items():
        yield f"Digits with 30% masked, {name}: RMS error", f"{np.sqrt(((guess - test)[is_masked] ** 2).mean()):.2f}"
    X, moves, chosen = shifted_digits()
    model, plain = latent.TransformedComponents(10, moves).fit(X[:_TRAIN]), latent.FactorAnalysis(10).fit(X[:_TRAIN])
    found = model.posterior(X[_TRAIN:]).transformations.argmax(axis=1) == chosen[_TRAIN:]
    yield "Shifted digits: held-out shifts recovered, of 25", f"{found.mean():.1%}"
    scores = model.score(X[_TRAIN:]), plain.score(X[_TRAIN:])
    yield "Shifted digits: held-out log likelihood, and factor analysis'", "{:.1f}, {:.1f}".format(*scores)


def _binary():
    train, test = np.split(load_digits().data > 7, [_TRAIN])
    models = {
        "belief network of 10, exact": latent.SigmoidBeliefNetwork(10),
        "belief network of 8 and 24, sampled": latent.SigmoidBeliefNetwork([8, 24]),
        "Boltzmann machine of 12 hidden, by PCD, scored exactly": latent.BoltzmannMachine(12, method="pcd"),
        "Boltzmann machine of 32 hidden, by PCD": latent.BoltzmannMachine(32),
    }
    for name, model in models.items():
        yield f"Binary digits, {name}: held-out log likelihood", f"{model.fit(train).score(test):.2f}"
    yield "Binary digits, independent pixels", f"{independent_pixels(train, test):.2f}"
    couplings = np.triu(np.random.default_rng(0).normal(size=(12, 12)), 1)
    couplings += couplings.T
    X = latent.BoltzmannMachine.from_parameters(biases=-couplings.sum(axis=0) / 2, couplings=couplings).sample(20_000)[
        0
    ]
    for method in ("likelihood", "pseudo_likelihood", "pcd"):
        errors = (latent.BoltzmannMachine(method=method).fit(X).couplings_ - couplings)[couplings != 0]
        yield (
            f"66 standard normal couplings from 20,000 rows, {method}: RMS error",
            f"{np.sqrt((errors**2).mean()):.3f}",
        )


def _experts():
    X = (random := np.random.default_rng(0)).uniform(-2, 2, (2000, 2))
    y = random.normal(np.abs(X[:, 0]) + np.where(X[:, 1] > 0, X[:, 1], -2), 0.1)
    models = latent.MixtureOfExperts(), LinearRegression()
    errors = (np.sqrt(((each.fit(X[:1000], y[:1000]).predict(X[1000:]) - y[1000:]) ** 2).mean()) for each in models)
    yield (
        "Four planes with noise of 0.1: held-out RMS error of experts, and of one plane",
        "{:.2f}, {:.2f}".format(*errors),
    )
    y, models = X[:, 0] * X[:, 1] > 0, (latent.MixtureOfExperts(experts="logistic"), LogisticRegression())
    shares = ((each.fit(X[:1000], y[:1000]).predict(X[1000:]) == y[1000:]).mean() for each in models)
    yield "Exclusive or: held-out accuracy of experts, and of one logistic model", "{:.1%}, {:.1%}".format(*shares)


def latent_models(options: Namespace) -> None:
    cases = list(product((100, 10_000), (0, 0.1)))
    headings = ("States", "Columns", *(f"{length:,} steps, {share:.0%} missing" for length, share in cases))
    sizes = ((n, p) for n in (2, 4, 8, 16) for p in sorted({1, n // 2}))
    rows = ((n, p, *(_timing(n, p, *case, options.rounds) for case in cases)) for n, p in sizes)
    print_table("Kalman filter and smoother, per step, beside the quickest of statsmodels' methods", headings, rows)
    rows = (row for part in (_kalman, _factorial, _gaussians, _binary, _experts) for row in part())
    print_table("Latent-variable models", ("Measure", "Result"), rows)
