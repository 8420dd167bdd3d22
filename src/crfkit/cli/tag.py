"""`crfkit tag`."""

import sys
from collections.abc import Iterable, Iterator
from queue import Queue
from threading import Thread

from crfkit.cli.model_input import check_format, suited_to
from crfkit.cli.tagged_output import as_columns, as_json
from crfkit.display.escaping import printable
from crfkit.errors import DataError
from crfkit.formats.examples import Example, Reading, ReadOptions
from crfkit.formats.reading import open_examples
from crfkit.models.chain import ChainModel

_GROUP_TOKENS = 50_000


def _groups(examples: Iterable[Example]) -> Iterator[list[Example]]:
    group, size = [], 0
    for example in examples:
        group.append(example)
        size += len(example.tokens) + 1
        if size >= _GROUP_TOKENS:
            yield group
            group, size = [], 0
    yield group


def _groups_as_they_arrive(examples: Iterable[Example]) -> Iterator[list[Example]]:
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


def _label_column(reading: Reading) -> int | None:
    selection = reading.selection
    if reading.format not in ("columns", "conllu") or (selection and selection.label is None):
        raise DataError(f"--replace needs a column file or CoNLL-U with a label column, which {reading.name} is not")
    return selection and selection.label


def run_tagging(model: ChainModel, path: str, options: ReadOptions, replace: bool, jsonl: bool) -> None:
    with open_examples(path, suited_to(model, options)) as (examples, reading):
        for group in (_groups_as_they_arrive if reading.is_live else _groups)(examples):
            X = [example.tokens for example in group]
            if any(X):
                check_format(model, reading.format, reading.name)
            if jsonl:
                text = "".join(map(as_json, group, model.predict(X), model.predict_spans(X)))
            else:
                into = _label_column(reading) if replace else None
                text = "".join([as_columns(*pair, into) for pair in zip(group, model.predict(X), strict=True)])
            sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
            sys.stdout.flush()
