"""Objectives, optimisers and online trainers, for any structure."""

from crfkit.training.arow import AROW
from crfkit.training.lbfgs import LBFGS
from crfkit.training.passive_aggressive import PassiveAggressive
from crfkit.training.perceptron import Perceptron
from crfkit.training.pseudo_likelihood import PseudoLikelihood
from crfkit.training.sgd import SGD

__all__ = ["AROW", "LBFGS", "SGD", "PassiveAggressive", "Perceptron", "PseudoLikelihood"]
