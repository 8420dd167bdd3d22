"""The structured SVM with Hamming cost, by block-coordinate Frank-Wolfe (Lacoste-Julien et al. 2013).

It minimises c2 |w|^2 + the sum over examples of max H, where H(y) = cost(y) + score(y) - score(labels). In the dual,
each example spreads a mass of 1 over a few labellings, its atoms, and w = sum of mass * (F(labels) - F(atom)) / 2 c2.
A step moves mass from the atom with the lowest H to the labelling with the highest (Osokin et al. 2016).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, implements, inlined, kernel
from crfkit.runtime.memory import require_memory
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import Changes, adjust, decode, load_weights, score, score_labelling
from crfkit.training.criteria import add_loss
from crfkit.training.differences import Differ, find_difference
from crfkit.training.likelihood import Likelihood
from crfkit.training.trainer import Iterate, Run, Settings, obstacle_among

_MAX_ITER = 100
_TOL = 0.01


class _Hinge(NamedTuple):
    """The criterion max H, without a gradient."""

    costs: Changes
    best: Array


@implements(add_loss, _Hinge)
def _add_loss(
    hinge: _Hinge, structure: Any, work: Any, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    score(structure, work, weights, example)
    adjust(structure, work, example, hinge.costs)
    decode(structure, work, weights, example, hinge.best)
    highest = score_labelling(structure, work, weights, example, hinge.best)
    return max(0.0, highest - score_labelling(structure, work, weights, example, labels))


class _Dual(NamedTuple):
    weights: Array
    atoms: Array  # (atoms, variables)
    masses: Array  # (examples, atoms)
    mean_cost: Array
    example_weights: Array
    c2: float
    hinge: _Hinge
    away: Array
    differ: Differ


@inlined
def _copy_labels(source: Array, target: Array, first: int, last: int) -> None:
    for variable in range(first, last):
        target[np.uint64(variable)] = source[np.uint64(variable)]


@inlined
def _choose_atoms(structure: Any, work: Any, dual: _Dual, example: int) -> tuple[int, int, float]:
    """The atoms to move mass from and to, which are left in `away` and `best`, and the difference in H."""
    first, last = structure.example_offsets[example], structure.example_offsets[example + 1]
    source, lowest, target, highest, spare = 0, math.inf, 0, -math.inf, -1
    for atom in range(len(dual.atoms)):
        if dual.masses[example, atom]:
            _copy_labels(dual.atoms[atom], dual.away, first, last)
            value = score_labelling(structure, work, dual.weights, example, dual.away)
            source, lowest = (atom, value) if value < lowest else (source, lowest)
            target, highest = (atom, value) if value > highest else (target, highest)
        elif spare < 0:
            spare = atom
    value = score_labelling(structure, work, dual.weights, example, dual.hinge.best)
    if value > highest and spare >= 0:
        target, highest = spare, value
        _copy_labels(dual.hinge.best, dual.atoms[spare], first, last)
    _copy_labels(dual.atoms[target], dual.hinge.best, first, last)
    _copy_labels(dual.atoms[source], dual.away, first, last)
    return source, target, highest - lowest


@kernel
def _visit(structure: Any, work: Any, dual: _Dual, order: Array) -> None:
    weights, listing, copies = dual.weights, dual.differ.listing, dual.differ.copies
    costs, best = dual.hinge
    load_weights(structure, work, weights, False)
    for example in order:
        score(structure, work, weights, example)
        adjust(structure, work, example, costs)
        decode(structure, work, weights, example, best)
        source, target, gain = _choose_atoms(structure, work, dual, example)
        if not gain > 0:
            continue
        size, norm, weight = (
            find_difference(structure, example, dual.away, best, weights, dual.differ)[0],
            0.0,
            dual.example_weights[example],
        )
        for k in range(size):
            norm += listing.counts[k] ** 2 * copies[listing.indexes[k]]
        moved = min(dual.masses[example, source], 2 * dual.c2 * gain / max(weight * norm, 1e-300))
        dual.masses[example, source] -= moved
        dual.masses[example, target] += moved
        for variable in range(structure.example_offsets[example], structure.example_offsets[example + 1]):
            row = costs.rows[variable]
            dual.mean_cost[0] += (
                moved * weight * (costs.table[row, best[variable]] - costs.table[row, dual.away[variable]])
            )
        for k in range(size):
            weights[listing.indexes[k]] += (
                moved * weight / (2 * dual.c2) * listing.counts[k] * copies[listing.indexes[k]]
            )
        load_weights(structure, work, weights, False)


@dataclass(frozen=True)
class MaxMargin:
    """It stops when the duality gap is the fraction `tol` of the loss.

    Each example keeps up to `max_atoms` labellings. The weights are a mean that favours the later passes.
    """

    max_atoms: int = 64

    def __post_init__(self) -> None:
        check_number("max_atoms", self.max_atoms, 2, whole=True)

    def obstacle(self, problem: Problem, settings: Settings) -> str | None:
        lacking = "locally normalised model", "L1 penalty (c1)", "partial labels", "class weights"
        return obstacle_among(problem, settings, *lacking) or (None if settings.c2 else "needs c2 > 0")

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        labels, centre, c2, n_examples = problem.labels, problem.centre, float(settings.c2), problem.n_examples
        require_memory(
            2 * self.max_atoms * len(labels), f"{self.max_atoms} atoms (max_atoms) of {len(labels):,} labels"
        )
        atoms, masses = np.zeros((self.max_atoms, len(labels)), np.uint16), np.zeros((n_examples, self.max_atoms))
        atoms[0], masses[:, 0], weights, mean, mean_cost = labels, 1, problem.padded(centre), centre.copy(), np.zeros(1)
        hinge = _Hinge(Changes.hamming(problem.structure.n_states, labels), labels.copy())
        dual = _Dual(
            weights, atoms, masses, mean_cost, problem.example_weights, c2, hinge, labels.copy(), Differ.of(problem)
        )
        saved = settings.restore(weights=weights, atoms=atoms, masses=masses, mean=mean, mean_cost=mean_cost)
        work, hinges = problem.structure.workspace(0, n_examples), Likelihood(problem, executor, hinge)

        def primal(point: Array) -> float:
            return hinges(problem.padded(point))[0] + c2 * problem.squared_norm(point)

        # A dual method cannot start from given weights, but they stand until it finds better.
        best, loss, tol = start.astype(problem.dtype), primal(start), _TOL if settings.tol is None else settings.tol
        yield Iterate({"loss": loss}, best.copy)
        for done, order in settings.passes(problem, _MAX_ITER):
            _visit(problem.structure, work, dual, order)
            found = weights[problem.slots].astype(np.float64)
            mean += (found - mean) * 3 / (done + 3)
            if (value := primal(mean)) < loss or (not done and (start == centre).all()):
                best, loss = mean.astype(problem.dtype), value
            bound = float(mean_cost[0] - c2 * ((found - centre) * (found + centre) / problem.copies).sum())
            yield Iterate({"loss": loss, "duality_gap": max(0.0, loss - bound)}, best.copy, saved)
            if loss - bound <= tol * loss:
                gap = "duality gap" if problem.structure.is_exact else "duality gap, by approximate inference,"
                return f"converged: the {gap} is within {100 * tol:g}% of the loss"
        return f"reached the limit of {settings.max_iter or _MAX_ITER} passes (max_iter)"
