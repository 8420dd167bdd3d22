"""Tagged sequences that show themselves in a notebook or a terminal."""

from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from crfkit.display.bars import one_line
from crfkit.display.html_tokens import Token, tagged_line
from crfkit.display.markup import note, notebook_cell
from crfkit.features.chunks import each_sequence
from crfkit.formats.tokenizer import token_offsets
from crfkit.models.base import Model
from crfkit.models.predictions import predictions_of
from crfkit.runtime.checks import check_number

_MOST_TOKENS = 300


def _spelt(token: Token) -> str:
    labels = (tag.predicted + ("" if tag.reference is None else f"≠{tag.reference}") for tag in token.tags)
    return one_line("/".join([token.word, *labels]))


def _mistaken(tokens: list[Token]) -> set[int]:
    return {k for k, token in enumerate(tokens) if any(tag.reference is not None for tag in token.tags)}


@dataclass(frozen=True, repr=False)
class Tagged:
    """Each sequence has its first tokens, and the number of those that are left out."""

    sequences: list[tuple[list[Token], int]]
    has_more: bool

    def __repr__(self) -> str:
        lines = [" ".join(map(_spelt, tokens)) + " …" * (rest > 0) for tokens, rest in self.sequences]
        return "\n".join(lines + ["…"] * self.has_more)

    def _repr_html_(self) -> str:
        lines = [tagged_line(tokens, _mistaken(tokens), 0, rest) for tokens, rest in self.sequences]
        more = note(f"These are the first {len(lines):,} sequences. Raise limit to see more.")
        return notebook_cell(*lines, *[more] * self.has_more)


def tag_for_display(model: Model, X: Any, y: Any, limit: int) -> Tagged:
    check_number("limit", limit, 1, whole=True)
    if isinstance(X, str):
        X, y = [[X[start:end] for start, end in token_offsets(X, model.text_tokenizer())]], y and [y]
    # One more than is shown, to learn whether there are more.
    found = predictions_of(
        model, islice(each_sequence(X, "X"), limit + 1), None if y is None else islice(each_sequence(y, "y"), limit + 1)
    )
    sequences = [
        (found.tokens(start, min(end, start + _MOST_TOKENS)), max(0, end - start - _MOST_TOKENS))
        for start, end in pairwise(found.offsets[: limit + 1].tolist())
    ]
    return Tagged(sequences, len(found.offsets) - 1 > limit)
