"""The CRFs for single sequences, as scikit-learn estimators."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from crfkit.estimators.base import BaseCRF
from crfkit.features.segments import SegmentFunction
from crfkit.models.chain_drafts import draft_chain
from crfkit.models.drafts import Drafter
from crfkit.models.function_drafts import draft_with_functions, function_weights
from crfkit.models.local import draft_maxent, draft_memm
from crfkit.models.semi_markov_drafts import draft_semi_markov
from crfkit.models.spans import Span


@dataclass(eq=False, repr=False, kw_only=True)
class ChainCRF(BaseCRF):
    """A linear-chain conditional random field.

    Parameters
    ----------
    template : Template, optional
        Features for raw tokens. Without one, raw tokens get the built-in features.
    order : 1 or 2
        How many earlier labels each label depends on.
    trainer : str or trainer object
        "lbfgs", "sgd", "perceptron", "voted_perceptron", "passive_aggressive", "arow", "max_margin", "gis", "iis",
        "marginal_likelihood" or "pseudo_likelihood", or an object from `crfkit.training` with its own options.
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
    feature_functions : list or dict of functions, optional
        Each is f(previous label, label, x, t), returns a number and gets one weight. At t = 0 the previous label is
        None. Raw tokens then get no built-in features.
    numeric : NumericFeatures, optional
        Standardising, lags, bins and missing values, for arrays and data frames. By default they are standardised
        only if they are badly scaled.
    class_weight : dict or "balanced", optional
        How much each label counts.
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
    checkpoint : path, optional
        A file from which a killed fit resumes. It is removed when the fit ends.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    model_ : Model
        The fitted model, to which all queries go.
    classes_, loss_, n_iter_, history_, stop_reason_
        The sorted labels, the final objective, and how training went.
    span_scheme_, n_stray_spans_
        The scheme that was found, and how many training spans broke it and were respelt.
    """

    order: int = 1
    feature_functions: Any = None
    boundary_weights: bool = True
    span_constraints: bool = True

    def _drafter(self) -> Drafter:
        if self.feature_functions:
            return partial(draft_with_functions, order=self.order, functions=self.feature_functions)
        return partial(draft_chain, order=self.order)

    def _sharded_drafter(self) -> Drafter:
        if self.feature_functions:
            raise ValueError("a model with feature functions needs its data in memory")
        return self._drafter()

    @property
    def function_weights_(self) -> dict[str, float]:
        """The weight of each feature function, by name."""
        return function_weights(self._fitted)


@dataclass(eq=False, repr=False, kw_only=True)
class MaxEnt(BaseCRF):
    """The CRF without edges: logistic regression on each token. It takes the parameters of `ChainCRF`."""

    def _drafter(self) -> Drafter:
        return draft_maxent


@dataclass(eq=False, repr=False, kw_only=True)
class MEMM(BaseCRF):
    """A maximum-entropy Markov model: the features of `ChainCRF`, normalised for each previous label.

    It takes the trainers "lbfgs" and "sgd". `edge_features=True` gives each previous label a model of its own.
    """

    boundary_weights: bool = True
    span_constraints: bool = True

    def _drafter(self) -> Drafter:
        return draft_memm


@dataclass(eq=False, repr=False, kw_only=True)
class SemiMarkovCRF(BaseCRF):
    """A CRF that labels whole segments. It takes the parameters of `ChainCRF`, and these.

    A sequence's labels are span tags, plain labels whose runs are the segments, or a list of (start, end, label).

    Parameters
    ----------
    max_length : int or dict, optional
        The longest segment, for all labels or by label. By default, each label's longest in the training data.
    segment_text : bool
        Give a weight to each text that is a training segment more than once.
    word_lists : dict, optional
        Named lists of phrases. A segment whose words are in one, in any case, has that name as an attribute.
    segment_features : function, optional
        From (sequence, start, end) to a dict or a list of names. It is called once for every possible segment.
    word_key : str
        Where dicts hold their token's word.
    """

    max_length: int | Mapping[Any, int] | None = None
    segment_text: bool = True
    word_lists: Mapping[str, Iterable[str]] | None = None
    segment_features: SegmentFunction | None = None
    word_key: str = "word"
    boundary_weights: bool = True

    def _drafter(self) -> Drafter:
        own = "max_length", "segment_text", "word_lists", "segment_features", "word_key"
        return partial(draft_semi_markov, **{name: getattr(self, name) for name in own})

    def predict_segments(self, X: Any, min_probability: float = 0.01) -> list[list[Span]]:
        """Every segment with at least this probability. They may overlap."""
        return self._fitted.predict_segments(X, min_probability)
