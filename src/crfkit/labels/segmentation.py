"""Token labels as segments, and back. A token's state is twice its segment's type, plus 1 unless it is the first."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crfkit.errors import DataError, DataTypeError
from crfkit.labels.schemes import role_letters
from crfkit.labels.spans import BEGIN, END, INSIDE, OUTSIDE, SINGLE, TagSet, parse_tags


class Segmentation(NamedTuple):
    """`tags` gives every label a type, O included. In a scheme, spellings[role, type] is a label's number."""

    scheme: str | None
    tags: TagSet
    spellings: NDArray[Any]

    @staticmethod
    def of(labels: Sequence[Any], scheme: str | None) -> "Segmentation":
        """A spelling that is not among the labels is -1."""
        tags = parse_tags(labels) if scheme else None
        if not tags:
            roles = np.array([OUTSIDE if label == "O" else INSIDE for label in labels])
            tags = TagSet(tuple(labels), roles, np.arange(len(labels)), tuple(labels))
        elif "O" in labels:
            tags = tags._replace(types=tags.types % (len(tags.type_names) + 1), type_names=(*tags.type_names, "O"))
        spellings = np.full((5, len(tags.type_names)), -1)
        spellings[tags.roles, tags.types] = np.arange(len(labels))
        return Segmentation(scheme, tags, np.where(spellings[OUTSIDE] >= 0, spellings[OUTSIDE], spellings))

    @property
    def is_outside(self) -> NDArray[Any]:
        return self.spellings[OUTSIDE] >= 0

    @property
    def runs(self) -> NDArray[Any]:
        """The types whose labels do not mark where a segment starts."""
        return self.is_outside | (self.scheme in (None, "IO"))

    def missing_labels(self, max_lengths: NDArray[Any]) -> list[str]:
        """The labels that segments of up to these lengths may need, and that are lacking."""
        marks = {"IOB1": [INSIDE, BEGIN], "IOB2": [BEGIN], "IOBES": [SINGLE]}.get(self.scheme or "", [])
        if_long = {"IOB2": [INSIDE], "IOBES": [BEGIN, INSIDE, END]}.get(self.scheme or "", [])
        letters, missing = role_letters(self.tags.labels) if marks else {}, []
        for kind, known in enumerate(self.spellings.max(axis=0).tolist()):
            roles = marks + if_long * bool(max_lengths[kind] > 1)
            missing += [letters[role] + self.tags.labels[known][1:] for role in roles if self.spellings[role, kind] < 0]
        return missing

    def positions(self, ids: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
        """Each token's place in its segment, from 0."""
        joined, tokens = self.tags.joins(ids, offsets), np.arange(len(ids))
        return tokens - np.maximum.accumulate(np.where(joined[:-1], 0, tokens))

    def states(self, ids: NDArray[Any], offsets: NDArray[Any], max_lengths: NDArray[Any]) -> NDArray[Any]:
        """A segment that is too long is cut into pieces of the greatest length, and a remainder."""
        types = self.tags.types[ids]
        return (2 * types + (self.positions(ids, offsets) % max_lengths[types] > 0)).astype(np.int32)

    def label_ids(self, states: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
        types, is_first = states >> 1, states & 1 == 0
        repeats = is_first & (types == np.roll(types, 1))
        repeats[offsets[offsets < len(states)]] = False
        return self.spell(types, is_first, np.roll(is_first, -1), repeats)

    def spell(self, types: Any, is_first: Any, is_last: Any, repeats: Any) -> NDArray[Any]:
        """`repeats` is for starting right after a segment of the same type."""
        begins = repeats if self.scheme == "IOB1" else is_first & (self.scheme in ("IOB2", "IOBES"))
        ends = is_last & (self.scheme == "IOBES")
        return self.spellings[np.array([INSIDE, BEGIN, END, SINGLE])[begins + 2 * ends], types]

    def state_masks(self) -> NDArray[Any]:
        """For each label, the states that have it. IOB1 and IOBES also depend on the neighbours' states."""
        states = np.arange(2 * len(self.runs))
        labels = self.spell(states >> 1, states & 1 == 0, states < 0, states < 0)
        return np.arange(len(self.tags.labels))[:, None] == labels

    def label_marginals(self, inside: Any, first: Any, last: Any, alone: Any, repeated: Any) -> NDArray[Any]:
        """Each argument is (tokens, types). `repeated` is for starting right after a segment of the same type."""
        by_role = {
            "IOB1": {BEGIN: repeated, INSIDE: inside - repeated},
            "IOB2": {BEGIN: first, INSIDE: inside - first},
            "IOBES": {BEGIN: first - alone, INSIDE: inside - first - last + alone, END: last - alone, SINGLE: alone},
        }.get(self.scheme or "", {INSIDE: inside})
        found = np.zeros((len(inside), len(self.tags.labels) + 1))
        for role, probabilities in by_role.items():
            found[:, self.spellings[role]] += probabilities
        return found[:, :-1].clip(0, 1)


def is_span_list(labels: Any) -> bool:
    return len(labels) > 0 and isinstance(labels[0], tuple | list)


def tags_of_spans(spans: Sequence[Any], length: int, number: int) -> list[str]:
    """IOB2 tags from (start, end, label) in tokens, with `end` exclusive."""
    tags = ["O"] * length
    for index, span in enumerate(spans):
        place = f"sequence {number}, span {index}"
        is_span = (
            isinstance(span, tuple | list) and len(span) >= 3 and isinstance(span[2], str | Integral) and span[2] != ""
        )
        if not (is_span and all(isinstance(end, Integral) for end in span[:2])):
            raise DataTypeError(f"{place}: a span is (start, end, label), not {span!r:.60}")
        start, end, label = span[:3]
        if not 0 <= start < end <= length:
            raise DataError(f"{place}: {start}:{end} is empty, or lies outside the {length} tokens")
        if set(tags[start:end]) != {"O"}:
            raise DataError(f"{place}: {start}:{end} overlaps an earlier span")
        tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    return tags
