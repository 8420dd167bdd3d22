"""A sequence of items, checked and copied."""

from collections.abc import Iterable, Iterator
from typing import Any

from crfkit.features.chunks import as_list
from crfkit.features.items import named_values


class ItemSequence:
    def __init__(self, pyseq: Iterable[Any]) -> None:
        self._items = [
            named_values(item, f"position {position}") for position, item in enumerate(as_list(pyseq, 0, "X"))
        ]

    def items(self) -> list[dict[str, float]]:
        """Each item as {attribute: value}. The values of a repeated attribute add up."""
        return [dict(item) for item in self._items]

    def __iter__(self) -> Iterator[dict[str, float]]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"
