"""Starting Numba takes half a second, or far longer with nothing cached.

A process that tags only a little is better off without it, so kernels run uncompiled until that has cost a
noticeable time.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from crfkit.runtime.jit import interpreted

R = TypeVar("R")

_MOST_TOKENS = 500


class SlowStart:
    seconds_left = 0.15

    @classmethod
    def run(cls, n_tokens: int, function: Callable[[], R]) -> R:
        if n_tokens > _MOST_TOKENS:
            cls.seconds_left = 0
        if cls.seconds_left <= 0:
            return function()
        began = time.perf_counter()
        with interpreted():
            result = function()
        cls.seconds_left -= time.perf_counter() - began
        return result
