"""Gradient tree boosting of a chain (Dietterich, Ashenfelter and Bulatov 2004).

Each tree is fitted to the residuals of all labels at once, and each of its leaves takes a Newton step. In the model a
leaf is an attribute like any other.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeRegressor

from crfkit.features.batch import Batch
from crfkit.features.forest import Trees, single_values
from crfkit.models.residuals import Residuals
from crfkit.runtime.checks import check_number, check_positive
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import owners
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import Changes
from crfkit.training import LBFGS
from crfkit.training.loop import train
from crfkit.training.trainer import Iterate, Run, Settings

# These bound the cost of a tree, whatever the data.
MAX_INPUTS = 512
_MAX_TOKENS = 8_000
_MAX_OUTPUTS = 8

_LEAF_PENALTY = 1.0
_NEGLIGIBLE = 1e-3
_REFIT_EVERY = 10
_REFIT_ITERATIONS = 5


@dataclass(frozen=True)
class Boosting:
    """As in `BoostedCRF`."""

    n_trees: int = 200
    learning_rate: float = 0.2
    max_leaves: int = 64
    min_leaf: int = 5
    linear: bool | None = None
    early_stopping: bool = True

    def __post_init__(self) -> None:
        check_number("n_trees", self.n_trees, 1, whole=True)
        check_positive("learning_rate", self.learning_rate)
        check_number("max_leaves", self.max_leaves, 2, whole=True)
        check_number("min_leaf", self.min_leaf, 1, whole=True)


class Booster:
    """A trainer that also grows trees. Its weights are those of the problem, and then the number of trees."""

    def __init__(self, options: Boosting, batch: Batch, n_inputs: int, seed: int | None) -> None:
        self._options, self._batch, self._random = options, batch, np.random.default_rng(seed)
        parts = single_values(batch), batch.attributes, batch.token_offsets
        self._matrix = csr_array(parts, (batch.n_tokens, n_inputs), copy=True)
        self.trees: list[Trees] = []
        self.values: list[Array] = []  # by node and label
        self.losses = np.zeros(0)

    def _grow(self, residuals: Residuals, is_used: Array) -> Trees:
        """Tokens are drawn by the size of their residuals, and many labels are projected onto a few directions."""
        sizes, n_labels = np.abs(residuals.slopes).sum(axis=1), residuals.slopes.shape[1]
        sizes += (0.1 * sizes.mean() + 1e-300) * is_used
        chances = (sizes / sizes.sum() * _MAX_TOKENS).clip(max=1) if is_used.sum() > _MAX_TOKENS else 1.0 * is_used
        tokens = np.flatnonzero(self._random.random(len(sizes)) < chances)
        targets = residuals.slopes[tokens]
        if n_labels > _MAX_OUTPUTS:
            targets = np.einsum("tl,lk->tk", targets, self._random.normal(size=(n_labels, _MAX_OUTPUTS)))
        n_inputs = self._matrix.shape[1]
        tree = (
            DecisionTreeRegressor(
                max_leaf_nodes=self._options.max_leaves,
                min_samples_leaf=self._options.min_leaf,
                max_features=min(n_inputs, max(16, round(2 * n_inputs**0.5))),
                random_state=self._random.integers(2**31),
            )
            .fit(self._matrix[tokens].toarray("F"), targets, 1 / chances[tokens])
            .tree_
        )
        nodes = np.column_stack([tree.feature, tree.children_left, tree.children_right]).clip(-1).astype(np.int32)
        return Trees(np.array([0, len(nodes)]), nodes, np.array(tree.threshold))

    def leaves(self, tree: int, batch: Batch) -> Array:
        return self.trees[tree].leaves(batch, self._matrix.shape[1])[:, 0]

    def _add_tree(self, residuals: Residuals, is_used: Array) -> Array:
        """Return its score for each token and label."""
        self.trees.append(tree := self._grow(residuals, is_used))
        leaves = self.leaves(-1, self._batch)
        members = csr_array(
            (np.ones(len(leaves)), leaves, np.arange(len(leaves) + 1)), (len(leaves), len(tree.nodes))
        ).T
        steps = (members @ residuals.slopes / (members @ residuals.curvatures + _LEAF_PENALTY)).clip(-4, 4)
        self.values.append(
            np.where(np.abs(steps) < _NEGLIGIBLE, 0, self._options.learning_rate * steps).astype(np.float32)
        )
        return self.values[-1][leaves]

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        scores, weights = np.zeros((len(problem.labels), problem.structure.n_states)), start
        problem = replace(problem, offsets=Changes.of(scores))
        while True:
            residuals = Residuals.of(problem, weights)
            self.losses = residuals.losses
            yield Iterate(
                {"loss": float(self.losses @ problem.example_weights)}, np.append(weights, len(self.trees)).copy
            )
            if len(self.trees) == self._options.n_trees:
                return f"reached the limit of {len(self.trees)} trees (n_trees)"
            scores += self._add_tree(residuals, problem.example_weights[owners(problem.structure.example_offsets)] > 0)
            if len(self.trees) % _REFIT_EVERY == 0 and not self._options.linear:
                weights = train(
                    LBFGS(), problem, replace(settings, max_iter=_REFIT_ITERATIONS), executor, weights
                ).weights
