"""`crfkit tag`."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter
from queue import Queue
from threading import Thread
from typing import Any

from crfkit.cli.cluster import connect
from crfkit.cli.model_input import check_format, giving_tags, suited_to, with_model_labels
from crfkit.cli.questions import Answer, Questions
from crfkit.cli.tag_with_lag import tag_with_lag
from crfkit.cli.tagged_output import as_columns, as_json, as_ranked_columns, heading, write
from crfkit.errors import DataError, renumbered
from crfkit.formats.examples import Example, Reading, ReadOptions, in_groups
from crfkit.formats.graphs import inputs_for
from crfkit.formats.partial_labels import partial_label
from crfkit.formats.reading import open_examples
from crfkit.models.base import Model
from crfkit.models.chain import ChainModel
from crfkit.runtime.slow_start import SlowStart

_GROUP_TOKENS = 50_000

# Some text to write, and the probability by which --uncertain-first sorts it.
Output = tuple[Any, str]


def _groups(examples: Iterable[Example]) -> Iterator[list[Example]]:
    return in_groups(examples, _GROUP_TOKENS)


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


def _label_columns(reading: Reading) -> tuple[int, ...]:
    selection = reading.selection
    if reading.format not in ("columns", "conllu") or (selection and selection.label is None):
        raise DataError(f"--replace needs a column file or CoNLL-U with a label column, which {reading.name} is not")
    return selection.labels if selection else ()


def _text(examples: list[Example], answer: Answer, asked: Questions, into: tuple[int, ...], is_nested: bool) -> str:
    """Of one example of the model, which for a skip chain is several of the file."""

    def parts(found: Any) -> Any:
        return found if is_nested else [found]

    others = [(parts(labels), p) for labels, p in answer.others or ()]
    if not asked.as_json:
        if others:
            return as_ranked_columns(examples, others, into)
        has_heading = answer.probability is not None and any(example.tokens for example in examples)
        text = "".join([as_columns(*pair, into) for pair in zip(examples, parts(answer.labels), strict=True)])
        return f"# probability = {answer.probability:.6g}\n{text}" if has_heading else text
    records, whole = [], answer.whole | ({} if answer.probability is None else {"probability": answer.probability})
    for k, example in enumerate(examples):
        more = {"marginals": parts(answer.marginals)[k]} if answer.marginals else {}
        if asked.n_best:
            more["n_best"] = [{"labels": labels[k], "probability": p} for labels, p in others]
        elif asked.n_samples:
            more["samples"] = [labels[k] for labels, _ in others]
        records.append(as_json(example, parts(answer.labels)[k], parts(answer.spans)[k], more | whole))
        whole = {} if records[-1] else whole
    return "".join(records)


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
        groups = (_documents if is_nested else _groups_as_they_arrive if reading.is_live else _groups)(examples)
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
            texts = [_text(unit, answer, asked, into, is_nested) for unit, answer in zip(units, answers, strict=True)]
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
