"""Partial labels in files: ? is unknown, and A|B is one of those."""

import warnings
from collections.abc import Iterable
from typing import Any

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


def look_partial(labels: Iterable[Any], source: str) -> bool:
    """Only among span tags can these marks not be labels themselves."""
    given = {each for label in labels for each in (label if isinstance(label, tuple) else [label])}
    if not (marked := {label for label in given if label != "_" and partial_label(label) != label}):
        return False
    if parse_tags([*given - marked, *(each for label in marked for each in partial_label(label) or ())]):
        return True
    if "?" in marked:
        warnings.warn(
            f"{source}: ? is read as a label; if it means unknown, give --partial, or partial=True", stacklevel=2
        )
    return False
