"""The log of a verbose `CRF`."""

from typing import Any

from crfkit.compat.pycrfsuite import Trainer

_COLUMNS = {
    "num": "Iter {:<3}",
    "time": "time={:<5.2f}",
    "loss": "loss={:<8.2f}",
    "active_features": "active={:<5}",
    "avg_precision": "precision={:.3f} ",
    "avg_recall": "recall={:.3f} ",
    "avg_f1": "F1={:.3f} ",
    "item_accuracy_float": "Acc(item/seq)={:.3f}",
    "instance_accuracy_float": "{:.3f} ",
    "feature_norm": "feature_norm={:.2f}",
}


class LinePerIterationTrainer(Trainer):
    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        print(*(pattern.format(info[key]) for key, pattern in _COLUMNS.items() if key in info))

    def on_optimization_end(self, log: str) -> None:
        if scores := (self.logparser.last_iteration or {}).get("scores"):
            from crfkit.display.terminal import console, table

            rows = [
                (label, *(f"{ratio or 0:.3f}" for ratio in row[3:]), row.ref) for label, row in sorted(scores.items())
            ]
            console().print(table(("Label", "Precision", "Recall", "F1", "Support"), rows))
        super().on_optimization_end(log)
