"""The training curve, as a model's `info` and so its file hold it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

_MOST_POINTS = 500
# Not the seconds, which would make the files of equal runs differ.
_KEPT = ("iteration", "loss", "dev_score")


def with_history(model: Any, records: Sequence[Mapping[str, float]]) -> Any:
    """A long run is thinned evenly, and keeps its first and last iterations."""
    if not (records := [record for record in records if math.isfinite(record["loss"])]):
        return model
    kept = np.linspace(0, len(records) - 1, min(len(records), _MOST_POINTS)).round().astype(int)
    keys = [key for key in _KEPT if all(key in record for record in records)]
    history = {key: np.array([records[k][key] for k in kept]).tolist() for key in keys}
    return replace(model, info=model.info | {"history": history})


def history_of(model: Any) -> dict[str, list[float]] | None:
    """None if the model has none that can be drawn. A file's `info` is not checked when it is loaded."""
    try:
        history = model.info["history"]
        keys = _KEPT if "dev_score" in history else _KEPT[:2]
        table = np.array([history[key] for key in keys], float)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    is_sound = table.ndim == 2 and table.size and np.isfinite(table).all()
    return dict(zip(keys, table.tolist(), strict=True)) if is_sound else None
