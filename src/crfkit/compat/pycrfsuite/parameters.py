"""CRFsuite's algorithms and parameters, and the crfkit trainers that they stand for."""

import math
from typing import Any, NamedTuple

from crfkit.structures.design import WeightOptions
from crfkit.training import AROW, LBFGS, SGD, PassiveAggressive, Perceptron
from crfkit.training.trainer import Settings, Trainer


class Parameter(NamedTuple):
    """Its type is that of its default."""

    default: Any
    help: str


_FEATURES = {
    "feature.minfreq": Parameter(0.0, "Features that occur fewer times than this are dropped."),
    "feature.possible_states": Parameter(False, "Give weights to attribute-label pairs that never occur."),
    "feature.possible_transitions": Parameter(False, "Give weights to transitions that never occur."),
}
_C2 = Parameter(1.0, "The coefficient of the L2 penalty.")
_PERIOD = Parameter(10, "The number of iterations over which delta is tested.")
_DELTA = "Stop when the loss has fallen by less than this fraction in a period."
_PASSES = {
    "max_iterations": Parameter(100, "The most passes over the data."),
    "epsilon": Parameter(0.0, "Stop when the mean loss of a pass is this small."),
}
_LINE_SEARCHES = ("MoreThuente", "Backtracking", "StrongBacktracking")

ALIASES = {"ap": "averaged-perceptron", "pa": "passive-aggressive"}
PARAMETERS = {
    "lbfgs": _FEATURES | {
        "c1": Parameter(0.0, "The coefficient of the L1 penalty."),
        "c2": _C2,
        "max_iterations": Parameter(2**31 - 1, "The most iterations."),
        "num_memories": Parameter(6, "The curvature pairs to keep. Left unset, the fastest number is used."),
        "epsilon": Parameter(1e-5, "Stop when the gradient's norm is this small beside that of the weights."),
        "period": _PERIOD,
        "delta": Parameter(1e-5, _DELTA),
        "linesearch": Parameter("MoreThuente", f"One of {', '.join(_LINE_SEARCHES)}. All give the same search."),
        "max_linesearch": Parameter(20, "The most trials in one line search."),
    },
    "l2sgd": _FEATURES | {
        "c2": _C2,
        "max_iterations": Parameter(1000, "The most passes over the data."),
        "period": _PERIOD,
        "delta": Parameter(1e-6, _DELTA),
        "calibration.eta": Parameter(0.1, "The first learning rate to try."),
        "calibration.rate": Parameter(2.0, "The factor between the learning rates tried."),
        "calibration.samples": Parameter(1000.0, "The number of sequences on which rates are tried."),
        "calibration.candidates": Parameter(10, "The most useful rates to try in each direction."),
        "calibration.max_trials": Parameter(20, "The most rates to try."),
    },
    "averaged-perceptron": _FEATURES | _PASSES,
    "passive-aggressive": _FEATURES | {
        "type": Parameter(1, "0 has no slack, 1 caps each step at c, and 2 softens it by 1 / 2c."),
        "c": Parameter(1.0, "How aggressive the steps of types 1 and 2 are."),
        "error_sensitive": Parameter(True, "Ask for a margin that grows with the number of wrong labels."),
        "averaging": Parameter(True, "Return the mean of the weights over all updates."),
    } | _PASSES,
    "arow": _FEATURES | {
        "variance": Parameter(1.0, "The variance of each weight at the start."),
        "gamma": Parameter(1.0, "How much a change of the weights costs beside the loss."),
    } | _PASSES,
}  # fmt: skip


def parse_value(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, str):
        if value not in _LINE_SEARCHES:
            raise ValueError(f"{name} must be one of {', '.join(_LINE_SEARCHES)}, not {value!r}")
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return type(default)(number)


def _trainer(algorithm: str, value: dict[str, Any], given: dict[str, Any]) -> Trainer:
    if algorithm == "lbfgs":
        sets_stop = any(value[name] != PARAMETERS[algorithm][name].default for name in ("epsilon", "period", "delta"))
        stops = {name: value[name] for name in ("epsilon", "period", "delta") if sets_stop}
        return LBFGS(memory=given.get("num_memories"), max_trials=value["max_linesearch"], **stops)
    if algorithm == "l2sgd":
        calibration = {name.replace(".", "_"): value[name] for name in value if name.startswith("calibration.")}
        return SGD(value["period"], **calibration | {"calibration_samples": int(value["calibration.samples"])})
    if algorithm == "passive-aggressive":
        return PassiveAggressive(value["type"], value["c"], value["error_sensitive"], value["averaging"])
    return (
        AROW(value["variance"], value["gamma"], averaging=False, margin=False, by_precision=True)
        if algorithm == "arow"
        else Perceptron()
    )


def translate(algorithm: str, given: dict[str, Any]) -> tuple[WeightOptions, Trainer, Settings]:
    value = {name: parameter.default for name, parameter in PARAMETERS[algorithm].items()} | given
    trainer, cut_off = _trainer(algorithm, value, given), value["feature.minfreq"]
    options = WeightOptions(
        min_pair_freq=cut_off,
        # A pair that never occurs has the frequency 0, so any cut-off removes it again.
        all_possible_states=value["feature.possible_states"] and cut_off <= 0,
        all_possible_transitions=value["feature.possible_transitions"] and cut_off <= 0,
        boundary_weights=False,
        span_constraints=False,
        sort_labels=False,
    )
    if isinstance(trainer, LBFGS):
        # A tolerance this small also brings double precision, which a strict delta needs.
        tol = None if trainer.period is None else trainer.delta / 10
    else:
        tol = value["delta" if algorithm == "l2sgd" else "epsilon"]
    max_iter = value["max_iterations"] or 2**31 - 1
    return options, trainer, Settings(value.get("c1", 0.0), value.get("c2", 0.0), max_iter, tol)
