"""The words of a sequence, for the features and edges that compare text."""

from collections.abc import Mapping
from typing import Any


def words_of(sequence: Any, key: str) -> list[str] | None:
    """Raw tokens' first column, or what dicts hold under `key`. None if the tokens have no words."""
    if type(sequence) is not list:
        if not (hasattr(sequence, "columns") and len(sequence)):
            return None
        if isinstance(sequence, list):  # a series from a file
            return words_of([row[0] for row in sequence], key)
        return sequence.iloc[:, 0].tolist() if isinstance(sequence.iloc[0, 0], str) else None
    if not sequence or isinstance(sequence[0], str):
        words = sequence
    elif isinstance(sequence[0], Mapping):
        words = [token.get(key, "") if isinstance(token, Mapping) else None for token in sequence]
    else:
        words = [token[0] if isinstance(token, tuple | list) and token else None for token in sequence]
    return words if set(map(type, words)) <= {str} and (any(words) or not words) else None
