"""Iterative scaling: algorithms S and T of Lafferty, McCallum and Pereira (2001).

If no labelling of an example has features that sum to more than T, then changing the weights by d changes the loss by
at most the sum over weights and examples of expected * (exp(d T) - 1) / T - observed * d. Each weight lowers its own
part of that bound, with its penalty, so the loss never rises.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, kernel
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import decode, load_weights, score, score_labelling
from crfkit.training.criteria import Joint
from crfkit.training.lbfgs import remaining_decrease
from crfkit.training.likelihood import Terms
from crfkit.training.sharded_likelihood import likelihood_of
from crfkit.training.trainer import Iterate, Run, Settings, obstacle_among

_MAX_ITER = 2000
_TOL = 3e-5
_NEWTON_STEPS = 6


@kernel
def _find_totals(structure: Any, work: Any, ones: Array, labels: Array, totals: Array) -> None:
    load_weights(structure, work, ones, False)
    for example in range(len(totals)):
        removed = score(structure, work, ones, example)
        decode(structure, work, ones, example, labels)
        totals[example] = removed + score_labelling(structure, work, ones, example, labels)


@kernel
def _scale(
    weights: Array, centre: Array, copies: Array, c2: float, totals: Array, slopes: Array, observed: Array
) -> None:
    """Newton's method. A step of at most 1 / T is sure to lower the bound. `slopes` has each group's gradient."""
    for k in range(len(weights)):
        change = 0.0
        for _ in range(_NEWTON_STEPS):
            slope, curvature, longest = 2 * c2 * ((weights[k] - centre[k]) / copies[k] + change), 2 * c2, 0.0
            for group in range(len(totals)):
                expected = slopes[group, k] + observed[group, k]
                slope += slopes[group, k]
                if expected > 0:
                    grown = expected * math.exp(change * totals[group]) if change else expected
                    slope, curvature, longest = (
                        slope + grown - expected,
                        curvature + grown * totals[group],
                        totals[group],
                    )
            limit = 1 / (longest or totals[-1])
            move = min(max(-slope / max(curvature, 1e-300), -limit), limit)
            change += move
            if abs(move) < 0.1 * limit:
                break
        weights[k] += change * copies[k]


def _totals(problem: Problem) -> Array:
    """For each example, the most that the features of any labelling sum to."""
    structure, totals = problem.structure, np.empty(problem.n_examples)
    _find_totals(
        structure, structure.workspace(0, len(totals)), problem.padded(problem.copies), problem.labels.copy(), totals
    )
    return totals.clip(1e-300)


def _thinned(totals: Array, n_groups: int) -> Array:
    """The distinct totals, or enough of them to show their range and that they are more than `n_groups`."""
    distinct = np.unique(totals)
    return np.append(distinct[:n_groups], distinct[-1])


def _bounds(problem: Problem, n_groups: int) -> Array:
    """At most `n_groups` rising numbers, the last of which no total exceeds."""
    bounds = np.unique(np.concatenate(problem.each(lambda shard: _thinned(_totals(shard), n_groups))))
    if len(bounds) > n_groups:
        bounds = np.append(np.geomspace(bounds[0], bounds[-1], n_groups + 1)[1:-1], bounds[-1])
    return bounds


def _iterative_scaling(problem: Problem, settings: Settings, start: Array, executor: Executor, n_groups: int) -> Run:
    totals = _bounds(problem, n_groups)
    likelihood = likelihood_of(problem, executor, lambda shard: Terms(Joint(), totals.searchsorted(_totals(shard))))
    observed = np.array(list(map(likelihood.observed_counts, range(len(totals)))))
    slopes, centre = np.empty_like(observed), problem.centre
    max_iter, tol = settings.max_iter or _MAX_ITER, _TOL if settings.tol is None else settings.tol
    weights, losses = start.astype(np.float64), list[float]()
    while True:
        loss, padded = settings.c2 * problem.squared_norm(weights), problem.padded(weights)
        for group, row in enumerate(slopes):
            part, gradients = likelihood(padded, False, group)
            loss, row[:] = loss + part, gradients.sum(axis=0)[problem.slots]
        if losses and loss >= losses[-1]:
            return "converged: no step lowers the loss any further"
        losses.append(loss)
        yield Iterate({"loss": loss}, weights.astype(problem.dtype).copy)
        if remaining_decrease(losses, 50) <= tol * loss:
            return f"converged: the loss is estimated to be within {100 * tol:g}% of its minimum"
        if settings.n_done + len(losses) > max_iter:
            return f"reached the limit of {max_iter} iterations (max_iter)"
        _scale(weights, centre, problem.copies, float(settings.c2), totals, slopes, observed)


@dataclass(frozen=True)
class GIS:
    """Generalised iterative scaling, with one bound for all examples. Features must not be negative."""

    takes_shards: ClassVar[bool] = True

    def obstacle(self, problem: Problem, settings: Settings) -> str | None:
        lacking = (
            "locally normalised model",
            "negative feature values",
            "approximate inference",
            "partial labels",
            "class weights",
            "L1 penalty (c1)",
        )
        return obstacle_among(problem, settings, *lacking)

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        return _iterative_scaling(problem, settings, start, executor, 1)


@dataclass(frozen=True)
class IIS(GIS):
    """Improved iterative scaling, with each example's own bound, rounded up to one of `n_groups`."""

    n_groups: int = 8

    def __post_init__(self) -> None:
        check_number("n_groups", self.n_groups, 1, whole=True)

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        return _iterative_scaling(problem, settings, start, executor, self.n_groups)
