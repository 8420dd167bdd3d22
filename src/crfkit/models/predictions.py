"""A model's labels for some data, with their probabilities, beside the reference labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crfkit.display.html_tokens import Tag, Token
from crfkit.errors import DataError
from crfkit.features.arrays import is_array
from crfkit.features.dataset import is_partial
from crfkit.features.shard import Chunk
from crfkit.metrics.evaluation import Evaluation, evaluate_ids
from crfkit.models.base import Model, split_pairs
from crfkit.runtime.memory import join_offsets

# Where tokens that are dicts or lists of attributes usually keep their word.
_WORD_KEYS = ("word", "token", "text", "form", "w", "w[0]", "word.lower()", "word.lower", "lower")


class Column(NamedTuple):
    """One label column, with an entry in each array for every token. `names` starts with the model's labels."""

    names: list[str]
    predicted: NDArray[Any]
    reference: NDArray[Any]
    confidence: NDArray[Any]

    def tag(self, token: int) -> Tag:
        found, wanted = self.predicted[token], self.reference[token]
        return Tag(self.names[found], float(self.confidence[token]), None if found == wanted else self.names[wanted])


def _word_among(attributes: Any) -> str | None:
    for key in _WORD_KEYS:
        if isinstance(attributes, Mapping) and isinstance(attributes.get(key), str):
            return attributes[key]
        for attribute in attributes:
            if isinstance(attribute, str) and attribute.startswith((f"{key}=", f"{key}:")):
                return attribute[len(key) + 1 :]
    return None


@dataclass(frozen=True)
class Predictions:
    """Tokens and sequences are numbered through all the chunks."""

    model: Model
    chunks: list[Chunk]
    columns: list[Column]

    @cached_property
    def offsets(self) -> NDArray[Any]:
        return join_offsets([chunk.offsets for chunk in self.chunks])

    @cached_property
    def _sequences(self) -> list[Any]:
        return [sequence for chunk in self.chunks for sequence in chunk.sequences]

    def sequence_of(self, token: int) -> int:
        return int(self.offsets.searchsorted(token, "right")) - 1

    def evaluation(self, column: Column, strict: bool) -> Evaluation:
        """Only the labels that occur decide whether there are spans, as in `evaluate`."""
        used, ids = np.unique(np.concatenate([column.reference, column.predicted]), return_inverse=True)
        reference, predicted = np.split(ids, 2)
        return evaluate_ids([column.names[k] for k in used], reference, predicted, self.offsets, strict)

    def word(self, token: int) -> str | None:
        number = self.sequence_of(token)
        sequence, position = self._sequences[number], token - self.offsets[number]
        is_raw = self.model.encoder.form == "tokens"
        if is_array(sequence):
            return str(sequence.iloc[position, 0]) if is_raw and hasattr(sequence, "iloc") else None
        if not isinstance(given := sequence[position], Mapping | list | tuple | set | frozenset):
            return str(given)
        return str(next(iter(given), "")) if is_raw else _word_among(given)

    def tokens(self, start: int, end: int) -> list[Token]:
        """Within one sequence. A token without a word goes by its position."""
        first, kinds = self.offsets[self.sequence_of(start)], self.model.tag_sets[0].types
        return [
            Token(
                self.word(token) or f"#{token - first}",
                int(kinds[self.columns[0].predicted[token]]),
                [column.tag(token) for column in self.columns],
            )
            for token in range(start, end)
        ]


def _numbered(known: Sequence[Any], given: list[Any], offsets: NDArray[Any]) -> tuple[list[str], NDArray[Any]]:
    """Labels that the model lacks are numbered after its own. A file cannot tell the label 1 from "1"."""
    numbers = {str(label): number for number, label in enumerate(known)}
    by_value = {label: number for number, label in enumerate(known)}
    ids = np.empty(len(given), np.int32)
    for token, label in enumerate(given):
        if is_partial(label) or isinstance(label, list | tuple | dict):
            sequence = offsets.searchsorted(token, "right") - 1
            raise DataError(
                f"sequence {sequence}, position {token - offsets[sequence]}: {label!r:.40} is not one label"
            )
        if label not in by_value:
            by_value[label] = numbers.setdefault(str(label), len(numbers))
        ids[token] = by_value[label]
    return list(numbers), ids


def predictions_of(model: Model, X: Any, y: Any) -> Predictions:
    """Without `y`, the predictions are their own reference."""
    X, y = (X, None) if y is None else split_pairs(X, y)

    def answer(structure: Any, chunk: Chunk) -> list[Any]:
        labels = model.spell(chunk, model.best_states(structure))
        ids = model.ids_of(chunk, labels)
        confidence = model._marginals(structure)[np.arange(len(ids)), ids].clip(0, 1)
        return [(chunk, ids, confidence, labels if y is None else model.read_labels(chunk, y))]

    parts = model._ask(answer, X)
    if not any(len(part[1]) for part in parts):
        raise DataError("there is no data: X has no tokens")
    chunks, ids, confidences, references = zip(*parts, strict=True)
    n, offsets, columns = len(model.label_columns), join_offsets([chunk.offsets for chunk in chunks]), []
    for k, known in enumerate(model.label_columns):
        names, reference = _numbered(known, list(chain(*(row for each in references for row in each[k]))), offsets)
        columns.append(Column(names, np.concatenate(ids)[k::n], reference, np.concatenate(confidences)[k::n]))
    return Predictions(model, list(chunks), columns)
