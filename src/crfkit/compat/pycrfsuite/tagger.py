"""python-crfsuite's Tagger."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from crfkit.compat.pycrfsuite.dump import ParsedDump
from crfkit.features.chunks import as_list, chunks_of
from crfkit.formats.output import write_atomically
from crfkit.formats.text import FilePath
from crfkit.models.chain import ChainModel, model_of
from crfkit.models.foreign import to_crfsuite
from crfkit.models.loading import load, load_foreign
from crfkit.models.queries import infer_all
from crfkit.runtime.jit import Array, is_compiled
from crfkit.runtime.slow_start import SlowStart
from crfkit.structures.protocol import NO_CHANGES

_NO_LABELS, _NO_MARGINALS = np.zeros(0, np.int32), np.zeros((0, 0))


class _Session(threading.local):
    """The sequence that one thread last set, and the answers found for it so far."""

    infer: Callable[[Array, Array, Array], None]

    def __init__(self, model: ChainModel) -> None:
        self.model = model
        self.short: Any = None
        self.best: list[int] | None = None
        self.marginals: memoryview | None = None

    def set(self, xseq: Iterable[Any]) -> list[int]:
        self.best = self.marginals = None
        items = xseq if type(xseq) is list else as_list(xseq, 0, "X")
        if self.short is None and SlowStart.seconds_left <= 0 and is_compiled() and self.model.has_short_calls:
            self.short = self.model.new_short_calls()
        if self.short and (best := self.short.tag(items)) is not None:
            self.infer = self.short.infer
        else:
            best = SlowStart.run(len(items), partial(self._set_any, items))
        self.best = best
        return best

    def _set_any(self, items: list[Any]) -> list[int]:
        chain, weights = self.model.bind(next(chunks_of([(0, items)]))), self.model.padded_weights

        def infer(labels: Array, marginals: Array, totals: Array) -> None:
            SlowStart.run(
                len(items),
                lambda: infer_all(chain, chain.workspace(0, 1), weights, NO_CHANGES, labels, marginals, totals),
            )

        self.infer = infer
        return self.model.best_states(chain).tolist()

    def current(self) -> list[int]:
        if self.best is None:
            raise ValueError("no sequence is set: call set(xseq) or tag(xseq) first")
        return self.best

    def find_marginals(self) -> memoryview:
        found = np.empty((len(self.current()), len(self.model.labels)))
        self.infer(_NO_LABELS, found, np.empty((1, 2)))
        self.marginals = found.ravel().data
        return self.marginals


class Tagger:
    """It remembers the last sequence for `tag`, `probability` and `marginal`, separately for each thread."""

    _session: Any = None
    _info: ParsedDump | None = None

    def open(self, name: FilePath | bytes) -> "closing[Tagger]":
        """Any first-order chain that `crfkit.load` opens."""
        return self.use(model_of(load(os.fsdecode(name))))

    def open_inmemory(self, value: bytes) -> "closing[Tagger]":
        return self.use(load_foreign(bytes(value), "the given buffer"))

    def use(self, model: ChainModel) -> "closing[Tagger]":
        """Like `open`, for a model in memory."""
        self._session, self._info = _Session(model), None
        self._labels, self._numbers = model.labels, {label: number for number, label in enumerate(model.labels)}
        return closing(self)

    def close(self) -> None:
        self._session = self._info = None

    def _opened(self) -> _Session:
        if self._session is None:
            raise ValueError("The tagger is not opened")
        return self._session

    def _number_of(self, label: Any) -> int:
        if isinstance(label, bytes):
            label = label.decode()
        if label not in self._numbers:
            raise RuntimeError(f"Failed to convert into label identifier: {label}")
        return self._numbers[label]

    def labels(self) -> list[Any]:
        return self._opened().model.classes_

    def set(self, xseq: Iterable[Any]) -> None:
        self._opened().set(xseq)

    def tag(self, xseq: Iterable[Any] | None = None) -> list[Any]:
        session = self._opened()
        best, labels = (session.best or []) if xseq is None else session.set(xseq), self._labels
        return [labels[number] for number in best]

    def probability(self, yseq: Sequence[Any]) -> float:
        session, labels = self._opened(), as_list(yseq, 0, "y")
        if len(labels) != len(session.current()):
            raise ValueError(
                f"The numbers of items and labels differ: |x| = {len(session.current())}, |y| = {len(labels)}"
            )
        totals = np.zeros((1, 2))
        session.infer(np.array(list(map(self._number_of, labels)), np.int32), _NO_MARGINALS, totals)
        return math.exp(totals[0, 1])

    def marginal(self, y: Any, pos: int) -> float:
        # Callers ask for every label at every token, so the usual case comes first and alone.
        try:
            if pos >= 0:
                return self._session.marginals[pos * len(self._labels) + self._numbers[y]]
        except (AttributeError, TypeError, LookupError):
            pass
        session = self._opened()
        if not 0 <= pos < len(session.current()):
            raise ValueError(f"The position, {pos}, is out of range of {len(session.current())}")
        return (session.marginals or session.find_marginals())[pos * len(self._labels) + self._number_of(y)]

    def marginal_rows(self) -> list[list[float]]:
        """All marginals of the current sequence: for each position, one per label."""
        return np.reshape(self._opened().find_marginals(), (-1, len(self._labels))).tolist()

    def info(self) -> ParsedDump:
        if self._session is None:
            raise RuntimeError("The tagger is not opened")
        self._info = self._info or ParsedDump.of(self._session.model, to_crfsuite(self._session.model))
        return self._info

    def dump(self, filename: FilePath | None = None) -> None:
        if filename is None:
            sys.stdout.write(self.info().text())
        else:
            write_atomically(filename, self.info().text().encode())
