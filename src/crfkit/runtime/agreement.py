"""Decisions that all shards of a corpus must share, such as which labels there are.

Code that sees one shard calls `agreed` where it would decide. With the whole corpus in hand, that changes nothing.
With shards, it is stopped at the first open question, and run again once the shards' answers are combined.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import Any, TypeVar

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)

_decide: ContextVar[Callable[[Any, Any], Any] | None] = ContextVar("decide", default=None)


class OpenQuestion(Exception):
    """Its arguments are those of `agreed`."""


def agreed(own: T, combine: Callable[[list[T]], T]) -> T:
    """`combine` must be associative, and every shard must ask the same questions in the same order."""
    decide = _decide.get()
    return decide(own, combine) if decide else own


@contextmanager
def deciding(decide: Callable[[Any, Any], Any]) -> Iterator[None]:
    token = _decide.set(decide)
    try:
        yield
    finally:
        _decide.reset(token)


def replaying(answers: Iterable[Any]) -> Any:
    """A context in which these are the answers, and the next question is an `OpenQuestion`."""
    left = iter(answers)

    def decide(own: Any, combine: Any) -> Any:
        for answer in left:
            return answer
        raise OpenQuestion(own, combine)

    return deciding(decide)


def first(values: Sequence[T]) -> T:
    """The first that is not None."""
    return next((each for each in values if each is not None), values[0])


def summed(values: Sequence[Any]) -> Any:
    return sum(values[1:], values[0])


def union(lists: Sequence[Iterable[H]]) -> list[H]:
    """In the order of first appearance."""
    return list(dict.fromkeys(chain.from_iterable(lists)))
