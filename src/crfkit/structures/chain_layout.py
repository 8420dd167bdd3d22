"""Which weights a chain has, and their binding to a batch."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from crfkit.errors import DataError
from crfkit.features.batch import Batch
from crfkit.inference.lattice import EdgeScores
from crfkit.runtime.jit import Array
from crfkit.runtime.simd import lanes_for, stride_for
from crfkit.structures.chain import Chain
from crfkit.structures.layout import Layout, joined_slots
from crfkit.structures.support import Support
from crfkit.structures.token_scores import Placement, TokenFeatures, bind_tokens, new_features, place_weights


@dataclass(frozen=True)
class ChainLayout(Layout):
    """An edge's state is previous * n_labels + current. `links` and `allowed` have a row for each previous
    label, then one for the start and one for the end.
    """

    TABLES: ClassVar[tuple[str, ...]] = ("nodes", "edges", "links")

    n_labels: int
    nodes: Support
    edges: Support
    links: Support
    allowed: Array
    is_local: bool = field(default=False, kw_only=True)

    def shapes(self, n_attributes: int) -> list[tuple[int, int]]:
        n = self.n_labels
        return [(n_attributes, n), (n_attributes, n * n), (n + 2, n)]

    @property
    def stride(self) -> int:
        return stride_for(self.n_labels)

    @property
    def token_stride(self) -> int:
        return self.stride

    @cached_property
    def _placed(self) -> tuple[Placement, Array, int]:
        return place_weights(self.nodes, self.token_stride, (self.stride + 2) * self.stride)

    @property
    def placement(self) -> Placement:
        return self._placed[0]

    @property
    def size(self) -> int:
        return self._placed[2] + self.edges.size

    @property
    def _link_rows(self) -> Array:
        return np.array([*range(self.n_labels), self.stride, self.stride + 1])

    @property
    def slots(self) -> Array:
        _, nodes, end = self._placed
        links = self._link_rows[self.links.attributes] * self.stride + self.links.states
        return joined_slots(nodes, np.arange(end, end + self.edges.size), links)

    @cached_property
    def _barriers(self) -> Array:
        barriers = np.full((self.stride + 3, self.stride), -np.inf)
        barriers[self._link_rows, : self.n_labels] = np.where(self.allowed, 0, -np.inf)
        barriers[-1, : self.n_labels] = 0
        return barriers.ravel()

    @cached_property
    def _edge_tables(self) -> tuple[Array, ...]:
        indexes = np.arange(self.edges.size) + self._placed[2]
        return self.edges.offsets, *np.divmod(self.edges.states, self.n_labels), indexes

    def bind(self, batch: Batch, dtype: Any) -> Chain:
        longest, limit = np.diff(batch.example_offsets).max(initial=0), 2**32 // self.token_stride - 1
        if longest > limit:
            raise DataError(f"a sequence has {longest:,} tokens; with {self.n_labels} labels the limit is {limit:,}")
        tokens = bind_tokens(batch, self.placement, self.token_stride, lanes_for(self.token_stride, dtype), dtype)
        return self._chain(batch.example_offsets, tokens, self._bind_edges(batch) if self.edges.size else None)

    def blank_chain(self, n_tokens: int, n_entries: int) -> Chain:
        """Room for one example without edges, for `resolve_entries` to fill."""
        n_cells = n_entries * int(self.placement.places[:, 1].max())
        tokens = new_features(
            self.stride, lanes_for(self.stride, np.float64), np.float64, n_tokens, n_entries, n_cells, True
        )
        return self._chain(np.array([0, n_tokens]), tokens, None)

    def _chain(self, example_offsets: Array, tokens: TokenFeatures, edges: EdgeScores | None) -> Chain:
        barriers = self._barriers.astype(tokens.row_values.dtype, copy=False)
        edges = edges or EdgeScores.none(len(tokens.row_offsets) - 1)
        return Chain(self.is_local, self.n_labels, example_offsets, tokens, edges, barriers, barriers[-self.stride :])

    def _bind_edges(self, batch: Batch) -> EdgeScores:
        # An unknown attribute, -1, gets a negative length.
        offsets, attributes = self.edges.offsets, batch.attributes
        entries = np.flatnonzero(offsets[attributes + 1] > offsets[attributes])
        values = np.ones(len(entries)) if batch.values is None else batch.values[entries]
        return EdgeScores(entries.searchsorted(batch.token_offsets), attributes[entries], values, *self._edge_tables)
