"""The `Solver` of chains, second-order chains and semi-Markov chains.

Marginals need the product with every rule at once. The best labellings do not: a rule joins a sequence's machine only
when they break it (Tromble and Eisner 2006), and most never do.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from crfkit.features.shard import Chunk
from crfkit.inference.lattice import new_lattice
from crfkit.inference.machines import MAX_ARCS, Machine, find_broken, product, without_transitions
from crfkit.inference.n_best import Ranking
from crfkit.inference.trellis import LANES, Posterior, Trellis, draw_paths, rank_paths, weigh_paths
from crfkit.labels.rules import automata_of
from crfkit.labels.spans import TagSet
from crfkit.models.constraints import Constraints, held_labels, links_without
from crfkit.models.solver import Ranked, Solver
from crfkit.models.spans import Span, grouped_spans
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, require_memory
from crfkit.structures.protocol import Changes
from crfkit.structures.unrolling import Unrolled

_PAST_THE_LIMIT = f"need a machine of over {MAX_ARCS:,} transitions, which is the limit"


class Rulebook:
    """A model's machine under some forbidden transitions and rules."""

    def __init__(self, unrolled: Unrolled, tags: TagSet, forbidden: Any, rules: Any) -> None:
        self.plain = unrolled.machine
        if forbidden:
            self.plain = without_transitions(self.plain, links_without(forbidden, [tags.labels])[0])
        self.automata = [automaton for rule in rules for automaton in automata_of(rule, tags)]
        self.machine = lru_cache(32)(self._machine)
        starts = offsets_of([len(each.moves) for each in self.automata]).astype(np.int32)[:-1]
        moves = [each.moves + start for each, start in zip(self.automata, starts, strict=True)]
        self._joined = moves and (
            np.vstack(moves),
            np.concatenate([each.accepts for each in self.automata]),
            starts + 1,
        )

    def _machine(self, chosen: tuple[int, ...]) -> Machine | None:
        """With these automata, or None past the limit."""
        machine: Machine | None = self.plain
        for number in chosen:
            machine = machine and product(machine, *self.automata[number])
        return machine

    @property
    def whole(self) -> Machine | None:
        return self.machine(tuple(range(len(self.automata))))

    def broken(self, labels: Array, offsets: Array) -> Array:
        found = np.zeros((len(offsets) - 1, len(self.automata)), bool)
        if self._joined:
            find_broken(*self._joined, labels, offsets, found)
        return found


