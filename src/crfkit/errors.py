"""The errors that bad input raises. Each message says where the fault is."""

import re
from collections.abc import Callable


class DataError(ValueError):
    """Sequences, labels, a corpus file or a template that cannot be used."""


class DataTypeError(DataError, TypeError):
    """A value of the wrong type in the data."""


class NoData(DataError):
    def __init__(self, message: str = "there is no data: no sequence has any tokens (and a weight above 0)") -> None:
        super().__init__(message)


class ModelFileError(ValueError):
    """A model file that is damaged, foreign, or from a later release."""


def renumbered(message: str, place: Callable[[str, int], str]) -> str:
    """A message about some examples that were numbered from 0, with `place(unit, number)` to name the one at fault."""
    return re.sub(r"\b(sequence|example|document) (\d+)", lambda at: place(at[1], int(at[2])), message, count=1)
