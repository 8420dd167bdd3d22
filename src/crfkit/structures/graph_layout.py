"""Which weights a graph CRF has, their binding to a batch, and which it gets for some training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np

from crfkit.errors import DataError
from crfkit.features.graph_batch import GraphBatch
from crfkit.features.wiring import Wiring
from crfkit.inference.belief_propagation import Propagation
from crfkit.inference.topology import new_topology
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import owners, require_memory, round_up
from crfkit.runtime.simd import lanes_for, stride_for
from crfkit.structures.design import (
    Design,
    WeightOptions,
    chosen_links,
    chosen_support,
    count_pairs,
    make_design,
    survey_of,
    with_candidates,
)
from crfkit.structures.graph import Pairwise
from crfkit.structures.graph_plans import plan_examples
from crfkit.structures.layout import Layout, joined_slots
from crfkit.structures.support import NO_WEIGHTS, Support
from crfkit.structures.survey import Survey
from crfkit.structures.token_scores import Placement, bind_tokens, place_weights

_DAMPING = 0.5


@dataclass(frozen=True)
class GraphLayout(Layout):
    """With n the most labels in a column, an edge's state is first * n + second.

    `links` and `allowed` have n rows for each type of edge, and then a start and an end row for each column.
    """

    TABLES: ClassVar[tuple[str, ...]] = ("nodes", "edges", "links")

    wiring: Wiring
    inference: str
    label_counts: Array
    allowed: Array
    nodes: Support = NO_WEIGHTS
    edges: Support = NO_WEIGHTS
    links: Support = NO_WEIGHTS

    @staticmethod
    def without_weights(wiring: Wiring, inference: str, of_chains: Sequence[Array]) -> "GraphLayout":
        """`of_chains` has what each column's span scheme allows."""
        counts, n_types = np.array([allowed.shape[1] for allowed in of_chains]), len(wiring.type_names)
        n = int(counts.max())
        require_memory(100 * n_types * n * stride_for(n), f"{n_types:,} types of edge between {n:,} labels")
        exists, columns = np.arange(n) < counts[:, None], np.array(wiring.type_columns)
        pairs, boundaries = exists[columns[:, 0], :, None] & exists[columns[:, 1], None], np.repeat(exists, 2, axis=0)
        layout = GraphLayout(wiring, inference, counts, np.vstack([*pairs, boundaries]))
        return replace(layout, allowed=layout.forbidding(of_chains)) if wiring.has_chains else layout

    def forbidding(self, of_chains: Sequence[Array]) -> Array:
        """`allowed`, less what each column's chain does not allow. Without chains, that goes for every edge."""
        n, n_types, found = self.n_labels, len(self.wiring.type_names), self.allowed.copy()
        pairs, boundaries = found[: n_types * n].reshape(n_types, n, n), found[n_types * n :]
        for column, (allowed, count) in enumerate(zip(of_chains, self.label_counts, strict=True)):
            links = allowed[:-2] & allowed[:-2].T if self.wiring.is_symmetric else allowed[:-2]
            pairs[column if self.wiring.has_chains else slice(None), :count, :count] &= links
            boundaries[2 * column : 2 * column + 2, :count] &= allowed[-2:]
        return found

    @property
    def n_labels(self) -> int:
        return self.allowed.shape[1]

    def shapes(self, n_attributes: int) -> list[tuple[int, int]]:
        n, wiring = self.n_labels, self.wiring
        return [
            (n_attributes * wiring.n_columns, n),
            (n_attributes * len(wiring.slot_names), n * n),
            (len(self.allowed), n),
        ]

    @property
    def stride(self) -> int:
        return stride_for(self.n_labels)

    @property
    def _area(self) -> int:
        return round_up(self.n_labels, 2) * self.stride

    @cached_property
    def lent(self) -> Array:
        """For each attribute and slot, whether it scores edges."""
        return self.edges.lengths.reshape(-1, len(self.wiring.slot_names)) > 0

    @cached_property
    def _link_rows(self) -> Array:
        """Where each row of `links` starts in the padded vector."""
        starts = np.arange(len(self.wiring.type_names) + 1) * self._area
        in_matrices = np.add.outer(starts[:-1], np.arange(self.n_labels) * self.stride)
        return np.append(in_matrices, starts[-1] + np.arange(2 * self.wiring.n_columns) * self.stride)

    @cached_property
    def _placed(self) -> tuple[tuple[Placement, Array, int], tuple[Placement, Array, int]]:
        nodes = place_weights(self.nodes, self.stride, int(self._link_rows[-1]) + self.stride)
        first, second = np.divmod(self.edges.states, self.n_labels)
        return nodes, place_weights(
            self.edges._replace(states=first * self.stride + second), self._area, round_up(nodes[2], 16)
        )

    @property
    def size(self) -> int:
        return self._placed[1][2]

    @property
    def slots(self) -> Array:
        return joined_slots(
            self._placed[0][1], self._placed[1][1], self._link_rows[self.links.attributes] + self.links.states
        )

    @cached_property
    def barriers(self) -> Array:
        barriers = np.full(self._link_rows[-1] + self.stride, -np.inf)
        barriers[np.add.outer(self._link_rows, np.arange(self.n_labels))[self.allowed]] = 0
        return np.append(barriers, np.where(np.arange(self.stride) < self.label_counts[:, None], 0, -np.inf))

    def bind(self, batch: GraphBatch, dtype: Any, shares_tables: bool = True) -> Pairwise:
        stride, area, lanes, n_types = (
            self.stride,
            self._area,
            lanes_for(self.stride, dtype),
            len(self.wiring.type_names),
        )
        variables, edges, n_edges = batch.variables, batch.edges, len(batch.pairs)
        featured = np.flatnonzero(np.diff(edges.token_offsets) + (not shares_tables))
        featured_offsets = featured.searchsorted(edges.example_offsets)
        if max(np.diff(variables.example_offsets).max() * stride, np.diff(featured_offsets).max() * area) >= 2**32:
            raise DataError(
                f"an example has over {2**32 // stride:,} variables or {2**32 // area:,} edges with features, the limit"
            )
        tables = batch.types.copy()
        tables[featured] = n_types + np.arange(len(featured)) - featured_offsets[owners(featured_offsets)]
        type_shapes = (self.label_counts + 1 & -2)[np.array(self.wiring.type_columns)]
        topology = new_topology(
            stride,
            lanes,
            variables.example_offsets,
            edges.example_offsets,
            np.resize(self.label_counts, variables.n_tokens),
            2 * np.arange(n_edges + 1),
            batch.pairs.ravel(),
            np.tile([stride, 1], n_edges),
            2 * area * tables,
            type_shapes[batch.types, 0] * stride,
        )
        edges = replace(
            edges, example_offsets=featured_offsets, token_offsets=edges.token_offsets[np.append(featured, n_edges)]
        )
        return Pairwise(
            variables.example_offsets,
            topology,
            *plan_examples(topology, self.inference),
            Propagation(30, 1e-3, _DAMPING) if dtype == np.float32 else Propagation(100, 1e-7, _DAMPING),
            self.n_labels,
            self.wiring.n_columns,
            self.wiring.is_symmetric,
            np.ascontiguousarray(type_shapes),
            batch.types,
            batch.boundaries,
            self.barriers.astype(dtype),
            np.zeros(area, dtype),
            bind_tokens(variables, self._placed[0][0], stride, lanes, dtype),
            featured,
            featured_offsets,
            bind_tokens(edges, self._placed[1][0], area, lanes, dtype),
        )


