"""What the models of single sequences share: each can be unrolled into a machine."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from crfkit.features.shard import Chunk
from crfkit.models.base import Model
from crfkit.models.constraints import Constraints
from crfkit.models.sequence_solver import Rulebook, SequenceSolver
from crfkit.models.solver import Solver
from crfkit.models.stream import Stream
from crfkit.runtime.jit import Array
from crfkit.structures.unrolling import Unrolled, unroll_chain


class SequentialModel(Model):
    def unroll(self, weights: Array) -> Unrolled:
        return unroll_chain(self.layout, weights)

    @cached_property
    def unrolled(self) -> Unrolled:
        return self.unroll(self.padded_weights)

    @cached_property
    def rulebook(self) -> Callable[[Any, Any], Rulebook]:
        return lru_cache(4)(partial(Rulebook, self.unrolled, self.tag_sets[0]))

    @property
    def span_types(self) -> Sequence[Any]:
        return self.tag_sets[0].type_names

    def solver(self, structure: Any, chunk: Chunk, constraints: Constraints | None) -> Solver:
        return SequenceSolver(self, structure, chunk, constraints or Constraints())

    def stream(self, lag: int, constraints: Constraints | None = None) -> Stream:
        return Stream(self, lag, constraints)
