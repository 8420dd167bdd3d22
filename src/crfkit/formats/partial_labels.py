"""Partial labels in files: ? is unknown, and A|B is one of those."""

import warnings
from collections.abc import Iterable
from typing import Any

from crfkit.errors import DataError
from crfkit.labels.spans import parse_tags

_UNKNOWN = ("?", "_", "")


def partial_label(label: Any) -> Any:
    if isinstance(label, tuple):
        return tuple(map(partial_label, label))
    if not isinstance(label, str):
        return label
    return (
        None if label in _UNKNOWN else frozenset(filter(None, label.split("|"))) if "|" in label.strip("|") else label
    )


class PartialMarks:
    """Whether one file has partial labels. Only among span tags can these marks not be labels themselves."""

    def __init__(self, source: str) -> None:
        self._source, self._given = source, set[Any]()
        self._verdict: bool | None = None

    def are_partial(self, labels: Iterable[Any]) -> bool:
        """For each part of the file in turn. It raises if a part shows that those before were misread."""
        self._given |= {each for label in set(labels) for each in (label if isinstance(label, tuple) else [label])}
        if not (marked := {label for label in self._given if label != "_" and partial_label(label) != label}):
            return False
        members = (each for label in marked for each in partial_label(label) or ())
        verdict = parse_tags([*self._given - marked, *members]) is not None
        advice = "give --partial, or partial=True"
        if self._verdict not in (None, verdict):
            raise DataError(f"{self._source}: if ? and A|B are partial labels, {advice}; if not, --no-partial")
        if self._verdict is None and not verdict and "?" in marked:
            warnings.warn(f"{self._source}: ? is read as a label; if it means unknown, {advice}", stacklevel=2)
        self._verdict = verdict
        return verdict
