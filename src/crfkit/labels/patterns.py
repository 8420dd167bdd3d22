"""Regular expressions over labels, such as ``O* (B-X I-X*)? O*``."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_TOKEN = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|(\{\d{1,4}(?:,\d{0,4})?\}|\[\^?|[\]()|*+?])|([^\s\[\](){}|*+?"]+))""")
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_MAX_DEPTH = 50


class Repeat(NamedTuple):
    body: Any
    least: int
    most: int | None


class Either(NamedTuple):
    branches: tuple[Any, ...]


# What remains to be matched: sets of labels' numbers, `Repeat` and `Either`, one after another.
Parts = tuple[Any, ...]


class _Parser:
    def __init__(self, text: str, labels: Sequence[Any]) -> None:
        self._numbers = {str(label): number for number, label in enumerate(labels)}
        self._text, self._at = text.rstrip(), 0

    def _fault(self, message: str) -> ValueError:
        return ValueError(f"in the pattern {self._text!r:.80}, at character {self._at}: {message}")

    def _peek(self) -> re.Match[str] | None:
        if not (match := _TOKEN.match(self._text, self._at)) and self._at < len(self._text):
            raise self._fault("cannot read this; write a label with special characters in double quotes")
        return match

    def _accept(self, *starts: str) -> str | None:
        if (match := self._peek()) and match[2] and match[2].startswith(starts):
            self._at = match.end()
            return match[2]
        return None

    def _label(self) -> frozenset[int]:
        if not (match := self._peek()) or match[2]:
            raise self._fault("a label is expected")
        name = match[3] or re.sub(r"\\(.)", r"\1", match[1])
        if match[3] != "." and name not in self._numbers:
            raise self._fault(f"the model has no label {name!r}")
        self._at = match.end()
        return frozenset(self._numbers.values() if match[3] == "." else [self._numbers[name]])

    def _atom(self, depth: int) -> Any:
        if self._accept("("):
            inner = self._either(depth + 1)
            if not self._accept(")"):
                raise self._fault("a ) is missing")
            return inner
        if not (bracket := self._accept("[")):
            return self._label()
        members = self._label()
        while not self._accept("]"):
            members |= self._label()
        return frozenset(self._numbers.values()) - members if bracket == "[^" else members

    def _either(self, depth: int) -> Either:
        if depth > _MAX_DEPTH:
            raise self._fault(f"brackets are nested more than {_MAX_DEPTH} deep")
        branches: list[Parts] = [()]
        while (match := self._peek()) and match[2] != ")":
            if self._accept("|"):
                branches.append(())
                continue
            atom = self._atom(depth)
            if count := self._accept("*", "+", "?", "{"):
                low, comma, high = count.strip("{}").partition(",")
                least, most = _COUNTS.get(count) or (int(low), int(high) if high else None if comma else int(low))
                if most is not None and most < least:
                    raise self._fault(f"{count} counts backwards")
                atom = Repeat(atom, least, most)
            branches[-1] += (atom,)
        return Either(tuple(branches))

    def whole(self) -> Parts:
        found = self._either(0)
        if self._peek():
            raise self._fault("this ) closes nothing")
        return (found,)


def parse_pattern(text: str, labels: Sequence[Any]) -> Parts:
    return _Parser(text, labels).whole()


def matches_nothing(parts: Parts) -> bool:
    """Whether the empty sequence matches."""
    return all(
        any(map(matches_nothing, part.branches))
        if isinstance(part, Either)
        else isinstance(part, Repeat) and (not part.least or matches_nothing((part.body,)))
        for part in parts
    )


def first_steps(parts: Parts) -> Iterator[tuple[frozenset[int], Parts]]:
    """The labels that can come first, each set with what then remains (Antimirov's partial derivatives)."""
    for at, part in enumerate(parts):
        rest = parts[at + 1 :]
        if isinstance(part, Either):
            yield from ((labels, left + rest) for branch in part.branches for labels, left in first_steps(branch))
        elif not isinstance(part, Repeat):
            yield part, rest
        elif part.most != 0:
            again = Repeat(part.body, max(part.least - 1, 0), part.most and part.most - 1)
            yield from ((labels, (*left, again, *rest)) for labels, left in first_steps((part.body,)))
        if not matches_nothing((part,)):
            return
