"""Objectives, optimisers and online trainers, for any structure."""

from crfkit.training.arow import AROW
from crfkit.training.iterative_scaling import GIS, IIS
from crfkit.training.lbfgs import LBFGS
from crfkit.training.marginal_likelihood import MarginalLikelihood
from crfkit.training.max_margin import MaxMargin
from crfkit.training.passive_aggressive import PassiveAggressive
from crfkit.training.perceptron import Perceptron, VotedPerceptron
from crfkit.training.pseudo_likelihood import PseudoLikelihood
from crfkit.training.sgd import SGD

__all__ = [
    "AROW",
    "GIS",
    "IIS",
    "LBFGS",
    "SGD",
    "MarginalLikelihood",
    "MaxMargin",
    "PassiveAggressive",
    "Perceptron",
    "PseudoLikelihood",
    "VotedPerceptron",
]
