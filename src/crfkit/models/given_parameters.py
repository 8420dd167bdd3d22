"""A hidden Markov model from tables that the user gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.dataset import LabelNumbering
from crfkit.features.encoder import Encoder
from crfkit.features.observer import Categorical, Gaussian, Observer
from crfkit.models.generative import HiddenMarkovModel, Parameters
from crfkit.runtime.jit import Array


def _table(name: str, given: Any, n_rows: int, n_columns: int | None = None) -> Array:
    table = np.array(given, np.float64)
    table = table[:, None] if table.ndim == 1 else table
    if (
        table.ndim != 2
        or table.shape != (n_rows, n_columns or table.shape[1])
        or not table.size
        or not np.isfinite(table).all()
    ):
        raise DataError(
            f"{name} must be finite numbers of the shape ({n_rows}, {n_columns or 'any'}), and has {table.shape}"
        )
    return table


def _distributions(name: str, table: Array) -> Array:
    for row in np.flatnonzero((table < 0).any(axis=1) | (np.abs(table.sum(axis=1) - 1) > 1e-3))[:1]:
        raise DataError(f"row {row} of {name} must be probabilities that sum to 1, and sums to {table[row].sum():g}")
    return table / table.sum(axis=1, keepdims=True)


def model_of_parameters(
    start: Any,
    transitions: Any,
    emissions: Any,
    means: Any,
    variances: Any,
    labels: Sequence[Any] | None,
    n_jobs: int | None,
) -> HiddenMarkovModel:
    n, nothing = len(start), np.zeros((0, len(start)))
    if (emissions is None) == (means is None) or (means is None) != (variances is None):
        raise ValueError("give either emissions, or means and variances")
    links = np.vstack(
        [
            _distributions("transitions", _table("transitions", transitions, n, n)),
            _distributions("start", _table("start", [start], 1)),
        ]
    )
    if emissions is not None:
        table = _distributions("emissions", _table("emissions", emissions, n)).T
        observer, parameters = (
            Observer(True, (Categorical("0", 0, list(range(len(table)))),), ()),
            Parameters(links, table, nothing, nothing),
        )
    else:
        means = _table("means", means, n)
        if (variances := _table("variances", variances, *means.shape)).min() <= 0:
            raise DataError("variances must be above 0")
        centres, scales = means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0))
        gaussians = tuple(
            Gaussian(str(k), k, *units) for k, units in enumerate(zip(centres.tolist(), scales.tolist(), strict=True))
        )
        observer, parameters = (
            Observer(True, (), gaussians),
            Parameters(links, nothing, ((means - centres) / scales).T, (variances / scales**2).T),
        )
    numbering = LabelNumbering()
    numbering.check(names := list(range(n) if labels is None else labels), 0)
    if len(set(numbering.number(names))) != n or len(names) != n:
        raise DataError(f"labels must name each of the {n} states once")
    encoder = Encoder("arrays", len(observer.gaussians) or 1, observer=observer)
    return replace(HiddenMarkovModel.of(parameters, numbering.labels(), None, encoder), n_jobs=n_jobs)
