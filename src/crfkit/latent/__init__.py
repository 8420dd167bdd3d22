"""State-space and latent-variable models."""

from crfkit.latent.base import LatentModel
from crfkit.latent.belief import SigmoidBeliefNetwork
from crfkit.latent.boltzmann import BoltzmannMachine
from crfkit.latent.experts import MixtureOfExperts
from crfkit.latent.factorial import FactorialHMM
from crfkit.latent.factors import FactorAnalysis, ProbabilisticPCA
from crfkit.latent.ica import ICA
from crfkit.latent.kalman import KalmanFilter
from crfkit.latent.mixture import GaussianMixture
from crfkit.latent.transformed import TransformedComponents, image_shifts

__all__ = [
    "ICA",
    "BoltzmannMachine",
    "FactorAnalysis",
    "FactorialHMM",
    "GaussianMixture",
    "KalmanFilter",
    "LatentModel",
    "MixtureOfExperts",
    "ProbabilisticPCA",
    "SigmoidBeliefNetwork",
    "TransformedComponents",
    "image_shifts",
]
