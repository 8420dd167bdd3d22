"""`crfkit tag`."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from crfkit.cli.cluster import connect
from crfkit.cli.model_input import check_format, giving_tags, suited_to, with_model_labels
from crfkit.cli.questions import Answer, Questions
from crfkit.cli.tag_with_lag import tag_with_lag
from crfkit.cli.tagged_output import answer_text, heading, write
from crfkit.errors import DataError, renumbered
from crfkit.formats.examples import Example, Reading, ReadOptions
from crfkit.formats.graphs import inputs_for
from crfkit.formats.groups import as_they_arrive, in_documents, in_groups
from crfkit.formats.partial_labels import partial_label
from crfkit.formats.reading import open_examples
from crfkit.models.base import Model
from crfkit.models.chain import ChainModel
from crfkit.runtime.slow_start import SlowStart

# Some text to write, and the probability by which --uncertain-first sorts it.
Output = tuple[Any, str]


def _label_columns(reading: Reading) -> tuple[int, ...]:
    selection = reading.selection
    if reading.format not in ("columns", "conllu") or (selection and selection.label is None):
        raise DataError(f"--replace needs a column file or CoNLL-U with a label column, which {reading.name} is not")
    return selection.labels if selection else ()


def _pins(model: Model, group: list[Example], reading: Reading) -> list[Any]:
    if any(example.tokens and not example.labels for example in group):
        raise DataError(f"--pinned needs a label column, which {reading.name} lacks")
    known = {str(label) for column in model.label_columns for label in column}
    y = [[label if label in known else partial_label(label) for label in example.labels or ()] for example in group]
    return [with_model_labels(model, y)] if model.kind == "skip-chain" else with_model_labels(model, y)


def _located(message: str, reading: Reading, group: list[Example], n_before: int) -> str:
    """The model numbers the examples of each group from 0."""

    def place(unit: str, number: int) -> str:
        line = f" (line {block.first_line})" if (block := group[number].block) else ""
        return f"{reading.name}, {unit} {n_before + number}{line}"

    return renumbered(message, place)


def _answers(model: Model, X: list[Any], allowed: Any, asked: Questions, first: int, n_tokens: int) -> list[Answer]:
    ask = partial(asked.ask, model, X, allowed, first)
    # Only a chain's best labels are quick enough uncompiled.
    return SlowStart.run(n_tokens, ask) if asked.is_plain and isinstance(model, ChainModel) else ask()


def _tagged(model: Model, options: ReadOptions, asked: Questions, overwrite: bool, path: str) -> Iterator[Output]:
    is_nested, n_done = model.kind == "skip-chain", 0
    with open_examples(path, options) as (examples, reading):
        groups = (in_documents if is_nested else as_they_arrive if reading.is_live else in_groups)(examples)
        if reading.format == "series" and not asked.as_json:
            groups = chain([next(groups)], groups)
            yield -1, heading(reading.selection.names) if reading.selection else ""
        if asked.lag is not None:
            return tag_with_lag(model, groups, reading, asked, lambda: _label_columns(reading) if overwrite else ())
        for group in groups:
            if n_tokens := sum(len(example.tokens) for example in group):
                check_format(model, reading.format, reading.name)
            into = _label_columns(reading) if overwrite and not asked.as_json else ()
            X = inputs_for(model.kind, [each.tokens for each in group], [each.links for each in group])
            allowed = _pins(model, group, reading) if asked.pinned else None
            try:
                answers = _answers(model, X, allowed, asked, n_done, n_tokens)
            except (DataError, MemoryError) as error:
                raise type(error)(_located(str(error), reading, group, n_done)) from None
            units, n_done = [group] if is_nested else [[each] for each in group], n_done + len(X)
            texts = [
                answer_text(unit, answer, asked, into, is_nested) for unit, answer in zip(units, answers, strict=True)
            ]
            if asked.uncertain_first:
                yield from zip((answer.probability for answer in answers), texts, strict=True)
            else:
                yield None, "".join(texts)


def _on_cluster(scheduler: str, tag: Callable[[str], Iterator[Output]], paths: list[str]) -> Iterator[list[Output]]:
    with connect(scheduler) as client:
        from crfkit.dask.store import DaskStore

        yield from DaskStore(client).stream(lambda path: list(tag(path)), map(os.path.abspath, paths))


def run_tagging(
    model: Model, paths: list[str], options: ReadOptions, asked: Questions, overwrite: bool, scheduler: str | None
) -> None:
    if scheduler and ("-" in paths or asked.lag is not None):
        raise ValueError("with --scheduler the workers read files, so give their names, and no --lag")
    model = giving_tags(replace(model, n_jobs=1) if scheduler else model)
    tag = partial(_tagged, model, replace(suited_to(model, options), by_token=asked.lag is not None), asked, overwrite)
    outputs = chain.from_iterable(_on_cluster(scheduler, tag, paths) if scheduler else map(tag, paths))
    for _, text in sorted(outputs, key=itemgetter(0)) if asked.uncertain_first else outputs:
        write(text)
