"""The `Solver` of trees, skip chains, factorial models and graphs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.features.shard import Chunk
from crfkit.inference.junction_tree import eliminate
from crfkit.inference.n_best import Offers, Ranking, n_best
from crfkit.inference.sampling import draw
from crfkit.inference.semiring import LOG, MAX
from crfkit.models import queries
from crfkit.models.constraints import Constraints, held_labels, links_without
from crfkit.models.solver import Ranked, Solver
from crfkit.models.spans import Span, clamped_spans
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import require_memory
from crfkit.structures.graph import Pairwise, PairwiseWork
from crfkit.structures.graph_plans import TooManyLoops, plan_examples
from crfkit.structures.protocol import Changes, infer, load_weights, score_changed


@kernel
def _choose_all(
    model: Pairwise,
    work: PairwiseWork,
    weights: Array,
    changes: Changes,
    offers: Offers,
    ranking: Ranking,
    uniforms: Array,
) -> None:
    """The best labellings, or if there are `uniforms`, samples."""
    load_weights(model, work, weights, True)
    for example in range(len(model.plan_numbers)):
        first, last, plan = (
            model.example_offsets[example],
            model.example_offsets[example + 1],
            model.plan_numbers[example],
        )
        if first == last:
            ranking.scores[example, 0] = 0
            continue
        score_changed(model, work, weights, example, changes)
        space, n_turns = eliminate(
            model.topology, work.graph, example, model.plans, plan, LOG if len(uniforms) else MAX
        )
        for sample in range(len(uniforms)):
            draw(space, n_turns, uniforms[sample, first:last], ranking.paths[sample], work.graph.scratch)
        if not len(uniforms):
            n_best(space, n_turns, first, last, offers, ranking.paths, ranking.scores[example], work.graph.scratch)


@inlined
def _expected_score(work: PairwiseWork, start: int, count: int) -> float:
    total = 0.0
    for at in range(start, start + count):
        total += work.graph.marginals[at] * work.graph.scores[at] if work.graph.scores[at] > -math.inf else 0.0
    return total


@kernel
def _weigh_all(
    model: Pairwise, work: PairwiseWork, weights: Array, changes: Changes, entropies: Array, pairs: Array
) -> None:
    """The entropy is log Z less the expected score. For `pairs`, no two edges may share a table."""
    load_weights(model, work, weights, True)
    graph = model.topology
    for example in range(len(entropies)):
        score_changed(model, work, weights, example, changes)
        size = (model.example_offsets[example + 1] - model.example_offsets[example]) * graph.stride
        entropies[example] = infer(model, work, weights, example) - _expected_score(work, work.graph.first_row, size)
        for edge in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
            if graph.opens_table[edge]:
                entropies[example] -= _expected_score(work, graph.tables[edge], graph.table_sizes[edge])
            for at in range(graph.table_sizes[edge] if len(pairs) else 0):
                pairs[edge, at] = work.graph.marginals[graph.tables[edge] + at]


class GraphSolver(Solver):
    def __init__(self, model: Any, structure: Pairwise, chunk: Chunk, constraints: Constraints) -> None:
        if constraints.rules:
            raise ValueError(
                f"rules are for chains and semi-Markov models; a {model.kind} model takes the other constraints"
            )
        super().__init__(model, chunk, held_labels(model, chunk, constraints.allowed), structure.example_offsets)
        if constraints.forbidden:
            allowed = model.layout.forbidding(links_without(constraints.forbidden, model.label_columns))
            structure = structure._replace(barriers=replace(model.layout, allowed=allowed).barriers)
        self._structure, self._weights = structure, model.padded_weights
        if constraints.forbidden or constraints.allowed is not None:
            self.require_possible(queries.log_partitions(structure, self._weights, self.changes))

    def _log_probabilities(self, structure: Pairwise, labels: Array) -> Array:
        return queries.log_probabilities(structure, self._weights, labels, self.changes)

    def best(self, gains: Array | None = None) -> Array:
        labels = queries.best_labels(self._structure, *self.with_gains(gains))
        if self._structure.is_exact or (self._log_probabilities(self._structure, labels) > -np.inf).all():
            return labels
        # Belief propagation has missed every allowed labelling.
        planned = self._planned()
        self.require_possible(queries.log_partitions(planned, self._weights, self.changes))
        return queries.best_labels(planned, *self.with_gains(gains))

    def _planned(self) -> Pairwise:
        try:
            plans, numbers = plan_examples(self._structure.topology, "exact", forests=True)
        except TooManyLoops as error:
            raise MemoryError(
                f"{self.chunk.example_name(error.example)} has too many loops for an exact answer"
            ) from None
        return self._structure._replace(plans=plans, plan_numbers=numbers)

    def _choose(self, n: int, uniforms: Array) -> tuple[Pairwise, Ranking]:
        structure = self._planned()
        n_turns = 0 if len(uniforms) else int(np.diff(structure.plans.step_offsets).max(initial=0))
        ranking, offers = Ranking.blank(n, self.offsets, n_turns)
        _choose_all(structure, queries.workspace(structure), self._weights, self.changes, offers, ranking, uniforms)
        return structure, ranking

    def ranked(self, n: int) -> Ranked:
        structure, ranking = self._choose(n, np.zeros((0, 0)))
        leads = self._log_probabilities(structure, ranking.paths[0]) if self.offsets[-1] else np.zeros(self.n_examples)
        self.require_possible(leads)
        return Ranked(ranking.paths, ranking.scores + leads[:, None])

    def samples(self, uniforms: Array) -> Array:
        structure, ranking = self._choose(len(uniforms), uniforms)
        self.require_possible(self._log_probabilities(structure, ranking.paths[0]))
        return ranking.paths

    def marginals(self) -> Array:
        return queries.marginals_and_log_partitions(self._structure, self._weights, self.changes)[0]

    def _weigh(self, structure: Pairwise, pairs: Array) -> Array:
        entropies = np.zeros(self.n_examples)
        _weigh_all(structure, queries.workspace(structure), self._weights, self.changes, entropies, pairs)
        return entropies.clip(0)

    def entropies(self) -> Array:
        return self._weigh(self._structure, np.zeros((0, 0)))

    def pair_marginals(self) -> tuple[Array, Sequence[Array]]:
        structure = self.model.layout.bind(self.model.graph_batch(self.chunk), np.float64, shares_tables=False)
        graph, area = structure.topology, structure.edge_tokens.stride
        require_memory(100.0 * len(graph.tables) * area, f"the pairs of labels on {len(graph.tables):,} edges")
        self._weigh(structure._replace(barriers=self._structure.barriers), found := np.zeros((len(graph.tables), area)))
        tables = np.where(found > 1e-100, found.clip(0, 1), 0).reshape(len(found), area // graph.stride, graph.stride)
        return graph.link_variables.reshape(-1, 2), list(tables)

    def spans(self, labels: Array) -> list[list[list[Span]]]:
        return clamped_spans(
            self._structure, self._weights, self.changes, labels, self.model.tag_sets, self.chunk.offsets
        )
