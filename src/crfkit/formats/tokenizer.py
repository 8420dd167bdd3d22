"""Text to tokens with their character offsets. A tokeniser is a name, or a regular expression for one token."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from crfkit.errors import DataError

_UNSPACED_SCRIPTS = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "HALFWIDTH KATAKANA",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
)

# Patterns over the classes below: `re` knows neither scripts nor combining marks.
_BUILT_IN = {
    "words": re.compile(r"[a0](?:[a0m]|-(?=[a0])|(?<=0)\.(?=0))*|[^ ]m*"),
    "whitespace": re.compile("[^ ]+"),
    "characters": re.compile("[^ ]m*"),
}


class _Classes(dict[int, str]):
    """A table for str.translate that fills itself: a for a letter, 0 for a digit, m for a mark, c for a letter
    of a script without spaces, - for what joins words, . for what joins digits, and p for other symbols."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if character.isspace() or character in "\u200b\ufeff":
            symbol = " "
        elif category[0] == "M" or category == "Cf" or 0x1F3FB <= code <= 0x1F3FF:
            symbol = "m"
        elif category[0] == "L":
            symbol = "c" if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else "a"
        else:
            symbol = "0" if category[0] == "N" else "-" if character in "-'’_" else "." if character in ".,/:" else "p"
        self[code] = symbol
        return symbol


_CLASSES = _Classes()


def check_tokenizer(tokenizer: str) -> str:
    if not isinstance(tokenizer, str) or (tokenizer not in _BUILT_IN and tokenizer.isidentifier()) or not tokenizer:
        raise ValueError(f"tokenizer must be one of {', '.join(_BUILT_IN)}, or a regular expression, not {tokenizer!r}")
    try:
        re.compile(tokenizer)
    except (re.error, OverflowError, RecursionError) as error:
        raise DataError(f"the tokenizer {tokenizer!r} is a bad regular expression: {error}") from None
    return tokenizer


def token_offsets(text: str, tokenizer: str) -> list[tuple[int, int]]:
    if tokenizer in _BUILT_IN:
        return [match.span() for match in _BUILT_IN[tokenizer].finditer(text.translate(_CLASSES))]
    return [match.span() for match in re.finditer(tokenizer, text) if match[0]]


def tokenizer_behind(words: Iterable[str]) -> str:
    """The built-in tokeniser that is likeliest to have made these tokens."""
    counts = Counter(words)
    if all(len(token_offsets(word, "characters")) <= 1 for word in counts):
        return "characters"
    pieces = {word: _BUILT_IN["words"].findall(word.translate(_CLASSES)) for word in counts}
    with_punctuation = sum(counts[word] for word, found in pieces.items() if len(found) > 1 and "c" not in found)
    punctuation = sum(counts[word] for word, found in pieces.items() if found in (["p"], ["."], ["-"]))
    return "whitespace" if with_punctuation > punctuation else "words"
