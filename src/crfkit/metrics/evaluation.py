"""Token accuracy, and precision, recall and F1 for each span type or each label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crfkit.errors import DataError
from crfkit.labels.schemes import count_strays, detect_scheme, strays
from crfkit.labels.spans import Spans, TagSet, parse_tags


class Counts(NamedTuple):
    correct: int
    predicted: int
    support: int

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.correct / max(self.support, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct / max(self.predicted + self.support, 1)

    def to_dict(self) -> dict[str, Any]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, "support": self.support}


@dataclass(frozen=True)
class Evaluation:
    """`rows` has the counts of each span type, or of each label when the labels are not span tags."""

    n_tokens: int
    accuracy: float
    has_spans: bool
    rows: dict[Any, Counts]

    @property
    def total(self) -> Counts:
        return Counts(*(sum(row[k] for row in self.rows.values()) for k in range(3)))

    @property
    def headline(self) -> float:
        """Span F1, or accuracy when there are no spans."""
        return self.total.f1 if self.has_spans and self.total.support else self.accuracy

    def to_dict(self) -> dict[str, Any]:
        result = {
            "tokens": self.n_tokens,
            "accuracy": self.accuracy,
            **(self.total.to_dict() if self.has_spans else {}),
        }
        return result | {
            "types" if self.has_spans else "labels": {key: row.to_dict() for key, row in self.rows.items()}
        }


def evaluate(y_true: Iterable[Sequence[Any]], y_pred: Iterable[Sequence[Any]], *, strict: bool = False) -> Evaluation:
    """Spans are read as conlleval reads them. With `strict`, those that break the reference's scheme do not count."""
    reference, predicted = list(y_true), list(y_pred)
    if len(reference) != len(predicted):
        raise DataError(f"there are {len(reference)} reference sequences but {len(predicted)} predicted")
    for number, pair in enumerate(zip(reference, predicted, strict=True)):
        if any(isinstance(labels, str) or not hasattr(labels, "__len__") for labels in pair):
            raise DataError(f"sequence {number} is not a list of labels; a level of nesting may be missing")
        if any(isinstance(next(iter(labels), None), list | tuple) for labels in pair):
            raise DataError(
                f"sequence {number} does not have one label for each token. For spans, documents or several "
                "label columns, use the model's own evaluate(X, y)"
            )
        if len(pair[0]) != len(pair[1]):
            raise DataError(f"sequence {number} has {len(pair[0])} reference labels but {len(pair[1])} predicted")
    numbers: dict[Any, int] = {}
    true_ids, ids = (
        np.array([numbers.setdefault(label, len(numbers)) for labels in side for label in labels], np.int64)
        for side in (reference, predicted)
    )
    if not numbers:
        raise DataError("there is no data to evaluate")
    return evaluate_ids(list(numbers), true_ids, ids, np.cumsum([0, *map(len, reference)]), strict)


def evaluate_ids(
    labels: Sequence[Any], reference: NDArray[Any], predicted: NDArray[Any], offsets: NDArray[Any], strict: bool = False
) -> Evaluation:
    agree, tags = reference == predicted, parse_tags(labels)
    if tags:
        scheme = detect_scheme(tags, count_strays(tags, reference, offsets)) if strict else None
        wanted, found = (_spans(tags, ids, offsets, scheme) for ids in (reference, predicted))
        _, i, j = np.intersect1d(wanted.starts, found.starts, assume_unique=True, return_indices=True)
        same = (wanted.ends[i] == found.ends[j]) & (wanted.types[i] == found.types[j])
        names, groups = ([name or "_" for name in tags.type_names], (wanted.types[i][same], found.types, wanted.types))
    else:
        names, groups = list(labels), (reference[agree], predicted, reference)
    rows = sorted(
        zip(names, count_by_group(*groups, len(names)), strict=True), key=lambda row: (isinstance(row[0], str), row[0])
    )
    return Evaluation(len(agree), float(agree.mean()), tags is not None, {name: row for name, row in rows if any(row)})


def count_by_group(
    correct: NDArray[Any], predicted: NDArray[Any], reference: NDArray[Any], n_groups: int
) -> list[Counts]:
    """Each argument has the group of every thing of its kind."""
    return list(
        map(Counts, *(np.bincount(groups, minlength=n_groups).tolist() for groups in (correct, predicted, reference)))
    )


def _spans(tags: TagSet, ids: NDArray[Any], offsets: NDArray[Any], scheme: str | None) -> Spans:
    spans = tags.spans(ids, offsets)
    if scheme is None:
        return spans
    valid = ~strays(scheme, tags, ids, offsets)
    return Spans(*(part[valid] for part in spans))
