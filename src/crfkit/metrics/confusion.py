"""Which labels are taken for which."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def most_confused(reference: NDArray[Any], predicted: NDArray[Any], most: int) -> NDArray[Any]:
    """The labels that occur, from the one that is in most mistakes down. Ties go to the more frequent."""
    both, is_wrong = np.concatenate([reference, predicted]), np.tile(reference != predicted, 2)
    uses, mistakes = np.bincount(both), np.bincount(both, is_wrong)
    return np.lexsort((-uses, -mistakes))[: min(most, np.count_nonzero(uses))]


def confusion_matrix(reference: NDArray[Any], predicted: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """Counts by reference and prediction. One more row and column hold all other labels."""
    size = len(labels) + 1
    places = np.full(max(reference.max(), predicted.max()) + 1, size - 1)
    places[labels] = np.arange(size - 1)
    return np.bincount(places[reference] * size + places[predicted], minlength=size * size).reshape(size, size)
