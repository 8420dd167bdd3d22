"""How far each weight can move for the same change in the loss.

Frequent features overlap so much that correcting for all of their curvature would flatten the directions in
which they cancel. Both guesses therefore correct for a root of it.
"""

from crfkit.runtime.jit import Array
from crfkit.structures.problem import Problem


def scales_from_counts(problem: Problem) -> Array:
    """At the start, curvature grows with a feature's count."""
    return problem.units * (1 + problem.counts / 20) ** (-1 / 6)


def scales_from_gradients(problem: Problem, squared_gradients: Array, c2: float) -> Array:
    """Later it is confined to where the model is unsure, which the examples' squared gradients show."""
    return problem.units * (1 + squared_gradients * problem.units**2 / max(2 * c2, 0.1)) ** (-1 / 4)
