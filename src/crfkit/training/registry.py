"""Trainers by name."""

from typing import Any

from crfkit import training
from crfkit.structures.problem import Problem
from crfkit.training.trainer import Settings, Trainer

TRAINERS: dict[str, type[Trainer]] = {
    "lbfgs": training.LBFGS,
    "sgd": training.SGD,
    "perceptron": training.Perceptron,
    "voted_perceptron": training.VotedPerceptron,
    "passive_aggressive": training.PassiveAggressive,
    "arow": training.AROW,
    "max_margin": training.MaxMargin,
    "gis": training.GIS,
    "iis": training.IIS,
    "marginal_likelihood": training.MarginalLikelihood,
    "pseudo_likelihood": training.PseudoLikelihood,
}


def check_suited(trainer: Trainer, problem: Problem, settings: Settings) -> None:
    """A trainer that has needs says so in a method `obstacle`."""

    def obstacle(each: Any) -> str | None:
        if problem.is_local and type(each) in set(TRAINERS.values()) - {training.LBFGS, training.SGD}:
            return "is not defined for a locally normalised model"
        return each.obstacle(problem, settings) if hasattr(each, "obstacle") else None

    if reason := obstacle(trainer):
        own = next((name for name, kind in TRAINERS.items() if kind is type(trainer)), type(trainer).__name__)
        suited = (name for name, kind in TRAINERS.items() if not obstacle(kind()))
        raise ValueError(f"{own} {reason}; this model takes {', '.join(suited)}")


def resolve_trainer(trainer: Any) -> Trainer:
    if isinstance(trainer, str) and trainer in TRAINERS:
        return TRAINERS[trainer]()
    if isinstance(trainer, Trainer) and not isinstance(trainer, type):
        return trainer
    raise ValueError(f"trainer must be one of {', '.join(TRAINERS)}, or a trainer object, not {trainer!r}")
