"""Inference over the paths of a machine, which may stand for a chain of any order, segments, and rules besides.

It is slower than a model's own inference, and serves the questions that are asked less often. In log space,

    onward[t][s] = the score of being in s at t + the sum or max over its arcs of (link + onward[t + 1][successor])

Given that, the paths are a Markov chain that runs forwards, and everything else follows from its conditionals.
"""

import math
from typing import NamedTuple

import numpy as np

from crfkit.inference.choices import choose_best, list_options, take_option
from crfkit.inference.lattice import LOCAL, SCORES, EdgeScores, Lattice, local_transitions
from crfkit.inference.machines import DEAD, START, Machine
from crfkit.inference.n_best import Offers, Ranking, n_best
from crfkit.inference.rows import peak, softmax
from crfkit.inference.sampling import draw
from crfkit.inference.semiring import LOG, MAX
from crfkit.runtime.jit import Array, implements, inlined, kernel
from crfkit.runtime.simd import lanes_of

# A machine's number of symbols is a multiple of this.
BLOCK = 8
LANES = lanes_of(BLOCK)


class Arcs(NamedTuple):
    """By state of the model's own machine. An arc's cell is its place among the transitions of `Lattice`, or -1."""

    links: Array
    cells: Array
    columns: Array  # each state's column of the scores


class Trellis(NamedTuple):
    """The matrices of `lattice` are 0, and serve to add up `edges`. Token t's labels gain changes[rows[t]]."""

    machine: Machine
    arcs: Arcs
    offsets: Array
    scores: Array
    changes: Array
    rows: Array
    lattice: Lattice
    edges: EdgeScores
    weights: Array
    onward: Array
    values: Array


class _Walk(NamedTuple):
    """A space of choices: the states from the first token to the last."""

    trellis: Trellis
    first: int
    start: int


@inlined
def _load_edges(trellis: Trellis, token: int) -> bool:
    has_edges = trellis.edges.offsets[token] < trellis.edges.offsets[token + 1]
    if has_edges:
        local_transitions(trellis.lattice, trellis.edges, trellis.weights, token, SCORES)
    return has_edges


@inlined
def _fill_values(trellis: Trellis, t: int, state: int, has_edges: bool) -> int:
    """Of the arcs from `state` into the walk's token t. Returns their number."""
    at, successors, values = np.uint64, trellis.machine.successors, trellis.values
    base, count = at(trellis.machine.bases[state]), successors.shape[1]
    for symbol in range(count):
        onward = trellis.onward[at(t), at(successors[at(state), at(symbol)])]
        values[at(symbol)] = trellis.arcs.links[base, at(symbol)] + onward
    for symbol in range(count if has_edges else 0):
        if trellis.arcs.cells[base, symbol] >= 0:
            values[symbol] += trellis.lattice.matrices[
                LOCAL * trellis.lattice.stride**2 + trellis.arcs.cells[base, symbol]
            ]
    return count


@inlined
def _total(trellis: Trellis, t: int, state: int, has_edges: bool, ring: int) -> float:
    """In LOG, it leaves the arcs' probabilities in `values`."""
    count = _fill_values(trellis, t, state, has_edges)
    return peak(trellis.values, 0, count, LANES) if ring == MAX else softmax(trellis.values, 0, count, LANES)


@kernel
def _solve(trellis: Trellis, first: int, length: int, start: int, is_open: bool, ring: int) -> float:
    """Fill `onward`, and return the total. A walk that `is_open` may end in any state."""
    machine = trellis.machine
    if not length:
        return 0.0 if machine.is_final[start] else -math.inf
    for t in range(length - 1, -1, -1):
        has_edges, token = t + 1 < length and _load_edges(trellis, first + t + 1), first + t
        trellis.onward[t, DEAD] = -math.inf
        for state in range(START + 1, len(machine.bases)):
            if start == START and machine.depths[state] > t + 1:
                continue
            value = trellis.scores[token, trellis.arcs.columns[machine.bases[state]]]
            value += trellis.changes[trellis.rows[token], machine.labels[state]]
            if t + 1 == length:
                value = value if is_open or machine.is_final[state] else -math.inf
            elif value > -math.inf:
                value += _total(trellis, t + 1, state, has_edges, ring)
            trellis.onward[t, state] = value
    return _total(trellis, 0, start, _load_edges(trellis, first), ring)


@implements(list_options, _Walk)
def _list_options(walk: _Walk, turn: int, states: Array, values: Array) -> int:
    state = states[walk.first + turn - 1] if turn else walk.start
    return _fill_values(walk.trellis, turn, state, _load_edges(walk.trellis, walk.first + turn))


@implements(take_option, _Walk)
def _take_option(walk: _Walk, turn: int, states: Array, option: int) -> None:
    state = states[walk.first + turn - 1] if turn else walk.start
    states[walk.first + turn] = walk.trellis.machine.successors[state, option]


@inlined
def _extent(trellis: Trellis, example: int) -> tuple[int, int]:
    return trellis.offsets[example], trellis.offsets[example + 1] - trellis.offsets[example]


