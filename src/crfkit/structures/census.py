"""The weights that some shards call for. Censuses add up, so that no process has to see all the data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.names import Names
from crfkit.structures.support import Support
from crfkit.structures.survey import Survey


class Census(NamedTuple):
    """Shards agree on their labels, so that their layouts differ only in their tables."""

    names: Names
    layout: Any
    surveys: Sequence[Survey]

    @staticmethod
    def merged(parts: Sequence["Census"]) -> "Census":
        vocabulary, layout = Vocabulary(max(part.names.size for part in parts)), parts[0].layout
        places = [layout.rows_of(vocabulary.add(part.names)) for part in parts]
        tables, surveys = [], []
        for k, (n_rows, n_states) in enumerate(layout.shapes(vocabulary.size)):
            rows, own = [each[k] for each in places], [part.layout.tables[k] for part in parts]
            keys = [np.repeat(at * n_states, table.lengths) + table.states for at, table in zip(rows, own, strict=True)]
            tables.append(Support.of_keys(keys, n_rows, n_states))
            surveys.append(Survey.merged([part.surveys[k] for part in parts], rows, n_rows))
        names = vocabulary.names
        return Census(Names(names.text.copy(), names.offsets.copy()), layout.with_tables(tables), surveys)

    def for_training(self, min_count: int) -> "Census":
        """Without rare attributes, and with weights for only the first of any twins."""
        n = self.layout.N_ATTRIBUTE_TABLES
        surveys = [replace(each, wanted=each.wanted & (each.counts >= min_count)) for each in self.surveys[:n]]
        pairs = zip(self.layout.tables, surveys, strict=False)
        tables = [table.keep_pairs(np.repeat(rows.chosen, table.lengths)) for table, rows in pairs]
        return Census(self.names, self.layout.with_tables(tables), [*surveys, *self.surveys[n:]])
