"""Distributions as bars of text."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rich.cells import cell_len

from crfkit.display.escaping import printable

_WIDTH = 30
_EIGHTHS = " ▏▎▍▌▋▊▉"


def percentage(probability: float) -> str:
    """Only what is impossible reads as 0%, and only what is certain as 100%."""
    if 0 < probability < 0.0005 or 0.9995 <= probability < 1 - 1e-12:
        return "<0.1%" if probability < 0.5 else ">99.9%"
    return f"{probability:.1%}"


def likeliest(distribution: Mapping[Any, float], most: int) -> list[tuple[Any, float]]:
    """At most that many rows, in their own order. The last may stand for all the less likely states."""
    if len(distribution) <= most:
        return list(distribution.items())
    kept = set(sorted(distribution, key=lambda state: -distribution[state])[: most - 1])
    rest = [p for state, p in distribution.items() if state not in kept]
    return [*((state, p) for state, p in distribution.items() if state in kept), (f"{len(rest)} others", sum(rest))]


def one_line(name: Any) -> str:
    return printable(name).replace("\n", "\\n").replace("\t", "\\t")


def bar_lines(distributions: Mapping[Any, Mapping[Any, float]], given: Collection[Any]) -> Iterator[str]:
    width = max(cell_len(one_line(state)) for each in distributions.values() for state in each)
    for variable, distribution in distributions.items():
        yield one_line(variable) + " (given)" * (variable in given)
        for state, probability in distribution.items():
            label, (whole, part) = one_line(state), divmod(round(8 * _WIDTH * probability), 8)
            padding, bar = " " * (width - cell_len(label)), "█" * whole + _EIGHTHS[part]
            yield f"  {label}{padding}  {percentage(probability):>6}  {bar}".rstrip()
