"""The CRF's two generative relatives, as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from crfkit.estimators.base import check_template, seed_of
from crfkit.estimators.chain import ChainCRF
from crfkit.estimators.predictor import Predictor
from crfkit.features.template import Template
from crfkit.models.baum_welch import Generative, Hidden
from crfkit.models.chain import ChainModel
from crfkit.models.drafts import Job
from crfkit.models.fitting import Fitting
from crfkit.models.generative_fitting import fit_generative
from crfkit.models.given_parameters import model_of_parameters
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.structures.design import WeightOptions
from crfkit.training import LBFGS
from crfkit.training.trainer import Settings

_PARAMETERS = ("start_", "transitions_", "emissions_", "categories_", "means_", "variances_")


@dataclass(eq=False, repr=False)
class _Generative(Predictor):
    _OPTIONS: ClassVar[type[Generative]] = Generative

    template: Template | None = None
    _: KW_ONLY
    emissions: str = Generative.emissions
    smoothing: float = Generative.smoothing
    min_variance: float = Generative.min_variance
    shared_variance: bool = Generative.shared_variance
    max_iter: int | None = None
    tol: float | None = None
    tokenizer: str | None = None
    n_jobs: int | None = None
    random_state: int | None = 0
    warm_start: bool = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """A label may be None, for unknown, or a set of candidates. Unless all are known, it is fitted by EM."""
        check_template(self.template)
        options = self._OPTIONS(**{each.name: getattr(self, each.name) for each in fields(self._OPTIONS)})
        settings = Settings(max_iter=self.max_iter, tol=self.tol, random_state=seed_of(self.random_state))
        fitting = Fitting(LBFGS(), start=getattr(self, "model_", None) if self.warm_start else None)
        with Threads(self.n_jobs) as threads:
            wanted = WeightOptions(span_constraints=getattr(self, "span_constraints", False))
            job = Job(wanted, settings, threads, self.template, self.tokenizer)
            return self._keep(fit_generative(job, X, y, sample_weight, fitting, options))

    def predict_proba(self, X: Any) -> list[Array]:
        """For each sequence, an array of (tokens, labels) probabilities."""
        return self._fitted.predict_proba(X)

    def log_likelihood(self, X: Any) -> list[float]:
        """log p(x) for each sequence."""
        return self._fitted.log_likelihood(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Token accuracy, or without labels, the log-likelihood."""
        return sum(self.log_likelihood(X)) if y is None else super().score(X, y)

    def generate(self, length: int, n: int = 1, random_state: int | None = None) -> tuple[list[Any], list[Any]]:
        """X and y for n new sequences."""
        return self._fitted.generate(length, n, random_state)

    def to_chain_crf(self) -> ChainCRF:
        """The fitted CRF whose weights are this model's log probabilities. It gives the same p(y | x)."""
        crf, model = ChainCRF(self.template, n_jobs=self.n_jobs), self._fitted.converted(ChainModel)
        crf.model_, crf.classes_, crf.span_scheme_ = model, model.classes_, model.span_scheme
        return crf

    def __getattr__(self, name: str) -> Any:
        if name not in _PARAMETERS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._fitted, name)


@dataclass(eq=False, repr=False, kw_only=True)
class HMM(_Generative):
    """A hidden Markov model. Given a state, a token's variables are independent. None or NaN is a missing observation.

    Parameters
    ----------
    template : Template, optional
        Each rule is then a variable. Without one, each column is, or each key of a dict.
    n_states : int, optional
        For data with few labels or none. The states that have no label get numbers.
    emissions : "auto", "categorical" or "gaussian"
        By default floats are Gaussian, and text, integers and booleans are categories.
    smoothing : float
        Added to the count of every transition and category.
    min_variance : float
        The least variance, as a share of its variable's over all the data.
    shared_variance : bool
        Give each variable one variance in all states.
    n_init : int
        Without labels, how many random starts to keep the best of.
    max_iter, tol
        Baum-Welch stops after 200 iterations, or when the loss falls by less than the fraction 1e-6.
    warm_start : bool
        Start Baum-Welch from the present model, with its states and categories.

    Attributes
    ----------
    start_, transitions_, emissions_, categories_, means_, variances_
        The parameters, with the states in the order of `classes_`.
    """

    _OPTIONS: ClassVar[type[Generative]] = Hidden

    n_states: int | None = None
    n_init: int = 1
    span_constraints: bool = True

    @classmethod
    def from_parameters(
        cls,
        start: Any,
        transitions: Any,
        *,
        emissions: Any = None,
        means: Any = None,
        variances: Any = None,
        labels: Sequence[Any] | None = None,
        **parameters: Any,
    ) -> Self:
        """A fitted model of integers from 0, given `emissions`, or of floats, given `means` and `variances`.

        Each table has a row for each state. `fit` goes on from them.
        """
        hmm = cls(**{"warm_start": True, **parameters})
        hmm.model_ = model_of_parameters(start, transitions, emissions, means, variances, labels, hmm.n_jobs)
        hmm.classes_ = hmm.model_.classes_
        return hmm


@dataclass(eq=False, repr=False, kw_only=True)
class NaiveBayes(_Generative):
    """The HMM whose labels are independent. It takes the same parameters, and `start_` is its prior."""

    def to_logistic_regression(self) -> LogisticRegression:
        """With the same p(y | x). Its `columns_` are the Gaussian variables, and then a 0 or 1 for each category."""
        if np.ptp(variances := self.variances_, axis=0).max(initial=0) > 1e-9 * variances.max(initial=0):
            raise ValueError("variances that differ by label make it quadratic; fit with shared_variance=True")
        observer, n = self._fitted.observer, int(self._fitted.observer.offsets[-1])
        logs = self._fitted.parameters.node_weights(observer)[:n].T
        weights = np.hstack([self.means_ / variances, logs])
        intercepts = np.log(self.start_.clip(1e-300)) - (self.means_**2 / (2 * variances)).sum(axis=1)
        found = LogisticRegression()
        found.classes_, found.n_features_in_ = np.array(self._fitted.classes_), weights.shape[1]
        found.coef_, found.intercept_ = (
            np.diff(each, axis=0) if len(each) == 2 else each for each in (weights, intercepts)
        )
        found.columns_ = [each.name for each in observer.gaussians] + observer.names.strings()[:n]
        return found
