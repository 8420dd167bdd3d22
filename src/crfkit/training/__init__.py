"""Objectives, optimisers and online trainers, for any structure."""

from crfkit.training.lbfgs import LBFGS
from crfkit.training.perceptron import Perceptron

__all__ = ["LBFGS", "Perceptron"]
