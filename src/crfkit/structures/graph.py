"""The CRF on any graph of pairwise edges. Trees, skip chains and factorial chains are all this structure.

Its padded weights are: a matrix for each type of edge; a start row and an end row for each label column; the
variables' weights; the weights of the edges' attributes. An edge without attributes uses its type's table, and one
with attributes has its own. Each example is solved by its junction tree if it has a plan, and otherwise by belief
propagation.
"""

from typing import NamedTuple

import numpy as np

from crfkit.inference.belief_propagation import Propagation, bethe_marginals, choose_states, propagate
from crfkit.inference.conditionals import pseudo_likelihood
from crfkit.inference.junction_plan import Plans
from crfkit.inference.junction_tree import exact_marginals, exact_states
from crfkit.inference.rows import add_scaled, adjust_rows, centre_rows, copy, copy_probabilities, fill, multiply
from crfkit.inference.semiring import LOG, MAX
from crfkit.inference.topology import GraphWork, Topology, cell_of, new_graph_work, prepare_table, score_states
from crfkit.runtime.jit import Array, compiled_apart, implements, inlined, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.structures import protocol
from crfkit.structures.chain import extent
from crfkit.structures.protocol import Changes, Listing, append
from crfkit.structures.token_scores import (
    TokenFeatures,
    add_token_counts,
    count_entries,
    list_token_counts,
    score_tokens,
    transfer_rows,
    transfer_tokens,
)


class PairwiseWork(NamedTuple):
    graph: GraphWork
    rows: Array  # the variables' part of `scores`
    surplus: Array  # and of `marginals`
    matrices: Array  # one for each edge that has attributes


@compiled_apart
class Pairwise(NamedTuple):
    """`barriers` is added to the links, and ends with a row of padding for each column."""

    example_offsets: Array
    topology: Topology
    plans: Plans
    plan_numbers: Array  # per example, or -1
    propagation: Propagation
    n_labels: int
    n_columns: int
    is_symmetric: bool
    type_shapes: Array  # the rows of each type's table, and of its transpose
    types: Array  # per edge
    boundaries: Array  # per variable: 1 for a start, plus 2 for an end
    barriers: Array
    zeros: Array
    tokens: TokenFeatures
    featured: Array  # the edges that have attributes
    featured_offsets: Array
    edge_tokens: TokenFeatures

    @property
    def exact_examples(self) -> Array:
        return self.topology.is_forest | (self.plan_numbers >= 0)

    @property
    def n_states(self) -> int:
        return self.n_labels

    @property
    def is_exact(self) -> bool:
        return bool(self.exact_examples.all())

    def workspace(self, first: int, last: int) -> PairwiseWork:
        area, n_featured = self.edge_tokens.stride, int(np.diff(self.featured_offsets).max(initial=0))
        work = new_graph_work(
            self.topology, 2 * area * (len(self.type_shapes) + n_featured), self.plans.room, self.zeros.dtype
        )
        rows = slice(work.first_row, None)
        return PairwiseWork(
            work, work.scores[rows], work.marginals[rows], aligned_zeros(n_featured * area, self.zeros.dtype)
        )

    def max_listed(self) -> int:
        of_nodes = count_entries(self.tokens, self.example_offsets) + 2 * np.diff(self.example_offsets)
        of_edges = count_entries(self.edge_tokens, self.featured_offsets) + np.diff(self.topology.factor_offsets)
        return int((2 * of_nodes + 4 * of_edges).max()) + 1


@inlined
def _featured_of(model: Pairwise, example: int) -> tuple[int, int]:
    return model.featured_offsets[example], model.featured_offsets[example + 1] - model.featured_offsets[example]


@inlined
def _boundary_row(model: Pairwise, variable: int, end: int) -> int:
    """Where the start (0) or end (1) weights of a variable's column lie."""
    return (
        len(model.type_shapes) * model.edge_tokens.stride
        + (2 * (variable % model.n_columns) + end) * model.tokens.stride
    )


