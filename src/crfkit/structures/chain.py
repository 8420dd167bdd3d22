"""The linear chain.

Its padded weights are: a stride x stride matrix of transitions; rows of start and end weights; the
tokens' weights; the cells of the edge tables. The first three together are called links.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.forward_backward import add_transition_counts, forward_backward
from crfkit.inference.lattice import (
    SCORES,
    TRANSPOSED,
    EdgeScores,
    Lattice,
    load_transitions,
    new_lattice,
    transition_into,
)
from crfkit.inference.marginal_slopes import add_marginal_slopes
from crfkit.inference.rows import (
    add_scaled,
    adjust_rows,
    centre_rows,
    copy,
    copy_probabilities,
    log_times,
    multiply,
    softmax,
)
from crfkit.inference.viterbi import path_score, viterbi
from crfkit.runtime.jit import Array, implements, inlined, kernel
from crfkit.runtime.simd import load, store, where_positive, width
from crfkit.structures import protocol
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
from crfkit.structures.transitions import add_transition, list_transition, transfer_edges


class Chain(NamedTuple):
    """`barriers` is added to the links: -inf for what is forbidden or padding, else 0.

    If it `is_local`, `score` normalises each label given the one before, and the steps for gradients do not apply.
    """

    is_local: bool
    n_labels: int
    example_offsets: Array
    tokens: TokenFeatures
    edges: EdgeScores
    barriers: Array
    padding: Array

    @property
    def n_states(self) -> int:
        return self.n_labels

    @property
    def is_exact(self) -> bool:
        return True

    def workspace(self, first: int, last: int) -> Lattice:
        longest = int(np.diff(self.example_offsets[first : last + 1]).max(initial=0))
        return new_lattice(self.n_labels, self.tokens.stride, self.tokens.lanes, self.barriers.dtype, longest)

    def max_listed(self) -> int:
        at = self.example_offsets
        return 2 * int((count_entries(self.tokens, at) + np.diff(self.edges.offsets[at] + at)).max()) + 4


@kernel
def extent(chain: Any, example: int) -> tuple[int, int]:
    return chain.example_offsets[example], chain.example_offsets[example + 1] - chain.example_offsets[example]


@implements(protocol.load_weights, Chain)
def _load_weights(chain: Chain, lattice: Lattice, weights: Array, for_marginals: bool) -> None:
    load_transitions(lattice, weights, chain.barriers, for_marginals)


@implements(protocol.score, Chain)
def _score(chain: Chain, lattice: Lattice, weights: Array, example: int) -> float:
    first, length = extent(chain, example)
    stride, lanes, scores = lattice.stride, lattice.lanes, lattice.scores
    score_tokens(chain.tokens, weights, first, length, chain.padding, scores)
    if length:
        for row, link in ((0, stride * stride), ((length - 1) * stride, (stride + 1) * stride)):
            for k in range(0, stride, width(lanes)):
                ends = load(weights, link + k, lanes) + load(chain.barriers, link + k, lanes)
                store(scores, row + k, load(scores, row + k, lanes) + ends)
    removed = _normalise_locally(chain, lattice, weights, first, length) if chain.is_local and length else 0.0
    return removed + centre_rows(scores, 0, length, stride, lanes)


@kernel
def _normalise_locally(chain: Chain, lattice: Lattice, weights: Array, first: int, length: int) -> float:
    """Each label pays the log of the sum over what may follow it. Returns what the start pays."""
    stride, lanes, scores, n = lattice.stride, lattice.lanes, lattice.scores, lattice.n_labels
    copy(scores, 0, stride, lattice.forward, 0, lanes)
    removed = -softmax(lattice.forward, 0, stride, lanes)
    for t in range(1, length):
        matrix = transition_into(lattice, chain.edges, weights, first + t, SCORES + TRANSPOSED)[0]
        for k in range(0, stride, width(lanes)):
            sums, at = (
                log_times(scores, t * stride, lattice.matrices, matrix + k, n + n % 2, stride, lanes),
                (t - 1) * stride + k,
            )
            store(scores, at, where_positive(sums + math.inf, load(scores, at, lanes) - sums, -math.inf))
    return removed


@implements(protocol.adjust, Chain)
def _adjust(chain: Chain, lattice: Lattice, example: int, changes: Changes) -> float:
    first, length = extent(chain, example)
    return adjust_rows(
        lattice.scores, changes.table, changes.rows[first : first + length], lattice.stride, lattice.lanes
    )


@implements(protocol.infer, Chain)
def _infer(chain: Chain, lattice: Lattice, weights: Array, example: int) -> float:
    first, length = extent(chain, example)
    return forward_backward(lattice, chain.edges, weights, first, length)


@implements(protocol.decode, Chain)
def _decode(chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array) -> None:
    first, length = extent(chain, example)
    viterbi(lattice, chain.edges, weights, first, length, labels)


@implements(protocol.score_labelling, Chain)
def _score_labelling(chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array) -> float:
    first, length = extent(chain, example)
    return path_score(lattice, chain.edges, weights, first, length, labels)


@implements(protocol.copy_marginals, Chain)
def _copy_marginals(chain: Chain, lattice: Lattice, example: int, marginals: Array) -> None:
    first, length = extent(chain, example)
    copy_probabilities(lattice.marginals, 0, lattice.stride, marginals[first : first + length])


@implements(protocol.accumulate, Chain)
def _accumulate(
    chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> None:
    first, length = extent(chain, example)
    add_transition_counts(lattice, chain.edges, weights, first, length, scale, target)
    add_surplus(chain, lattice, example, labels, scale, target)


@kernel
def add_surplus(chain: Chain, lattice: Lattice, example: int, labels: Array, scale: float, target: Array) -> None:
    """All of `accumulate` but the expected counts of the transitions."""
    first, length = extent(chain, example)
    stride, surplus = lattice.stride, lattice.marginals
    for t in range(length):
        surplus[t * stride + labels[first + t]] -= 1
        if t:
            add_transition(chain.edges, stride, first + t, labels[first + t - 1], labels[first + t], -scale, target)
    _add_token_slopes(chain, lattice, example, scale, target)


@inlined
def _add_token_slopes(chain: Chain, lattice: Lattice, example: int, scale: float, target: Array) -> None:
    """`marginals` holds the derivatives by the tokens' scores."""
    first, length = extent(chain, example)
    stride, lanes, surplus = lattice.stride, lattice.lanes, lattice.marginals
    if scale != 1:
        multiply(surplus, 0, length * stride, scale, lanes)
    add_scaled(surplus, 0, stride, 1.0, target, stride * stride, lanes)
    add_scaled(surplus, (length - 1) * stride, stride, 1.0, target, (stride + 1) * stride, lanes)
    add_token_counts(chain.tokens, first, length, surplus, target)


