"""The mistakes that a model was surest of, and the features that led to them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crfkit.labels.schemes import allowed_links
from crfkit.models import answers
from crfkit.models.explanation import Contribution, contributions_of
from crfkit.models.feature_names import feature_name
from crfkit.models.predictions import Predictions
from crfkit.runtime.memory import offsets_of
from crfkit.structures.protocol import Listing

_LONGEST_RUN = 12
_CANDIDATES_PER_MISTAKE = 50
# Sums of weights that cancel leave about this much.
_ROUNDING = 1e-9


class Mistake(NamedTuple):
    """A run of wrong labels in one column. `confidence` is the highest probability that any of them was given."""

    start: int
    end: int
    column: int
    confidence: float


class Diagnosis(NamedTuple):
    """`causes` has what each feature adds to the lead of the wrong labels over the right, from the largest down.
    If the model cannot score the right labels, `is_contrast` is false, and they are the wrong labels' own scores."""

    causes: list[tuple[str, float]]
    is_contrast: bool
    obstacle: str | None


def _runs(found: Predictions, k: int, most: int) -> Iterator[Mistake]:
    column = found.columns[k]
    is_wrong = column.predicted != column.reference
    goes_on = np.append(is_wrong & np.roll(is_wrong, 1), False)
    goes_on[found.offsets] = False
    starts, ends = np.flatnonzero(is_wrong & ~goes_on[:-1]), np.flatnonzero(is_wrong & ~goes_on[1:]) + 1
    peaks = np.maximum.reduceat(column.confidence * is_wrong, starts)
    for run in np.argsort(-peaks, kind="stable")[:most]:
        start, end = int(starts[run]), int(ends[run])
        peak = start + int(column.confidence[start:end].argmax())
        start = max(start, min(peak - _LONGEST_RUN // 2, end - _LONGEST_RUN))
        yield Mistake(start, min(end, start + _LONGEST_RUN), k, float(peaks[run]))


def most_confident(found: Predictions, most: int) -> list[Mistake]:
    """The same mistake on the same words is listed once."""
    runs = (run for k in range(len(found.columns)) for run in _runs(found, k, most * _CANDIDATES_PER_MISTAKE))
    distinct = dict[object, Mistake]()
    for run in sorted(runs, key=lambda run: -run.confidence):
        if len(distinct) == most:
            break
        column, tokens = found.columns[run.column], range(run.start, run.end)
        key = run.column, *((found.word(t) or t, column.predicted[t], column.reference[t]) for t in tokens)
        distinct.setdefault(key, run)
    return list(distinct.values())


class _ChunkDiagnoser:
    """Encodes one chunk again, for all the mistakes in it."""

    def __init__(self, found: Predictions, number: int, first_token: int) -> None:
        self.found, self.model, self.chunk, self.first = found, found.model, found.chunks[number], first_token
        tokens = slice(first_token, first_token + self.chunk.offsets[-1])
        self.ids = np.column_stack([column.predicted[tokens] for column in found.columns])
        self.structure, self.states = self.model.bind(self.chunk), self._states(self.ids)
        self.listing = Listing.for_any_example(self.structure)

    def _states(self, ids: NDArray[Any]) -> NDArray[Any]:
        """Only segments have states other than their labels, and spelling a long sequence for each mistake is slow."""
        if self.model.kind != "semi-markov":
            return ids.ravel()
        return self.model.states_of(self.chunk, answers.spelt(self.model, self.chunk, ids.ravel()))

    def _is_forbidden(self, mistake: Mistake) -> bool:
        found, labels, scheme = self.found, self.model.label_columns[mistake.column], self.model.span_scheme
        allowed = allowed_links(scheme[mistake.column] if len(found.columns) > 1 else scheme, labels)
        first, last = found.offsets[found.sequence_of(mistake.start) :][:2]
        ids = found.columns[mistake.column].reference[max(first, mistake.start - 1) : min(last, mistake.end + 1)]
        ids = ids.clip(max=len(labels) - 1)
        breaks_start, breaks_end = not allowed[-2, ids[0]], not allowed[-1, ids[-1]]
        at_an_end = (mistake.start == first and breaks_start) or (mistake.end == last and breaks_end)
        return at_an_end or not allowed[ids[:-1], ids[1:]].all()

    def _summed(self, contributions: list[Contribution]) -> list[tuple[str, float]]:
        model, sums = self.model, defaultdict[str, float](float)
        headings = {
            table: [axis.heading for axis in axes]
            for table, axes in zip(model.TABLE_NAMES, model.weight_index[2], strict=True)
        }
        for each in contributions:
            sums[feature_name(model, headings[each.table], each.key) or "(transitions)"] += each.score
        return sorted((cause for cause in sums.items() if abs(cause[1]) > _ROUNDING), key=lambda cause: -cause[1])

    def diagnose(self, mistake: Mistake) -> Diagnosis:
        column, n = self.found.columns[mistake.column], len(self.found.columns)
        start, end = mistake.start - self.first, mistake.end - self.first
        wanted = column.reference[mistake.start : mistake.end]
        example = int(self.structure.example_offsets.searchsorted(start * n, "right")) - 1
        first, last = self.structure.example_offsets[example : example + 2]
        arguments = self.model, self.structure, example, self.states
        if wanted.max() >= len(self.model.label_columns[mistake.column]):
            obstacle = f"The model has no label {column.names[wanted.max()]:.80}."
        else:
            corrected = self.ids.copy()
            corrected[start:end, mistake.column] = wanted
            if (other := self._states(corrected))[first:last].min() >= 0:
                causes = self._summed(contributions_of(*arguments, other, self.listing))
                forbidden = "The reference labels break the model's span scheme."
                return Diagnosis(causes, True, forbidden if self._is_forbidden(mistake) else None)
            obstacle = "With just these labels corrected, the model cannot form the segments."
        variables = range(start * n + mistake.column, end * n, n)
        own = contributions_of(*arguments, np.full_like(self.states, -1), self.listing, variables)
        return Diagnosis(self._summed(own), False, obstacle)


def diagnoses(found: Predictions, mistakes: list[Mistake]) -> list[Diagnosis]:
    starts, results = offsets_of([chunk.offsets[-1] for chunk in found.chunks]), dict[Mistake, Diagnosis]()
    for number, own in groupby(sorted(mistakes), lambda each: int(starts.searchsorted(each.start, "right")) - 1):
        diagnoser = _ChunkDiagnoser(found, number, int(starts[number]))
        results |= {mistake: diagnoser.diagnose(mistake) for mistake in own}
    return [results[mistake] for mistake in mistakes]
