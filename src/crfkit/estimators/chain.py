"""The linear-chain CRF as a scikit-learn estimator."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crfkit.features.dataset import Label, encode_dataset
from crfkit.features.template import Template
from crfkit.formats.text import FilePath
from crfkit.models.chain import ChainModel
from crfkit.models.fitting import fit_chain
from crfkit.models.spans import Span
from crfkit.runtime.executor import Threads
from crfkit.structures.chain_design import ChainOptions
from crfkit.training.registry import resolve_trainer
from crfkit.training.trainer import Settings, Trainer, check_number

_SWITCHES = ("all_possible_states", "all_possible_transitions", "boundary_weights", "span_constraints")


class ChainCRF(BaseEstimator):
    """A linear-chain conditional random field.

    Parameters
    ----------
    template : Template, optional
        Features for raw tokens. Without one, raw tokens get the built-in features.
    trainer : str or trainer object
        "lbfgs", "sgd", "perceptron", "passive_aggressive" or "arow", or an object from
        `crfkit.training` that carries its own options.
    c1, c2 : float
        The objective is the summed negative log-likelihood + c1 * |w|_1 + c2 * |w|^2.
    max_iter : int, optional
        The most iterations, or passes. Each trainer has its own default.
    tol : float, optional
        For L-BFGS, the relative distance from the minimum loss at which to stop.
    min_freq : int
        Attributes that occur fewer times are dropped.
    all_possible_states : bool
        Give weights to the pairs of an attribute and a label that never occur together.
    all_possible_transitions : bool
        Give weights to the transitions that never occur.
    boundary_weights : bool
        Give each label a weight for starting a sequence and one for ending it.
    span_constraints : bool
        When the labels follow a span scheme, allow only labellings that are valid in it.
    edge_features : bool or list of keys or columns
        Which features of dict or array input also score the transition into their token.
    tokenizer : str, optional
        How `tag_text` splits text: "words", "whitespace", "characters" or a regular expression.
        By default, the one of those three that the training tokens suggest.
    patience : int
        With a development set, stop after this many iterations without a better score on it.
    n_jobs : int, optional
        Threads. By default, the cores that this process may use.
    random_state : int or None
        Seeds the order in which online trainers visit the sequences.
    warm_start : bool
        Start from the weights of the last fit.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    model_ : ChainModel
        The fitted model, to which all queries go.
    classes_, loss_, n_iter_, history_, stop_reason_
        The sorted labels, the final objective, and how training went.
    span_scheme_, n_stray_spans_
        The scheme that was found, and how many training spans broke it and were respelt.
    """

    def __init__(
        self,
        template: Template | None = None,
        *,
        trainer: str | Trainer = "lbfgs",
        c1: float = Settings.c1,
        c2: float = Settings.c2,
        max_iter: int | None = None,
        tol: float | None = None,
        min_freq: int = 1,
        all_possible_states: bool = False,
        all_possible_transitions: bool = True,
        boundary_weights: bool = True,
        span_constraints: bool = True,
        edge_features: bool | Sequence[str | int] = False,
        tokenizer: str | None = None,
        patience: int = Settings.patience,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        warm_start: bool = False,
        verbose: bool = False,
    ) -> None:
        self.template = template
        self.trainer = trainer
        self.c1 = c1
        self.c2 = c2
        self.max_iter = max_iter
        self.tol = tol
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.boundary_weights = boundary_weights
        self.span_constraints = span_constraints
        self.edge_features = edge_features
        self.tokenizer = tokenizer
        self.patience = patience
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose

    def _options(self) -> ChainOptions:
        if not isinstance(self.template, Template | None):
            raise TypeError("template must be a Template: use Template(text) or Template.read(path)")
        check_number("min_freq", self.min_freq, 0, whole=True)
        switches = {name: getattr(self, name) for name in _SWITCHES}
        for name, value in switches.items():
            if not isinstance(value, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {value!r}")
        edges: Any = self.edge_features
        if not isinstance(edges, bool):
            edges = [edges] if isinstance(edges, str | Integral) else [] if edges is None else list(edges)
        return ChainOptions(min_freq=self.min_freq, edge_features=edges, **switches)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_dev: Any = None, y_dev: Any = None) -> Self:
        """With a development set, training stops early and keeps the weights that score best on it."""
        if (X_dev is None) != (y_dev is None):
            raise ValueError("give both X_dev and y_dev, or neither")
        options, trainer, seed = self._options(), resolve_trainer(self.trainer), self.random_state
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        settings = Settings(self.c1, self.c2, self.max_iter, self.tol, seed, self.patience)
        dev = None if X_dev is None else (X_dev, y_dev)
        start = getattr(self, "model_", None) if self.warm_start else None
        with Threads(self.n_jobs) as threads, self._progress() as watch:
            dataset = encode_dataset(X, y, threads, self.template, sample_weight, tokenizer=self.tokenizer)
            fit = fit_chain(dataset, options, trainer, settings, threads, dev=dev, start=start, watch=watch)
        self.model_ = replace(fit.model, n_jobs=self.n_jobs)
        self.classes_, self.span_scheme_, self.n_stray_spans_ = (
            fit.model.classes_,
            fit.model.span_scheme,
            fit.n_stray_spans,
        )
        self.loss_, self.history_, self.stop_reason_ = (fit.outcome.loss, fit.outcome.history, fit.outcome.stop_reason)
        self.n_iter_ = len(self.history_)
        return self

    def _progress(self) -> Any:
        if not self.verbose:
            return nullcontext()
        from crfkit.display.progress import training_progress

        return training_progress(self.max_iter)

    @property
    def _fitted(self) -> ChainModel:
        if "model_" not in vars(self):
            check_is_fitted(self, "model_")
        return self.model_

    def predict(self, X: Any) -> list[list[Label]]:
        """The most probable labelling of each sequence."""
        return self._fitted.predict(X)

    def predict_marginals(self, X: Any) -> list[list[dict[Label, float]]]:
        """For each token, the probability of each label."""
        return self._fitted.predict_marginals(X)

    def predict_spans(self, X: Any) -> list[list[Span]]:
        """The spans of each best labelling, in tokens, with their probabilities."""
        return self._fitted.predict_spans(X)

    def tag_text(self, text: str) -> list[Span]:
        """The spans in a text, in characters."""
        return self._fitted.tag_text(text)

    def log_partition(self, X: Any) -> list[float]:
        """log Z for each sequence."""
        return self._fitted.log_partition(X)

    def log_probability(self, X: Any, y: Any) -> list[float]:
        """log p(y | x) for each sequence."""
        return self._fitted.log_probability(X, y)

    def score(self, X: Any, y: Any) -> float:
        """Token accuracy."""
        return self._fitted.score(X, y)

    def save(self, path: FilePath) -> None:
        """Write the fitted model, for `crfkit.load`."""
        self._fitted.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.two_d_array = False
        return tags
