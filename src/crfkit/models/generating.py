"""Sequences drawn from a hidden Markov or naive Bayes model."""

from typing import Any

import numpy as np

from crfkit.features.observer import ABSENT
from crfkit.formats.numeric_rows import Table
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import require_memory


@kernel
def _walk(bounds: Array, uniforms: Array, states: Array) -> None:
    """`bounds` has the cumulative probabilities after each state, and last those at the start."""
    for sequence in range(len(states)):
        previous = len(bounds) - 1
        for t in range(states.shape[1]):
            state = 0
            while bounds[previous, state] <= uniforms[sequence, t]:
                state += 1
            states[sequence, t] = previous = state


def _cumulative(probabilities: Array) -> Array:
    """By row. Each ends at exactly 1."""
    sums = probabilities.cumsum(axis=1)
    return sums / sums[:, -1:]


def _as_tokens(model: Any, columns: list[Array]) -> Any:
    """One sequence in the form that the model takes, from its categoricals and then its Gaussians."""
    observer, encoder = model.observer, model.encoder
    if not observer.reads_columns:
        n = len(observer.categoricals)
        items = [
            dict.fromkeys((name for name in row[:n] if not name.endswith(ABSENT)), 1.0)
            | dict(zip((each.name for each in observer.gaussians), row[n:], strict=True))
            for row in zip(*(column.tolist() for column in columns), strict=True)
        ]
        if encoder.form != "arrays":
            return items
        return np.array([[item.get(str(column), 0.0) for column in range(encoder.n_columns)] for item in items])
    cells = np.full((len(columns[0]), encoder.n_columns), None)
    for variable, column in zip(observer.variables, columns, strict=True):
        cells[:, variable.column] = column
    if encoder.form == "tokens":
        return cells[:, 0].tolist() if encoder.n_columns == 1 else list(map(tuple, cells.tolist()))
    is_text = any(isinstance(each, str) for variable in observer.categoricals for each in variable.values)
    if is_text or encoder.column_names:
        return Table(map(tuple, cells.tolist()), encoder.column_names or range(encoder.n_columns))
    return np.array(cells.tolist())


def generate(model: Any, length: int, n: int, random_state: int | None) -> tuple[list[Any], list[Any]]:
    check_number("length", length, 1, whole=True)
    check_number("n", n, 1, whole=True)
    observer, parameters, random = model.observer, model.parameters, np.random.default_rng(random_state)
    require_memory(
        64.0 * n * length * (1 + len(observer.categoricals) + len(observer.gaussians)), f"{n * length:,} tokens"
    )
    states, columns = np.empty((n, length), np.int64), []
    _walk(_cumulative(parameters.links), random.random(states.shape), states)
    for variable, table in zip(
        observer.categoricals, np.split(parameters.emissions, observer.offsets[1:]), strict=False
    ):
        # Each state's bounds lie one further along, so that one search serves all.
        bounds = (_cumulative(table.T) + np.arange(table.shape[1])[:, None]).ravel()
        drawn = bounds.searchsorted(states + random.random(states.shape), "right") - states * len(table)
        columns.append(np.array(variable.values, object)[drawn.clip(0, len(table) - 1)])
    for each, means, variances in zip(observer.gaussians, parameters.means, parameters.variances, strict=True):
        columns.append(each.centre + each.scale * random.normal(means[states], np.sqrt(variances)[states]))
    X = [_as_tokens(model, [column[k] for column in columns]) for k in range(n)]
    return X, np.array(model.labels, object)[states].tolist()
