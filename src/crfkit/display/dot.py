"""Graphs in Graphviz's DOT language. Users' text appears only in escaped labels."""

import html
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from crfkit.display.bars import likeliest, percentage
from crfkit.display.escaping import printable

_BAR_WIDTH = 60
_MOST_STATES = 8
_LONGEST_LABEL = 200
_SHADE, _BAR = "#d0d0d0", "#4c78a8"


def _text(name: Any) -> str:
    """Graphviz expands backslashes even in HTML labels, and refuses what XML does."""
    text = printable(str(name)[:_LONGEST_LABEL]).translate({0xFFFE: "?", 0xFFFF: "?", 9: " ", 10: " "})
    return html.escape(text.encode(errors="backslashreplace").decode().replace("\\", "\\\\")) or " "


def _bar(probability: float) -> str:
    width = round(_BAR_WIDTH * probability)
    cells = ((width, f' bgcolor="{_BAR}"'), (_BAR_WIDTH - width, ""))
    row = "".join(f'<td width="{size}" height="9"{colour}></td>' for size, colour in cells if size)
    return f'<table border="0" cellspacing="0" cellpadding="0"><tr>{row}</tr></table>'


def _node(name: Any, is_shaded: bool, posterior: Mapping[Any, float]) -> str:
    fill = f'fillcolor="{_SHADE if is_shaded else "white"}"'
    if len(posterior) < 2:
        return f"label=<{' = '.join(map(_text, [name, *posterior]))}>, style=filled, {fill}"
    rows = "".join(
        f'<tr><td align="left">{_text(state)}</td><td>{_bar(p)}</td><td align="right">{_text(percentage(p))}</td></tr>'
        for state, p in likeliest(posterior, _MOST_STATES)
    )
    table = f'<table border="0" cellspacing="0"><tr><td colspan="3"><b>{_text(name)}</b></td></tr>{rows}</table>'
    return f'label=<{table}>, shape=box, style="rounded,filled", {fill}'


def dot_source(
    nodes: Sequence[Any],
    links: Iterable[Sequence[Any]],
    shaded: Collection[Any],
    posteriors: Mapping[Any, Mapping[Any, float]],
    style: str,
) -> str:
    """`links` are the edges of a "directed" or an "undirected" graph, or the scopes of "factors"."""
    ids = {node: f"v{number}" for number, node in enumerate(nodes)}
    lines = ["digraph {", 'node [fontname="Helvetica", fontsize=11]']
    lines += ["rankdir=LR"] * (style == "factors") + ["edge [dir=none]"] * (style != "directed")
    lines += [f"{ids[node]} [{_node(node, node in shaded, posteriors.get(node, {}))}]" for node in nodes]
    for number, link in enumerate(links):
        ends = [ids[node] for node in link]
        if style == "factors":
            lines.append(f'f{number} [label="", shape=square, style=filled, fillcolor=black, width=0.12]')
            lines += [f"{end} -> f{number}" for end in ends[:-1]] + [f"f{number} -> {end}" for end in ends[-1:]]
            if sum(len(posteriors.get(node, ())) != 1 for node in link) == 1:
                lines.append(f"{{rank=same {' '.join(ends)} f{number}}}")
        else:
            lines.append(" -> ".join(ends))
    return "\n  ".join(lines) + "\n}\n"
