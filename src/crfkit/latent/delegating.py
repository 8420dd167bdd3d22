"""Fitting by scikit-learn, reported as crfkit reports its own."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.networks.em import Fit, out_of_iterations
from crfkit.runtime.jit import Array


def fit_quietly(estimator: Any, rows: Array, fewest_rows: int) -> None:
    """That it has not converged goes into the stop reason, and not into a warning."""
    from sklearn.exceptions import ConvergenceWarning

    if len(rows) < max(fewest_rows, 2):
        raise DataError(f"X has {len(rows)} rows, and this model needs at least {max(fewest_rows, 2)}")
    if estimator.random_state is not None:
        estimator.random_state = int(estimator.random_state) % 2**32  # It takes no larger seed.
    # Constant data makes it divide by a variance of 0, which the callers then raise to their floor.
    with warnings.catch_warnings(), np.errstate(divide="ignore", invalid="ignore"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(rows)


def reported(parameters: Any, loss: float, estimator: Any, losses: Iterable[float] = ()) -> Fit:
    """If scikit-learn kept no `losses`, the history has only the last iteration."""
    history = [{"iteration": number, "loss": float(each)} for number, each in enumerate(losses, 1) if np.isfinite(each)]
    converged = getattr(estimator, "converged_", estimator.n_iter_ < estimator.max_iter)
    reason = f"converged: by scikit-learn's test, with tol={estimator.tol:g}"
    history = history or [{"iteration": int(estimator.n_iter_), "loss": float(loss)}]
    return Fit(parameters, loss, history, reason if converged else out_of_iterations(estimator.max_iter))
