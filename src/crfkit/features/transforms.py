"""What a template can do to a token before it becomes part of an attribute."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple


class Transform(NamedTuple):
    name: str
    argument: int | str | None = None


class _CharacterClasses(dict[int, str]):
    """A table for str.translate that fills itself."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category in ("Lu", "Lt"):
            symbol = "A"
        elif category == "Ll":
            symbol = "a"
        elif category[0] == "L":
            # A script without case shows as its initial: C for CJK, H for Hiragana, K for Katakana.
            symbol = unicodedata.name(character, "x")[0]
        else:
            symbol = {"N": "0", "M": ""}.get(category[0], character)
        self[code] = symbol
        return symbol


_CLASSES = _CharacterClasses()


def shape(word: str) -> str:
    """McDonald's -> AaAa'a, 3.14 -> 0.0"""
    return "".join([symbol for symbol, _ in groupby(word.translate(_CLASSES))])


def _first_match(pattern: re.Pattern[str], word: str) -> str:
    match = pattern.search(word)
    return match[min(1, pattern.groups)] or "" if match else ""


def _flag(holds: object) -> str:
    return "true" if holds else "false"


# The type of each transform's argument.
ARGUMENTS: dict[str, type | None] = {
    "lower": None,
    "normal": None,
    "shape": None,
    "length": None,
    "prefix": int,
    "suffix": int,
    "matches": str,
    "extract": str,
    "in": str,
}


def function_of(transform: Transform, word_lists: Mapping[str, Collection[str]]) -> Callable[[str], str]:
    match transform:
        case ("lower", _):
            return str.lower
        case ("normal", _):
            return partial(unicodedata.normalize, "NFKC")
        case ("shape", _):
            return shape
        case ("length", _):
            return lambda word: str(len(word))
        case ("prefix", int(count)):
            return itemgetter(slice(count))
        case ("suffix", int(count)):
            return itemgetter(slice(-count, None))
        case ("matches", str(pattern)):
            search = re.compile(pattern).search
            return lambda word: _flag(search(word))
        case ("extract", str(pattern)):
            return partial(_first_match, re.compile(pattern))
        case ("in", str(name)):
            words = word_lists[name]
            return lambda word: _flag(word in words)
    raise ValueError(f"unknown transform {transform}")