@inlined
def _symmetrise(model: Pairwise, matrix: Array, start: int) -> None:
    """Add the transpose, if the model is symmetric. Only one triangle of its weights exists."""
    stride = model.tokens.stride
    for i in range(model.edge_tokens.stride // stride if model.is_symmetric else 0):
        for j in range(i + 1):
            matrix[start + i * stride + j] = matrix[start + j * stride + i] = (
                matrix[start + i * stride + j] + matrix[start + j * stride + i]
            )


@kernel
def _load_table(model: Pairwise, work: GraphWork, weights: Array, kind: int, table: int) -> None:
    """The table holds the scores of the edge's attributes, and gains those of its type."""
    area, stride, lanes = model.edge_tokens.stride, model.tokens.stride, model.tokens.lanes
    add_scaled(weights, kind * area, area, 1.0, work.scores, table, lanes)
    _symmetrise(model, work.scores, table)
    add_scaled(model.barriers, kind * area, area, 1.0, work.scores, table, lanes)
    prepare_table(work, table, model.type_shapes[kind, 0] * stride, model.type_shapes[kind, 1], stride, lanes)


@implements(protocol.load_weights, Pairwise)
def _load_weights(model: Pairwise, work: PairwiseWork, weights: Array, for_marginals: bool) -> None:
    area = model.edge_tokens.stride
    for kind in range(len(model.type_shapes)):
        fill(work.graph.scores, 2 * kind * area, area, 0.0, model.tokens.lanes)
        _load_table(model, work.graph, weights, kind, 2 * kind * area)


@implements(protocol.score, Pairwise)
def _score(model: Pairwise, work: PairwiseWork, weights: Array, example: int) -> float:
    (first, length), (first_featured, n_featured) = extent(model, example), _featured_of(model, example)
    area, stride, lanes = model.edge_tokens.stride, model.tokens.stride, model.tokens.lanes
    score_tokens(model.tokens, weights, first, length, model.zeros, work.rows)
    paddings = len(model.barriers) - model.n_columns * stride
    for k in range(length):
        add_scaled(model.barriers, paddings + k % model.n_columns * stride, stride, 1.0, work.rows, k * stride, lanes)
        for end in range(2):
            if model.boundaries[first + k] >> end & 1:
                add_scaled(weights, _boundary_row(model, k, end), stride, 1.0, work.rows, k * stride, lanes)
                add_scaled(model.barriers, _boundary_row(model, k, end), stride, 1.0, work.rows, k * stride, lanes)
    score_tokens(model.edge_tokens, weights, first_featured, n_featured, model.zeros, work.matrices)
    for k in range(n_featured):
        edge = model.featured[first_featured + k]
        copy(work.matrices, k * area, area, work.graph.scores, model.topology.tables[edge], lanes)
        _load_table(model, work.graph, weights, model.types[edge], model.topology.tables[edge])
    return centre_rows(work.rows, 0, length, stride, lanes)


@implements(protocol.adjust, Pairwise)
def _adjust(model: Pairwise, work: PairwiseWork, example: int, changes: Changes) -> float:
    (first, length), tokens = extent(model, example), model.tokens
    return adjust_rows(work.rows, changes.table, changes.rows[first : first + length], tokens.stride, tokens.lanes)


@implements(protocol.infer, Pairwise)
def _infer(model: Pairwise, work: PairwiseWork, weights: Array, example: int) -> float:
    if model.plan_numbers[example] >= 0:
        return exact_marginals(model.topology, work.graph, example, model.plans, model.plan_numbers[example])
    propagate(model.topology, work.graph, example, LOG, model.propagation)
    return bethe_marginals(model.topology, work.graph, example)


@implements(protocol.decode, Pairwise)
def _decode(model: Pairwise, work: PairwiseWork, weights: Array, example: int, labels: Array) -> None:
    if model.plan_numbers[example] >= 0:
        exact_states(model.topology, work.graph, example, model.plans, model.plan_numbers[example], labels)
    else:
        propagate(model.topology, work.graph, example, MAX, model.propagation)
        choose_states(model.topology, work.graph, example, labels)


@implements(protocol.score_labelling, Pairwise)
def _score_labelling(model: Pairwise, work: PairwiseWork, weights: Array, example: int, labels: Array) -> float:
    return score_states(model.topology, work.graph, example, labels)


@implements(protocol.copy_marginals, Pairwise)
def _copy_marginals(model: Pairwise, work: PairwiseWork, example: int, marginals: Array) -> None:
    first, length = extent(model, example)
    copy_probabilities(work.surplus, 0, model.tokens.stride, marginals[first : first + length])


@kernel
def _add_derivatives(model: Pairwise, work: PairwiseWork, example: int, scale: float, target: Array) -> None:
    """From those by the scores, which `marginals` holds, to those by the weights."""
    (first, length), (first_featured, n_featured) = extent(model, example), _featured_of(model, example)
    area, stride, lanes, graph, slopes = (
        model.edge_tokens.stride,
        model.tokens.stride,
        model.tokens.lanes,
        model.topology,
        work.graph.marginals,
    )
    fill(work.matrices, 0, n_featured * area, 0.0, lanes)
    for edge in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        if graph.opens_table[edge]:
            table, size = graph.tables[edge], graph.table_sizes[edge]
            _symmetrise(model, slopes, table)
            add_scaled(slopes, table, size, scale, target, model.types[edge] * area, lanes)
            own = table // (2 * area) - len(model.type_shapes)
            if own >= 0:
                add_scaled(slopes, table, size, scale, work.matrices, own * area, lanes)
    add_token_counts(model.edge_tokens, first_featured, n_featured, work.matrices, target)
    if scale != 1:
        multiply(work.surplus, 0, length * stride, scale, lanes)
    for k in range(length):
        for end in range(2):
            if model.boundaries[first + k] >> end & 1:
                add_scaled(work.surplus, k * stride, stride, 1.0, target, _boundary_row(model, k, end), lanes)
    add_token_counts(model.tokens, first, length, work.surplus, target)


@implements(protocol.accumulate, Pairwise)
def _accumulate(
    model: Pairwise, work: PairwiseWork, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> None:
    (first, length), graph = extent(model, example), model.topology
    for k in range(length):
        work.surplus[k * graph.stride + labels[first + k]] -= 1
    for edge in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
        work.graph.marginals[cell_of(graph, edge, labels)] -= 1
    _add_derivatives(model, work, example, scale, target)


@implements(protocol.add_pseudo_gradient, Pairwise)
def _add_pseudo_gradient(
    model: Pairwise, work: PairwiseWork, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    loss = pseudo_likelihood(model.topology, work.graph, example, labels)
    _add_derivatives(model, work, example, scale, target)
    return loss


@implements(protocol.transfer, Pairwise)
def _transfer(model: Pairwise, example: int, source: Array, multipliers: Array, target: Array) -> None:
    (first, length), (first_featured, n_featured) = extent(model, example), _featured_of(model, example)
    transfer_rows(
        0, len(model.barriers) - model.n_columns * model.tokens.stride, source, multipliers, target, model.tokens.lanes
    )
    transfer_tokens(model.tokens, first, length, source, multipliers, target)
    transfer_tokens(model.edge_tokens, first_featured, n_featured, source, multipliers, target)


@implements(protocol.list_difference, Pairwise)
def _list_difference(model: Pairwise, example: int, labels: Array, other: Array, listing: Listing) -> int:
    (first, length), graph, area, size = extent(model, example), model.topology, model.edge_tokens.stride, 0
    for path, sign in ((labels, 1.0), (other, -1.0)):
        if path[first] < 0:
            continue
        for k in range(length):
            if labels[first + k] != other[first + k]:
                size = list_token_counts(model.tokens, first, k, path[first + k], sign, first + k, listing, size)
                for end in range(2):
                    if model.boundaries[first + k] >> end & 1:
                        size = append(listing, size, _boundary_row(model, k, end) + path[first + k], sign, first + k)
        for edge in range(graph.factor_offsets[example], graph.factor_offsets[example + 1]):
            if cell_of(graph, edge, labels) == cell_of(graph, edge, other):
                continue
            cell, variable = cell_of(graph, edge, path) - graph.tables[edge], graph.link_variables[2 * edge + 1]
            own, featured = graph.tables[edge] // (2 * area) - len(model.type_shapes), model.featured_offsets[example]
            for _ in range(1 + model.is_symmetric):
                size = append(listing, size, model.types[edge] * area + cell, sign, variable)
                if own >= 0:
                    size = list_token_counts(model.edge_tokens, featured, own, cell, sign, variable, listing, size)
                cell = cell % graph.stride * graph.stride + cell // graph.stride
    return size
