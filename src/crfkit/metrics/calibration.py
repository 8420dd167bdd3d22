"""Whether probabilities mean what they say."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_N_BINS = 10


class Calibration(NamedTuple):
    """For each band of confidence that holds any predictions: their mean confidence, accuracy and number."""

    confidences: list[float]
    accuracies: list[float]
    counts: list[int]

    @property
    def expected_error(self) -> float:
        return float(np.average(np.abs(np.subtract(self.confidences, self.accuracies)), weights=self.counts))


def calibration(confidence: NDArray[Any], is_right: NDArray[Any]) -> Calibration:
    bands = (confidence * _N_BINS).astype(np.int64).clip(0, _N_BINS - 1)
    used = np.flatnonzero(counts := np.bincount(bands))
    confidences, accuracies = (np.bincount(bands, values)[used] / counts[used] for values in (confidence, is_right))
    return Calibration(confidences.tolist(), accuracies.tolist(), counts[used].tolist())
