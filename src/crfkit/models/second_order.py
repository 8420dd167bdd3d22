"""A fitted second-order chain."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crfkit.formats.foreign import require
from crfkit.models.base import Model
from crfkit.models.chain import chain_axes, checked_links
from crfkit.models.sequential import SequentialModel
from crfkit.models.weights import Axis, label_axes
from crfkit.structures.second_order import SecondOrderLayout
from crfkit.structures.support import NO_WEIGHTS


@dataclass(frozen=True, eq=False, repr=False)
class SecondOrderModel(SequentialModel):
    TABLE_NAMES: ClassVar[tuple[str, ...]] = (*Model.TABLE_NAMES, "triples")

    @property
    def kind(self) -> str:
        return "second-order"

    def axes(self, table: int) -> list[Axis]:
        if self.TABLE_NAMES[table] != "triples":
            return chain_axes(self, self.layout.TABLES[table], self.labels)
        last, before = np.divmod(self.layout.pairs[self.layout.triples.attributes], len(self.labels))
        return [Axis("before", self.labels, before), *label_axes(self.labels, last, self.layout.triples.states)]

    def settings(self) -> dict[str, Any]:
        return {"pairs": self.layout.pairs.tolist()}

    @classmethod
    def restored(cls, kind: str, labels: Any, scheme: Any, settings: dict[str, Any], function: Any) -> dict[str, Any]:
        allowed, n, pairs = checked_links(labels, scheme), len(labels), np.array(settings["pairs"], np.int64)
        require(
            pairs.ndim == 1 and (np.diff(pairs, prepend=-1, append=n * n) > 0).all(), "its label pairs are malformed"
        )
        return {"layout": SecondOrderLayout(n, NO_WEIGHTS, NO_WEIGHTS, NO_WEIGHTS, allowed, pairs, NO_WEIGHTS)}
