"""A boosted chain: whether it starts from the linear model, how many trees it gets, and its making."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from crfkit.features.chunks import numbered_sequences
from crfkit.features.encoder import Encoder
from crfkit.features.forest import Forest, Trees
from crfkit.features.inputs import Inputs
from crfkit.features.series import NumericFeatures
from crfkit.features.shard import Chunk
from crfkit.models.base import split_pairs
from crfkit.models.booster import MAX_INPUTS, Booster, Boosting
from crfkit.models.chain_drafts import draft_encoded_chain
from crfkit.models.drafts import Draft, Job, first_filled
from crfkit.models.fitting import DevelopmentSet, Fit, Fitting, finished
from crfkit.models.held_out import without_examples
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names
from crfkit.structures.design import Design
from crfkit.structures.protocol import Changes
from crfkit.structures.support import Support
from crfkit.training.loop import train
from crfkit.training.registry import check_suited
from crfkit.training.trainer import Trainer

_HELD_OUT = 0.15
_FEWEST_TO_HOLD_OUT = 30
_PATIENCE = 15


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
    if not (first := first_filled(numbered_sequences(X))):
        return job
    encoder = job.encoder or Encoder.suited_to(*first, job.template)
    if encoder.form == "arrays" and not hasattr(first[0], "tocsr"):
        return replace(job, numeric=replace(job.numeric or NumericFeatures(), missing=True))
    return replace(job, encoder=replace(encoder, takes_missing=encoder.form == "items"))


def _validator(draft: Draft, booster: Booster, inputs: Inputs, dev: tuple[Any, Any]) -> Callable[[Array], float]:
    model, batches = draft.model, []

    def bind(chunk: Chunk, dtype: Any) -> Any:
        batches.append(inputs.of(shard := model.encoder.encode(chunk)))
        return model.layout.bind(model.batch_of(shard), dtype)

    held_out = DevelopmentSet(draft, *dev, bind)
    scores = [np.zeros((batch.n_tokens, len(model.labels))) for batch in batches]

    def validate(solution: Array) -> float:
        for batch, rows in zip(batches, scores, strict=True):
            rows += booster.values[-1][booster.leaves(-1, batch)]
        return held_out.score(solution[:-1], list(map(Changes.of, scores)))

    return validate


def _linear_part(design: Design, options: Boosting) -> Design:
    return design if options.linear else design.keeping(~design.are_of_attributes)


def _rehearsed(
    design: Design, choices: list[Boosting], booster_for: Callable[[Boosting], Booster], job: Job, trainer: Trainer
) -> Boosting:
    """The choice, and its number of trees, with the lowest loss on examples that were left out."""
    weights, trials = design.problem.example_weights, []
    is_held = np.random.default_rng(job.settings.random_state).permutation(len(weights)) < _HELD_OUT * len(weights)
    for options in choices:
        problem, booster, losses = (
            _linear_part(without_examples(design, is_held), options).problem,
            booster_for(options),
            [],
        )
        for _ in booster.run(
            problem, job.settings, train(trainer, problem, job.settings, job.threads).weights, job.threads
        ):
            losses.append(booster.losses[is_held] @ weights[is_held])
            if len(losses) - np.argmin(losses) > _PATIENCE:
                break
        trials.append((min(losses), replace(options, n_trees=max(1, int(np.argmin(losses))))))
    return min(trials, key=lambda trial: trial[0])[1]


def fit_boosted(job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting, options: Boosting) -> Fit:
    fitting.require_fresh(job, "a boosted model")
    X, y = split_pairs(X, y)
    dataset = _taking_missing_values(job, X).encode(X, y, sample_weight)
    draft, names = draft_encoded_chain(job, dataset), dataset.vocabulary.names
    check_suited(fitting.trainer, draft.design.problem, job.settings)
    counts = np.bincount(dataset.batch.attributes, minlength=names.size)
    inputs = Inputs(names.select(np.sort(np.argsort(-counts, kind="stable")[:MAX_INPUTS])))
    booster_for = partial(
        Booster, batch=inputs.of(dataset.shard), n_inputs=max(inputs.names.size, 1), seed=job.settings.random_state
    )
    starts = [bool(options.linear)] if options.linear is not None else [True] + [False] * (names.size <= MAX_INPUTS)
    choices = [replace(options, linear=linear) for linear in starts]
    chosen, wants_stop = choices[0], options.early_stopping and not fitting.dev
    if len(draft.numbers) >= _FEWEST_TO_HOLD_OUT and (wants_stop or len(choices) > 1):
        chosen = _rehearsed(draft.design, choices, booster_for, job, fitting.trainer)
        chosen = chosen if wants_stop else replace(chosen, n_trees=options.n_trees)

    draft, booster = draft.with_design(_linear_part(draft.design, chosen)), booster_for(chosen)
    problem, validate = draft.design.problem, fitting.dev and _validator(draft, booster, inputs, fitting.dev)
    start = train(fitting.trainer, problem, job.settings, job.threads).weights
    outcome = train(booster, problem, job.settings, job.threads, start, validate, fitting.watch)
    n_trees, weights = int(outcome.weights[-1]), outcome.weights[:-1].astype(problem.dtype)
    if chosen.n_trees < options.n_trees and outcome.stop_reason.startswith("reached"):
        outcome = replace(outcome, stop_reason=f"stopped early: over {n_trees} trees did no good on held-out sequences")
    fit = finished(draft, (fitting.trainer, chosen), job, replace(outcome, weights=weights))
    return replace(fit, model=_with_trees(fit.model, inputs, booster.trees[:n_trees], booster.values[:n_trees]))
