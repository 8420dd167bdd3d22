"""A fitted semi-Markov CRF."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from crfkit.features.chunks import as_list, length_of
from crfkit.features.dataset import labels_for
from crfkit.features.segments import SegmentFeatures
from crfkit.features.shard import Chunk
from crfkit.formats.foreign import require
from crfkit.inference.lattice import LOCAL
from crfkit.inference.segments import boundary_marginals
from crfkit.labels.segmentation import Segmentation, is_span_list, tags_of_spans
from crfkit.models.chain import chain_axes, checked_links
from crfkit.models.core import Columns
from crfkit.models.sequential import SequentialModel
from crfkit.models.spans import Span, grouped_spans
from crfkit.models.weights import Axis
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import require_memory
from crfkit.structures.chain import extent
from crfkit.structures.protocol import infer, load_weights, score
from crfkit.structures.semi_markov import SemiMarkov, SemiMarkovWork
from crfkit.structures.semi_markov_design import MAX_LENGTH, SemiMarkovLayout
from crfkit.structures.support import NO_WEIGHTS
from crfkit.structures.unrolling import Unrolled, unroll_segments

SPAN_FORMS: dict[str | None, Callable[[Any], Any]] = {None: lambda label: label, "str": str, "int": int}


@kernel
def _infer_segments(
    model: SemiMarkov, work: SemiMarkovWork, weights: Array, repeats: bool, roles: Array, segments: Array
) -> None:
    """Fill the arguments of `Segmentation.label_marginals`, or else segments[last token, length - 1, type]."""
    load_weights(model, work, weights, True)
    lattice, stride = work.lattice, work.lattice.chain.stride
    for example in range(len(model.example_offsets) - 1):
        score(model, work, weights, example)
        infer(model, work, weights, example)
        first, length = extent(model, example)
        for t in range(length):
            if repeats and t:
                boundary_marginals(lattice, model.chain.edges, weights, first, t)
            for kind in range(model.chain.n_labels):
                at, last = t * lattice.max_length * stride + kind, 0.0
                for d in range(lattice.max_length):
                    last += lattice.opens[at + d * stride]
                    if len(segments):
                        segments[first + t, d, kind] = lattice.opens[at + d * stride] if d <= t else 0.0
                row = roles[first + t, kind]
                row[0], row[1] = lattice.chain.marginals[t * stride + kind], lattice.first_marginals[t * stride + kind]
                row[2], row[3] = last, lattice.opens[at]
                row[4] = lattice.chain.matrices[(LOCAL * stride + kind) * stride + kind] if repeats and t else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class SemiMarkovModel(SequentialModel):
    """Trained on lists of spans, it works on their IOB2 tags, and `span_form` names the type of their labels."""

    TABLE_NAMES: ClassVar[tuple[str, ...]] = (
        "state_features",
        "edge_features",
        "segment_features",
        "transitions",
        "lengths",
    )

    segment_features: SegmentFeatures = field(kw_only=True)
    span_form: str | None = field(kw_only=True)

    @property
    def kind(self) -> str:
        return "semi-markov"

    @property
    def function(self) -> Any:
        return self.segment_features.function

    @cached_property
    def segmentation(self) -> Segmentation:
        return Segmentation.of(self.labels, self.span_scheme)

    @cached_property
    def _type_names(self) -> list[Any]:
        pairs = zip(self.segmentation.tags.type_names, self.segmentation.is_outside, strict=True)
        return [name if is_outside else SPAN_FORMS[self.span_form](name) for name, is_outside in pairs]

    @property
    def max_lengths_(self) -> dict[Any, int]:
        return dict(zip(self._type_names, self.layout.max_lengths.tolist(), strict=True))

    @property
    def span_types(self) -> Sequence[Any]:
        return list(map(SPAN_FORMS[self.span_form], self.tag_sets[0].type_names))

    def unroll(self, weights: Array) -> Unrolled:
        return unroll_segments(self.layout, weights, self.segmentation)

    def bind(self, chunk: Chunk, dtype: Any = np.float64) -> Any:
        batch = self.batch_of(self.encoder.encode(chunk))
        segments = self.segment_features.encode(chunk, self.layout.max_length, self.number_names)
        return self.layout.bind_segments(batch, segments, dtype)

    def axes(self, table: int) -> list[Axis]:
        name, support, types = self.layout.TABLES[table], self.layout.tables[table], self._type_names
        if name == "lengths":
            return [
                Axis("length", range(1, self.layout.max_length + 1), support.attributes),
                Axis("label", types, support.states),
            ]
        first, *rest = chain_axes(self, name, types)
        return [
            first,
            *[Axis("token", ("any", "first", "last"), support.states // len(types))] * (name == "nodes"),
            *rest,
        ]

    def settings(self) -> dict[str, Any]:
        features = self.segment_features
        lengths = self.layout.max_lengths.tolist()
        return {
            "max_lengths": lengths,
            "span_form": self.span_form,
            "word_key": features.word_key,
            "phrases": features.phrases,
        }

    @classmethod
    def restored(cls, kind: str, labels: Any, scheme: Any, settings: dict[str, Any], function: Any) -> dict[str, Any]:
        checked_links(labels, scheme)
        segmentation, lengths = Segmentation.of(labels, scheme), np.array(settings["max_lengths"], np.int64)
        n, form = len(segmentation.runs), settings["span_form"]
        is_sound = lengths.shape == (n,) and 0 < lengths.min() <= lengths.max() <= MAX_LENGTH and form in SPAN_FORMS
        require(is_sound and not segmentation.missing_labels(lengths), "its segments are malformed")
        phrases = {str(text): list(map(str, names)) for text, names in settings["phrases"].items()}
        tables = NO_WEIGHTS, NO_WEIGHTS, NO_WEIGHTS, np.ones((n + 2, n), bool), NO_WEIGHTS, NO_WEIGHTS
        return {
            "layout": SemiMarkovLayout(n, *tables, lengths, segmentation.runs),
            "segment_features": SegmentFeatures(str(settings["word_key"]), phrases, function),
            "span_form": form,
        }

    def predict_segments(self, X: Any, min_probability: float = 0.01) -> list[list[Span]]:
        """Every segment with at least this probability, by where it ends. They may overlap."""

        def answer(structure: SemiMarkov, chunk: Chunk) -> list[list[Span]]:
            segments = self._infer(structure, True)[1]
            lasts, depths, types = np.nonzero(segments >= max(min_probability, 1e-100))
            return self._listed(lasts - depths, lasts, types, segments[lasts, depths, types], chunk)

        return self._ask(answer, X)

    def _infer(self, structure: SemiMarkov, with_segments: bool) -> tuple[Array, Array]:
        n_tokens, n = int(structure.example_offsets[-1]), self.layout.n_labels
        shape = n_tokens * with_segments, self.layout.max_length, n
        require_memory(8.0 * np.prod(shape), "the probabilities of all segments")
        roles, segments, work = (
            np.empty((n_tokens, n, 5)),
            np.empty(shape),
            structure.workspace(0, len(structure.example_offsets)),
        )
        _infer_segments(structure, work, self.padded_weights, self.span_scheme in (None, "IO", "IOB1"), roles, segments)
        return roles, segments

    def _listed(
        self, starts: Array, lasts: Array, types: Array, probabilities: Array, chunk: Chunk
    ) -> list[list[Span]]:
        starts, lasts, types, probabilities = (
            part[~self.segmentation.is_outside[types]] for part in (starts, lasts, types, probabilities)
        )
        return grouped_spans(starts, lasts + 1, types, probabilities.clip(0, 1), self._type_names, chunk.offsets)

    def _spans(self, structure: Any, chunk: Chunk, states: Array) -> list[list[list[Span]]]:
        """A run of a plain label may be several segments. Its probability is the last one's, less the chance that
        the run goes on, times the chance that each was entered as it is here: afresh, or as a repeat."""
        starts, lasts = (np.flatnonzero(np.roll(states & 1 == 0, shift)) for shift in (0, -1))
        if not len(starts):
            return [[[] for _ in chunk.sequences]]
        types, (roles, segments) = states[starts] >> 1, self._infer(structure, True)
        runs, repeats = self.segmentation.runs[types], np.pad(roles[:, :, 4], ((0, 1), (0, 0)))
        goes_on = runs & (types == np.roll(types, 1)) & ~np.isin(starts, chunk.offsets)
        as_repeat = runs * repeats[starts, types] / roles[starts, types, 1].clip(1e-300)
        may_go_on = runs & (lasts - starts + 1 == self.layout.max_lengths[types])
        closing = segments[lasts, lasts - starts, types] - may_go_on * repeats[lasts + 1, types]
        opens, closes = np.flatnonzero(~goes_on), np.flatnonzero(np.roll(~goes_on, -1))
        probabilities = np.multiply.reduceat(np.where(goes_on, as_repeat, 1 - as_repeat), opens) * closing[closes]
        return [self._listed(starts[opens], lasts[closes], types[opens], probabilities, chunk)]

    def _marginals(self, structure: Any) -> Array:
        found = self.segmentation.label_marginals(*self._infer(structure, False)[0].transpose(2, 0, 1))
        return np.where(found > 1e-100, found, 0)

    def read_labels(self, chunk: Chunk, y: Any) -> Columns:
        if not self.span_form:
            return super().read_labels(chunk, y)
        rows = []
        for tokens, number in zip(chunk.sequences, chunk.numbers, strict=True):
            given = as_list(y[number], number, "y")
            are_tags = given and not is_span_list(given)
            rows.append(
                labels_for(tokens, given, number) if are_tags else tags_of_spans(given, length_of(tokens), number)
            )
        return [rows]

    def spell(self, chunk: Chunk, states: Array) -> Columns:
        return super().spell(chunk, self.segmentation.label_ids(states, chunk.offsets))

    def states_of(self, chunk: Chunk, columns: Columns) -> Array:
        ids = self.ids_of(chunk, columns)
        states = self.segmentation.states(ids.clip(0), chunk.offsets, self.layout.max_lengths)
        return np.where(self.segmentation.label_ids(states, chunk.offsets) == ids, states, -1).astype(np.int32)

    def present_labels(self, chunk: Chunk, columns: Columns) -> list[Any]:
        if not self.span_form:
            return columns[0]
        ids = self.ids_of(chunk, columns)
        starts, ends, types = self.segmentation.tags.spans(ids, chunk.offsets)
        found = grouped_spans(starts, ends, types, np.zeros(len(types)), self._type_names, chunk.offsets)
        return [[span[:3] for span in spans] for spans in found]
