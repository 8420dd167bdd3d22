"""What every trainer is."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array
from crfkit.structures.problem import Problem

Record = dict[str, float]


class Progress(NamedTuple):
    """All that is needed to take a run up again: its records, and its trainer's `state`."""

    history: list[Record]
    arrays: Mapping[str, Array]


@dataclass(frozen=True)
class Settings:
    """The parameters that trainers share. None leaves the choice to the trainer."""

    c1: float = 0.0
    c2: float = 0.05
    max_iter: int | None = None
    tol: float | None = None
    random_state: int | None = 0
    patience: int = 10
    resumed: Progress | None = None

    def __post_init__(self) -> None:
        check_number("c1", self.c1, 0)
        check_number("c2", self.c2, 0)
        check_number("max_iter", self.max_iter, 1, whole=True, optional=True)
        check_number("tol", self.tol, 0, optional=True)
        check_number("random_state", self.random_state, 0, whole=True, optional=True)
        check_number("patience", self.patience, 1, whole=True)

    @property
    def n_done(self) -> int:
        return len(self.resumed.history) if self.resumed else 0

    def restore(self, **state: Array) -> dict[str, Array]:
        """A trainer's live arrays, with the values that they had when the run was last saved."""
        for name, array in state.items() if self.resumed else ():
            array[...] = self.resumed.arrays[name]  # type: ignore[union-attr]
        return state

    def passes(self, problem: Problem, default: int) -> Iterator[tuple[int, Array]]:
        """The number of each pass that is still to be made, and its order of examples."""
        random, examples = np.random.default_rng(self.random_state), np.flatnonzero(problem.example_weights)
        orders = ((number, random.permutation(examples)) for number in range(self.max_iter or default))
        return (each for each in orders if each[0] >= self.n_done)


class Iterate(NamedTuple):
    """A trainer's state, valid until it is resumed. `voters` computes rows of weights that vote on each prediction."""

    record: Record
    weights: Callable[[], Array]
    state: Mapping[str, Array] = {}
    voters: Callable[[], Array | None] = lambda: None


# Yields the starting point and then each iteration, and returns why it stopped.
Run = Generator[Iterate, None, str]


@runtime_checkable
class Trainer(Protocol):
    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run: ...


def obstacle_among(problem: Problem, settings: Settings, *lacking: str) -> str | None:
    """For a trainer's optional method `obstacle`, which says why it cannot take a problem."""
    asked = {
        "L1 penalty (c1)": settings.c1 > 0,
        "locally normalised model": problem.is_local,
        "partial labels": problem.candidates is not None,
        "class weights": problem.label_weights is not None,
        "negative feature values": problem.has_negative_features,
        "approximate inference": not problem.structure.is_exact,
    }
    return next((f"takes no {name}" for name in lacking if asked[name]), None)
