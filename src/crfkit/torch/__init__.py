"""CRF layers for PyTorch."""

from crfkit.runtime.extras import require_extra

require_extra("torch", "crfkit.torch", "torch")

from crfkit.torch.chain import CRF  # noqa: E402
from crfkit.torch.semi_markov import SemiMarkovCRF  # noqa: E402

__all__ = ["CRF", "SemiMarkovCRF"]