class SequenceSolver(Solver):
    def __init__(self, model: Any, structure: Any, chunk: Chunk, constraints: Constraints) -> None:
        super().__init__(model, chunk, held_labels(model, chunk, constraints.allowed), chunk.offsets)
        self._structure, self.rulebook = structure, model.rulebook(constraints.forbidden, constraints.rules)

    def trellis(self, weights: Array, changes: Changes) -> Trellis:
        """It has yet to be given its machine."""
        unrolled, layout, structure = self.model.unrolled, self.model.layout, self._structure
        if weights is not self.model.padded_weights:
            unrolled, structure = (
                self.model.unroll(weights),
                structure._replace(is_local=False) if layout.is_local else structure,
            )
        edges = getattr(self._structure, "chain", self._structure).edges
        lattice = new_lattice(layout.n_labels, layout.stride if len(edges.tables) else 8, LANES, np.float64, 0)
        lattice.matrices.fill(0)
        scores, values = unrolled.scores(structure, weights), np.empty(unrolled.arcs.links.shape[1])
        parts = self.offsets, scores, *changes, lattice, edges, weights, np.empty((0, 0)), values
        return Trellis(self.rulebook.plain, unrolled.arcs, *parts)

    @staticmethod
    def running(trellis: Trellis, machine: Machine, length: int) -> Trellis:
        require_memory(8.0 * length * len(machine.bases), f"{length:,} tokens with {len(machine.bases):,} states")
        return trellis._replace(machine=machine, onward=np.empty((length, len(machine.bases))))

    def whole(self, length: int | None = None) -> Trellis:
        if not (machine := self.rulebook.whole):
            raise MemoryError(f"exact probabilities under these rules {_PAST_THE_LIMIT}; the best labellings do not")
        trellis = self.trellis(self.model.padded_weights, self.changes)
        return self.running(trellis, machine, length or int(np.diff(self.offsets).max()))

    def _rank(self, trellis: Trellis, n: int) -> tuple[Ranking, Array]:
        offsets, lengths, tops = self.offsets, np.diff(self.offsets), np.empty(self.n_examples)
        ranking, offers = Ranking.blank(n, offsets, int(lengths.max()))

        def solve(machine: Machine, first: int, last: int) -> Array:
            """For each example, the rules that its first offending labelling breaks."""
            running = self.running(trellis, machine, int(lengths[first:last].max()))
            rank_paths(running, np.arange(first, last), offers, ranking, tops)
            broken = np.zeros((last - first, len(self.rulebook.automata)), bool)
            for rank in range(n if broken.size else 0):
                is_open = (ranking.scores[first:last, rank] > -np.inf) & ~broken.any(axis=1)
                broken[is_open] = self.rulebook.broken(ranking.paths[rank], offsets[first : last + 1])[is_open]
            return broken

        broken = solve(self.rulebook.plain, 0, self.n_examples)
        for example in np.flatnonzero(broken.any(axis=1)).tolist():
            chosen, new = tuple[int, ...](), broken[example]
            while new.any():
                chosen = tuple(sorted([*chosen, *np.flatnonzero(new).tolist()]))
                if not (machine := self.rulebook.machine(chosen)):
                    raise MemoryError(f"{self.chunk.example_name(example)}: the rules that it breaks {_PAST_THE_LIMIT}")
                new = solve(machine, example, example + 1)[0]
        self.require_possible(tops)
        return ranking, tops

    def best(self, gains: Array | None = None) -> Array:
        return self._rank(self.trellis(*self.with_gains(gains)), 1)[0].paths[0]

    def ranked(self, n: int) -> Ranked:
        ranking, tops = self._rank(self.trellis(self.model.padded_weights, self.changes), n)
        lead = np.minimum(tops - self._weigh(False).log_z, 0) if self.rulebook.whole else np.full(len(tops), np.nan)
        return Ranked(ranking.paths, np.where(ranking.scores > -np.inf, ranking.scores + lead[:, None], -np.inf))

    def samples(self, uniforms: Array) -> Array:
        paths, log_z = np.zeros(uniforms.shape, np.int32), np.empty(self.n_examples)
        draw_paths(self.whole(), uniforms, paths, log_z)
        self.require_possible(log_z)
        return paths

    def _weigh(
        self, with_marginals: bool = True, entropies: bool = False, pairs: bool = False, spans: Any = ()
    ) -> Posterior:
        trellis, tags, n_tokens = self.whole(), self.model.tag_sets[0], int(self.offsets[-1])
        n, table = len(tags.labels), np.array(spans, np.int64).reshape(3, -1).T.copy()
        require_memory(100.0 * pairs * n_tokens * n * n, f"the pairs of {n:,} labels at {n_tokens:,} tokens")
        ids = np.arange(n if len(table) else 0)
        found = Posterior(
            np.empty(self.n_examples),
            np.zeros(self.n_examples * entropies),
            np.zeros((n_tokens * with_marginals, n)),
            np.zeros((n_tokens * pairs, n, n)),
            table,
            np.zeros(len(table)),
            tags.types,
            tags.continues(ids[:, None], ids),
            np.empty((4, len(trellis.machine.bases))),
        )
        weigh_paths(trellis, found)
        self.require_possible(found.log_z)
        return found

    def marginals(self) -> Array:
        return self._weigh().marginals.clip(0, 1)

    def entropies(self) -> Array:
        return self._weigh(entropies=True).entropies

    def pair_marginals(self) -> tuple[Array, Sequence[Array]]:
        later = np.setdiff1d(np.arange(self.offsets[-1]), self.offsets)
        return np.column_stack([later - 1, later]), list(self._weigh(pairs=True).pairs[later].clip(0, 1))

    def spans(self, labels: Array) -> list[list[list[Span]]]:
        spans = self.model.tag_sets[0].spans(labels, self.offsets)
        found = (
            self._weigh(spans=spans).span_probabilities.clip(0, 1)
            if self.rulebook.whole
            else np.full(len(spans.starts), None)
        )
        return [grouped_spans(spans.starts, spans.ends, spans.types, found, self.model.span_types, self.offsets)]
