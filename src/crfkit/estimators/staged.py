"""Chains that are trained in stages. Each takes the parameters of `ChainCRF` too, and gives an ordinary chain model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from crfkit.estimators.base import BaseCRF
from crfkit.models.base import Model, split_pairs
from crfkit.models.booster import Boosting
from crfkit.models.boosting import fit_boosted
from crfkit.models.drafts import Drafter, Job
from crfkit.models.fitting import Fit, Fitting
from crfkit.models.induction import Induction, fit_induced
from crfkit.models.pool import Pooling, fit_pool, pool_experts


@dataclass(eq=False, repr=False, kw_only=True)
class _StagedCRF(BaseCRF):
    boundary_weights: bool = True
    span_constraints: bool = True

    def _drafter(self) -> Drafter:
        raise ValueError(f"{type(self).__name__} is trained in stages; search its parameters with GridSearchCV")

    def _sharded_drafter(self) -> Drafter:
        raise ValueError(f"{type(self).__name__} is trained in stages, and needs its data in memory")


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedCRF(_StagedCRF):
    """A chain whose scores are sums of regression trees, for features that interact.

    Values may be numeric, categorical or missing (None or NaN).

    Parameters
    ----------
    n_trees : int
        The most to grow.
    learning_rate : float
        The share of a Newton step that each leaf takes.
    max_leaves, min_leaf : int
        The most leaves in a tree, and the fewest tokens in a leaf.
    linear : bool, optional
        Start from the linear model that `trainer` fits. Trees see only the 512 most frequent attributes, so by default
        it does if there are more, and otherwise if that is better on held-out sequences.
    early_stopping : bool
        Without a development set, and with 30 sequences or more, find the number of trees on held-out ones.
    """

    n_trees: int = Boosting.n_trees
    learning_rate: float = Boosting.learning_rate
    max_leaves: int = Boosting.max_leaves
    min_leaf: int = Boosting.min_leaf
    linear: bool | None = Boosting.linear
    early_stopping: bool = Boosting.early_stopping

    def _fit(self, job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting) -> Fit:
        options = Boosting(
            self.n_trees, self.learning_rate, self.max_leaves, self.min_leaf, self.linear, self.early_stopping
        )
        return fit_boosted(job, X, y, sample_weight, fitting, options)


@dataclass(eq=False, repr=False, kw_only=True)
class InducedCRF(_StagedCRF):
    """A chain that chooses its own attributes, from those of the input and their conjunctions.

    Parameters
    ----------
    n_rounds, per_round : int
        The most rounds, and the most weights that each adds.
    min_gain : float
        The least by which a weight must promise to lower the loss.
    max_atoms : int
        The most parts in a conjunction.
    """

    n_rounds: int = Induction.n_rounds
    per_round: int = Induction.per_round
    min_gain: float = Induction.min_gain
    max_atoms: int = Induction.max_atoms

    def _fit(self, job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting) -> Fit:
        options = Induction(self.n_rounds, self.per_round, self.min_gain, self.max_atoms)
        return fit_induced(job, X, y, sample_weight, fitting, options)

    @property
    def induced_features_(self) -> list[str]:
        """The chosen attributes. A conjunction has " & " between its parts."""
        return self._fitted.attribute_names.strings()


@dataclass(eq=False, repr=False, kw_only=True)
class LogOpinionPool(_StagedCRF):
    """A weighted geometric mean of chains, which collapses into one.

    Parameters
    ----------
    experts : list, optional
        Fitted models or estimators, or unfitted estimators, which `fit` trains. Their weights are learned on the
        development set if there is one, and else on the training data.
    split : "features" or "labels"
        Without `experts`: what to deal out at random among `n_experts` new ones. The whole model is one more.

    Attributes
    ----------
    experts_, expert_weights_
        The experts' models, and their weights, which sum to 1.
    """

    experts: Sequence[Any] | None = None
    split: str = Pooling.split
    n_experts: int = Pooling.n_experts

    def _fit(self, job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting) -> Fit:
        if self.experts is None:
            pool = fit_pool(job, X, y, sample_weight, fitting, Pooling(self.split, self.n_experts))
        else:
            fitting.require_fresh(job, "a pool")
            X, y = split_pairs(X, y)
            experts = [
                clone(each).fit(X, y, sample_weight)
                if isinstance(each, BaseCRF) and "model_" not in vars(each)
                else each
                for each in self.experts
            ]
            X, y, sample_weight = (*fitting.dev, None) if fitting.dev else (X, y, sample_weight)
            pool = pool_experts(job, X, y, sample_weight, experts)
        self.experts_: list[Model] = list(pool.experts)
        self.expert_weights_ = pool.shares
        return pool
