"""A stream of examples, some at a time."""

from collections.abc import Iterable, Iterator
from queue import Queue
from threading import Thread

from crfkit.formats.examples import Example

_GROUP_TOKENS = 50_000


def in_groups(examples: Iterable[Example], n_tokens: int = _GROUP_TOKENS) -> Iterator[list[Example]]:
    """Of about so many tokens. The last may be empty."""
    group, size = [], 0
    for example in examples:
        group.append(example)
        size += len(example.tokens) + 1
        if size >= n_tokens:
            yield group
            group, size = [], 0
    yield group


def as_they_arrive(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """From a pipe, whatever has come so far, so that a program may wait for each answer."""
    arrived: Queue[Example | Exception | None] = Queue(2000)

    def read() -> None:
        try:
            for example in examples:
                arrived.put(example)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        waiting = [arrived.get() for _ in range(max(1, arrived.qsize()))]
        yield [example for example in waiting if isinstance(example, Example)]
        if isinstance(waiting[-1], Exception):
            raise waiting[-1]
        if waiting[-1] is None:
            return


def in_documents(examples: Iterable[Example]) -> Iterator[list[Example]]:
    document: list[Example] = []
    for example in examples:
        if example.starts_document and document:
            yield document
            document = []
        document.append(example)
    yield document
