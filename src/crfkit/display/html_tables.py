"""Tables, bars and heat maps in HTML. The browser draws the labels, so it finds a font for any script."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crfkit.display.markup import Html, element, name, shortened

_BLUE, _RED = np.array([33, 102, 172]), np.array([190, 48, 42])
_LONGEST_HEADING = 32
_LONGEST_FEATURE = 200
_WIDEST_LEVEL_HEADING = 3


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], css: str | None = None) -> Html:
    head = element("thead", element("tr", *(element("th", each) for each in headings)))
    body = (element("tr", *(element("td", cell) for cell in row)) for row in rows)
    return element("table", head, element("tbody", *body), css=css)


def fact_list(facts: Mapping[str, str]) -> Html:
    pairs = ((element("dt", key), element("dd", name(value, _LONGEST_FEATURE))) for key, value in facts.items())
    return element("dl", *(element("div", *pair) for pair in pairs))


def bar(share: float) -> Html:
    """From -1 to 1: blue if it is positive, and red if not."""
    filled = element("span", css="minus" if share < 0 else "plus", style=f"width:{abs(share):.0%}")
    return element("span", filled, css="bar")


def bar_list(values: Sequence[tuple[str, float]], pattern: str = "+.2f", largest: float | None = None) -> Html:
    """`largest` is the size that fills a bar, where several lists share a scale."""
    scale = largest or max((abs(value) for _, value in values), default=0) or 1
    cells = ((name(key, _LONGEST_FEATURE), format(value, pattern), bar(value / scale)) for key, value in values)
    return element("table", *(element("tr", *(element("td", cell) for cell in row)) for row in cells), css="bars")


def card(title: object, *content: Html) -> Html:
    return element("div", element("h4", name(title)), *content, css="card")


def _shaded_cell(text: str, shade: float, title: str) -> Html:
    if not text:
        return element("td")
    red, green, blue = np.rint(255 + abs(shade) * ((_RED if shade < 0 else _BLUE) - 255)).astype(int)
    style = f"background:#{red:02x}{green:02x}{blue:02x}" + ";color:#fff" * bool(abs(shade) > 0.7)
    return element("td", text, style=style, title=title)


def heat_map(rows: Sequence[str], columns: Sequence[str], texts: Sequence[Sequence[str]], shades: NDArray[Any]) -> Html:
    """Shades run from -1, which is red, to 1, which is blue. A cell without text stays blank."""
    rows, columns = ([shortened(each, _LONGEST_HEADING) for each in names] for names in (rows, columns))
    headings = (element("th", name(each), css="upright" * (len(each) > _WIDEST_LEVEL_HEADING)) for each in columns)
    lines = [element("tr", element("th"), *headings, css="headings")]
    for row, own_texts, own_shades in zip(rows, texts, shades.tolist(), strict=True):
        cells = map(_shaded_cell, own_texts, own_shades, (f"{row} → {column}" for column in columns))
        lines.append(element("tr", element("th", name(row)), *cells))
    size = "heat small" if len(columns) > 14 else "heat"
    return element("div", element("table", *lines, css=size), css="scroll")