@inlined
def _add_conditionals(
    chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array, scale: float, target: Array, both: bool
) -> float:
    """Of each label given the one before, or given `both` its neighbours."""
    first, length = extent(chain, example)
    stride, lanes, edges, rows, loss = lattice.stride, lattice.lanes, chain.edges, lattice.marginals, 0.0
    copy(lattice.scores, 0, length * stride, rows, 0, lanes)
    for t in range(1, length):
        for kind, label, row in ((SCORES, labels[first + t - 1], t), (SCORES + TRANSPOSED, labels[first + t], t - 1)):
            if both or row == t:
                matrix = transition_into(lattice, edges, weights, first + t, kind)[0]
                add_scaled(lattice.matrices, matrix + label * stride, stride, 1.0, rows, row * stride, lanes)
    for t in range(length):
        loss -= float(rows[t * stride + labels[first + t]]) - softmax(rows, t * stride, stride, lanes)
    for t in range(1, length):
        previous, current = labels[first + t - 1], labels[first + t]
        for label in range(chain.n_labels):
            add_transition(edges, stride, first + t, previous, label, scale * rows[t * stride + label], target)
        # The transition is then in two conditionals, and `add_surplus` takes its count off once.
        for label in range(chain.n_labels if both else 0):
            surplus = rows[(t - 1) * stride + label] - (label == previous)
            add_transition(edges, stride, first + t, label, current, scale * surplus, target)
    add_surplus(chain, lattice, example, labels, scale, target)
    return loss


@implements(protocol.add_pseudo_gradient, Chain)
def _add_pseudo_gradient(
    chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    return _add_conditionals(chain, lattice, weights, example, labels, scale, target, True)


@implements(protocol.add_local_gradient, Chain)
def _add_local_gradient(
    chain: Chain, lattice: Lattice, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    return _add_conditionals(chain, lattice, weights, example, labels, scale, target, False)


@implements(protocol.add_marginal_gradient, Chain)
def _add_marginal_gradient(
    chain: Chain,
    lattice: Lattice,
    weights: Array,
    example: int,
    sets: Changes,
    costs: Array,
    scale: float,
    target: Array,
) -> float:
    first, length = extent(chain, example)
    loss = add_marginal_slopes(
        lattice, chain.edges, weights, first, length, sets.table, sets.rows, costs, scale, target
    )
    _add_token_slopes(chain, lattice, example, scale, target)
    return loss


@implements(protocol.transfer, Chain)
def _transfer(chain: Chain, example: int, source: Array, multipliers: Array, target: Array) -> None:
    first, length = extent(chain, example)
    stride = chain.tokens.stride
    transfer_rows(0, (stride + 2) * stride, source, multipliers, target, chain.tokens.lanes)
    transfer_tokens(chain.tokens, first, length, source, multipliers, target)
    transfer_edges(chain.edges, first, length, source, multipliers, target)


@implements(protocol.list_difference, Chain)
def _list_difference(chain: Chain, example: int, labels: Array, other: Array, listing: Listing) -> int:
    first, length = extent(chain, example)
    stride, edges, size = chain.tokens.stride, chain.edges, 0
    for t in range(length):
        node_differs = labels[first + t] != other[first + t]
        if not node_differs and (t == 0 or labels[first + t - 1] == other[first + t - 1]):
            continue
        for path, sign in ((labels, 1.0), (other, -1.0)):
            current = path[first + t]
            if current < 0:
                continue
            if node_differs:
                size = list_token_counts(chain.tokens, first, t, current, sign, first + t, listing, size)
                if t == length - 1:
                    size = append(listing, size, (stride + 1) * stride + current, sign, first + t)
            previous = path[first + t - 1] if t else stride
            size = list_transition(edges, stride, first + t, previous, current, sign, listing, size)
    return size
