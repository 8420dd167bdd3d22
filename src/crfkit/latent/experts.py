"""The hierarchical mixture of experts (Jordan and Jacobs 1994)."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.latent.base import LatentModel, check_choice, named
from crfkit.latent.data import location_and_scale, numbers, table
from crfkit.latent.distributions import LOG_2PI, check_variances, choices, normalised
from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.descent import minimise
from crfkit.networks.em import Fit, run_em
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

_STEPS_PER_UPDATE = 5
_MOST_EXPERTS = 4096


class ExpertTree(NamedTuple):
    """Gates are in breadth-first order, and experts from left to right. Each output has slopes, then an intercept.

    A gate has an output for each branch, and a logistic expert one for each class. A linear one has one, with the
    variance `noise`.
    """

    gates: Array
    slopes: Array
    noise: Array


def _outputs(weights: Array, inputs: Array) -> Array:
    """Rows by nodes by outputs."""
    return (inputs @ weights.reshape(-1, inputs.shape[1]).T).reshape(len(inputs), *weights.shape[:2])


def _log_softmax(weights: Array, inputs: Array) -> Array:
    return (scores := _outputs(weights, inputs)) - normalised(scores)[1][..., None]


def _log_paths(tree: ExpertTree, inputs: Array) -> Array:
    """log p(expert | x)."""
    turns, paths = _log_softmax(tree.gates, inputs), np.zeros((len(inputs), 1))
    while turns.size:
        level, turns = np.split(turns, [paths.shape[1]], axis=1)
        paths = (paths[..., None] + level).reshape(len(inputs), -1)
    return paths


def _log_joint(tree: ExpertTree, inputs: Array, targets: Array) -> Array:
    """log p(expert, y | x). Targets are numbers for linear experts, and classes' numbers for logistic ones."""
    if targets.dtype.kind == "f":
        errors = _outputs(tree.slopes, inputs)[..., 0] - targets[:, None]
        return _log_paths(tree, inputs) - (errors**2 / tree.noise + np.log(tree.noise) + LOG_2PI) / 2
    return _log_paths(tree, inputs) + _log_softmax(tree.slopes, inputs)[np.arange(len(inputs)), :, targets]


def softmax_loss(inputs: Array, counts: Array, vector: Array) -> tuple[float, Array]:
    """Of several softmax regressions, whose targets are `counts`: rows by nodes by outputs."""
    found = _log_softmax(vector.reshape(*counts.shape[1:], -1), inputs)
    slopes = np.exp(found) * counts.sum(axis=2, keepdims=True) - counts
    return -float(np.vdot(counts, found)), (slopes.reshape(len(inputs), -1).T @ inputs).ravel()


def _with_ones(rows: Array) -> Array:
    return np.column_stack([rows, np.ones(len(rows))])


