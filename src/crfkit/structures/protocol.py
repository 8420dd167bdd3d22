"""The seam between topologies and trainers.

A structure is a NamedTuple of arrays that binds a batch to a layout of weights. The steps below are
its methods in compiled code. Each works on one example, with `work` as its scratch memory:

    load_weights, then per example: score -> infer -> accumulate
                                    score -> decode -> list_difference

`labels` arrays hold one label for each variable of the whole batch.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from crfkit.runtime.jit import Array, step
from crfkit.runtime.memory import scatter


class Structure(Protocol):
    @property
    def example_offsets(self) -> Array:
        """Where each example's variables start."""

    @property
    def is_exact(self) -> bool:
        """Whether `infer` and `decode` are, for every example."""

    def workspace(self, first: int, last: int) -> Any:
        """Scratch memory for one thread, large enough for any of the examples first:last."""

    def max_listed(self) -> int:
        """How many entries `list_difference` can write."""


@dataclass(frozen=True)
class Problem:
    """What a trainer is given. It returns one number for each of `slots`.

    Structures read a padded vector of `size` weights. Only those at `slots` exist; the rest stay 0.
    A weight is the sum of `copies` equal weights of the model, whose features are identical. Its feature occurs
    `counts` times, and a change of `units` has about the effect that a change of 1 has on a single 0/1 feature.
    """

    structure: Structure
    labels: Array
    example_weights: Array
    slots: Array
    counts: Array
    units: Array
    copies: Array
    size: int
    dtype: Any

    def padded(self, weights: Array) -> Array:
        return scatter(weights, self.slots, self.size, self.dtype)


@step
def load_weights(structure: Any, work: Any, weights: Array, for_marginals: bool) -> None:
    """Precompute what all examples share. Call it again whenever the weights change."""
    raise NotImplementedError


@step
def score(structure: Any, work: Any, weights: Array, example: int) -> float:
    """Turn weights into factor scores, less a constant that is returned. Later steps omit it too."""
    raise NotImplementedError


@step
def adjust(structure: Any, work: Any, example: int, changes: Array) -> float:
    """After `score`: add changes[k, label], which may be -inf, to the example's variable k. Returns as `score` does."""
    raise NotImplementedError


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
def transfer(structure: Any, example: int, source: Array, multipliers: Array, target: Array) -> None:
    """Wherever `accumulate` may write for this example: target += source * multipliers, then source = 0."""
    raise NotImplementedError


@step
def list_difference(structure: Any, example: int, labels: Array, other: Array, indexes: Array, counts: Array) -> int:
    """List the feature counts of `labels` less those of `other`, and return the list's length.

    An index may recur, and may be that of a weight that does not exist.
    """
    raise NotImplementedError
