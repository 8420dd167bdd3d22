"""Trainers by name."""

from typing import Any

from crfkit.training.lbfgs import LBFGS
from crfkit.training.perceptron import Perceptron
from crfkit.training.trainer import Trainer

TRAINERS: dict[str, type[Trainer]] = {"lbfgs": LBFGS, "perceptron": Perceptron}


def resolve_trainer(trainer: Any) -> Trainer:
    if isinstance(trainer, str) and trainer in TRAINERS:
        return TRAINERS[trainer]()
    if isinstance(trainer, Trainer) and not isinstance(trainer, type):
        return trainer
    raise ValueError(f"trainer must be one of {', '.join(TRAINERS)}, or a trainer object, not {trainer!r}")
