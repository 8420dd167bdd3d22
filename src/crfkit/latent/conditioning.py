"""Models whose rows are mixtures of Gaussians, and so can be conditioned exactly on any of their columns."""

from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.latent.base import LatentModel
from crfkit.latent.data import check_names, numbers
from crfkit.runtime.jit import Array


class Mixture(NamedTuple):
    """Each component's probability, mean and covariance. Diagonal covariances may be kept as one column each."""

    weights: Array
    means: Array
    covariances: Array


class Conditionable(LatentModel):
    """In queries, NaN is a missing value, which is integrated out."""

    def impute(self, X: Any) -> Array:
        """A copy in which each missing value is its expectation given the rest of its row."""
        rows = self._rows(X)
        return np.where(np.isnan(rows), self._expected(rows), rows)

    def condition(self, row: Any) -> Mixture:
        """The distribution of one row, given the values that it has. Those have no variance."""
        return self._conditioned(self._given(row))

    def _rows(self, X: Any) -> Array:
        return self._table(X, missing=True)

    def _given(self, row: Any) -> Array:
        """As a table of one row. None is a row without values."""
        check_names(row.to_frame().T if hasattr(row, "to_frame") else row, self.columns_, "the row")
        values = np.full(self.n_features_in_, np.nan) if row is None else numbers(row, "the row")
        if len(rows := self._rows(np.atleast_2d(values))) > 1:
            raise DataError(f"give one row to condition on, not {len(rows)}")
        return rows

    def _expected(self, rows: Array) -> Array:
        raise NotImplementedError

    def _conditioned(self, row: Array) -> Mixture:
        raise NotImplementedError