def design_graph(
    blank: GraphLayout,
    batch: GraphBatch,
    labels: Array,
    for_nodes: Array,
    has_transitions: bool,
    example_weights: Array | None,
    options: WeightOptions,
    dtype: Any,
    threads: Threads,
) -> Design:
    wiring, n, n_types = blank.wiring, blank.n_labels, len(blank.wiring.type_names)
    first, second = (np.sort(labels[batch.pairs]) if wiring.is_symmetric else labels[batch.pairs]).T
    half = np.triu(np.ones((n, n), bool)) | (not wiring.is_symmetric)
    nodes = survey_of(batch.variables, np.repeat(for_nodes, wiring.n_columns), options)
    edges = survey_of(batch.edges, np.ones(len(for_nodes) * len(wiring.slot_names), bool), options)
    node_support = chosen_support(
        nodes, batch.variables, with_candidates(batch.variables, labels), np.ones(n, bool), options, threads
    )
    node_support = node_support.keep_pairs(
        node_support.states < blank.label_counts[node_support.attributes % wiring.n_columns]
    )

    seen, possible = count_pairs(batch.types * n + first, second, (n_types * n, n)), blank.allowed.copy()
    possible[: len(seen)] &= np.tile(half, (n_types, 1))
    if not has_transitions:
        possible[: wiring.n_columns * n if wiring.has_chains else len(seen)] = False
    tables = [
        node_support,
        chosen_support(edges, batch.edges, first * n + second, half, options, threads),
        chosen_links(possible, seen, True, options),
    ]
    layout = blank.with_tables(tables)
    links = Survey.of_counts(np.append(seen.sum(axis=1), [batch.variables.n_examples] * 2 * wiring.n_columns))
    return make_design(
        layout, [nodes, edges, links], methodcaller("bind", batch, dtype), labels, example_weights, dtype
    )
