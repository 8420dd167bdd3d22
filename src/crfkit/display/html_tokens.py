"""Tagged text in HTML: each token above its labels."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from crfkit.display.bars import percentage
from crfkit.display.markup import Html, element, name

_LONGEST_WORD = 40
# In degrees. Steps of this size keep any few hues far apart.
_GOLDEN_ANGLE = 137.5


class Tag(NamedTuple):
    predicted: str
    confidence: float
    reference: str | None  # only where it differs


class Token(NamedTuple):
    """There is a tag for each label column. Tokens of one `kind` share a colour, and -1 has none."""

    word: str
    kind: int
    tags: list[Tag]


def _labels(tag: Tag) -> list[Html]:
    predicted, title = name(tag.predicted, _LONGEST_WORD), f"probability {percentage(tag.confidence)}"
    if tag.reference is None:
        return [element("small", predicted, title=title)]
    return [element("del", predicted, title=title), element("ins", name(tag.reference, _LONGEST_WORD))]


def _token(token: Token, is_marked: bool) -> Html:
    colour = token.kind >= 0 and f"background:hsl({(210 + token.kind * _GOLDEN_ANGLE) % 360:.0f},70%,90%)"
    word = element("span", name(token.word, _LONGEST_WORD), style=colour)
    labels = (label for tag in token.tags for label in _labels(tag))
    return element("mark" if is_marked else "span", word, *labels, css="token")


def tagged_line(tokens: Sequence[Token], marked: Container[int], n_before: int, n_after: int) -> Html:
    """`n_before` and `n_after` count the sequence's tokens that are left out."""
    before, after = (
        [element("span", "…", css="token", title=f"{n:,} more tokens")] * (n > 0) for n in (n_before, n_after)
    )
    return element("div", *before, *(_token(each, k in marked) for k, each in enumerate(tokens)), *after, css="tokens")
