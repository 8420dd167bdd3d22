"""Byte strings and hashing for kernels. These bodies run uncompiled; `lowering` has their machine code."""

from crfkit.runtime.jit import Array

MULTIPLIER = 0x9E3779B97F4A7C15


def word_at(text: Array, index: int, remaining: int) -> int:
    """Eight bytes as an integer, zero beyond the first `remaining`. All eight must be readable."""
    return int.from_bytes(text[index : index + 8].reshape(8)[: max(remaining, 0)], "little", signed=True)


def mix(state: int, word: int) -> int:
    """One round of a non-negative 63-bit hash: the two halves of a 128-bit product, folded."""
    product = (int(state) ^ int(word)) % 2**64 * MULTIPLIER
    return (product >> 64 ^ product) % 2**63


def copy_bytes(target: Array, to: int, source: Array, start: int, count: int) -> None:
    target[to : to + count] = source[start : start + count]