@inlined
def _spell(trellis: Trellis, first: int, length: int, path: Array) -> None:
    for token in range(first, first + length):
        path[token] = trellis.machine.labels[path[token]]


@kernel
def rank_paths(trellis: Trellis, examples: Array, offers: Offers, ranking: Ranking, tops: Array) -> None:
    """The best labellings of some examples, and the score of the best, which is -inf if there is none."""
    for example in examples:
        first, length = _extent(trellis, example)
        tops[example], scores = _solve(trellis, first, length, START, False, MAX), ranking.scores[example]
        for rank in range(len(scores)):
            scores[rank] = -math.inf
        if tops[example] > -math.inf:
            walk = _Walk(trellis, first, START)
            n_best(walk, length, first, first + length, offers, ranking.paths, scores, trellis.values)
        for rank in range(len(scores)):
            _spell(trellis, first, length * (scores[rank] > -math.inf), ranking.paths[rank])


@kernel
def decide_with_lag(trellis: Trellis, first: int, last: int, lag: int, is_over: bool, states: Array) -> bool:
    """Choose the states first:last in turn, each from the next `lag` tokens. False if none is possible.

    states[first - 1] is the state before them. If `is_over`, they end the sequence, and are chosen together.
    """
    for token in range(first, last):
        length, start = last - token if is_over else lag + 1, int(states[token - 1]) if token else START
        if _solve(trellis, token, length, start, not is_over, MAX) == -math.inf:
            return False
        choose_best(_Walk(trellis, token, start), length if is_over else 1, states, trellis.values)
        if is_over:
            break
    return True


@kernel
def draw_paths(trellis: Trellis, uniforms: Array, paths: Array, log_z: Array) -> None:
    for example in range(len(log_z)):
        first, length = _extent(trellis, example)
        log_z[example] = _solve(trellis, first, length, START, False, LOG)
        for sample in range(len(paths) if log_z[example] > -math.inf else 0):
            draw(
                _Walk(trellis, first, START),
                length,
                uniforms[sample, first : first + length],
                paths[sample],
                trellis.values,
            )
            _spell(trellis, first, length, paths[sample])


class Posterior(NamedTuple):
    """What `weigh_paths` finds. Arrays that are empty are passed over.

    Spans are in order, and do not overlap. `types` has each label's, and continues[i, j] says whether the label j
    extends a span at i.
    """

    log_z: Array
    entropies: Array
    marginals: Array
    pairs: Array  # per token: its previous label and its own
    spans: Array  # start, end, type
    span_probabilities: Array
    types: Array
    continues: Array
    masses: Array  # scratch: by state, of all paths and of those in the present span; and the same for the next token


@kernel
def weigh_paths(trellis: Trellis, found: Posterior) -> None:
    machine, masses, spans, span = trellis.machine, found.masses, found.spans, 0
    for example in range(len(found.log_z)):
        first, length = _extent(trellis, example)
        found.log_z[example] = _solve(trellis, first, length, START, False, LOG)
        for state in range(len(machine.bases)):
            masses[2, state], masses[3, state] = state == START, 0
        for token in range(first, first + length if len(found.marginals) and found.log_z[example] > -math.inf else 0):
            for state in range(len(machine.bases)):
                masses[0, state], masses[1, state], masses[2, state], masses[3, state] = (
                    masses[2, state],
                    masses[3, state],
                    0,
                    0,
                )
            ended = span if span < len(spans) and spans[span, 1] == token else -1
            span += ended >= 0
            _advance(
                trellis, found, example, token, ended, span if span < len(spans) and spans[span, 0] <= token else -1
            )
        if span < len(spans) and length and spans[span, 1] == first + length:
            for state in range(len(machine.bases)):
                found.span_probabilities[span] += masses[3, state]
            span += 1


@inlined
def _advance(trellis: Trellis, found: Posterior, example: int, token: int, ended: int, span: int) -> None:
    """Carry the masses into a token. `ended` is the span that ends just before it and `span` its own, or -1."""
    machine, masses, has_edges = trellis.machine, found.masses, _load_edges(trellis, token)
    for state in range(START, len(machine.bases)):
        if masses[0, state] == 0:
            continue
        _total(trellis, token - trellis.offsets[example], state, has_edges, LOG)
        for symbol in range(machine.successors.shape[1]):
            successor, chance = machine.successors[state, symbol], trellis.values[symbol]
            if chance == 0:
                continue
            mass, previous, label = masses[0, state] * chance, machine.labels[state], machine.labels[successor]
            masses[2, successor] += mass
            found.marginals[token, label] += mass
            if len(found.entropies):
                found.entropies[example] -= mass * math.log(chance)
            if len(found.pairs):
                found.pairs[token, previous, label] += mass
            extends = state != START and found.continues[previous, label] if len(found.spans) else False
            if ended >= 0 and not extends:
                found.span_probabilities[ended] += masses[1, state] * chance
            if span >= 0 and found.types[label] == found.spans[span, 2] and extends == (token > found.spans[span, 0]):
                masses[3, successor] += masses[1, state] * chance if extends else mass
