"""Attributes that are products of others."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from crfkit.features.batch import MAX_VALUE, Batch
from crfkit.features.inputs import Inputs
from crfkit.features.shard import Chunk, Shard
from crfkit.formats.foreign import require
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import require_memory
from crfkit.runtime.names import Names
from crfkit.runtime.rawbytes import mix

MAX_ATOMS = 8


@kernel
def _index_pairs(pairs: Array, table: Array) -> None:
    """A slot is a pair's key and its number, or -1."""
    for number in range(len(pairs)):
        key = np.int64(pairs[number, 0]) << 32 | pairs[number, 1]
        slot = mix(key, 0) & len(table) - 1
        while table[slot, 0] >= 0:
            slot = slot + 1 & len(table) - 1
        table[slot, 0], table[slot, 1] = key, number


@kernel
def _conjoin(
    offsets: Array,
    atoms: Array,
    values: Array,
    roles: Array,
    table: Array,
    n_atoms: int,
    found: tuple[Array, Array, Array],
    start: int,
) -> int:
    """Fill `found` with offsets, attributes and values from the token `start`. Return the first that did not fit.

    An attribute's role has 1 if it is the left of a pair, and 2 if it is the right.
    """
    ends, attributes, products = found
    for token in range(start, len(offsets) - 1):
        first, n_own, size = offsets[token], offsets[token + 1] - offsets[token], ends[token]
        # The lefts are the token's atoms, and then what has been found for it so far.
        turn = 0
        while turn < n_own + size - ends[token]:
            at = ends[token] + turn - n_own
            left, value = (
                (atoms[first + turn], values[first + turn]) if turn < n_own else (attributes[at], products[at])
            )
            for entry in range(first, first + n_own if roles[left] & 1 else first):
                if not roles[np.uint64(atoms[np.uint64(entry)])] & 2:
                    continue
                key = np.int64(left) << 32 | atoms[np.uint64(entry)]
                slot: Any = np.uint64(mix(key, 0) & len(table) - 1)
                while table[slot, 0] >= 0 and table[slot, 0] != key:
                    slot = np.uint64(np.int64(slot) + 1 & len(table) - 1)
                if table[slot, 0] >= 0:
                    if size == len(attributes):
                        return token
                    attributes[size], products[size] = n_atoms + table[slot, 1], value * values[entry]
                    size += 1
            turn += 1
        ends[token + 1] = size
    return len(offsets) - 1


@dataclass(frozen=True, eq=False)
class Pairs:
    """Attribute n_atoms + k is the product of pairs[k]: an atom or an earlier product, and an atom."""

    n_atoms: int
    pairs: Array

    @cached_property
    def _lookup(self) -> tuple[Array, Array]:
        roles, table = (
            np.zeros(self.n_atoms + len(self.pairs), np.uint8),
            np.full((4 << len(self.pairs).bit_length(), 2), -1),
        )
        roles[self.pairs[:, 0]] = 1
        roles[self.pairs[:, 1]] |= 2
        _index_pairs(self.pairs, table)
        return roles, table

    @cached_property
    def atoms(self) -> Array:
        """Those of each attribute, last first, padded with -1. The last column is -1 unless there are too many."""
        lefts, rights = (
            np.concatenate([own, column, [-1]])
            for own, column in zip((np.full(self.n_atoms, -1), np.arange(self.n_atoms)), self.pairs.T, strict=True)
        )
        found, rest = np.empty((len(lefts) - 1, MAX_ATOMS + 1), np.int32), np.arange(len(lefts) - 1)
        for column in found.T:
            column[:], rest = rights[rest], lefts[rest]
        return found

    def products(self, batch: Batch) -> Batch:
        """For a batch of atoms."""
        attributes: Array
        values: Array
        ends, attributes, values, done = np.zeros(batch.n_tokens + 1, np.int64), np.zeros(0, np.int32), np.zeros(0), 0
        given = batch.token_offsets, batch.attributes, batch.values_or_ones(), *self._lookup, self.n_atoms
        while done < batch.n_tokens:
            require_memory(50.0 * len(values), f"the conjunctions of {batch.n_tokens:,} tokens")
            attributes, values = (
                np.pad(part, (0, len(part) + len(batch.attributes) + 1)) for part in (attributes, values)
            )
            done = _conjoin(*given, (ends, attributes, values), done)
        kept = None if batch.values is None else values[: ends[-1]].clip(-MAX_VALUE, MAX_VALUE)
        return replace(batch, token_offsets=ends, attributes=attributes[: ends[-1]], values=kept)

    def names(self, atom_names: Names) -> Names:
        """Of the products."""
        pieces = atom_names.pieces()
        return Names.of_pieces(
            [
                b" & ".join(pieces[atom] for atom in row[::-1] if atom >= 0)
                for row in self.atoms[self.n_atoms :].tolist()
            ]
        )


@dataclass(frozen=True, eq=False)
class Conjunctions:
    kind: ClassVar[str] = "conjunctions"

    inputs: Inputs
    pairs: Pairs

    @cached_property
    def names(self) -> Names:
        return self.pairs.names(self.inputs.names)

    def derive(self, chunk: Chunk, shard: Shard) -> Shard:
        batch = self.pairs.products(self.inputs.of(shard))
        return Shard(replace(batch, attributes=batch.attributes - self.pairs.n_atoms), self.names).trimmed()

    def parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {}, {**self.inputs.arrays(), "pairs": self.pairs.pairs}

    @staticmethod
    def restored(settings: dict[str, Any], arrays: dict[str, Array], function: Any) -> "Conjunctions":
        inputs = Inputs.restored(arrays)
        pairs = Pairs(n := inputs.names.size, arrays["pairs"].astype(np.int32).reshape(-1, 2))
        lefts, rights = pairs.pairs.T
        is_ordered = (pairs.pairs >= 0).all() and (lefts < n + np.arange(len(lefts))).all() and (rights < n).all()
        require(is_ordered and (pairs.atoms[:, -1] < 0).all(), "its conjunctions are malformed")
        return Conjunctions(inputs, pairs)
