"""The labels of training data: their span scheme, their order, and what is known where they are partial."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.features.batch import Batch
from crfkit.features.dataset import Label, LabelNumbering, is_partial
from crfkit.labels.schemes import allowed_links, count_strays, detect_scheme, fitting_schemes, mend, strays
from crfkit.labels.spans import BEGIN, TagSet, parse_tags
from crfkit.models.queries import best_labels
from crfkit.runtime.agreement import agreed, summed, union
from crfkit.runtime.jit import Array
from crfkit.structures.chain_design import preceding
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.design import WeightOptions
from crfkit.structures.layout import MAX_LABELS
from crfkit.structures.problem import state_sets
from crfkit.structures.protocol import Changes
from crfkit.structures.support import NO_WEIGHTS


class Known(NamedTuple):
    """What a model that is being trained further has."""

    labels: Sequence[Any] = ()
    scheme: str | None = None


class LabelColumn(NamedTuple):
    """Where labels are partial, token t may have those in sets[rows[t]], and `ids` is one labelling that does."""

    labels: tuple[Label, ...]
    ids: Array
    scheme: str | None
    n_stray_spans: int
    sets: Array | None = None
    rows: Array | None = None

    def masks(self) -> tuple[Array, Array]:
        return (
            (np.eye(len(self.labels), dtype=bool), self.ids)
            if self.sets is None or self.rows is None
            else (self.sets, self.rows)
        )


def numbered_labels(rows: Iterable[tuple[int, list[Any]]]) -> tuple[list[Any], Array]:
    """From each sequence's number and labels, which may be partial: the distinct ones, and each token's."""
    numbering, ids = LabelNumbering(takes_partial=True), list[int]()
    for number, labels in rows:
        numbering.check(labels, number)
        ids.extend(numbering.number(labels))
    return numbering.labels(), np.array(ids, np.int32)


def renumbered(ids: Array, labels: Sequence[Label], new_labels: Sequence[Label]) -> Array:
    numbers = {label: number for number, label in enumerate(new_labels)}
    return np.array([numbers.get(label, -1) for label in labels], np.int32)[ids]


def _ordered(labels: Sequence[Any], options: WeightOptions) -> tuple[Label, ...]:
    if len(labels) > MAX_LABELS:
        raise DataError(f"there are {len(labels):,} different labels; the limit is {MAX_LABELS:,}. Are they labels?")
    if not labels:
        raise DataError("there is no data: every label is unknown")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise DataError("the model's labels and the new ones must be all strings or all integers")
    return tuple(sorted(labels) if options.sort_labels else labels)


def _kept_scheme(known: Known, tags: TagSet | None) -> str | None:
    """A few new examples say little about the scheme."""
    if known.scheme and not tags:
        raise DataError(f"the model's labels follow {known.scheme}, and the new ones are not all span tags")
    return "IOB1" if tags and known.scheme == "IO" and BEGIN in tags.roles else known.scheme


def settle_labels(
    labels: Sequence[Any], ids: Array, offsets: Array, numbers: Sequence[int], options: WeightOptions, known: Known
) -> LabelColumn:
    """Find their span scheme, respell the spans that stray from it, and sort them."""
    own, labels = labels, agreed(union([labels, known.labels]), union)
    ids, is_open = renumbered(ids, own, labels), set(known.labels) <= {"O"}
    if any(map(is_partial, labels)):
        return _settle_partial(labels, ids, offsets, numbers, options, known)
    tags = parse_tags(labels) if options.span_constraints or known.scheme else None
    scheme, n_strays = _kept_scheme(known, tags), 0
    if tags and is_open:
        scheme = detect_scheme(tags, agreed(count_strays(tags, ids, offsets), summed))
    if tags and scheme:
        n_strays = int(strays(scheme, tags, ids, offsets).sum())
        labels, ids = mend(scheme, tags, ids, offsets)
    ordered = _ordered(agreed(labels, union), options)
    return LabelColumn(ordered, renumbered(ids, labels, ordered), scheme, n_strays)


def _clashes(allowed: Array, sets: Array, rows: Array, offsets: Array) -> Array:
    """The tokens that can have no label after their predecessor's, or at their sequence's start or end."""
    pairs, index = np.unique(preceding(rows, offsets).astype(np.int64) * len(sets) + rows, return_inverse=True)
    before, own = np.divmod(pairs, len(sets))
    found = ~(np.vstack([sets @ allowed[:-2], allowed[-2]])[before] & sets[own]).any(axis=1)[index]
    found[offsets[1:] - 1] |= ~(sets @ allowed[-1])[rows[offsets[1:] - 1]]
    return found


def _settle_partial(
    given: list[Any], rows: Array, offsets: Array, numbers: Sequence[int], options: WeightOptions, known: Known
) -> LabelColumn:
    """Spans that are cut off by unknown labels cannot be read, so the scheme is the one that fewest neighbours break.
    Where they do, each may be any tag of its type."""
    members = [label or () if is_partial(label) else [label] for label in given]
    labels = _ordered(list({label for each in members for label in each}), options)
    sets = np.array([[not each or label in each for label in labels] for each in members])
    tags, n_strays = parse_tags(labels) if options.span_constraints or known.scheme else None, 0
    scheme = _kept_scheme(known, tags)
    if tags and set(known.labels) <= {"O"}:
        schemes = [each for each in fitting_schemes(tags) if each != "IOB2" or BEGIN in tags.roles]
        own = [_clashes(allowed_links(each, labels), sets, rows, offsets).sum() for each in schemes]
        *counts, n_inside = agreed(np.array([*own, (~(sets @ (tags.types < 0)))[rows].sum()]), summed)
        scheme = schemes[np.argmin(counts)] if schemes and 4 * min(counts) <= n_inside else None
    allowed = allowed_links(scheme, labels)
    if tags and (n_strays := int((clashes := _clashes(allowed, sets, rows, offsets)).sum())):
        clashes |= np.roll(clashes & (preceding(rows, offsets) >= 0), -1)
        sets, rows = (
            np.vstack([sets, sets @ (tags.types[:, None] == tags.types)]),
            (rows + len(sets) * clashes).astype(np.int32),
        )

    shares = agreed(np.bincount(rows, minlength=len(sets)) @ (sets / sets.sum(axis=1, keepdims=True)), summed)
    layout = ChainLayout(len(labels), NO_WEIGHTS, NO_WEIGHTS, NO_WEIGHTS, allowed)
    chain = layout.bind(Batch(offsets, np.zeros(len(rows) + 1, np.int64), np.zeros(0, np.int32)), np.float64)
    ids = best_labels(chain, np.zeros(layout.size), Changes(np.where(sets, np.log1p(shares), -np.inf), rows))
    is_wrong = ~sets[rows, ids] | _clashes(allowed, np.eye(len(labels), dtype=bool), ids, offsets)
    for token in np.flatnonzero(is_wrong)[:1]:
        raise DataError(
            f"sequence {numbers[offsets.searchsorted(token, 'right') - 1]}: no labelling in {scheme} fits its partial "
            "labels; correct them, or turn span_constraints off"
        )
    return LabelColumn(labels, ids, scheme, n_strays, sets, rows)


def candidates_of(columns: Sequence[tuple[Array, Array]], states: Array) -> tuple[Changes, Array]:
    """From each label column's sets of states and its tokens' rows: the candidates of `Problem` and of `Batch`."""
    n, rows, n_sets = max(sets.shape[1] for sets, _ in columns), [], 0
    sets = np.vstack([np.pad(own, ((0, 0), (0, n - own.shape[1]))) for own, _ in columns])
    is_free = np.concatenate([own.all(axis=1) for own, _ in columns])
    for own, own_rows in columns:
        rows.append(own_rows + n_sets)
        n_sets += len(own)
    chosen, sizes = np.column_stack(rows).ravel(), np.where(is_free, 0, sets.sum(axis=1))
    members = np.where(np.arange(sizes.max()) < sizes[:, None], np.argsort(~sets, axis=1)[:, : sizes.max()], -1)
    numbers = np.select([sizes[chosen] == 1, is_free[chosen]], [states, n + n_sets], n + chosen).astype(np.int32)
    alternatives = np.where(sizes[:, None] > 1, members, -1).astype(np.int32).T
    return Changes(state_sets(n, sets), numbers), alternatives[: sizes.max() * (sizes.max() > 1), chosen]
