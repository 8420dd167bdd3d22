"""The seam between topologies and trainers.

A structure is a NamedTuple of arrays that binds a batch to a layout of weights. The steps below are
its methods in compiled code. Each works on one example, with `work` as its scratch memory:

    load_weights, then per example: score -> infer -> accumulate
                                    score -> decode -> list_difference

`labels` arrays hold one label for each variable of the whole batch.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from crfkit.runtime.jit import Array, inlined, step


class Structure(Protocol):
    @property
    def example_offsets(self) -> Array:
        """Where each example's variables start."""

    @property
    def n_states(self) -> int:
        """The most that a variable has."""

    @property
    def is_exact(self) -> bool:
        """Whether `infer` and `decode` are, for every example."""

    def workspace(self, first: int, last: int) -> Any:
        """Scratch memory for one thread, large enough for any of the examples first:last."""

    def max_listed(self) -> int:
        """How many entries `list_difference` can write."""


class Changes(NamedTuple):
    """Additions to the scores, which may be -inf: variable v gets table[rows[v], state]."""

    table: Array
    rows: Array

    @staticmethod
    def of(dense: Array) -> "Changes":
        return Changes(np.ascontiguousarray(dense, np.float64), np.arange(len(dense), dtype=np.int32))

    @staticmethod
    def hamming(n_states: int, labels: Array) -> "Changes":
        """A cost of 1 for each state but the label. It follows later changes to `labels`."""
        return Changes(1 - np.eye(n_states), labels)


NO_CHANGES = Changes.of(np.zeros((0, 0)))


class Listing(NamedTuple):
    """Features as the index of a weight, a count, and its variable: of an edge the second, of a segment the last."""

    indexes: Array
    counts: Array
    variables: Array

    @staticmethod
    def for_any_example(structure: Structure) -> "Listing":
        return Listing(*(np.empty(structure.max_listed(), kind) for kind in (np.uint32, np.float64, np.int64)))


@inlined
def append(listing: Listing, size: int, index: int, count: float, variable: int) -> int:
    """Returns the new size."""
    listing.indexes[size], listing.counts[size], listing.variables[size] = index, count, variable
    return size + 1


@step
def load_weights(structure: Any, work: Any, weights: Array, for_marginals: bool) -> None:
    """Precompute what all examples share. Call it again whenever the weights change."""
    raise NotImplementedError


@step
def score(structure: Any, work: Any, weights: Array, example: int) -> float:
    """Turn weights into factor scores, less a constant that is returned. Later steps omit it too."""
    raise NotImplementedError


@step
def adjust(structure: Any, work: Any, example: int, changes: Changes) -> float:
    """After `score`. Returns as `score` does."""
    raise NotImplementedError


@inlined
def score_changed(structure: Any, work: Any, weights: Array, example: int, changes: Changes) -> float:
    """`score`, and `adjust` unless there are no changes."""
    removed = score(structure, work, weights, example)
    return removed + adjust(structure, work, example, changes) if len(changes.rows) else removed


@step
def infer(structure: Any, work: Any, weights: Array, example: int) -> float:
    """Find the marginals, and return log Z."""
    raise NotImplementedError


@step
def decode(structure: Any, work: Any, weights: Array, example: int, labels: Array) -> None:
    """Write the best labelling."""
    raise NotImplementedError


@step
def score_labelling(structure: Any, work: Any, weights: Array, example: int, labels: Array) -> float:
    raise NotImplementedError


@step
def copy_marginals(structure: Any, work: Any, example: int, marginals: Array) -> None:
    """After `infer`: fill the example's rows of a (variables, labels) array."""
    raise NotImplementedError


@step
def accumulate(
    structure: Any, work: Any, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> None:
    """After `infer`: target += scale * (expected feature counts - those of `labels`)."""
    raise NotImplementedError


@step
def add_pseudo_gradient(
    structure: Any, work: Any, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    """Optional. After `score`: return -sum log p(label | all the others), and add `scale` times its gradient."""
    raise NotImplementedError


@step
def add_local_gradient(
    structure: Any, work: Any, weights: Array, example: int, labels: Array, scale: float, target: Array
) -> float:
    """Optional. The same for -sum log p(label | the one before), each normalised on its own."""
    raise NotImplementedError


@step
def add_marginal_gradient(
    structure: Any, work: Any, weights: Array, example: int, sets: Changes, costs: Array, scale: float, target: Array
) -> float:
    """Optional. After `score`: return -sum cost * log p(a state in the set), and add `scale` times its gradient."""
    raise NotImplementedError


@step
def transfer(structure: Any, example: int, source: Array, multipliers: Array, target: Array) -> None:
    """Wherever `accumulate` may write for this example: target += source * multipliers, then source = 0."""
    raise NotImplementedError


@step
def list_difference(structure: Any, example: int, labels: Array, other: Array, listing: Listing) -> int:
    """List the feature counts of `labels` less those of `other`, and return the list's length.

    `other` may be -1 throughout, for no labelling. An index may recur, and may be that of a weight that does not exist.
    """
    raise NotImplementedError
