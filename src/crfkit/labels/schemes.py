"""Which scheme some tags follow, what it allows, and how to mend the tags that stray from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crfkit.labels.spans import BEGIN, END, INSIDE, OUTSIDE, ROLES, SINGLE, Spans, TagSet, parse_tags

# IOBES stands for BILOU and BMES too: they differ only in their letters.
SCHEMES = ("IOB2", "IO", "IOB1", "IOBES")


def _proper_roles(scheme: str, spans: Spans, offsets: NDArray[Any]) -> NDArray[Any]:
    """The role that each token would have if it lay in one of `spans`."""
    roles = np.full(offsets[-1], INSIDE)
    if scheme == "IOB1":
        touching = (spans.starts[1:] == spans.ends[:-1]) & (spans.types[1:] == spans.types[:-1])
        roles[np.setdiff1d(spans.starts[1:][touching], offsets)] = BEGIN
    elif scheme != "IO":
        roles[spans.starts] = BEGIN
    if scheme == "IOBES":
        roles[spans.ends - 1] = np.where(spans.ends - spans.starts == 1, SINGLE, END)
    return roles


def _misspelt(scheme: str, tags: TagSet, ids: NDArray[Any], offsets: NDArray[Any]) -> tuple[Any, Any, Spans]:
    spans = tags.spans(ids, offsets)
    given, proper = tags.roles[ids], _proper_roles(scheme, spans, offsets)
    return np.flatnonzero((given != proper) & (given != OUTSIDE)), proper, spans


def strays(scheme: str, tags: TagSet, ids: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
    """For each span, whether the scheme would spell it otherwise."""
    tokens, _, spans = _misspelt(scheme, tags, ids, offsets)
    stray = np.zeros(len(spans.starts), bool)
    stray[spans.starts.searchsorted(tokens, "right") - 1] = True
    return stray


def fitting_schemes(tags: TagSet) -> list[str]:
    """Those that these labels could follow."""
    roles = set(tags.roles.tolist())
    if END in roles and not roles & {BEGIN, SINGLE}:
        return []  # IOE, which marks ends only
    # Without O or S, some lengths have no valid labelling in IOBES.
    can_close = roles & {END, SINGLE} and roles & {OUTSIDE, SINGLE}
    return [scheme for scheme in SCHEMES if (scheme != "IOBES" or can_close) and (scheme != "IO" or BEGIN not in roles)]


def count_strays(tags: TagSet, ids: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
    """For each of the fitting schemes: how many spans stray from it, and how many there are."""
    found = (strays(scheme, tags, ids, offsets) for scheme in fitting_schemes(tags))
    return np.array([(stray.sum(), len(stray)) for stray in found])


def detect_scheme(tags: TagSet, counts: NDArray[Any]) -> str | None:
    """The scheme with the fewest strays, provided that at least half of the spans follow it."""
    found = zip(fitting_schemes(tags), counts, strict=True)
    best, (n_strays, n_spans) = min(found, key=lambda each: each[1][0], default=(None, (0, 0)))
    return best if n_spans and 2 * n_strays <= n_spans else None


def role_letters(labels: Sequence[str]) -> dict[int, str]:
    letters = dict(zip((BEGIN, INSIDE, END, SINGLE), "BIES", strict=True))
    if any(label[0] in "LU" for label in labels):
        letters |= {END: "L", SINGLE: "U"}
    return letters | {ROLES[label[0]]: label[0] for label in labels}


def mend(scheme: str, tags: TagSet, ids: NDArray[Any], offsets: NDArray[Any]) -> tuple[list[str], NDArray[Any]]:
    """Respell stray spans. Returns the labels, with any new ones last, and the new ids."""
    tokens, proper, _ = _misspelt(scheme, tags, ids, offsets)
    letters = role_letters(tags.labels)
    numbers, ids = {label: number for number, label in enumerate(tags.labels)}, ids.copy()
    for token in tokens:
        ids[token] = numbers.setdefault(letters[proper[token]] + tags.labels[ids[token]][1:], len(numbers))
    return list(numbers), ids


def allowed_links(scheme: str | None, labels: Sequence[Any]) -> NDArray[Any]:
    """A row of the labels that may follow each label, then those that may start, then those that may end."""
    if scheme is None:
        return np.ones((len(labels) + 2, len(labels)), bool)
    tags = parse_tags(labels)
    if tags is None or scheme not in SCHEMES:
        raise ValueError(f"the labels do not fit the span scheme {scheme!r}")
    ids, roles = np.arange(len(tags.labels)), tags.roles
    continues = tags.continues(ids[:, None], ids)
    spelt = {"IO": [INSIDE], "IOBES": [BEGIN, INSIDE, END, SINGLE]}.get(scheme, [BEGIN, INSIDE])
    starts = ends = used = np.isin(roles, [OUTSIDE, *spelt])
    follows = np.ones_like(continues)
    if scheme == "IOB1":
        starts = roles != BEGIN
        follows = starts | (tags.types[:, None] == tags.types)
    elif scheme == "IOB2":
        starts = roles != INSIDE
        follows = starts | continues
    elif scheme == "IOBES":
        starts, ends = ~np.isin(roles, [INSIDE, END]), ~np.isin(roles, [BEGIN, INSIDE])
        follows = continues | (ends[:, None] & starts)
    return np.vstack([follows, starts, ends]) & used
