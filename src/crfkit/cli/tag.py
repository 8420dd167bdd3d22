"""`crfkit tag`."""

import sys
from collections.abc import Iterable, Iterator
from queue import Queue
from threading import Thread
from typing import Any

from crfkit.cli.model_input import by_sequence, check_format, giving_tags, suited_to
from crfkit.cli.tagged_output import as_columns, as_json, as_ranked_columns
from crfkit.display.escaping import printable
from crfkit.errors import DataError
from crfkit.formats.examples import Example, Reading, ReadOptions
from crfkit.formats.graphs import as_graph, as_tree
from crfkit.formats.reading import open_examples
from crfkit.models.base import Model
from crfkit.models.chain import model_of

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


def _documents(examples: Iterable[Example]) -> Iterator[list[Example]]:
    document: list[Example] = []
    for example in examples:
        if example.starts_document and document:
            yield document
            document = []
        document.append(example)
    yield document


def _inputs(kind: str, group: list[Example]) -> list[Any]:
    if kind in ("tree", "graph"):
        return [(as_tree if kind == "tree" else as_graph)(example.tokens, example.links) for example in group]
    sequences = [example.tokens for example in group]
    return [sequences] if kind == "skip-chain" else sequences


def _label_columns(reading: Reading) -> tuple[int, ...]:
    selection = reading.selection
    if reading.format not in ("columns", "conllu") or (selection and selection.label is None):
        raise DataError(f"--replace needs a column file or CoNLL-U with a label column, which {reading.name} is not")
    return selection.labels if selection else ()


def run_tagging(model: Model, path: str, options: ReadOptions, replace: bool, jsonl: bool, n_best: int | None) -> None:
    model, kind = giving_tags(model), model.kind
    with open_examples(path, suited_to(model, options)) as (examples, reading):
        for group in (_documents if kind == "skip-chain" else _groups_as_they_arrive if reading.is_live else _groups)(
            examples
        ):
            if any(example.tokens for example in group):
                check_format(model, reading.format, reading.name)
            X = _inputs(kind, group)
            into = _label_columns(reading) if replace and not jsonl else ()
            ranked: list[Any] = model_of(model).predict_nbest(X, n_best) if n_best else [None] * len(group)
            if jsonl:
                answers = (by_sequence(kind, query(X)) for query in (model.predict, model.predict_spans))
                text = "".join(map(as_json, group, *answers, ranked))
            elif n_best:
                text = "".join([as_ranked_columns(*pair, into) for pair in zip(group, ranked, strict=True)])
            else:
                text = "".join(
                    [as_columns(*pair, into) for pair in zip(group, by_sequence(kind, model.predict(X)), strict=True)]
                )
            sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
            sys.stdout.flush()
