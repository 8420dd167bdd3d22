from collections.abc import Iterable
from typing import Any


def flatten(y: Iterable[Iterable[Any]]) -> list[Any]:
    """The labels of all sequences in one list."""
    return [label for labels in y for label in labels]
