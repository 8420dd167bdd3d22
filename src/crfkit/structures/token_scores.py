"""Each token's score for each label, as a sum over its attributes, and the reverse for gradients.

An attribute with many labels gets a padded row of weights, added as a vector. The others are spelt out
in advance as one flat list of (weight, score cell) pairs, which a loop without branches gets through.
"""

from typing import Any, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.simd import Lanes, load, prefetch, splat, store, width
from crfkit.structures.protocol import Listing, append
from crfkit.structures.support import Support

MAX_WEIGHTS = 2**31 - 1

_ROW = -1
_ONE = np.ones(1)
_SPARE = 2
_AHEAD = 16


class Placement(NamedTuple):
    """Where the weights of attribute a lie: places[a + 1] is its first weight, and _ROW or how many it has."""

    places: Array
    first_cell: int
    cell_labels: Array


class TokenFeatures(NamedTuple):
    """A batch's entries, resolved to weights. The value of entry k is values[k & value_mask]."""

    stride: int
    lanes: Lanes
    value_mask: int
    row_offsets: Array
    rows: Array
    row_values: Array
    cell_offsets: Array
    cell_weights: Array
    cell_targets: Array
    cell_values: Array


def place_weights(support: Support, stride: int, start: int) -> tuple[Placement, Array, int]:
    """Lay out weights from index `start`. Also returns the index of each pair, and where the layout ends."""
    lengths = support.lengths
    has_row = lengths >= 2 + stride // 12
    n_rows = np.cumsum(has_row)
    n_cells = np.cumsum(lengths * ~has_row)
    first_cell = start + stride * int(has_row.sum())
    if first_cell + support.size > MAX_WEIGHTS:
        raise MemoryError(f"the model would have over {MAX_WEIGHTS:,} weights, counting padding, which is the limit")
    firsts = np.where(has_row, start + stride * (n_rows - 1), first_cell + n_cells - lengths)
    places = np.zeros((len(lengths) + 1, 2), np.int32)
    places[1:, 0], places[1:, 1] = firsts, np.where(has_row, _ROW, lengths)
    in_row = np.repeat(has_row, lengths)
    cell_labels = support.states[~in_row]
    slots = np.empty(support.size, np.int64)
    slots[in_row] = np.repeat(firsts[has_row], lengths[has_row]) + support.states[in_row]
    slots[~in_row] = np.arange(first_cell, first_cell + len(cell_labels))
    return Placement(places, first_cell, np.pad(cell_labels, (0, _SPARE))), slots, first_cell + len(cell_labels)


def new_features(
    stride: int, lanes: Lanes, dtype: Any, n_tokens: int, n_rows: int, n_cells: int, valued: bool
) -> TokenFeatures:
    n_rows, n_cells = n_rows + _SPARE, n_cells + _SPARE
    row_offsets, cell_offsets = np.empty((2, n_tokens + 1), np.int64)
    rows, (cell_weights, cell_targets) = np.empty(n_rows, np.uint32), np.empty((2, n_cells), np.uint32)
    row_values, cell_values = (np.empty(size if valued else 1, dtype) for size in (n_rows, n_cells))
    return TokenFeatures(
        stride, lanes, -valued, row_offsets, rows, row_values, cell_offsets, cell_weights, cell_targets, cell_values
    )


def count_entries(features: TokenFeatures, offsets: Array) -> Array:
    """How many weights or rows the tokens between consecutive offsets refer to."""
    return np.diff(features.row_offsets[offsets] + features.cell_offsets[offsets])


def bind_tokens(batch: Batch, placement: Placement, stride: int, lanes: Lanes, dtype: Any) -> TokenFeatures:
    values = _ONE if batch.values is None else batch.values
    valued = not ((values == 1) | (values == 0)).all()
    n_rows, n_cells = _count_entries(placement, batch.attributes)
    features = new_features(stride, lanes, dtype, batch.n_tokens, n_rows, n_cells, valued)
    resolve_entries(placement, batch.example_offsets, batch.token_offsets, batch.attributes, values, features)
    rows, cells = (slice(offsets[-1]) for offsets in (features.row_offsets, features.cell_offsets))
    features = features._replace(cell_weights=features.cell_weights[cells])
    return (
        features._replace(row_values=features.row_values[rows], cell_values=features.cell_values[cells])
        if valued
        else features
    )


@kernel
def _count_entries(placement: Placement, attributes: Array) -> tuple[int, int]:
    n_rows = n_cells = 0
    for attribute in attributes:
        count = int(placement.places[np.uint64(attribute + 1), 1])
        n_rows += count == _ROW
        n_cells += max(count, 0)
    return n_rows, n_cells


