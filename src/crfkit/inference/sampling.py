"""Exact, independent samples."""

import math
from typing import Any

from crfkit.inference.choices import best_of, list_options, pick, take_option
from crfkit.runtime.jit import Array, kernel


@kernel
def draw(space: Any, n_turns: int, uniforms: Array, path: Array, values: Array) -> None:
    """After a LOG pass: one sample, from a number in [0, 1) for each turn that has several options."""
    used = 0
    for turn in range(n_turns):
        count = list_options(space, turn, path, values)
        top, mass = values[best_of(values, count)], 0.0
        for option in range(count):
            values[option] = math.exp(values[option] - top)
            mass += values[option]
        left, used = uniforms[used] * mass if count > 1 else 0.0, used + (count > 1)
        take_option(space, turn, path, max(pick(values, count, left), 0))
