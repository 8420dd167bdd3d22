"""Rules about a whole sequence of labels, and the automata that check them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crfkit.labels.patterns import Parts, first_steps, matches_nothing, parse_pattern
from crfkit.labels.spans import TagSet

MAX_STATES = 20_000


class Automaton(NamedTuple):
    """moves[state, label] is the next state. It starts in state 1, and state 0 rejects whatever follows."""

    moves: NDArray[Any]
    accepts: NDArray[Any]


def explore(start: Hashable, successors: Callable[[Any], Sequence[Any]], what: str) -> tuple[list[Any], NDArray[Any]]:
    """The states that can be reached, breadth first after None and `start`, and the numbers of their successors."""
    states, numbers, rows = [None, start], {None: 0, start: 1}, list[list[int]]()
    while len(rows) + 1 < len(states):
        rows.append([])
        for state in successors(states[len(rows)]):
            if state not in numbers:
                numbers[state] = len(states)
                states.append(state)
            rows[-1].append(numbers[state])
        if len(states) > MAX_STATES:
            raise MemoryError(f"{what} needs over {MAX_STATES:,} states, which is the limit")
    return states, np.array([[0] * len(rows[0]), *rows], np.int32)


def _pattern_automaton(text: str, labels: Sequence[Any]) -> Automaton:
    def successors(state: frozenset[Parts]) -> list[Any]:
        steps = {step for parts in state for step in first_steps(parts)}
        return [frozenset(left for heads, left in steps if label in heads) or None for label in range(len(labels))]

    states, moves = explore(frozenset([parse_pattern(text, labels)]), successors, f"the pattern {text!r:.60}")
    return Automaton(moves, np.array([any(map(matches_nothing, state or ())) for state in states]))


@dataclass(frozen=True)
class SpanCount:
    """Each of `types`, or every type if there are none, has from `least` to `most` spans."""

    types: tuple[Any, ...]
    least: int
    most: int | None

    def automaton(self, tags: TagSet, kind: int) -> Automaton:
        ids = np.arange(len(tags.labels))

        def successors(state: tuple[int, int]) -> list[Any]:
            """A state is the count so far, and the last label if it is of this type."""
            count, last = state
            starts = (tags.types == kind) & ((last < 0) | ~tags.continues(np.array(last), ids))
            found = zip((count + starts).tolist(), np.where(tags.types == kind, ids, -1).tolist(), strict=True)
            if self.most is None:
                return [each if each[0] < self.least else (self.least, -1) for each in found]
            return [each if each[0] <= self.most else None for each in found]

        states, moves = explore((0, -1), successors, "a count of spans")
        return Automaton(moves, np.array([state is not None and state[0] >= self.least for state in states]))


def at_most_one(*types: Any) -> SpanCount:
    """A rule for `Constraints`: no more than one span of each of these types, or of each type if none is named."""
    return SpanCount(types, 0, 1)


def at_least_one(*types: Any) -> SpanCount:
    """A rule for `Constraints`: a span of each of these types, or of each type if none is named."""
    return SpanCount(types, 1, None)


def automata_of(rule: str | SpanCount, tags: TagSet) -> list[Automaton]:
    if isinstance(rule, str):
        return [_pattern_automaton(rule, tags.labels)]
    kinds = {str(tags.type_names[kind]): kind for kind in sorted(set(tags.types.tolist()) - {-1})}
    for name in rule.types:
        if str(name) not in kinds:
            raise ValueError(f"a rule names the type {name!r}, but the model's are {', '.join(kinds)}")
    return [rule.automaton(tags, kinds[str(name)]) for name in rule.types or kinds]
