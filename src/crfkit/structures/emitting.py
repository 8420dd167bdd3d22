"""A chain whose scores come straight from observations, for the HMM's commonest queries and for its counts.

Its padded weights are a matrix of transitions, rows for the start and the end, a row for each category, and three
sets of rows for the Gaussians: the weights of their values, of their squares, and of their being there.
"""

from typing import NamedTuple

import numpy as np

from crfkit.features.observer import Observations
from crfkit.inference.forward_backward import add_transition_counts, forward_backward
from crfkit.inference.lattice import EdgeScores, Lattice, load_transitions, new_lattice, with_forward
from crfkit.inference.rows import add_scaled, adjust_rows, centre, copy_probabilities
from crfkit.inference.viterbi import path_score, viterbi
from crfkit.runtime.jit import Array, implements, inlined, kernel
from crfkit.runtime.memory import aligned_zeros
from crfkit.runtime.simd import Lanes, lanes_for, load, store, stride_for, width
from crfkit.structures import protocol
from crfkit.structures.chain import extent
from crfkit.structures.protocol import Changes


class Emitting(NamedTuple):
    """Its weights include the barriers, so `zeros` stands in for those."""

    example_offsets: Array
    n_states: int
    stride: int
    lanes: Lanes
    token_offsets: Array
    categories: Array
    numbers: Array  # by Gaussian and token
    first_gaussian: int
    edges: EdgeScores
    zeros: Array
    padding: Array

    @staticmethod
    def of(observations: Observations, n_categories: int, n_states: int) -> "Emitting":
        (batch, numbers), stride = observations, _stride_for(n_states)
        edges = EdgeScores.none(batch.n_tokens)
        entries = batch.token_offsets, batch.attributes, numbers, (stride + 2 + n_categories) * stride
        return Emitting(
            batch.example_offsets,
            n_states,
            stride,
            lanes_for(stride, np.float64),
            *entries,
            edges,
            np.zeros(stride**2),
            np.where(np.arange(stride) < n_states, 0, -np.inf),
        )

    @property
    def is_exact(self) -> bool:
        return True

    def workspace(self, first: int, last: int) -> Lattice:
        longest = int(np.diff(self.example_offsets[first : last + 1]).max(initial=0))
        return new_lattice(self.n_states, self.stride, self.lanes, np.float64, longest)


def _stride_for(n_states: int) -> int:
    return 4 if n_states <= 4 else stride_for(n_states)


def padded_rows(links: Array, nodes: Array) -> Array:
    """`links` has a row for each previous state, and then the start's and the end's."""
    n, stride = links.shape[1], _stride_for(links.shape[1])
    weights = aligned_zeros((stride + 2 + len(nodes)) * stride, np.float64).reshape(-1, stride)
    weights[: stride + 2] = -np.inf
    weights[[*range(n), stride, stride + 1], :n], weights[stride + 2 :, :n] = links, nodes
    return weights.ravel()


def unpadded_rows(padded: Array, n_states: int) -> tuple[Array, Array]:
    """The reverse, without the end's row."""
    rows = padded.reshape(-1, stride := _stride_for(n_states))[:, :n_states]
    return rows[[*range(n_states), stride]], rows[stride + 2 :]


@implements(protocol.load_weights, Emitting)
def _load_weights(model: Emitting, lattice: Lattice, weights: Array, for_marginals: bool) -> None:
    load_transitions(lattice, weights, model.zeros, for_marginals)


@inlined
def _gaussian_rows(model: Emitting, gaussian: int) -> tuple[int, int, int]:
    at, step = model.first_gaussian + gaussian * model.stride, len(model.numbers) * model.stride
    return at, at + step, at + 2 * step


@implements(protocol.score, Emitting)
def _score(model: Emitting, lattice: Lattice, weights: Array, example: int) -> float:
    (first, length), stride, lanes, removed = extent(model, example), model.stride, model.lanes, 0.0
    for t in range(length):
        token = np.uint64(first + t)
        for k in range(0, stride, width(lanes)):
            row = load(model.padding, k, lanes) if t else load(weights, stride * stride + k, lanes)
            row = row + load(weights, (stride + 1) * stride + k, lanes) if t + 1 == length else row
            for entry in range(model.token_offsets[token], model.token_offsets[token + np.uint64(1)]):
                row = row + load(weights, (stride + 2 + model.categories[np.uint64(entry)]) * stride + k, lanes)
            for gaussian in range(len(model.numbers)):
                value, (linear, squared, constant) = (
                    model.numbers[np.uint64(gaussian), token],
                    _gaussian_rows(model, gaussian),
                )
                if value == value:
                    slope = load(weights, squared + k, lanes) * value + load(weights, linear + k, lanes)
                    row = row + (slope * value + load(weights, constant + k, lanes))
            store(lattice.scores, t * stride + k, row)
        removed += centre(lattice.scores, t * stride, stride, lanes)
    return removed


