"""`crfkit tag --lag`."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from crfkit.cli.model_input import check_format
from crfkit.cli.questions import Questions
from crfkit.cli.tagged_output import as_columns, write
from crfkit.formats.examples import Example, Reading
from crfkit.formats.numeric_rows import Table
from crfkit.models.base import Model

_READ_BY_TOKEN = ("columns", "conllu", "csv", "series")


def tag_with_lag(
    model: Model, groups: Iterable[list[Example]], reading: Reading, asked: Questions, into: Callable[[], Sequence[int]]
) -> None:
    """The examples are single tokens, or for formats that cannot give those, whole sequences."""
    stream, waiting, labels = model.stream(asked.lag or 0, asked.constraints), deque[Example](), deque[Any]()
    is_by_token = reading.format in _READ_BY_TOKEN

    def write_ready() -> None:
        texts = []
        while waiting and len(waiting[0].tokens) <= len(labels):
            example = waiting.popleft()
            text = as_columns(example, [labels.popleft() for _ in example.tokens], into())
            texts.append(text[:-1] if is_by_token and example.tokens and not example.block else text)
        write("".join(texts))

    def ends_sequence(example: Example) -> bool:
        is_comment = example.block and example.block.lines and not example.starts_document
        return not (is_by_token and (example.tokens or is_comment))

    for group in groups:
        waiting.extend(group)
        for is_end, run in groupby(group, ends_sequence):
            for examples in ([each] for each in run) if is_end else [list(run)]:
                if tokens := [token for example in examples for token in example.tokens]:
                    check_format(model, reading.format, reading.name)
                    first = examples[0].tokens
                    labels.extend(stream.extend(Table(tokens, first.columns) if isinstance(first, Table) else tokens))
                labels.extend(stream.finish() if is_end else ())
        write_ready()
    labels.extend(stream.finish())
    write_ready()
