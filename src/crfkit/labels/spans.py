"""Reading typed spans out of tags such as B-PER, the way conlleval does."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OUTSIDE, BEGIN, INSIDE, END, SINGLE = range(5)
ROLES = {"O": OUTSIDE, "B": BEGIN, "I": INSIDE, "M": INSIDE, "E": END, "L": END, "S": SINGLE, "U": SINGLE}

_TAG = re.compile(r"O|[BIMELSU](?:[-_].+)?", re.DOTALL)

# Bare letters are as often plain classes, such as B and M for benign and malignant.
_BARE_TAG_SETS = [set(letters) for letters in ("BI", "BIE", "BIES", "BMES", "BES", "BIL", "BILU")]


class Spans(NamedTuple):
    """Span k covers the tokens starts[k]:ends[k] of the whole corpus."""

    starts: NDArray[Any]
    ends: NDArray[Any]
    types: NDArray[Any]


class TagSet(NamedTuple):
    """For each label, its role in a span and the number of its type."""

    labels: tuple[str, ...]
    roles: NDArray[Any]
    types: NDArray[Any]
    type_names: tuple[str, ...]

    def continues(self, previous: NDArray[Any], current: NDArray[Any]) -> NDArray[Any]:
        """Whether a span runs on from one label into the next."""
        is_open = (self.roles == BEGIN) | (self.roles == INSIDE)
        joins = (self.roles == INSIDE) | (self.roles == END)
        return is_open[previous] & joins[current] & (self.types[previous] == self.types[current])

    def joins(self, ids: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
        """Before each token, and after the last: whether a span runs on there."""
        joined = np.zeros(len(ids) + 1, bool)
        joined[1:-1] = self.continues(ids[:-1], ids[1:])
        joined[offsets] = False
        return joined

    def spans(self, ids: NDArray[Any], offsets: NDArray[Any]) -> Spans:
        """For label ids laid end to end, with sequence k at offsets[k]:offsets[k + 1]."""
        joined, inside = self.joins(ids, offsets), self.roles[ids] != OUTSIDE
        starts = np.flatnonzero(inside & ~joined[:-1])
        return Spans(starts, np.flatnonzero(inside & ~joined[1:]) + 1, self.types[ids[starts]])


def parse_tags(labels: Sequence[Any]) -> TagSet | None:
    """None unless every label is a span tag."""
    if not all(isinstance(label, str) and _TAG.fullmatch(label) for label in labels):
        return None
    if all(len(label) == 1 for label in labels) and set(labels) - {"O"} not in _BARE_TAG_SETS:
        return None
    names = sorted({label[2:] for label in labels if label != "O"})
    numbers = {name: number for number, name in enumerate(names)}
    roles = np.array([ROLES[label[0]] for label in labels])
    types = np.array([-1 if label == "O" else numbers[label[2:]] for label in labels])
    return TagSet(tuple(labels), roles, types, tuple(names))


def span_reading(labels: Sequence[Any]) -> TagSet:
    """Labels that are not span tags are read as segments: each run of one label, other than O, is a span."""
    outside = np.array([label == "O" for label in labels])
    roles, types = np.where(outside, OUTSIDE, INSIDE), np.where(outside, -1, np.arange(len(labels)))
    return parse_tags(labels) or TagSet(tuple(labels), roles, types, tuple(labels))