@kernel
def resolve_entries(
    placement: Placement,
    example_offsets: Array,
    token_offsets: Array,
    attributes: Array,
    values: Array,
    features: TokenFeatures,
) -> None:
    """`values` may be a single number for all entries."""
    given_mask, mask, at = -1 if len(values) > 1 else 0, features.value_mask, np.uint64
    row = cell = features.row_offsets[0] = features.cell_offsets[0] = 0
    features.row_values[0] = features.cell_values[0] = 1
    for example in range(len(example_offsets) - 1):
        for token in range(example_offsets[example], example_offsets[example + 1]):
            target = (token - example_offsets[example]) * features.stride
            for entry in range(token_offsets[token], token_offsets[token + 1]):
                prefetch(placement.places, 2 * attributes[at(min(entry + _AHEAD, len(attributes) - 1))] + 2)
                value = values[at(entry & given_mask)]
                place = at((attributes[at(entry)] + 1) * (value != 0))
                first, count = int(placement.places[place, 0]), int(placement.places[place, 1])
                labels = max(first - placement.first_cell, 0)
                # No branch could predict `count`, so a row and a few cells are written whether or not they are kept.
                features.rows[at(row)] = first
                for k in range(_SPARE):
                    features.cell_weights[at(cell + k)] = first + k
                    features.cell_targets[at(cell + k)] = target + placement.cell_labels[at(labels + k)]
                if count > _SPARE:
                    for k in range(_SPARE, count):
                        features.cell_weights[at(cell + k)] = first + k
                        features.cell_targets[at(cell + k)] = target + placement.cell_labels[at(labels + k)]
                if mask:
                    features.row_values[at(row)] = value
                    for k in range(max(count, _SPARE)):
                        features.cell_values[at(cell + k)] = value
                row, cell = row + (count == _ROW), cell + max(count, 0)
            features.row_offsets[token + 1], features.cell_offsets[token + 1] = row, cell


@kernel
def score_tokens(features: TokenFeatures, weights: Array, first: int, length: int, base: Array, scores: Array) -> None:
    """Row t of `scores` becomes the row `base` plus the scores of token first + t."""
    stride, lanes, mask = features.stride, features.lanes, features.value_mask
    for t in range(length):
        for k in range(0, stride, width(lanes)):
            row = load(base, k, lanes)
            for entry in range(features.row_offsets[first + t], features.row_offsets[first + t + 1]):
                value = features.row_values[np.uint64(entry & mask)]
                row = row + load(weights, features.rows[np.uint64(entry)] + k, lanes) * value
            store(scores, t * stride + k, row)
    for entry in range(features.cell_offsets[first], features.cell_offsets[first + length]):
        at = np.uint64(entry)
        value = features.cell_values[np.uint64(entry & mask)]
        scores[features.cell_targets[at]] += weights[features.cell_weights[at]] * value


@kernel
def add_token_counts(features: TokenFeatures, first: int, length: int, coefficients: Array, target: Array) -> None:
    """The transpose of `score_tokens`."""
    stride, lanes, mask = features.stride, features.lanes, features.value_mask
    for t in range(length):
        for k in range(0, stride, width(lanes)):
            row = load(coefficients, t * stride + k, lanes)
            for entry in range(features.row_offsets[first + t], features.row_offsets[first + t + 1]):
                at, value = features.rows[np.uint64(entry)] + k, features.row_values[np.uint64(entry & mask)]
                store(target, at, load(target, at, lanes) + row * value)
    for entry in range(features.cell_offsets[first], features.cell_offsets[first + length]):
        cell = np.uint64(entry)
        value = features.cell_values[np.uint64(entry & mask)]
        target[features.cell_weights[cell]] += coefficients[features.cell_targets[cell]] * value


@kernel
def transfer_rows(start: int, count: int, source: Array, multipliers: Array, target: Array, lanes: Lanes) -> None:
    for at in range(start, start + count, width(lanes)):
        store(target, at, load(target, at, lanes) + load(source, at, lanes) * load(multipliers, at, lanes))
        store(source, at, splat(source, 0, lanes))


@kernel
def transfer_one(at: int, source: Array, multipliers: Array, target: Array) -> None:
    target[at] += source[at] * multipliers[at]
    source[at] = 0


@kernel
def transfer_tokens(
    features: TokenFeatures, first: int, length: int, source: Array, multipliers: Array, target: Array
) -> None:
    for entry in range(features.row_offsets[first], features.row_offsets[first + length]):
        transfer_rows(features.rows[entry], features.stride, source, multipliers, target, features.lanes)
    for entry in range(features.cell_offsets[first], features.cell_offsets[first + length]):
        transfer_one(features.cell_weights[entry], source, multipliers, target)


@inlined
def list_token_counts(
    features: TokenFeatures, first: int, t: int, label: int, sign: float, variable: int, listing: Listing, size: int
) -> int:
    """Append the features of token first + t with `label` to a list of `size` entries; return its new size."""
    mask = features.value_mask
    for entry in range(features.row_offsets[first + t], features.row_offsets[first + t + 1]):
        size = append(listing, size, features.rows[entry] + label, sign * features.row_values[entry & mask], variable)
    for entry in range(features.cell_offsets[first + t], features.cell_offsets[first + t + 1]):
        if features.cell_targets[entry] == t * features.stride + label:
            count = sign * features.cell_values[entry & mask]
            size = append(listing, size, features.cell_weights[entry], count, variable)
    return size
