"""Keeps users' text from acting on a terminal."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """With control characters, other than tab and newline, written as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))
