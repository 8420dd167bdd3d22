"""What the scikit-learn estimators of all topologies share."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crfkit.features.template import Template
from crfkit.formats.text import FilePath
from crfkit.metrics.evaluation import Evaluation
from crfkit.models.fitting import Draft, Job, fit_draft
from crfkit.models.spans import Span
from crfkit.runtime.executor import Threads
from crfkit.structures.design import WeightOptions
from crfkit.training.registry import resolve_trainer
from crfkit.training.trainer import Settings, Trainer, check_number

_SWITCHES = ("all_possible_states", "all_possible_transitions", "boundary_weights", "span_constraints")


@dataclass(eq=False, repr=False)
class BaseCRF(BaseEstimator):
    """`ChainCRF` documents these parameters."""

    template: Template | None = None
    _: KW_ONLY
    trainer: str | Trainer = "lbfgs"
    c1: float = Settings.c1
    c2: float = Settings.c2
    max_iter: int | None = None
    tol: float | None = None
    min_freq: int = 1
    all_possible_states: bool = False
    all_possible_transitions: bool = True
    edge_features: bool | Sequence[str | int] = False
    tokenizer: str | None = None
    patience: int = Settings.patience
    n_jobs: int | None = None
    random_state: int | None = 0
    warm_start: bool = False
    verbose: bool = False

    def _draft(self, job: Job, X: Any, y: Any, sample_weight: Any) -> Draft:
        raise NotImplementedError

    def _options(self) -> WeightOptions:
        if not isinstance(self.template, Template | None):
            raise TypeError("template must be a Template: use Template(text) or Template.read(path)")
        check_number("min_freq", self.min_freq, 0, whole=True)
        switches = {name: getattr(self, name) for name in _SWITCHES if hasattr(self, name)}
        for name, value in switches.items():
            if not isinstance(value, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {value!r}")
        edges: Any = self.edge_features
        if not isinstance(edges, bool):
            edges = [edges] if isinstance(edges, str | Integral) else [] if edges is None else list(edges)
        return WeightOptions(min_freq=self.min_freq, edge_features=edges, **switches)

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
            job = Job(options, settings, threads, self.template, self.tokenizer)
            fit = fit_draft(self._draft(job, X, y, sample_weight), trainer, job, dev=dev, start=start, watch=watch)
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
    def _fitted(self) -> Any:
        if "model_" not in vars(self):
            check_is_fitted(self, "model_")
        return self.model_

    def predict(self, X: Any) -> list[Any]:
        """The most probable labelling of each example."""
        return self._fitted.predict(X)

    def predict_marginals(self, X: Any) -> list[Any]:
        """For each token, the probability of each label."""
        return self._fitted.predict_marginals(X)

    def predict_spans(self, X: Any) -> list[Any]:
        """The spans of each best labelling, in tokens, with their probabilities."""
        return self._fitted.predict_spans(X)

    def tag_text(self, text: str) -> list[Span]:
        """The spans in a text, in characters."""
        return self._fitted.tag_text(text)

    def log_partition(self, X: Any) -> list[float]:
        """log Z for each example."""
        return self._fitted.log_partition(X)

    def log_probability(self, X: Any, y: Any) -> list[float]:
        """log p(y | x) for each example."""
        return self._fitted.log_probability(X, y)

    def evaluate(self, X: Any, y: Any, *, strict: bool = False) -> list[Evaluation]:
        """Accuracy, and precision, recall and F1, for each label column."""
        return self._fitted.evaluate(X, y, strict=strict)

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
