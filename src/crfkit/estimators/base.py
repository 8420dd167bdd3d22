"""What the scikit-learn estimators of all topologies share."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crfkit.features.series import NumericFeatures
from crfkit.features.template import Template
from crfkit.formats.text import FilePath
from crfkit.metrics.evaluation import Evaluation
from crfkit.models.constraints import Constraints
from crfkit.models.drafts import Draft, Job
from crfkit.models.explanation import Explanation
from crfkit.models.fitting import Fit, Fitting, fit_draft
from crfkit.models.spans import Span
from crfkit.models.tuning import C1_GRID, C2_GRID, Grid, Trial, search
from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Threads
from crfkit.structures.design import WeightOptions
from crfkit.training.checkpoint import discard_checkpoint
from crfkit.training.registry import resolve_trainer
from crfkit.training.trainer import Settings, Trainer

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
    numeric: NumericFeatures | None = None
    class_weight: Mapping[Any, float] | str | None = None
    tokenizer: str | None = None
    patience: int = Settings.patience
    n_jobs: int | None = None
    random_state: int | None = 0
    warm_start: bool = False
    checkpoint: FilePath | None = None
    verbose: bool = False

    def _draft(self, job: Job, X: Any, y: Any, sample_weight: Any) -> Draft:
        raise NotImplementedError

    def _fit(self, job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting) -> Fit:
        return fit_draft(self._draft(job, X, y, sample_weight), job, fitting)

    def _options(self) -> WeightOptions:
        if not isinstance(self.numeric, NumericFeatures | None):
            raise TypeError(f"numeric must be a NumericFeatures, not {self.numeric!r:.60}")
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

    def _job(self, threads: Threads) -> Job:
        options, seed = self._options(), self.random_state
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        settings = Settings(self.c1, self.c2, self.max_iter, self.tol, seed, self.patience)
        return Job(
            options,
            settings,
            threads,
            self.template,
            self.tokenizer,
            None,
            self.numeric,
            self.class_weight,
            self.checkpoint,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_dev: Any = None, y_dev: Any = None) -> Self:
        """A label may be None, for unknown, or a set of candidates.

        With a development set, training stops early and keeps the weights that score best on it.
        """
        start = getattr(self, "model_", None) if self.warm_start else None
        return self._train(X, y, sample_weight, (X_dev, y_dev), start, None)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Learn from more examples, which may have new attributes and labels, and keep what is known.

        The penalties pull towards the weights of `model_`, which may also be set to a loaded model.
        """
        return self._train(X, y, sample_weight, (X_dev, y_dev), None, getattr(self, "model_", None))

    def tune(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        c1: Sequence[float] = C1_GRID,
        c2: Sequence[float] = C2_GRID,
        cv: int = 5,
    ) -> list[Trial]:
        """Cross-validate each pair of penalties, and return the trials, best first. The estimator stays as it is."""
        grid, trainer = Grid(c1, c2, cv), resolve_trainer(self.trainer)
        with Threads(self.n_jobs) as threads:
            job = self._job(threads)
            return search(self._draft(job, X, y, sample_weight), job, trainer, grid)

    def _train(self, X: Any, y: Any, sample_weight: Any, dev: tuple[Any, Any], start: Any, base: Any) -> Self:
        if (dev[0] is None) != (dev[1] is None):
            raise ValueError("give both X_dev and y_dev, or neither")
        with Threads(self.n_jobs) as threads, self._progress() as watch:
            job, fitting = (
                self._job(threads),
                Fitting(resolve_trainer(self.trainer), None if dev[0] is None else dev, start, watch),
            )
            fit = self._fit(job.continuing(base) if base else job, X, y, sample_weight, fitting)
        discard_checkpoint(self.checkpoint)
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

    def predict(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """The most probable labelling of each example."""
        return self._fitted.predict(X, constraints)

    def predict_marginals(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each token, the probability of each label."""
        return self._fitted.predict_marginals(X, constraints)

    def predict_spans(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """The spans of each best labelling, in tokens, with their probabilities."""
        return self._fitted.predict_spans(X, constraints)

    def predict_nbest(self, X: Any, n: int = 5, constraints: Constraints | None = None) -> list[Any]:
        """For each example, its n most probable labellings with their probabilities."""
        return self._fitted.predict_nbest(X, n, constraints)

    def predict_posterior(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each example, the allowed labelling with the most right labels to be expected."""
        return self._fitted.predict_posterior(X, constraints)

    def predict_pair_marginals(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each example, {(position, position): {(label, label): probability}} for its neighbours or edges."""
        return self._fitted.predict_pair_marginals(X, constraints)

    def entropy(self, X: Any, constraints: Constraints | None = None) -> list[float]:
        """For each example, that of its labellings, in nats."""
        return self._fitted.entropy(X, constraints)

    def sample(
        self, X: Any, n: int = 1, constraints: Constraints | None = None, *, random_state: int | None = None
    ) -> list[Any]:
        """For each example, n independent labellings drawn from p(y | x)."""
        return self._fitted.sample(X, n, constraints, random_state=random_state)

    def explain(self, X: Any, y: Any = None) -> list[Explanation]:
        """For each example, what each weight adds to the score of its prediction, or of its labels in `y`."""
        return self._fitted.explain(X, y)

    def factor_graph(self, example: Any) -> Any:
        """The model for one input, as a `MarkovNetwork` that can be drawn and queried."""
        return self._fitted.factor_graph(example)

    def stream(self, lag: int, constraints: Constraints | None = None) -> Any:
        """A decoder for a live sequence, which labels each token once `lag` more have come."""
        return self._fitted.stream(lag, constraints)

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
