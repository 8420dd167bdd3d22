"""The derivatives of the likelihood by each token's scores, from which new features are chosen."""

from typing import NamedTuple

import numpy as np

from crfkit.models.queries import log_probabilities, marginals_and_log_partitions
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import owners
from crfkit.structures.problem import Problem
from crfkit.structures.protocol import Changes


class Residuals(NamedTuple):
    """By token and label: observed less expected, and the variance of the expected. Both are weighted."""

    slopes: Array
    curvatures: Array
    losses: Array  # by example, and not weighted

    @staticmethod
    def of(problem: Problem, solution: Array) -> "Residuals":
        structure, weights, offsets = problem.structure, problem.padded(solution), problem.offsets
        expected, log_z = marginals_and_log_partitions(structure, weights, offsets)
        if sets := problem.candidates:
            held = Changes.of(sets.table[sets.rows] + offsets.table) if len(offsets.rows) else sets
            observed, log_mass = marginals_and_log_partitions(structure, weights, held)
            losses = log_z - log_mass
        else:
            observed = problem.labels[:, None] == np.arange(expected.shape[1])
            losses = -log_probabilities(structure, weights, problem.labels, offsets)
        worth = (problem.example_weights[owners(structure.example_offsets)] * problem.variable_weights())[:, None]
        return Residuals(worth * (observed - expected), worth * expected * (1 - expected), losses)