@implements(protocol.adjust, Emitting)
def _adjust(model: Emitting, lattice: Lattice, example: int, changes: Changes) -> float:
    first, length = extent(model, example)
    return adjust_rows(lattice.scores, changes.table, changes.rows[first : first + length], model.stride, model.lanes)


@implements(protocol.infer, Emitting)
def _infer(model: Emitting, lattice: Lattice, weights: Array, example: int) -> float:
    first, length = extent(model, example)
    return forward_backward(with_forward(lattice, lattice.marginals), model.edges, weights, first, length)


@implements(protocol.decode, Emitting)
def _decode(model: Emitting, lattice: Lattice, weights: Array, example: int, labels: Array) -> None:
    first, length = extent(model, example)
    # On a long sequence, touching fresh memory costs as much as the arithmetic, so rows are overwritten in place.
    viterbi(with_forward(lattice, lattice.scores), model.edges, weights, first, length, labels)


@implements(protocol.score_labelling, Emitting)
def _score_labelling(model: Emitting, lattice: Lattice, weights: Array, example: int, labels: Array) -> float:
    first, length = extent(model, example)
    return path_score(lattice, model.edges, weights, first, length, labels)


@implements(protocol.copy_marginals, Emitting)
def _copy_marginals(model: Emitting, lattice: Lattice, example: int, marginals: Array) -> None:
    first, length = extent(model, example)
    copy_probabilities(lattice.marginals, 0, model.stride, marginals[first : first + length])


@inlined
def _add_emission_counts(model: Emitting, token: int, shares: Array, start: int, scale: float, counts: Array) -> None:
    stride, lanes = model.stride, model.lanes
    for entry in range(model.token_offsets[token], model.token_offsets[token + 1]):
        add_scaled(
            shares, start, stride, scale, counts, (stride + 2 + model.categories[np.uint64(entry)]) * stride, lanes
        )
    for gaussian in range(len(model.numbers)):
        value, (linear, squared, constant) = model.numbers[gaussian, token], _gaussian_rows(model, gaussian)
        if value == value:
            add_scaled(shares, start, stride, scale * value, counts, linear, lanes)
            add_scaled(shares, start, stride, scale * value * value, counts, squared, lanes)
            add_scaled(shares, start, stride, scale, counts, constant, lanes)


@kernel
def add_expected_counts(
    model: Emitting, lattice: Lattice, weights: Array, known: Changes, example_weights: Array, counts: Array
) -> float:
    """`counts` is shaped as the weights. Returns -log p(x, what is known)."""
    protocol.load_weights(model, lattice, weights, True)
    loss, stride = 0.0, model.stride
    for example in range(len(example_weights)):
        (first, length), scale = extent(model, example), example_weights[example]
        removed = protocol.score_changed(model, lattice, weights, example, known)
        loss -= scale * (removed + forward_backward(lattice, model.edges, weights, first, length))
        add_transition_counts(lattice, model.edges, weights, first, length, scale, counts)
        add_scaled(lattice.marginals, 0, stride, scale, counts, stride * stride, model.lanes)
        for t in range(length):
            _add_emission_counts(model, first + t, lattice.marginals, t * stride, scale, counts)
    return loss


@kernel
def _add_guesses(model: Emitting, shares: Array, rows: Array, example_weights: Array, counts: Array) -> None:
    stride, lanes = model.stride, model.lanes
    for example in range(len(example_weights)):
        (first, length), scale = extent(model, example), example_weights[example]
        add_scaled(shares, rows[first] * stride, stride, scale, counts, stride * stride, lanes)
        for token in range(first, first + length):
            _add_emission_counts(model, token, shares, rows[token] * stride, scale, counts)
            for previous in range(model.n_states if token > first else 0):
                share = shares[rows[token - 1] * stride + previous]
                if share:
                    add_scaled(shares, rows[token] * stride, stride, scale * share, counts, previous * stride, lanes)


def add_guessed_counts(model: Emitting, shares: Array, rows: Array, example_weights: Array, counts: Array) -> None:
    """As if the tokens were independent, and token t had the states' probabilities shares[rows[t]]."""
    _add_guesses(
        model, np.pad(shares, ((0, 0), (0, model.stride - model.n_states))).ravel(), rows, example_weights, counts
    )
