"""What a trainer is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import scatter
from crfkit.structures.protocol import NO_CHANGES, Changes, Listing, Structure, list_difference

R = TypeVar("R")


def state_sets(n_states: int, sets: Array | None = None) -> Array:
    """A table for `Changes`: a row for each state alone, then for each of `sets`, and last one for all states."""
    masks = [np.eye(n_states, dtype=bool), *([] if sets is None else [sets]), np.ones(n_states, bool)]
    return np.where(np.vstack(masks), 0, -np.inf)


@kernel
def _count_features(
    structure: Any, labels: Array, nothing: Array, example_weights: Array, listing: Listing, counts: Array
) -> None:
    for example in range(len(example_weights)):
        for k in range(
            list_difference(structure, example, labels, nothing, listing) if example_weights[example] else 0
        ):
            counts[listing.indexes[k]] += example_weights[example] * listing.counts[k]


@dataclass(frozen=True, kw_only=True)
class Unknowns:
    """The weights of a problem. A trainer returns one number for each of `slots`.

    Structures read a padded vector of `size` weights. Only those at `slots` exist; the rest stay 0.
    A weight is the sum of `copies` equal weights of the model, whose features are identical. Its feature occurs
    `counts` times, and a change of `units` has about the effect that a change of 1 has on a single 0/1 feature.
    """

    slots: Array
    counts: Array
    units: Array
    copies: Array
    size: int
    dtype: Any
    prior: Array | None = None  # the weights that the penalties pull towards, in place of 0

    def padded(self, weights: Array) -> Array:
        return scatter(weights, self.slots, self.size, self.dtype)

    @property
    def centre(self) -> Array:
        return np.zeros(len(self.slots)) if self.prior is None else self.prior

    def squared_norm(self, weights: Array) -> float:
        """What c2 multiplies."""
        return float(((weights - self.centre) ** 2 / self.copies).sum())


@dataclass(frozen=True, kw_only=True)
class Problem(Unknowns):
    """With its examples in memory. Trainers pass over those that weigh nothing."""

    structure: Structure
    labels: Array
    example_weights: Array
    has_negative_features: bool = False
    is_local: bool = False  # whether each label is to be normalised given the one before
    candidates: Changes | None = None  # rows of `state_sets`; `labels` is then one labelling that they allow
    label_weights: Array | None = None  # per variable
    offsets: Changes = NO_CHANGES  # fixed parts of the scores, for `likelihood_criterion`

    @property
    def n_examples(self) -> int:
        return len(self.example_weights)

    @property
    def n_variables(self) -> int:
        return len(self.labels)

    def each(self, function: Callable[["Problem"], R]) -> list[R]:
        """Of each shard. A `ShardedProblem` has many."""
        return [function(self)]

    def known_sets(self) -> Changes:
        return self.candidates or Changes(state_sets(self.structure.n_states), self.labels)

    def variable_weights(self) -> Array:
        return np.ones(len(self.labels)) if self.label_weights is None else self.label_weights

    def observed_counts(self) -> Array:
        """Each weight's feature, summed over the examples' labels."""
        counts, listing = np.zeros(self.size), Listing.for_any_example(self.structure)
        _count_features(
            self.structure, self.labels, np.full_like(self.labels, -1), self.example_weights, listing, counts
        )
        return counts[self.slots]

    def keeping(self, kept: Array) -> Self:
        """With only some of the weights."""
        parts = {name: getattr(self, name) for name in ("slots", "counts", "units", "copies", "prior")}
        return replace(self, **{name: part[kept] for name, part in parts.items() if part is not None})
