"""The latent-variable models of independent rows."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp, softmax
from scipy.stats import gennorm, multivariate_normal, norm
from sklearn import decomposition, mixture
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression

from benchmarks.latent import independent_pixels, shifted_digits
from crfkit import DataError, latent
from crfkit.latent.belief_inference import Logistic, Tally
from crfkit.latent.binary import all_states
from crfkit.latent.boltzmann import likelihood_loss, pseudo_likelihood_loss
from crfkit.latent.boltzmann_inference import Edges, Tree
from crfkit.latent.experts import softmax_loss

close = partial(assert_allclose, rtol=1e-7, atol=1e-9)
ROWS = np.random.default_rng(0).laplace(size=(200, 5)).cumsum(axis=1) + 3
GAUSSIAN = [
    *(latent.GaussianMixture(3, covariance_type=form) for form in ("full", "tied", "diag", "spherical")),
    latent.FactorAnalysis(2),
    latent.ProbabilisticPCA(2),
]


def assert_gradient(loss, point):
    assert_allclose(loss(point)[1], approx_fprime(point, lambda each: loss(each)[0], 1e-7), atol=1e-4)


def components(model):
    if isinstance(model, latent.FactorAnalysis):
        return [(1, model.mean_, model.loadings_.T @ model.loadings_ + np.diag(model.noise_))]
    return zip(model.weights_, model.means_, map(square, model.covariances_), strict=True)


def square(covariance):
    return np.diag(covariance[:, 0]) if covariance.shape[1] == 1 else covariance


@pytest.mark.parametrize("model", GAUSSIAN, ids=range(len(GAUSSIAN)))
def test_conditioning_equals_the_closed_form(model):
    rows = np.where(all_states(5), ROWS[:32], np.nan)
    filled, scores = model.fit(ROWS).impute(rows), model.score_samples(rows)
    for row, whole, score in zip(rows, filled, scores, strict=True):
        seen, found, masses = ~np.isnan(row), model.condition(row), []
        for k, (weight, mean, covariance) in enumerate(components(model)):
            gain = covariance[:, seen] @ np.linalg.inv(covariance[seen][:, seen])
            close(found.means[k], mean + gain @ (row - mean)[seen])
            close(square(found.covariances[k]), covariance - gain @ covariance[seen])
            density = multivariate_normal(mean[seen], covariance[seen][:, seen]).pdf(row[seen]) if seen.any() else 1
            masses.append(weight * density)
        close(score, np.log(sum(masses)))
        close(found.weights, masses / np.sum(masses))
        close(whole, found.weights @ found.means)
    drawn, (weights, means, covariances) = model.sample(20_000, given=rows[5])[0], model.condition(rows[5])
    assert (drawn[:, [2, 4]] == rows[5, [2, 4]]).all()
    second = sum(w * (square(c) + np.outer(m, m)) for w, m, c in zip(weights, means, covariances, strict=True))
    assert_allclose(np.cov(drawn.T), second - np.outer(filled[5], filled[5]), atol=0.1, rtol=0.05)


def test_scores_equal_scikit_learn_s():
    X = ROWS / ROWS.std(axis=0)
    pairs = [
        (latent.GaussianMixture(3), mixture.GaussianMixture(3, tol=1e-4, max_iter=500, random_state=0)),
        (latent.FactorAnalysis(2), decomposition.FactorAnalysis(2, tol=0.02, svd_method="lapack")),
        (latent.ProbabilisticPCA(2), decomposition.PCA(2)),
    ]
    for model, peer in pairs:
        close(model.fit(X).score_samples(X), peer.fit(X).score_samples(X))
    close(pairs[1][0].posterior(X).means, pairs[1][1].transform(X))


@pytest.mark.parametrize(
    "model", [latent.GaussianMixture(3, min_variance=0.01), latent.FactorAnalysis(15), latent.ProbabilisticPCA(15)]
)
def test_masked_digits_are_imputed_better_than_by_column_means(model):
    train, test = np.split(load_digits().data[:650], [600])
    masked = np.ma.masked_where(np.random.default_rng(0).random(test.shape) < 0.3, test)
    errors = [((guess - test)[masked.mask] ** 2).mean() for guess in (model.fit(train).impute(masked), train.mean(0))]
    assert errors[0] < 0.7 * errors[1]


def test_ica_recovers_peaked_and_flat_sources_and_their_density():
    mixing, shapes = np.array([[1.0, 2, 0], [1, -1, 1]]), np.array([1, 8])
    truth = latent.ICA.from_parameters(mean=[1, 2, 3], mixing=mixing, shapes=shapes, noise=0.01)
    X, sources = truth.sample(4000)
    across = np.cross(*mixing)
    expected = gennorm.logpdf(sources, shapes, scale=1 / gennorm.std(shapes)).sum(axis=1) - np.log(
        np.linalg.norm(across)
    )
    close(truth.score_samples(X), expected + norm.logpdf((X - [1, 2, 3]) @ across / np.linalg.norm(across), scale=0.1))
    model = latent.ICA(2).fit(X)
    assert np.abs(np.corrcoef(model.posterior(X).T, sources.T)[:2, 2:]).max(axis=1).min() > 0.995
    assert model.score(X) == pytest.approx(truth.score(X), abs=0.02)
    assert len(latent.ICA().fit(X[:, [0, 1, 1, 2]]).mixing_) == 3


def test_transformed_components_are_a_mixture_of_permuted_gaussians():
    moves, offsets = latent.image_shifts((5,), 1)
    close(ROWS[0, moves[2]], np.roll(ROWS[0], offsets[2]))
    model = latent.TransformedComponents(2, moves, max_iter=5).fit(ROWS)
    covariance = model.loadings_.T @ model.loadings_ + np.diag(model.noise_)
    joint = np.transpose(
        [multivariate_normal(model.mean_[each], covariance[each][:, each]).logpdf(ROWS) for each in moves]
    )
    close(model.score_samples(ROWS), logsumexp(joint + np.log(model.weights_), axis=1))
    close(model.posterior(ROWS).transformations, softmax(joint + np.log(model.weights_), axis=1))
    drawn, chosen = model.sample(20_000)
    assert_allclose(drawn[chosen == 2].mean(axis=0), model.mean_[moves[2]], atol=0.3)
    with pytest.raises(DataError, match="permutation of 0 to 4"):
        latent.TransformedComponents(1, [[0, 0, 1, 2, 3]]).fit(ROWS)


def test_the_shifts_of_digits_are_recovered():
    X, moves, chosen = shifted_digits(600)
    model = latent.TransformedComponents(5, moves, max_iter=15).fit(X[:500])
    assert (model.posterior(X[500:]).transformations.argmax(axis=1) == chosen[500:]).mean() > 0.85
    assert model.score(X[500:]) > latent.FactorAnalysis(5).fit(X[:500]).score(X[500:]) + 20


def test_a_belief_network_equals_enumeration():
    random, units = np.random.default_rng(0), all_states(7)
    arrays = {"weights": np.triu(random.normal(0, 1.5, (3, 7)), 1), "biases": random.normal(size=7)}
    chances = expit(units[:, :3] @ arrays["weights"] + arrays["biases"])
    joint, X = np.where(units, chances, 1 - chances).prod(axis=1).reshape(8, 16), all_states(4)
    model = latent.SigmoidBeliefNetwork.from_parameters(**arrays)
    close(model.score_samples(X), np.log(joint.sum(axis=0)))
    close(model.posterior(X), (joint / joint.sum(axis=0)).T @ all_states(3))
    close(model.to_network().joint(["z0", "z1", "z2", "x0", "x1", "x2", "x3"]).values.ravel(), joint.ravel())
    assert_allclose(np.bincount(model.sample(20_000)[0] @ [8, 4, 2, 1], minlength=16) / 20_000, joint.sum(0), atol=0.01)
    X[3, :2] = np.nan
    close(model.score_samples(X)[3], model.to_network().log_probability({"x2": 1, "x3": 1}))
    sampled = latent.SigmoidBeliefNetwork.from_parameters(**arrays, method="gibbs", n_chains=100, n_sweeps=50)
    assert_allclose(sampled.score_samples(X), model.score_samples(X), atol=0.1)
    assert_allclose(sampled.posterior(X), model.posterior(X), atol=0.03)

    def loss(vector):
        value, slopes = Tally.of(units[::8, :3], X).loss(Logistic(vector[:21].reshape(3, 7), vector[21:]))
        return value, np.append(*slopes)

    assert_gradient(loss, random.normal(size=28))


@pytest.mark.parametrize(
    "model",
    [
        latent.SigmoidBeliefNetwork(6, max_iter=20),
        latent.SigmoidBeliefNetwork(14, max_iter=30, n_sweeps=20, n_chains=2),
        latent.BoltzmannMachine(10, method="pcd", max_iter=50),
    ],
    ids=["exact", "gibbs", "pcd"],
)
def test_hidden_units_beat_independent_pixels(model):
    train, test = np.split(load_digits().data[:600] > 7, [500])
    assert model.fit(train).score(test) > independent_pixels(train, test) + 2


def random_machine(n_visible, n_hidden, spread=1.0):
    edges = Edges(np.ones((n_visible, n_visible), bool), np.ones((n_visible, n_hidden), bool))
    vector = np.random.default_rng(0).normal(0, spread, edges.n_units + len(edges.pairs))
    return edges, vector, latent.BoltzmannMachine.from_parameters(**edges.unpacked(vector)._asdict())


@pytest.mark.parametrize("n_hidden", [0, 2])
def test_a_boltzmann_machine_equals_enumeration(n_hidden):
    (edges, vector, model), X, Z = random_machine(4, n_hidden), all_states(4), all_states(n_hidden)
    of_x = X @ model.biases_ + np.einsum("ni,ij,nj->n", X, np.triu(model.couplings_), X)
    joint = softmax(of_x[:, None] + X @ model.weights_ @ Z.T + Z @ model.hidden_biases_)
    masses, network = joint.sum(axis=1), model.to_network()
    close(model.score_samples(X), np.log(masses))
    close(model.posterior(X), joint @ Z / masses[:, None])
    close(network.joint(network.variables).values.ravel(), joint.ravel())
    assert_allclose(np.bincount(model.sample(20_000)[0] @ [8, 4, 2, 1], minlength=16) / 20_000, masses, atol=0.01)
    counts, flipped = np.arange(16.0), masses[np.arange(16)[:, None] ^ [1, 2, 4, 8]]
    close(pseudo_likelihood_loss(edges, X, counts, vector)[0], counts @ np.log1p(flipped / masses[:, None]).sum(axis=1))
    assert_gradient(partial(pseudo_likelihood_loss, edges, X, counts), vector)
    assert_gradient(partial(likelihood_loss, edges, Tree.within(edges, 1e6), X, counts), vector)


def test_annealing_agrees_with_the_exact_answers(monkeypatch):
    exact, model = random_machine(6, 3)[2], random_machine(6, 3)[2].set_params(n_sweeps=50, n_chains=1000)
    assert exact.is_exact
    monkeypatch.setattr("crfkit.latent.boltzmann._MOST", 8)
    assert not model.is_exact and model.log_partition() == pytest.approx(exact.log_partition(), abs=0.05)
    assert_allclose(np.cov(model.sample(5000)[0].T), np.cov(exact.sample(5000)[0].T), atol=0.02)


@pytest.mark.parametrize("method", ["likelihood", "pseudo_likelihood", "pcd"])
def test_known_couplings_are_recovered(method):
    truth = random_machine(5, 0, 0.7)[2]
    model = latent.BoltzmannMachine(method=method, max_iter=150).fit(truth.sample(20_000)[0])
    assert_allclose(model.couplings_, truth.couplings_, atol=0.2)


def test_twenty_units_all_joined_are_fitted_by_their_likelihood():
    X = np.random.default_rng(0).random((30, 20)) < 0.5
    model = latent.BoltzmannMachine(c2=1e-12, max_iter=1).fit(X)
    close(model.loss_, -model.score_samples(X).sum())


def test_a_wide_machine_needs_another_method_and_a_sparse_one_does_not():
    X = np.random.default_rng(0).random((30, 70)) < 0.5
    with pytest.raises(MemoryError, match="pseudo_likelihood"):
        latent.BoltzmannMachine(method="likelihood").fit(X)
    assert not latent.BoltzmannMachine(max_iter=3).fit(X).is_exact
    chain = latent.BoltzmannMachine(edges=[(k + 1, k) for k in range(69)], method="likelihood").fit(X)
    assert chain.is_exact and chain.is_independent("x0", "x69", "x30")
    with pytest.raises(DataError, match="must be 0 or 1"):
        chain.score(2 * X)


def test_experts_equal_the_sum_over_paths():
    random, X, y = np.random.default_rng(0), ROWS[:, :1], ROWS[:, 1]
    gates, slopes, noise = random.normal(size=(3, 2, 2)), random.normal(size=(4, 1, 2)), np.array([1, 2, 3, 4])
    model = latent.MixtureOfExperts.from_parameters(gates=gates, slopes=slopes, noise=noise)
    root, left, right = (softmax(X * gate[:, 0] + gate[:, 1], axis=1) for gate in gates)
    paths, means = np.hstack([root[:, :1] * left, root[:, 1:] * right]), X * slopes[:, 0, 0] + slopes[:, 0, 1]
    joint = paths * norm.pdf(y[:, None], means, np.sqrt(noise))
    close(model.score_samples(X, y), np.log(joint.sum(axis=1)))
    close(model.posterior(X, y), joint / joint.sum(axis=1, keepdims=True))
    close(model.predict(X), (paths * means).sum(axis=1))
    assert model.structure().factorisation().endswith("p(z1 | x, z0) p(y | x, z0, z1)")
    assert_gradient(partial(softmax_loss, ROWS[:9, :2], random.random((9, 3, 2))), gates.ravel())


def test_experts_beat_one_linear_model_on_piecewise_data():
    X = (random := np.random.default_rng(0)).uniform(-2, 2, (600, 2))
    y, labels = random.normal(np.abs(X[:, 0]), 0.1), np.where(X[:, 0] * X[:, 1] > 0, "same", "other")
    models = latent.MixtureOfExperts(1, max_iter=40), LinearRegression()
    errors = [np.std(each.fit(100 * X[:400] + 7, y[:400]).predict(100 * X[400:] + 7) - y[400:]) for each in models]
    assert errors[0] < 0.12 < 0.5 < errors[1]
    model = latent.MixtureOfExperts(experts="logistic", max_iter=20).fit(X[:400], labels[:400])
    assert (model.predict(X[400:]) == labels[400:]).mean() > 0.93
    with pytest.raises(DataError, match="'neither', which is not one of"):
        model.score(X[:1], ["neither"])
