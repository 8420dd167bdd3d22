"""The averaged perceptron (Collins 2002)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.structures.protocol import Problem, decode, list_difference, load_weights, score
from crfkit.training.trainer import Iterate, Run, Settings

_MAX_ITER = 30


class _State(NamedTuple):
    """The mean of the weights over n visits is weights - weighted / n, where `weighted` sums visit * update."""

    weights: Array
    weighted: Array
    copies: Array
    best: Array
    indexes: Array
    counts: Array


@kernel
def _visit(
    structure: Any, work: Any, state: _State, labels: Array, example_weights: Array, order: Array, visits: int
) -> float:
    loss, offsets = 0.0, structure.example_offsets
    load_weights(structure, work, state.weights, False)
    for visit in range(len(order)):
        example = order[visit]
        score(structure, work, state.weights, example)
        decode(structure, work, state.weights, example, state.best)
        errors = 0
        for variable in range(offsets[example], offsets[example + 1]):
            errors += state.best[variable] != labels[variable]
        if errors:
            loss += example_weights[example] * errors / (offsets[example + 1] - offsets[example])
            for k in range(list_difference(structure, example, labels, state.best, state.indexes, state.counts)):
                index = state.indexes[k]
                update = state.counts[k] * example_weights[example] * state.copies[index]
                state.weights[index] += update
                state.weighted[index] += update * (visits + visit)
            load_weights(structure, work, state.weights, False)
    return loss


@dataclass(frozen=True)
class Perceptron:
    """Its loss is the sum over a pass of each example's share of wrong labels. It has no penalties."""

    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run:
        structure, slots, n_examples = problem.structure, problem.slots, len(problem.example_weights)
        weights, copies, room = (
            aligned_zeros(problem.size, problem.dtype),
            np.zeros(problem.size, np.float32),
            structure.max_listed(),
        )
        weights[slots], copies[slots] = start, problem.copies
        state = _State(
            weights, np.zeros(problem.size), copies, problem.labels.copy(), np.empty(room, np.uint32), np.empty(room)
        )
        work, random = structure.workspace(0, n_examples), np.random.default_rng(settings.random_state)
        max_iter, visits = settings.max_iter or _MAX_ITER, 0

        def averaged() -> Array:
            return (weights[slots] - state.weighted[slots] / max(visits, 1)).astype(problem.dtype)

        yield Iterate({"loss": np.inf}, averaged)
        for _ in range(max_iter):
            order = random.permutation(n_examples)
            loss = float(_visit(structure, work, state, problem.labels, problem.example_weights, order, visits))
            # After a clean pass nothing changes again, so the average may skip to the end.
            visits = visits + n_examples if loss else max_iter * n_examples
            yield Iterate({"loss": loss}, averaged)
            if loss <= (settings.tol or 0) * problem.example_weights.sum():
                return "converged: the mean error is within tol" if loss else "converged: a pass made no mistakes"
        return f"reached the limit of {max_iter} passes (max_iter)"
