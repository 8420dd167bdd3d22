"""Splits for cross-validation."""

from collections.abc import Sequence

import numpy as np

from crfkit.errors import DataError


def make_folds(
    n_sequences: int, document_starts: Sequence[int], n_folds: int, seed: int | None
) -> tuple[list[tuple[list[int], list[int]]], str]:
    """Each fold's training and test sequences, and the unit that was dealt out.

    Documents stay whole when there are enough of them, because their sentences share names.
    """
    if n_sequences < n_folds:
        raise DataError(
            f"{n_folds} folds need at least {n_folds} sequences, and there are {n_sequences}; cut long ones"
        )
    by_document = len(document_starts) >= n_folds
    sizes = np.diff([*(document_starts if by_document else range(n_sequences)), n_sequences])
    fold_of = np.repeat(np.random.default_rng(seed).permutation(len(sizes)) % n_folds, sizes)
    folds = [(np.flatnonzero(fold_of != k).tolist(), np.flatnonzero(fold_of == k).tolist()) for k in range(n_folds)]
    return folds, "documents" if by_document else "sequences"
