"""CRF layers for PyTorch."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("crfkit.torch needs PyTorch: pip install 'crfkit[torch]'", name="torch")

from crfkit.torch.chain import CRF
from crfkit.torch.semi_markov import SemiMarkovCRF

__all__ = ["CRF", "SemiMarkovCRF"]
