"""Gradient tree boosting of a chain (Dietterich, Ashenfelter and Bulatov 2004).

Each tree is fitted to the residuals of all labels at once, and each of its leaves takes a Newton step. In the model a
leaf is an attribute like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeRegressor

from crfkit.features.batch import Batch
from crfkit.features.chunks import as_sequence, length_of
from crfkit.features.encoder import Encoder
from crfkit.features.forest import Forest, Trees, single_values
from crfkit.features.inputs import Inputs
from crfkit.features.series import NumericFeatures
from crfkit.models.base import split_pairs
from crfkit.models.chain_drafts import draft_encoded_chain
from crfkit.models.drafts import Draft, Job
from crfkit.models.fitting import DevelopmentSet, Fit, Fitting, finished
from crfkit.models.residuals import Residuals
from crfkit.runtime.checks import check_number, check_positive
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import Changes
from crfkit.structures.support import Support
from crfkit.training import LBFGS
from crfkit.training.loop import train
from crfkit.training.registry import check_suited
from crfkit.training.trainer import Iterate, Run, Settings

# These bound the cost of a tree, whatever the data.
_MAX_INPUTS = 512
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
    linear: bool = True

    def __post_init__(self) -> None:
        check_number("n_trees", self.n_trees, 1, whole=True)
        check_positive("learning_rate", self.learning_rate)
        check_number("max_leaves", self.max_leaves, 2, whole=True)
        check_number("min_leaf", self.min_leaf, 1, whole=True)


class _Booster:
    """A trainer that also grows trees. Its weights are those of the problem, and then the number of trees."""

    def __init__(self, options: Boosting, batch: Batch, n_inputs: int, seed: int | None) -> None:
        self._options, self._batch, self._random = options, batch, np.random.default_rng(seed)
        parts = single_values(batch), batch.attributes, batch.token_offsets
        self._matrix = csr_array(parts, (batch.n_tokens, n_inputs), copy=True)
        self.trees: list[Trees] = []
        self.values: list[Array] = []  # by node and label

    def _grow(self, residuals: Residuals) -> Trees:
        """Tokens are drawn by the size of their residuals, and many labels are projected onto a few directions."""
        sizes, n_labels = np.abs(residuals.slopes).sum(axis=1), residuals.slopes.shape[1]
        sizes += 0.1 * sizes.mean() + 1e-300
        chances = (sizes / sizes.sum() * _MAX_TOKENS).clip(max=1) if len(sizes) > _MAX_TOKENS else np.ones(len(sizes))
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

    def _add_tree(self, residuals: Residuals) -> Array:
        """Return its score for each token and label."""
        self.trees.append(tree := self._grow(residuals))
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
            yield Iterate({"loss": residuals.loss}, np.append(weights, len(self.trees)).copy)
            if len(self.trees) == self._options.n_trees:
                return f"reached the limit of {len(self.trees)} trees (n_trees)"
            scores += self._add_tree(residuals)
            if len(self.trees) % _REFIT_EVERY == 0 and not self._options.linear:
                weights = train(
                    LBFGS(), problem, replace(settings, max_iter=_REFIT_ITERATIONS), executor, weights
                ).weights


def _with_trees(model: Any, inputs: Inputs, trees: list[Trees], values: list[Array]) -> Any:
    offsets, table = offsets_of([len(tree.nodes) for tree in trees]), np.vstack(values)
    nodes = np.vstack(
        [tree.nodes + (tree.nodes >= 0) * [0, start, start] for tree, start in zip(trees, offsets, strict=False)]
    )
    forest = Forest(inputs, Trees(offsets, nodes.astype(np.int32), np.concatenate([tree.thresholds for tree in trees])))
    layout, added, (own, *rest) = model.layout, Support.of_mask(table != 0), model.layout.split(model.weights)
    tables = (
        Support(
            np.append(layout.nodes.offsets, added.offsets[1:] + len(own)), np.append(layout.nodes.states, added.states)
        ),
        layout.edges._replace(offsets=np.pad(layout.edges.offsets, (0, len(table)), "edge")),
    )
    return replace(
        model,
        encoder=replace(model.encoder, derivations=(forest,)),
        attribute_names=Names.of_pieces(model.attribute_names.pieces() + forest.names.pieces()),
        layout=layout.with_tables(tables),
        weights=np.concatenate([own, table[table != 0], *rest]),
    ).without_zeros()


def _taking_missing_values(job: Job, X: list[Any]) -> Job:
    sequences = (as_sequence(sequence, number) for number, sequence in enumerate(X))
    if not (first := next((each for each in enumerate(sequences) if length_of(each[1])), None)):
        return job
    encoder = job.encoder or Encoder.suited_to(first[1], first[0], job.template)
    if encoder.form == "arrays" and not hasattr(first[1], "tocsr"):
        return replace(job, numeric=replace(job.numeric or NumericFeatures(), missing=True))
    return replace(job, encoder=replace(encoder, takes_missing=encoder.form == "items"))


def _validator(draft: Draft, booster: _Booster, inputs: Inputs, dev: tuple[Any, Any]) -> Callable[[Array], float]:
    held_out = DevelopmentSet(draft, *dev)
    batches = [inputs.of(draft.model.encoder.encode(chunk)) for chunk in held_out.chunks]
    scores = [np.zeros((batch.n_tokens, len(draft.model.labels))) for batch in batches]

    def validate(solution: Array) -> float:
        for batch, rows in zip(batches, scores, strict=True):
            rows += booster.values[-1][booster.leaves(-1, batch)]
        return held_out.score(solution[:-1], list(map(Changes.of, scores)))

    return validate


def fit_boosted(job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting, options: Boosting) -> Fit:
    fitting.require_fresh(job, "a boosted model")
    X, y = split_pairs(X, y)
    dataset = _taking_missing_values(job, X).encode(X, y, sample_weight)
    draft = draft_encoded_chain(job, dataset)
    draft = draft if options.linear else draft.with_design(draft.design.keeping(~draft.design.are_of_attributes))
    problem, batch, names = draft.design.problem, dataset.batch, dataset.vocabulary.names
    check_suited(fitting.trainer, problem, job.settings)
    counts = np.bincount(batch.attributes, minlength=names.size)
    chosen = np.sort(np.argsort(-counts, kind="stable")[:_MAX_INPUTS])
    inputs = Inputs(names.select(chosen))
    booster = _Booster(options, inputs.of(dataset.shard), max(len(chosen), 1), job.settings.random_state)
    validate = fitting.dev and _validator(draft, booster, inputs, fitting.dev)
    start = train(fitting.trainer, problem, job.settings, job.threads).weights
    outcome = train(booster, problem, job.settings, job.threads, start, validate, fitting.watch)
    n_trees, weights = int(outcome.weights[-1]), outcome.weights[:-1].astype(problem.dtype)
    fit = finished(draft, (fitting.trainer, options), job, replace(outcome, weights=weights))
    return replace(fit, model=_with_trees(fit.model, inputs, booster.trees[:n_trees], booster.values[:n_trees]))
