"""The n best labellings, exactly.

Every labelling but the best follows an earlier one for some turns, takes the next best option there, and from then on
the best. So each labelling that is found offers one candidate at every turn from the one where it branched off.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from crfkit.inference.choices import best_of, list_options, take_option
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.runtime.memory import require_memory

MAX_N_BEST = 10_000


class Offers(NamedTuple):
    """A row for each labelling found, by turn: its candidate's option, and that candidate's score less the best."""

    options: Array
    scores: Array
    best_turns: Array
    best_scores: Array


class Ranking(NamedTuple):
    """paths[rank] has a labelling for each example, and scores[example, rank] is its score less the best, or -inf."""

    paths: Array
    scores: Array

    @staticmethod
    def blank(n: int, offsets: Array, max_turns: int) -> tuple["Ranking", Offers]:
        require_memory(32.0 * n * offsets[-1], f"{n:,} labellings of {offsets[-1]:,} tokens")
        offers = Offers(
            np.empty((n, max_turns), np.int32), np.empty((n, max_turns)), np.empty(n, np.int64), np.empty(n)
        )
        return Ranking(np.zeros((n, offsets[-1]), np.int32), np.full((len(offsets) - 1, n), -np.inf)), offers


@inlined
def _next_after(values: Array, count: int, taken: int) -> tuple[int, float]:
    """The option that ranks next, and the change in value."""
    top, runner, second = values[taken], 0, -math.inf
    for option in range(count):
        value = values[np.uint64(option)]
        if value > second and (value < top or (value == top and option > taken)):
            runner, second = option, value
    return runner, second - top


@inlined
def _note_best(offers: Offers, rank: int, n_turns: int) -> None:
    offers.best_turns[rank] = turn = best_of(offers.scores[rank], n_turns)
    offers.best_scores[rank] = offers.scores[rank, turn]


@kernel
def n_best(
    space: Any, n_turns: int, first: int, last: int, offers: Offers, paths: Array, scores: Array, values: Array
) -> None:
    """After a MAX pass: fill paths[rank, first:last] and `scores`, as far as there are labellings."""
    parent, branch, score = 0, 0, 0.0
    for rank in range(len(scores)):
        scores[rank], path = score, paths[rank]
        for at in range(first, last):
            path[at] = paths[parent, at]
        for turn in range(branch):
            offers.scores[rank, turn] = -math.inf
        for turn in range(branch, n_turns):
            count = list_options(space, turn, path, values)
            taken = offers.options[parent, turn] if rank and turn == branch else best_of(values, count)
            take_option(space, turn, path, taken)
            offers.options[rank, turn], change = _next_after(values, count, taken)
            offers.scores[rank, turn] = score + change
        if first == last:
            return
        _note_best(offers, rank, n_turns)
        parent = best_of(offers.best_scores, rank + 1)
        branch, score = offers.best_turns[parent], offers.best_scores[parent]
        if score == -math.inf:
            return
        offers.scores[parent, branch] = -math.inf
        _note_best(offers, parent, n_turns)
