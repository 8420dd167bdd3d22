"""A labelling as a series of choices, which is all that n-best search and sampling need to know of a model.

After a pass of dynamic programming, each turn's options have values given the turns before: the score of the best
completion after a MAX pass, and the log mass of all completions after a LOG pass. A space is a NamedTuple that
implements the two steps.
"""

import math
from typing import Any

import numpy as np

from crfkit.runtime.jit import Array, inlined, kernel, step


@step
def list_options(space: Any, turn: int, path: Array, values: Array) -> int:
    """Write their values, up to a constant, and return how many there are."""
    raise NotImplementedError


@step
def take_option(space: Any, turn: int, path: Array, option: int) -> None:
    raise NotImplementedError


@inlined
def best_of(values: Array, count: int) -> int:
    """Ties go to the first."""
    best, top = 0, -math.inf
    for option in range(count):
        value = values[np.uint64(option)]
        best, top = (option, value) if value > top else (best, top)
    return best


@inlined
def pick(masses: Array, count: int, left: float) -> int:
    """The option in which their running sum passes `left`. Rounding never leads to one without mass; if all are
    without, it is -1."""
    chosen = -1
    for option in range(count):
        if masses[option] > 0 and left >= 0:
            chosen, left = option, left - masses[option]
    return chosen


@kernel
def choose_best(space: Any, n_turns: int, path: Array, values: Array) -> None:
    for turn in range(n_turns):
        take_option(space, turn, path, best_of(values, list_options(space, turn, path, values)))
