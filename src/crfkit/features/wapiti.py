"""Wapiti's patterns. They work on UTF-8 bytes, and know the classes and cases of ASCII alone."""

import re
import string
from collections.abc import Callable

from crfkit.errors import DataError
from crfkit.features.rules import AFTER_LAST, AT_TOKEN, BEFORE_FIRST, Macro, Rule, View, split_rule
from crfkit.features.transforms import Transform
from crfkit.runtime.names import utf8

OWN_FORMS = re.compile(r"^[ub*]|%[tmXTM]\[|%x\[@", re.MULTILINE)

_MACRO = re.compile(r'%([xtmXTM])\[(@?)\s*([+-]?\d{1,9}),\s*(\d{1,9})(?:,"((?:[^"\\]|\\.)*)")?\]')
_ATOM = re.compile(rb"(\\.|[^*?\\])([*?]?)|(.)", re.DOTALL)
_CLASSES = {
    b"a": "A-Za-z",
    b"d": "0-9",
    b"l": "a-z",
    b"p": re.escape(string.punctuation),
    b"s": r"\s",
    b"u": "A-Z",
    b"w": "A-Za-z0-9",
}
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def parse_rule(line: str, number: int) -> Rule:
    line = line.partition("#")[0].rstrip()
    if line[0] not in "ubUB*":
        raise DataError(f"a Wapiti pattern starts with u, b or *, but this is {line!r:.40}")
    return split_rule(line[0].lower() + line[1:], number, _MACRO, _parse_macro, r'%x[-1,0] or %t[0,0,"^\u"]')


def _parse_macro(match: re.Match[str]) -> Macro:
    command, absolute, offset, column, pattern = match.groups()
    if (pattern is None) != (command in "xX"):
        raise DataError(f"in {match[0]}, %t and %m take a regular expression and %x does not")
    transforms = [Transform(command.lower(), pattern)] * (pattern is not None) + [
        Transform("lower")
    ] * command.isupper()
    if pattern is not None:
        _translate(pattern)
    anchor = AT_TOKEN if not absolute else AFTER_LAST if int(offset) < 0 else BEFORE_FIRST
    return Macro(int(offset), View(int(column), tuple(transforms)), anchor)


def _translate(pattern: str) -> re.Pattern[bytes]:
    """There are no groups, brackets or +, and * takes as little as it can."""
    source = utf8(pattern)
    parts = [b"^"] * source.startswith(b"^")
    for match in _ATOM.finditer(source, len(parts)):
        atom, repeat, stray = match.groups()
        if stray:
            raise DataError(f"the regular expression {pattern!r} has a {stray.decode()} that applies to nothing")
        if match[0] == b"$" and match.end() == len(source):
            atom = rb"\Z"
        elif len(atom) == 2 and (members := _CLASSES.get(atom[1:].lower())):
            atom = f"[{'^' * atom[1:].isupper()}{members}]".encode()
        elif atom != b".":
            atom = re.escape(atom[-1:])
        parts.append(atom + (b"*?" if repeat == b"*" else repeat))
    return re.compile(b"".join(parts), re.DOTALL)


def function_of(transform: Transform) -> Callable[[str], str]:
    if transform.name == "lower":
        return lambda word: word.translate(_LOWER)
    search = _translate(str(transform.argument)).search

    def apply(word: str) -> str:
        match = search(utf8(word))
        if transform.name == "t":
            return "true" if match else "false"
        return match[0].decode(errors="surrogateescape") if match else ""

    return apply


def placeholder(view: View, distance: int) -> str:
    word = f"_x{distance:+}" if abs(distance) < 5 else "_x-#" if distance < 0 else "_x+#"
    for transform in view.transforms:
        word = function_of(transform)(word)
    return word
