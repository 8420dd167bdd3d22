"""The loop that drives a trainer: its history, early stopping and checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crfkit.runtime.executor import Executor
from crfkit.runtime.jit import Array
from crfkit.structures.problem import Problem
from crfkit.training.checkpoint import Checkpoint
from crfkit.training.trainer import Iterate, Progress, Record, Settings, Trainer

# Sees each iteration's record, can ask for its weights, and can stop the training by returning a reason.
Watch = Callable[[Record, Callable[[], Array]], str | None]


@dataclass(frozen=True)
class Outcome:
    weights: Array
    loss: float
    history: list[Record]
    stop_reason: str
    voters: Array | None = None


def _solution(iterate: Iterate, prefix: str) -> dict[str, Array]:
    voters = iterate.voters()
    return {f"{prefix} weights": iterate.weights()} | ({} if voters is None else {f"{prefix} voters": voters})


def _best(history: list[Record]) -> Record:
    return max(reversed(history), key=lambda record: record["dev_score"])


def _iterations_without_gain(history: list[Record]) -> int:
    """The first iterations may find no span at all, which is not yet a plateau."""
    scores = [record["dev_score"] for record in history]
    return len(scores) - 1 - int(np.argmax(scores)) if any(scores) else 0


def train(
    trainer: Trainer,
    problem: Problem,
    settings: Settings,
    executor: Executor,
    start: Array | None = None,
    validate: Callable[[Array], float] | None = None,
    watch: Watch | None = None,
    checkpoint: Checkpoint | None = None,
) -> Outcome:
    """`validate` scores weights on a development set: the best are kept, and training stops when they stay best."""
    resumed = checkpoint.read() if checkpoint else None
    history, kept = (resumed.history[:], dict(resumed.arrays)) if resumed else ([], {})
    began = time.perf_counter() - (history[-1]["seconds"] if history else 0)
    start = kept.get("last weights", problem.centre if start is None else start)
    run = trainer.run(problem, replace(settings, resumed=resumed), start, executor)
    latest, reason = next(run), None
    while not reason:
        try:
            latest = next(run)
        except StopIteration as stop:
            reason = stop.value
            break
        record = {"iteration": len(history) + 1, **latest.record}
        history.append(record)
        if validate:
            solution = _solution(latest, "best")
            record["dev_score"] = validate(solution["best weights"])
            kept |= solution if _best(history) is record else {}
            if _iterations_without_gain(history) >= settings.patience:
                reason = f"stopped early: the development score has not improved for {settings.patience} iterations"
        record["seconds"] = time.perf_counter() - began
        interruption = watch and watch(record, latest.weights)
        if checkpoint and not reason and (interruption or checkpoint.is_due()):
            checkpoint.write(Progress(history, {**kept, **latest.state, "last weights": latest.weights()}))
        reason = interruption or reason
    assert reason
    if validate and history:
        reason = f"{reason}; kept iteration {_best(history)['iteration']}"
        return Outcome(kept["best weights"], _best(history)["loss"], history, reason, kept.get("best voters"))
    return Outcome(
        latest.weights(), (history[-1] if history else latest.record)["loss"], history, reason, latest.voters()
    )
