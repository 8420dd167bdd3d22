"""Turns the lines of a CRFsuite training log into events and numbers."""

import re
from fractions import Fraction
from typing import Any, NamedTuple


class LabelScore(NamedTuple):
    match: int
    model: int
    ref: int
    precision: float | None
    recall: float | None
    f1: float | None


# The key in an iteration's dict, and the type, of each line that is a caption and a number.
FIGURES = {
    "Loss": ("loss", float),
    "Feature norm": ("feature_norm", float),
    "Error norm": ("error_norm", float),
    "Active features": ("active_features", int),
    "Line search trials": ("linesearch_trials", int),
    "Line search step": ("linesearch_step", float),
    "Seconds required for this iteration": ("time", float),
}
_HEADING = re.compile(r"\*+ \w+ #(\d+) \*+\n")
_LABEL_ROW = re.compile(r"    (.*): \((\d+), (\d+), (\d+)\) \((\S+), (\S+), (\S+)\)\n", re.DOTALL)


def _read_figure(line: str, iteration: dict[str, Any]) -> None:
    caption, _, text = line.partition(": ")
    if row := _LABEL_ROW.fullmatch(line):
        ratios = (None if "*" in ratio else float(ratio) for ratio in row.groups()[4:])
        iteration["scores"][row[1]] = LabelScore._make([*map(int, row.groups()[1:4]), *ratios])
    elif caption in FIGURES:
        key, kind = FIGURES[caption]
        iteration[key] = kind(text)
    elif caption.startswith("Macro-average"):
        iteration.update(
            zip(("avg_precision", "avg_recall", "avg_f1"), map(float, text.strip("()\n").split(",")), strict=True)
        )
    elif caption in ("Item accuracy", "Instance accuracy"):
        key, (right, _, total) = caption.lower().replace(" ", "_"), text.split()[:3]
        iteration[key] = Fraction(int(right), int(total))
        iteration[f"{key}_float"] = float(iteration[key])


class TrainLogParser:
    def __init__(self) -> None:
        self.state: str | None = None
        self.log: list[str] = []
        # Each is a name, and the range of `log` that it covers.
        self.events: list[tuple[str, int, int]] = []
        self.iterations: list[dict[str, Any]] = []
        self.last_iteration: Any = None
        self.featgen_percent = -2
        self.featgen_num_features: int | None = None
        self.featgen_seconds: float | None = None
        self.training_seconds: float | None = None
        self.storing_seconds: float | None = None

    @property
    def last_log(self) -> str:
        return "".join(self.log[slice(*self.events[-1][1:])])

    def feed(self, line: str) -> str | None:
        """The event that this line completes, if any."""
        self.log.append(line)
        event = self._interpret(line)
        if len(self.log) == 1:
            event, self.state = "start", self.state or "STARTING"
        if event:
            # These two are noticed only at the first line of what comes next.
            end = len(self.log) - (event in ("prepared", "optimization_end"))
            self.events.append((event, self.events[-1][2] if self.events else 0, end))
        return event

    def _interpret(self, line: str) -> str | None:
        caption, _, text = line.partition(": ")
        event = None
        if line.startswith("Feature generation"):
            self.state = "FEATGEN"
        elif heading := _HEADING.fullmatch(line):
            self.last_iteration = {"num": int(heading[1]), "scores": {}}
            self.iterations.append(self.last_iteration)
            event, self.state = "prepared" if self.state == "AFTER_FEATGEN" else None, "ITERATION"
        elif self.state == "ITERATION":
            _read_figure(line, self.last_iteration)
            if line == "\n":
                event, self.state = "iteration", "AFTER_ITERATION"
        elif self.state == "FEATGEN":
            if line == "." or line.isdecimal():
                event, self.featgen_percent = "featgen_progress", self.featgen_percent + 2
            elif caption == "Number of features":
                self.featgen_num_features = int(text)
            elif caption == "Seconds required":
                event, self.state, self.featgen_seconds = "featgen_end", "AFTER_FEATGEN", float(text)
        elif self.state == "AFTER_FEATGEN" and "terminated with error" in line:
            event, self.state = "prepare_error", "AFTER_ITERATION"
        elif caption == "Total seconds required for training":
            self.training_seconds = float(text)
        elif line.startswith("Storing the model"):
            event, self.state = "optimization_end", "STORING"
        elif self.state == "STORING" and caption == "Seconds required":
            self.storing_seconds = float(text)
        elif self.state == "STORING" and line == "\n":
            event = "end"
        return event