@dataclass(eq=False)
class MixtureOfExperts(LatentModel):
    """`depth` levels of softmax gates, each of `n_branches`, choose an expert for y given X.

    `experts` is "linear", for numbers, or "logistic", for classes. `c2` penalises the weights of standardised columns.
    """

    depth: int = 2
    n_branches: int = 2
    _: KW_ONLY
    experts: str = "linear"
    c2: float = 0.01
    n_init: int = 3
    min_variance: float = 1e-6
    max_iter: int = 200
    tol: float = 1e-5

    kind, Parameters = "mixture-of-experts", ExpertTree
    _AXES = ("n_gates n_branches n_inputs", "n_experts n_outputs n_inputs", "n_experts")

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """log p(y | x) for each row."""
        return self._solved(X, y)[1]

    def posterior(self, X: Any, y: Any = None) -> Array:
        """For each row, the experts' probabilities. Without y, they are those that the gates give."""
        if y is None:
            return np.exp(_log_paths(self.parameters_, self._inputs(X)))
        return self._solved(X, y)[0]

    def predict(self, X: Any) -> Array:
        """The expected y, or the likeliest class."""
        if self._classes is not None:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return (self.posterior(X) * _outputs(self.slopes_, self._inputs(X))[..., 0]).sum(axis=1)

    def predict_proba(self, X: Any) -> Array:
        """In the order of `classes_`."""
        shares = self.posterior(X)
        if self._classes is None:
            raise ValueError('only a model fitted with experts="logistic" gives the probabilities of classes')
        return np.einsum("ne,nec->nc", shares, np.exp(_log_softmax(self.slopes_, self._inputs(X))))

    def sample(self, X: Any, *, random_state: Any = 0) -> tuple[Array, Array]:
        """A y for each row, and the expert that gave it."""
        random = np.random.default_rng(random_state)
        chosen = choices(self.posterior(X), random)
        outputs = np.einsum("nci,ni->nc", self.slopes_[chosen], self._inputs(X))
        if self._classes is not None:
            return self.classes_[choices(normalised(outputs)[0], random)], chosen
        return random.normal(outputs[:, 0], np.sqrt(self.noise_[chosen])), chosen

    @classmethod
    def from_parameters(cls, classes: Any = None, **given: Any) -> Self:
        """`classes` names the outputs of logistic experts, which are otherwise numbered."""
        model = super().from_parameters(**given)
        model.depth, n_outputs = model._depth(), model.slopes_.shape[1]
        if model.experts == "logistic":
            model.classes_ = np.arange(n_outputs) if classes is None else np.array(classes)
        if (n_outputs,) != (model.classes_.shape if model.experts == "logistic" else (1,)):
            raise DataError("slopes must have one output for linear experts, and one for each class for logistic ones")
        return model

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, RegressorTags

        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.experts == "logistic":
            return replace(tags, estimator_type="classifier", classifier_tags=ClassifierTags())
        return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())

    @property
    def _classes(self) -> Array | None:
        """None if the present experts are linear, whatever the option says of the next fit."""
        return vars(self).get("classes_")

    def _inputs(self, X: Any) -> Array:
        return _with_ones(self._table(X))

    def _solved(self, X: Any, y: Any) -> tuple[Array, Array]:
        """The experts' probabilities, and the log likelihoods."""
        _check_targets(y, len(inputs := self._inputs(X)))
        return normalised(_log_joint(self.parameters_, inputs, _targets(y, self._classes)))

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        rows, n_experts, is_linear = table(X, None), self.n_branches**self.depth, self.experts == "linear"
        _check_targets(y, len(rows))
        classes = None if is_linear else _classes_of(y)
        targets, n_outputs = _targets(y, classes), 1 if classes is None else len(classes)
        require_memory(64 * n_experts * (n_outputs + 2) * (len(rows) + 4 * rows.shape[1]), "the experts")
        centre, scale = location_and_scale(rows)
        (level,), (unit,) = location_and_scale(targets[:, None]) if is_linear else ([0], [1])
        inputs, targets = _with_ones((rows - centre) / scale), (targets - level) / unit if is_linear else targets

        def expect(tree: ExpertTree) -> tuple[tuple[ExpertTree, Array], float]:
            shares, scores = normalised(_log_joint(tree, inputs, targets))
            penalty = self.c2 * ((tree.gates**2).sum() + (tree.slopes**2).sum())
            return (tree, shares), penalty - scores.sum() + len(rows) * np.log(unit)

        def run() -> Fit:
            # Each gate starts as a random cut through the data.
            gates = random.normal(0, 3, ((n_experts - 1) // (self.n_branches - 1), self.n_branches, inputs.shape[1]))
            gates[..., :-1] /= np.sqrt(rows.shape[1])
            gates[..., -1] = -(gates[..., :-1] @ inputs[random.integers(len(rows), size=len(gates)), :-1, None])[..., 0]
            blank = ExpertTree(gates, np.zeros((n_experts, n_outputs, inputs.shape[1])), np.ones(n_experts))
            maximise = partial(self._maximise, inputs, targets)
            return run_em(maximise(expect(blank)[0]), expect, maximise, self.max_iter, self.tol)

        fit = min((run() for _ in range(self.n_init)), key=lambda fit: fit.loss)
        standardise = np.vstack(
            [np.column_stack([np.diag(1 / scale), -centre / scale]), np.eye(1, len(scale) + 1, len(scale))]
        )
        gates, slopes = fit.parameters.gates @ standardise, fit.parameters.slopes @ standardise * unit
        slopes[..., -1] += level
        vars(self).pop("classes_", None)
        if classes is not None:
            self.classes_ = classes
        return fit._replace(parameters=ExpertTree(gates, slopes, fit.parameters.noise * unit**2))

    def _maximise(self, inputs: Array, targets: Array, expected: tuple[ExpertTree, Array]) -> ExpertTree:
        def improved(weights: Array, counts: Array) -> Array:
            fit = minimise(partial(softmax_loss, inputs, counts), weights.ravel(), self.c2, _STEPS_PER_UPDATE, 0)
            return fit.parameters.reshape(weights.shape)

        (tree, shares), count = expected, len(inputs)
        turns = [
            shares.reshape(count, self.n_branches**level, self.n_branches, -1).sum(3) for level in range(self.depth)
        ]
        tree = tree._replace(gates=improved(tree.gates, np.concatenate(turns, axis=1)))
        if self.experts == "logistic":
            is_target = targets[:, None] == np.arange(tree.slopes.shape[1])
            return tree._replace(slopes=improved(tree.slopes, shares[..., None] * is_target[:, None]))
        slopes, ridge = np.empty_like(tree.slopes), 2 * self.c2 * np.eye(inputs.shape[1])
        for expert, noise in enumerate(tree.noise):
            weighted = inputs.T * shares[:, expert]
            slopes[expert] = np.linalg.solve(weighted @ inputs + noise * ridge, weighted @ targets)
        squares, masses = (shares * (inputs @ slopes[:, 0].T - targets[:, None]) ** 2).sum(axis=0), shares.sum(axis=0)
        noise = np.where(masses > 1e-50, squares / masses.clip(1e-50), tree.noise)
        return tree._replace(slopes=slopes, noise=noise.clip(self.min_variance))

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("experts", self.experts, ("linear", "logistic"))
        check_number("depth", self.depth, 1, whole=True)
        check_number("n_branches", self.n_branches, 2, whole=True)
        if self.depth * np.log2(self.n_branches) > np.log2(_MOST_EXPERTS):
            raise ValueError(f"n_branches ** depth must be at most {_MOST_EXPERTS:,}")

    def _check_parameters(self, parameters: ExpertTree) -> None:
        (n_gates, n_branches, _), n_experts = parameters.gates.shape, len(parameters.slopes)
        is_whole = n_branches > 1 and n_experts in (n_branches**depth for depth in range(1, 13))
        if not is_whole or n_gates * (n_branches - 1) + 1 != n_experts:
            raise DataError(f"{n_gates} gates of {n_branches} branches and {n_experts} experts make no balanced tree")
        check_variances("noise", parameters.noise)

    def _count_features(self, sizes: dict[str, int]) -> int:
        return sizes["n_inputs"] - 1

    def _unlisted(self) -> dict[str, Any]:
        return {"experts": "linear"} if self._classes is None else {"experts": "logistic", "classes": self._classes}

    def _depth(self) -> int:
        return round(np.log(len(self.slopes_)) / np.log(self.gates_.shape[1]))

    def _structure(self, n_steps: int) -> BayesianNetwork:
        """Level k's choice of branch is zk."""
        turns = named("z", self._depth())
        return BayesianNetwork({name: ["x", *turns[:level]] for level, name in enumerate([*turns, "y"])})


def _check_targets(y: Any, count: int) -> None:
    if y is None or np.shape(y) != (count,):
        raise DataError(f"y must have one value for each of the {count} rows of X")


def _labels(y: Any) -> list[Any]:
    """As objects, because NumPy would turn a NaN among strings into one more string."""
    return [each.item() if isinstance(each, np.generic) else each for each in np.asarray(y, object).tolist()]


def _targets(y: Any, classes: Array | None) -> Array:
    if classes is None:
        return table(numbers(y, "y, for linear experts,")[:, None], 1, name="y")[:, 0]
    known = {label: number for number, label in enumerate(classes.tolist())}
    try:
        return np.array([known[label] for label in _labels(y)])
    except KeyError as error:
        raise DataError(f"y has {error}, which is not one of the model's classes") from None


def _classes_of(y: Any) -> Array:
    labels = _labels(y)
    is_text = all(isinstance(label, str) for label in labels)
    if not is_text and not all(isinstance(label, int | float) and label % 1 == 0 for label in labels):
        raise DataTypeError("the classes in y must be all strings or all whole numbers, with none missing")
    return np.unique(labels)
