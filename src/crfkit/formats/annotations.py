"""Spans of characters to IOB2 tags on tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Annotation(NamedTuple):
    start: int
    end: int
    label: str


def tags_of(
    text: str, offsets: Sequence[tuple[int, int]], spans: Iterable[Annotation], report: Callable[[str], None]
) -> list[str]:
    """A span that cuts a token is widened to hold it. Of spans that overlap, the longest stays."""
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    tags = ["O"] * len(offsets)
    for start, end, label in sorted(set(spans), key=lambda span: (span.start - span.end, span)):
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        shown = f"the {label} span {start}:{end} {text[start : min(end, start + 40)]!r}"
        if first >= last or start == end:
            report(f"{shown} covers no token, and is left out")
        elif any(tags[token] != "O" for token in range(first, last)):
            report(f"{shown} overlaps another, and is left out")
        else:
            tags[first:last] = [f"B-{label}"] + [f"I-{label}"] * (last - first - 1)
            if starts[first] < start or ends[last - 1] > end:
                widened = text[starts[first] : ends[last - 1]]
                report(f"{shown} is misaligned with the tokens, and is widened to {widened!r:.60}")
    return tags
