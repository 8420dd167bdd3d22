"""Bayesian networks and Markov random fields, with named variables and states."""

from crfkit.networks.bayesian import BayesianNetwork
from crfkit.networks.factor import Factor
from crfkit.networks.markov import MarkovNetwork
from crfkit.networks.network import Explanation, Network
from crfkit.networks.reading import read_evidence, read_network, write_evidence

__all__ = [
    "BayesianNetwork",
    "Explanation",
    "Factor",
    "MarkovNetwork",
    "Network",
    "read_evidence",
    "read_network",
    "write_evidence",
]
