"""Trainers by name."""

import json
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

from crfkit.training import AROW, LBFGS, SGD, PassiveAggressive, Perceptron, PseudoLikelihood
from crfkit.training.trainer import Trainer

TRAINERS: dict[str, type[Trainer]] = {
    "lbfgs": LBFGS,
    "sgd": SGD,
    "perceptron": Perceptron,
    "passive_aggressive": PassiveAggressive,
    "arow": AROW,
    "pseudo_likelihood": PseudoLikelihood,
}


def resolve_trainer(trainer: Any) -> Trainer:
    if isinstance(trainer, str) and trainer in TRAINERS:
        return TRAINERS[trainer]()
    if isinstance(trainer, Trainer) and not isinstance(trainer, type):
        return trainer
    raise ValueError(f"trainer must be one of {', '.join(TRAINERS)}, or a trainer object, not {trainer!r}")


def trainer_with(name: str, options: Iterable[str]) -> Trainer:
    """From options written as name=value, with values in JSON."""
    trainer: Any = resolve_trainer(name)
    known, values = [field.name for field in fields(trainer)], {}
    for key, _, text in (option.partition("=") for option in options):
        if key not in known:
            raise ValueError(f"{name} has no option {key!r}; its options are: {', '.join(known) or 'none'}")
        try:
            values[key] = json.loads(text.lower())
        except ValueError:
            raise ValueError(f"the option {key} needs a number, true or false, not {text!r}") from None
    return replace(trainer, **values)
