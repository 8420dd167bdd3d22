"""Chains, second-order chains and semi-Markov chains as machines, for `inference.trellis`."""

from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.lattice import Lattice
from crfkit.inference.machines import START, Machine
from crfkit.inference.trellis import BLOCK, Arcs
from crfkit.labels.rules import explore
from crfkit.labels.segmentation import Segmentation
from crfkit.runtime.jit import Array, implements, kernel, step
from crfkit.runtime.memory import require_memory
from crfkit.structures.chain import Chain, extent
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.protocol import load_weights, score
from crfkit.structures.second_order import SecondOrder, SecondOrderLayout
from crfkit.structures.semi_markov import SemiMarkov, SemiMarkovWork
from crfkit.structures.semi_markov_design import SemiMarkovLayout


class Unrolled(NamedTuple):
    """`pieces` says what each column of the scores stands for, where a column is more than a label."""

    machine: Machine
    arcs: Arcs
    n_columns: int
    pieces: Array

    def scores(self, structure: Any, weights: Array) -> Array:
        offsets = structure.example_offsets
        require_memory(8.0 * offsets[-1] * self.n_columns, f"{offsets[-1]:,} tokens with {self.n_columns:,} states")
        found = np.empty((offsets[-1], self.n_columns))
        _score_all(structure, structure.workspace(0, len(offsets) - 1), weights, self.pieces, found)
        return found


@step
def _copy_scores(structure: Any, work: Any, weights: Array, example: int, pieces: Array, scores: Array) -> None:
    raise NotImplementedError


@kernel
def _score_all(structure: Any, work: Any, weights: Array, pieces: Array, scores: Array) -> None:
    load_weights(structure, work, weights, False)
    for example in range(len(structure.example_offsets) - 1):
        score(structure, work, weights, example)
        _copy_scores(structure, work, weights, example, pieces, scores)


@implements(_copy_scores, Chain)
def _copy_chain(chain: Chain, lattice: Lattice, weights: Array, example: int, pieces: Array, scores: Array) -> None:
    first, length = extent(chain, example)
    for t in range(length):
        for label in range(chain.n_labels):
            scores[first + t, label] = lattice.scores[t * lattice.stride + label]


@implements(_copy_scores, SecondOrder)
def _copy_second_order(
    model: SecondOrder, work: Any, weights: Array, example: int, pieces: Array, scores: Array
) -> None:
    _copy_scores(model.chain, work.chain, weights, example, pieces, scores)


@implements(_copy_scores, SemiMarkov)
def _copy_segments(
    model: SemiMarkov, work: SemiMarkovWork, weights: Array, example: int, pieces: Array, scores: Array
) -> None:
    """A piece is a type, the number of tokens before this one in its segment, and whether it is the last."""
    (first, length), lattice, stride = extent(model, example), work.lattice, work.lattice.chain.stride
    for t in range(length):
        for column in range(len(pieces)):
            kind, d, is_last = pieces[column, 0], pieces[column, 1], pieces[column, 2]
            value = lattice.chain.scores[t * stride + kind] if d else lattice.firsts[t * stride + kind]
            if is_last:
                row = lattice.segment_rows[t * lattice.max_length + d]
                value += lattice.lasts[t * stride + kind] + weights[model.first_length + d * stride + kind]
                value += lattice.segments[row * stride + kind] if row >= 0 else 0.0
            scores[first + t, column] = value


def _unrolled(
    layout: ChainLayout,
    weights: Array,
    successors: Array,
    cells: Array,
    extra: Any,
    labels: Array,
    is_final: Array,
    columns: Array,
) -> Unrolled:
    """An arc's link is the weight at its cell, plus `extra`."""
    allowed = np.pad(layout.allowed[:-2], ((0, 0), (0, layout.stride - layout.n_labels))).ravel()
    links = np.where(cells < 0, 0, np.where(allowed[cells], weights[cells], -np.inf)) + extra

    def padded(table: Array, value: int = 0) -> Array:
        return np.pad(table, ((0, 0), (0, -table.shape[1] % BLOCK)), constant_values=value)

    states = np.arange(len(labels), dtype=np.int32)
    machine = Machine(
        padded(successors).astype(np.int32), states, labels.astype(np.int32), np.zeros_like(states), is_final
    )
    arcs = Arcs(padded(links), padded(cells, -1).astype(np.int32), columns.astype(np.int32))
    return Unrolled(machine, arcs, int(columns.max()) + 1, np.zeros((0, 3), np.int64))


def unroll_chain(layout: ChainLayout, weights: Array) -> Unrolled:
    """After the dead state and the start come the labels, and then the pairs of a second-order chain."""
    n, pairs = layout.n_labels, layout.pairs if isinstance(layout, SecondOrderLayout) else np.zeros(0, int)
    first_pair, following = START + 1 + n, np.arange(n)
    labels = np.concatenate([[0, 0], following, pairs // n])
    successors, extra = np.tile(START + 1 + following, (n, 1)), np.zeros((len(labels), n))
    successors[pairs % n, pairs // n] = first_pair + np.arange(len(pairs))
    successors, cells = successors[labels], labels[:, None] * layout.stride + following
    successors[:START], successors[START], cells[: START + 1] = 0, START + 1 + following, -1
    if isinstance(layout, SecondOrderLayout):
        extra[first_pair:] = weights[layout.first_triple : layout.size].reshape(-1, layout.stride)[:, :n]
    return _unrolled(layout, weights, successors, cells, extra, labels, np.arange(len(labels)) >= START, labels)


def unroll_segments(layout: SemiMarkovLayout, weights: Array, segmentation: Segmentation) -> Unrolled:
    """A state is a piece, and whether it opens a segment straight after one of its type. A symbol is the type of a new
    segment or else -1, and whether the token is its segment's last."""
    longest, runs, marks_repeats = layout.max_lengths.tolist(), layout.runs.tolist(), segmentation.scheme == "IOB1"
    symbols = [(kind, is_last) for kind in range(-1, layout.n_labels) for is_last in (0, 1)]

    def successor(state: tuple[int, ...], kind: int, is_last: int) -> tuple[int, ...] | None:
        own, d, has_ended, _ = state
        if has_ended != (kind >= 0) or (kind == own and runs[own] and d + 1 < longest[own]):
            return None
        found = (kind, 0, is_last, int(kind == own and marks_repeats)) if has_ended else (own, d + 1, is_last, 0)
        return found if is_last or found[1] + 1 < longest[found[0]] else None

    keys, successors = explore((-1, 0, 1, 0), lambda state: [successor(state, *each) for each in symbols], "max_length")
    states = np.array([(-1, 0, 0, 0), *keys[1:]])
    (kinds, depths, is_last, repeats), new = states.T, np.array(symbols)[:, 0]
    cells = np.where((kinds[:, None] < 0) | (new < 0), -1, kinds[:, None] * layout.stride + new)
    labels = segmentation.spell(kinds, depths == 0, is_last > 0, repeats > 0).clip(0)
    unrolled = _unrolled(layout, weights, successors, cells, 0, labels, is_last > 0, np.arange(len(keys)))
    return unrolled._replace(pieces=np.ascontiguousarray(states[:, :3].clip(0), np.int64))
