"""Trainers by name."""

from functools import partial
from typing import Any

from crfkit import training
from crfkit.runtime.agreement import first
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
        if not (isinstance(problem, Problem) or _takes_shards(each)):
            return "needs its data in memory"
        return first(problem.each(partial(_obstacle, each, settings)))

    if reason := obstacle(trainer):
        suited = (name for name, kind in TRAINERS.items() if not obstacle(kind()))
        raise ValueError(f"{_name_of(trainer)} {reason}; this model takes {', '.join(suited)}")


def _obstacle(trainer: Any, settings: Settings, problem: Problem) -> str | None:
    return trainer.obstacle(problem, settings) if hasattr(trainer, "obstacle") else None


def _name_of(trainer: Any) -> str:
    return next((name for name, kind in TRAINERS.items() if kind is type(trainer)), type(trainer).__name__)


def _takes_shards(trainer: Any) -> bool:
    return getattr(trainer, "takes_shards", False)


def obstacle_to_shards(trainer: Trainer) -> str | None:
    suited = ", ".join(name for name, kind in TRAINERS.items() if _takes_shards(kind))
    reason = f"{_name_of(trainer)} needs its data in memory; shards on disk or on a cluster take {suited}"
    return None if _takes_shards(trainer) else reason


def resolve_trainer(trainer: Any) -> Trainer:
    if isinstance(trainer, str) and trainer in TRAINERS:
        return TRAINERS[trainer]()
    if isinstance(trainer, Trainer) and not isinstance(trainer, type):
        return trainer
    raise ValueError(f"trainer must be one of {', '.join(TRAINERS)}, or a trainer object, not {trainer!r}")
