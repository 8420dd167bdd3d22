"""Fixed-lag decoding of a sequence that is still arriving."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.arrays import ordered_columns
from crfkit.features.encoder import Encoder
from crfkit.formats.numeric_rows import Table
from crfkit.inference.trellis import decide_with_lag
from crfkit.models.constraints import Constraints
from crfkit.models.sequence_solver import SequenceSolver
from crfkit.runtime.checks import check_number


def _tokens(sequence: Any) -> list[Any]:
    return sequence if type(sequence) is list else list(map(tuple, np.asarray(sequence, object).tolist()))


def _rows(sequence: Any, encoder: Encoder) -> list[Any]:
    """As tuples in the order of the model's columns. A row with keys, such as a dict, goes by those."""
    if type(sequence) is not list:
        matrix = ordered_columns(sequence, 0, encoder.n_columns, encoder.column_names)
        return _tokens(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    rows = []
    for row in sequence:
        if hasattr(row, "keys"):
            named = {str(key): row[key] for key in row.keys()}  # noqa: SIM118
            row = _rows(Table([tuple(named.values())], named), encoder)[0]
        rows.append((None,) * encoder.n_columns if row is None else tuple(np.asarray(row, object).ravel().tolist()))
        if len(rows[-1]) != encoder.n_columns:
            raise DataError(f"a row of the stream has {len(rows[-1])} values, not {encoder.n_columns}")
    return rows


class Stream:
    """Labels each token once `lag` more have come, with the best label given those and the labels already given.

    It also waits for any later tokens that the features look at: `delay` counts both. Memory does not grow.
    """

    def __init__(self, model: Any, lag: int, constraints: Constraints | None = None) -> None:
        check_number("lag", lag, 0, whole=True)
        self._constraints = constraints or Constraints()
        if self._constraints.allowed is not None:
            raise ValueError("a stream takes forbidden transitions and rules, but not allowed labels")
        if (reach := model.encoder.reach) is None or model.function:
            raise ValueError("this model's features may look at the whole sequence, so it cannot label a stream")
        self._model, self._lag, self._ahead = model, int(lag), reach[1] + model.layout.is_local
        # With one more token than the features need, the window's start is not taken for the sequence's.
        self._behind = reach[0] + getattr(model.layout, "max_length", 1)
        self.delay = self._lag + self._ahead
        self._reset()

    def _reset(self) -> None:
        self._window: list[Any] = []
        self._n_decided, self._state, self._n_dropped = 0, 0, 0

    def push(self, token: Any) -> list[Any]:
        """Add a token, and return the labels that this settles."""
        return self.extend([token])

    def extend(self, tokens: Iterable[Any]) -> list[Any]:
        """The same for several tokens, or rows of an array or data frame, which is quicker."""
        tokens, encoder = next(iter(self._model.chunks([tokens]))).sequences[0], self._model.encoder
        return self._decide(
            self._window + (_rows(tokens, encoder) if encoder.form == "arrays" else _tokens(tokens)), False
        )

    def finish(self) -> list[Any]:
        """End the sequence, and return its remaining labels. The next token starts another."""
        try:
            return self._decide(self._window, True)
        finally:
            self._reset()

    def _decide(self, window: list[Any], is_over: bool) -> list[Any]:
        """Nothing changes if it fails."""
        first, last = self._n_decided, len(window) - (0 if is_over else self.delay)
        if not window:
            return []
        # A copy of the last token keeps the weights for the sequence's end away from the real ones.
        tokens = window if is_over else [*window, window[-1]]
        encoder = self._model.encoder
        columns = encoder.column_names or range(encoder.n_columns)
        chunk = next(iter(self._model.chunks([Table(tokens, columns) if encoder.form == "arrays" else tokens])))
        chunk = chunk._replace(first_position=self._n_dropped)
        structure, states = self._model.bind(chunk), np.full(len(tokens), self._state, np.int32)
        if first >= last:
            self._window = window
            return []
        trellis = SequenceSolver(self._model, structure, chunk, self._constraints).whole(
            last - first if is_over else self._lag + 1
        )
        if not decide_with_lag(trellis, first, last, self._lag, is_over, states):
            raise DataError(
                f"after token {self._n_dropped + first} of the stream, no labelling satisfies the constraints"
            )
        dropped = max(0, last - self._behind)
        self._window, self._n_decided, self._state = window[dropped:], last - dropped, int(states[last - 1])
        self._n_dropped += dropped
        return [self._model.labels[label] for label in trellis.machine.labels[states[first:last]].tolist()]
