"""Which pairs of an attribute and a state have a weight. A state is a label, or a pair of labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, owners, require_memory, select_runs

_TOKENS_AT_ONCE = 1 << 15


class Support(NamedTuple):
    """Attribute a has weights for states[offsets[a]:offsets[a + 1]], in rising order."""

    offsets: Array
    states: Array

    @staticmethod
    def of_pairs(attributes: Array, states: Array, n_attributes: int) -> "Support":
        return Support(offsets_of(np.bincount(attributes, minlength=n_attributes)), states.astype(np.int32))

    @staticmethod
    def of_mask(mask: Array) -> "Support":
        attributes, states = np.nonzero(mask)
        return Support.of_pairs(attributes, states, len(mask))

    @staticmethod
    def of_product(chosen: Array, states: Array) -> "Support":
        """All of `states` for each chosen attribute."""
        size = int(chosen.sum()) * len(states)
        require_memory(40 * size, f"{size:,} weights")
        return Support(offsets_of(chosen * len(states)), np.tile(states.astype(np.int32), chosen.sum()))

    @staticmethod
    def union(parts: Sequence["Support"], n_states: int) -> "Support":
        keys = [part.attributes * n_states + part.states for part in parts]
        return Support.of_keys(keys, len(parts[0].lengths), n_states)

    @staticmethod
    def of_keys(keys: Sequence[Array], n_attributes: int, n_states: int) -> "Support":
        """A key is attribute * n_states + state, and may recur."""
        # Asked for counts, NumPy sorts, which is several times quicker than its hashing.
        distinct = np.unique(np.concatenate(keys), return_counts=True)[0]
        return Support.of_pairs(*np.divmod(distinct, n_states), n_attributes)

    @property
    def size(self) -> int:
        return len(self.states)

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @property
    def attributes(self) -> Array:
        """The attribute of each pair."""
        return owners(self.offsets)

    def keep_pairs(self, kept: Array) -> "Support":
        return Support(offsets_of(kept)[self.offsets], self.states[kept])

    def select(self, attributes: Array) -> tuple["Support", Array]:
        """The support of some attributes, renumbered in the order given, and the old index of each pair."""
        offsets, pairs = select_runs(self.offsets, attributes)
        return Support(offsets, self.states[pairs]), pairs


NO_WEIGHTS = Support(np.zeros(1, np.int64), np.zeros(0, np.int32))


def observed_support(
    batch: Batch, chosen: Array, token_states: Array, n_states: int, min_count: float, threads: Threads
) -> Support:
    """The chosen attributes, each with the states that it occurs with at least `min_count` times.

    Tokens whose state is -1 are passed over, and so are values of 0 when there is a `min_count`.
    """
    if not chosen.any():
        return Support.of_product(chosen, np.zeros(0))
    dtype = np.int32 if len(chosen) * n_states < 2**31 else np.int64

    def count_pairs(first: int) -> tuple[Array, Array]:
        offsets = batch.token_offsets[first : first + _TOKENS_AT_ONCE + 1]
        states = np.repeat(token_states[first : first + _TOKENS_AT_ONCE].astype(dtype), np.diff(offsets))
        keys = batch.attributes[offsets[0] : offsets[-1]].astype(dtype) * n_states + states
        if min_count > 0 and batch.values is not None:
            states[batch.values[offsets[0] : offsets[-1]] == 0] = -1
        return np.unique(keys[states >= 0] if states.min(initial=0) < 0 else keys, return_counts=True)

    keys, counts = map(
        np.concatenate, zip(*threads.stream(count_pairs, range(0, batch.n_tokens, _TOKENS_AT_ONCE)), strict=True)
    )
    if min_count > 1:
        pairs, inverse = np.unique(keys, return_inverse=True)
        pairs = pairs[np.bincount(inverse, counts) >= min_count]
    else:
        pairs = np.unique(keys, return_counts=True)[0]
    attributes, states = np.divmod(pairs, n_states)
    wanted = chosen[attributes]
    return Support.of_pairs(attributes[wanted], states[wanted], len(chosen))
