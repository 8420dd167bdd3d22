"""What each weight adds to the score of one labelling."""

from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.features.shard import Chunk
from crfkit.models import queries
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import offsets_of
from crfkit.structures.protocol import Listing, list_difference


class Contribution(NamedTuple):
    """`key` is the weight's in `weights_of(table)`. An edge counts at its second token, and a segment at its last."""

    position: int
    table: str
    key: tuple[Any, ...]
    value: float
    weight: float

    @property
    def score(self) -> float:
        return self.value * self.weight


class Explanation(NamedTuple):
    """The contributions add up to `score`. They are by position, and then from the strongest down."""

    labels: Any
    score: float
    log_probability: float
    contributions: list[Contribution]


@kernel
def _list_features(structure: Any, example: int, states: Array, nothing: Array, listing: Listing) -> int:
    return list_difference(structure, example, states, nothing, listing)


def contributions_of(
    model: Any, structure: Any, example: int, states: Array, other: Array, listing: Listing, at: range | None = None
) -> list[Contribution]:
    """Those of one labelling less those of the `other`, which may be -1 throughout. They are in no order.

    `at` keeps only those that count at these variables.
    """
    (order, slots, axes), (first, last) = model.weight_index, structure.example_offsets[example : example + 2]
    starts = offsets_of([table.size for table in model.layout.tables])
    size = _list_features(structure, example, states, other, listing) if last > first else 0
    indexes, values, variables = (part[:size] for part in listing)
    kept = np.flatnonzero(model.padded_weights[indexes] * values)
    kept = kept if at is None else kept[np.isin(variables[kept], at)]
    numbers, positions = order[slots.searchsorted(indexes[kept])], (variables[kept] - first) // len(model.label_columns)
    contributions = list[Contribution]()
    for table, name in enumerate(model.TABLE_NAMES):
        own = (starts[table] <= numbers) & (numbers < starts[table + 1])
        keys = zip(*(axis.take(numbers[own] - starts[table]) for axis in axes[table]), strict=True)
        parts = positions[own].tolist(), keys, values[kept][own].tolist(), model.weights[numbers[own]].tolist()
        contributions += [
            Contribution(at, name, key, value, weight) for at, key, value, weight in zip(*parts, strict=True)
        ]
    return contributions


def explain_chunk(model: Any, structure: Any, chunk: Chunk, states: Array, labels: list[Any]) -> list[Explanation]:
    offsets = structure.example_offsets
    log_probabilities = queries.log_probabilities(structure, model.padded_weights, states)
    for example in np.flatnonzero(log_probabilities == -np.inf)[:1].tolist():
        raise DataError(f"{chunk.example_name(example)}: the model lacks one of these labels, or forbids their order")
    listing, nothing, found = Listing.for_any_example(structure), np.full_like(states, -1), []
    for example in range(len(offsets) - 1):
        contributions = contributions_of(model, structure, example, states, nothing, listing)
        contributions.sort(key=lambda each: (each.position, -abs(each.score)))
        score = sum(each.score for each in contributions)
        found.append(Explanation(labels[example], float(score), float(log_probabilities[example]), contributions))
    return found
