"""Reports a fit in the lines of CRFsuite's log, which `message` hooks and `TrainLogParser` expect."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from crfkit.compat.pycrfsuite.log_parser import FIGURES
from crfkit.features.batch import Batch
from crfkit.metrics.evaluation import count_by_group
from crfkit.models.fitting import Fit
from crfkit.models.queries import best_labels
from crfkit.runtime.jit import Array
from crfkit.structures.design import Design
from crfkit.training.trainer import Record

_RECORD_KEYS = {
    "feature_norm": "weight_norm",
    "error_norm": "gradient_norm",
    "active_features": "active_weights",
    "linesearch_trials": "trials",
    "linesearch_step": "step",
}


class LogWriter:
    def __init__(
        self,
        message: Callable[[str], Any],
        algorithm: str,
        parameters: dict[str, Any],
        labels: list[Any],
        holdout: Batch | None,
    ) -> None:
        self._message, self._algorithm, self._labels, self._holdout = message, algorithm, labels, holdout
        self._settings = [f"{name}: {value}" for name, value in parameters.items()]
        self._clock = time.perf_counter()

    def _write(self, *lines: str) -> None:
        for line in lines:
            self._message(f"{line}\n")

    def _lap(self) -> float:
        before, self._clock = self._clock, time.perf_counter()
        return self._clock - before

    def begin(self, holdout_group: int) -> None:
        if holdout_group >= 0:
            self._write(f"Holdout group: {holdout_group + 1}", "")
        self._write("Feature generation", "type: CRF1d", *self._settings[:3])

    def designed(self, design: Design) -> None:
        self._design = design
        self._chain = self._holdout and design.layout.bind(self._holdout, design.problem.dtype)
        for step in range(51):
            self._message("." if step % 5 else str(step // 5))
        self._write("", f"Number of features: {len(design.sources)}", f"Seconds required: {self._lap():.3f}", "")
        self._write(f"Training by {self._algorithm}", *self._settings[3:], "")

    def iterated(self, record: Record, weights: Callable[[], Array]) -> None:
        figures = {**record, "time": self._lap()}
        if "weight_norm" not in figures:
            figures["weight_norm"] = np.sqrt((weights() ** 2 / self._design.problem.copies).sum())
        self._write(f"***** {'Epoch' if self._algorithm == 'l2sgd' else 'Iteration'} #{record['iteration']} *****")
        for caption, (key, kind) in FIGURES.items():
            if (figure := figures.get(_RECORD_KEYS.get(key, key))) is not None:
                self._write(f"{caption}: {figure:.{0 if kind is int else 6}f}")
        if self._holdout and self._chain:
            self._evaluate(self._holdout, best_labels(self._chain, self._design.padded_model_weights(weights())))
        self._write("")

    def _evaluate(self, holdout: Batch, predicted: Array) -> None:
        assert holdout.labels is not None
        reference, right = holdout.labels[0], holdout.labels[0] == predicted
        self._write("Performance by label (#match, #model, #ref) (precision, recall, F1):")
        rows = count_by_group(reference[right], predicted, reference, len(self._labels))
        for label, row in zip(self._labels, rows, strict=True):
            ratios = f"{row.precision:.4f}, {row.recall:.4f}, {row.f1:.4f}" if row.support else ", ".join(["*" * 6] * 3)
            self._write(f"    {label}: ({row.correct}, {row.predicted}, {row.support}) ({ratios})")
        means = np.mean([(row.precision, row.recall, row.f1) for row in rows], axis=0)
        self._write("Macro-average precision, recall, F1: ({:f}, {:f}, {:f})".format(*means))
        for name, marks in (
            ("Item", right),
            ("Instance", np.logical_and.reduceat(right, holdout.example_offsets[:-1])),
        ):
            self._write(f"{name} accuracy: {marks.sum()} / {len(marks)} ({marks.mean():.4f})")

    def trained(self, fit: Fit) -> None:
        seconds = fit.outcome.history[-1]["seconds"] if fit.outcome.history else 0
        self._write(
            f"Training ended: {fit.outcome.stop_reason}", f"Total seconds required for training: {seconds:.3f}", ""
        )
        self._write(
            "Storing the model", f"Number of active features: {len(fit.model.weights)} ({len(self._design.sources)})"
        )
        self._lap()

    def stored(self) -> None:
        self._write(f"Seconds required: {self._lap():.3f}", "")
