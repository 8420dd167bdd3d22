"""What `crfkit tag` writes: columns, or JSON Lines."""

import json
import re
import sys
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from crfkit.cli.questions import Answer, Questions
from crfkit.display.escaping import printable
from crfkit.formats.columns import with_labels
from crfkit.formats.examples import Example
from crfkit.formats.numeric_rows import Table
from crfkit.models.spans import in_characters
from crfkit.runtime.memory import offsets_of

_BREAKS = re.compile("[\t\r\n]")


def write(text: str) -> None:
    sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
    sys.stdout.flush()


def _fields(token: Any) -> tuple[Any, ...]:
    """Attributes are too many to repeat."""
    return (token,) if isinstance(token, str) else token if isinstance(token, tuple) else ()


def _labels(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def as_columns(example: Example, labels: list[Any], into: Sequence[int]) -> str:
    if example.block:
        return with_labels(example.block, labels, into)
    tokens = map(tuple, example.cells) if example.cells else example.tokens
    given = list(map(_labels, example.labels)) if example.labels and not example.cells else [()] * len(labels)
    rows = (
        (*_fields(token), *reference, *_labels(label))
        for token, reference, label in zip(tokens, given, labels, strict=True)
    )
    return "".join("\t".join(_BREAKS.sub(" ", str(field)) for field in row) + "\n" for row in rows) + "\n"


def heading(names: Sequence[str]) -> str:
    return "\t".join(_BREAKS.sub(" ", name) for name in (*names, "predicted")) + "\n"


def _as_ranked_columns(examples: list[Example], ranked: list[tuple[Any, float | None]], into: Sequence[int]) -> str:
    """As crf_test writes them: each labelling of the sequences under a line with its rank and probability."""
    if not any(example.tokens for example in examples):
        return "".join(as_columns(example, [], into) for example in examples)
    blocks = ((p, "".join(map(as_columns, examples, labels, repeat(into))).rstrip("\n")) for labels, p in ranked)
    return "".join(
        [f"# {rank}{'' if p is None else f' {p:.6f}'}\n{block}\n\n" for rank, (p, block) in enumerate(blocks)]
    )


def _as_json(example: Example, labels: list[Any], spans: Any, more: dict[str, Any]) -> str:
    """Tokens that came without a text are joined by spaces. `spans` is a list, or a tuple of one for each column."""
    if not example.tokens and example.text is None:
        return ""
    words = [field for token in example.tokens for field in _fields(token)[:1]]
    record: dict[str, Any] = {"labels": labels, **more}
    columns = (
        [{"column": k} for k, each in enumerate(spans) for _ in each] if isinstance(spans, tuple) else [{}] * len(spans)
    )
    spans = [span for each in spans for span in each] if isinstance(spans, tuple) else spans
    found = [
        {"label": span.label, "confidence": span.probability, "token_start": span.start, "token_end": span.end} | column
        for span, column in zip(spans, columns, strict=True)
    ]
    if len(words) == len(labels) and not isinstance(example.tokens, Table):
        text, offsets = example.text, example.offsets
        if text is None or offsets is None:
            starts = offsets_of([len(word) + 1 for word in words]).tolist()
            text, offsets = (
                " ".join(words),
                [(start, start + len(word)) for start, word in zip(starts, words, strict=False)],
            )
        record = {"text": text, "tokens": words, **record}
        places = (
            {"start": start, "end": end, "text": text[start:end]} for start, end, _, _ in in_characters(spans, offsets)
        )
        found = [place | span for place, span in zip(places, found, strict=True)]
    return json.dumps(record | {"spans": found}, ensure_ascii=False) + "\n"


def answer_text(
    examples: list[Example], answer: Answer, asked: Questions, into: tuple[int, ...], is_nested: bool
) -> str:
    """Of one example of the model, which for a skip chain is several of the file."""

    def parts(found: Any) -> Any:
        return found if is_nested else [found]

    others = [(parts(labels), p) for labels, p in answer.others or ()]
    if not asked.as_json:
        if others:
            return _as_ranked_columns(examples, others, into)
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
        records.append(_as_json(example, parts(answer.labels)[k], parts(answer.spans)[k], more | whole))
        whole = {} if records[-1] else whole
    return "".join(records)
