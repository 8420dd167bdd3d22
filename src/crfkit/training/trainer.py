"""What every trainer is, and the loop that drives one."""

import math
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array
from crfkit.structures.protocol import Problem

Record = dict[str, float]

# Sees each iteration's record, can ask for its weights, and can stop the training by returning a reason.
Watch = Callable[[Record, Callable[[], Array]], str | None]


def check_number(name: str, value: Any, lowest: float, *, whole: bool = False, optional: bool = False) -> None:
    if optional and value is None:
        return
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral if whole else Real)
        or not lowest <= float(value) < math.inf
    ):
        raise ValueError(f"{name} must be {'an integer' if whole else 'a finite number'} >= {lowest:g}, not {value!r}")


def check_positive(name: str, value: Any) -> None:
    check_number(name, value, 0)
    if value == 0:
        raise ValueError(f"{name} must be above 0")


@dataclass(frozen=True)
class Settings:
    """The parameters that trainers share. None leaves the choice to the trainer."""

    c1: float = 0.0
    c2: float = 0.05
    max_iter: int | None = None
    tol: float | None = None
    random_state: int | None = 0
    patience: int = 10

    def __post_init__(self) -> None:
        check_number("c1", self.c1, 0)
        check_number("c2", self.c2, 0)
        check_number("max_iter", self.max_iter, 1, whole=True, optional=True)
        check_number("tol", self.tol, 0, optional=True)
        check_number("random_state", self.random_state, 0, whole=True, optional=True)
        check_number("patience", self.patience, 1, whole=True)


class Iterate(NamedTuple):
    """A trainer's state. `weights` computes them, and is valid until the trainer is resumed."""

    record: Record
    weights: Callable[[], Array]


# Yields the starting point and then each iteration, and returns why it stopped.
Run = Generator[Iterate, None, str]


@runtime_checkable
class Trainer(Protocol):
    def run(self, problem: Problem, settings: Settings, start: Array, executor: Executor) -> Run: ...


@dataclass(frozen=True)
class Outcome:
    weights: Array
    loss: float
    history: list[Record]
    stop_reason: str


def train(
    trainer: Trainer,
    problem: Problem,
    settings: Settings,
    executor: Executor,
    start: Array | None = None,
    validate: Callable[[Array], float] | None = None,
    watch: Watch | None = None,
) -> Outcome:
    """`validate` scores weights on a development set: the best are kept, and training stops when they stay best."""
    began = time.perf_counter()
    run = trainer.run(problem, settings, np.zeros(len(problem.slots)) if start is None else start, executor)
    latest = next(run)
    history: list[Record] = []
    best: tuple[Record, Array] | None = None
    improved_at, reason = 0, None
    while not reason:
        try:
            latest = next(run)
        except StopIteration as stop:
            reason = stop.value
            break
        record = {"iteration": len(history) + 1, **latest.record}
        history.append(record)
        if validate:
            weights = latest.weights()
            record["dev_score"] = score = validate(weights)
            # The first iterations may find no span at all, which is not yet a plateau.
            if not best or score > best[0]["dev_score"] or score == 0:
                improved_at = len(history)
            if not best or score >= best[0]["dev_score"]:
                best = record, weights
            if len(history) - improved_at >= settings.patience:
                reason = f"stopped early: the development score has not improved for {settings.patience} iterations"
        record["seconds"] = time.perf_counter() - began
        reason = (watch and watch(record, latest.weights)) or reason
    assert reason
    if best:
        return Outcome(best[1], best[0]["loss"], history, f"{reason}; kept iteration {best[0]['iteration']}")
    return Outcome(latest.weights(), latest.record["loss"], history, reason)
