"""What every estimator does once it is fitted: its `model_` answers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crfkit.formats.text import FilePath
from crfkit.metrics.evaluation import Evaluation
from crfkit.models.constraints import Constraints
from crfkit.models.explanation import Explanation
from crfkit.models.fitting import Fit
from crfkit.models.spans import Span


class Predictor(BaseEstimator):
    n_jobs: int | None

    def _keep(self, fit: Fit) -> Self:
        self.model_ = replace(fit.model, n_jobs=self.n_jobs)
        self.classes_, self.span_scheme_, self.n_stray_spans_ = (
            fit.model.classes_,
            fit.model.span_scheme,
            fit.n_stray_spans,
        )
        self.loss_, self.history_, self.stop_reason_ = (fit.outcome.loss, fit.outcome.history, fit.outcome.stop_reason)
        self.n_iter_ = len(self.history_)
        return self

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

    def show(self, X: Any, y: Any = None, *, limit: int = 20) -> Any:
        """The first sequences, or one text, with their predicted labels, for a notebook. `y` marks the mistakes."""
        return self._fitted.show(X, y, limit=limit)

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

    def _with_overview(self, diagram: str) -> str:
        from crfkit.display.markup import Html, without_formulas

        # The diagram lists `classes_`, and so has labels in it too.
        return without_formulas(Html(diagram)) + self.model_._repr_html_() if "model_" in vars(self) else diagram

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """scikit-learn's diagram, then the fitted model. Like the diagram, it is absent under `display="text"`."""
        diagram = super()._repr_html_
        return lambda: self._with_overview(diagram())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return {kind: self._with_overview(each) if kind == "text/html" else each for kind, each in bundle.items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.two_d_array = False
        return tags
