"""Some attributes by name, which derived features read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.shard import Shard
from crfkit.features.vocabulary import Vocabulary
from crfkit.formats.foreign import require
from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names


@dataclass(frozen=True, eq=False)
class Inputs:
    names: Names

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.names)

    def of(self, shard: Shard) -> Batch:
        """The shard's entries for these attributes, which are numbered as here."""
        batch = shard.batch.renumbered(self._vocabulary.find(shard.names))
        return batch.keep_entries(batch.attributes >= 0)

    def arrays(self) -> dict[str, Array]:
        return {"input_text": self.names.text[: self.names.offsets[-1]], "input_offsets": self.names.offsets}

    @staticmethod
    def restored(arrays: dict[str, Array]) -> "Inputs":
        text, offsets = arrays["input_text"], arrays["input_offsets"].astype(np.int64)
        is_sound = text.dtype == np.uint8 and text.ndim == offsets.ndim == 1 and offsets[0] == 0
        require(is_sound and offsets[-1] == len(text) and (np.diff(offsets) >= 0).all(), "its inputs are malformed")
        return Inputs(Names.of_bytes(text.tobytes(), offsets))
