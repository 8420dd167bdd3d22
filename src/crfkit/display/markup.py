"""Builds HTML. Whatever is not already `Html` is text, and is escaped."""

from functools import cache
from html import escape
from importlib.resources import files

from crfkit.display.bars import one_line

_LONGEST_NAME = 80


class Html(str):
    """Markup that is safe to put in a page. Jinja knows it by `__html__`."""

    def __html__(self) -> str:
        return self


def _escaped(text: object) -> str:
    return text if isinstance(text, Html) else escape(one_line(text).encode(errors="backslashreplace").decode())


def joined(*parts: object) -> Html:
    return Html("".join(map(_escaped, parts)))


def element(tag: str, *children: object, css: str | None = None, **attributes: object) -> Html:
    given = {"class": css, **attributes}
    listed = "".join(f' {key}="{_escaped(value)}"' for key, value in given.items() if value)
    return Html(f"<{tag}{listed}>" + ("" if tag == "img" else f"{joined(*children)}</{tag}>"))


def shortened(text: object, most: int = _LONGEST_NAME) -> str:
    whole = str(text)
    return whole if len(whole) <= most else whole[: most - 1] + "…"


def name(text: object, most: int = _LONGEST_NAME) -> Html:
    """A token, label or attribute. Right-to-left text in it cannot reorder its neighbours."""
    return element("bdi", shortened(text, most))


def note(*sentence: object) -> Html:
    return element("p", *sentence, css="note")


@cache
def stylesheet() -> Html:
    return Html(f"<style>{(files('crfkit.display') / 'pieces.css').read_text('utf-8')}</style>")


def without_formulas(markup: Html) -> Html:
    """Keeps a notebook's MathJax from reading `$x$` as mathematics."""
    return element("div", markup, css="tex2jax_ignore mathjax_ignore")


def notebook_cell(*pieces: Html) -> Html:
    return without_formulas(element("div", stylesheet(), *pieces, css="crfkit"))
