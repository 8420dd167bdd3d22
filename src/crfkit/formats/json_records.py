"""JSON Lines, or one JSON array: tokens with tags, or the exports of Label Studio, doccano and Prodigy."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from crfkit.formats.annotations import Annotation, tags_of
from crfkit.formats.examples import Example, Reading
from crfkit.formats.graphs import LINK_KEYS, Links
from crfkit.formats.selection import Selection

_TOKEN_KEYS = ("tokens", "words")
_TAG_KEYS = ("tags", "labels", "ner_tags", "label", "ner", "chunk_tags", "pos_tags", "upos")
_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations", "completions")


class _Malformed(Exception):
    pass


def _records(lines: Iterator[str], reading: Reading) -> Iterator[tuple[int | str, Any]]:
    for number, line in enumerate(lines, 1):
        text = line.strip().removeprefix("\ufeff")
        # An array, or objects spread over several lines, can only be parsed with the rest of the file.
        if text.startswith("[") or text == "{":
            text = "".join(chain([line], lines)).strip()
        try:
            decoder, at = json.JSONDecoder(), 0
            while at < len(text):
                value, at = decoder.raw_decode(text, at)
                at = json.decoder.WHITESPACE.match(text, at).end()  # type: ignore[attr-defined]
                if isinstance(value, list):
                    yield from ((f"record {index}", record) for index, record in enumerate(value, 1))
                else:
                    yield number, value
        except json.JSONDecodeError as error:
            raise reading.error(
                number + error.lineno - 1, f"not valid JSON: {error.msg} at column {error.colno}"
            ) from None
        except (RecursionError, ValueError) as error:
            raise reading.error(number, f"cannot read this JSON: {error}") from None


def read_json(lines: Iterator[str], reading: Reading) -> Iterator[Example]:
    options, like = reading.options, reading.options.like
    if like and like.keys:
        reading.options = replace(options, label_column=options.label_column or like.keys[0], columns=like.keys[1:])
    elif options.label_column or options.columns:
        keys = tuple(map(str, (options.label_column or "", *(options.columns or ()))))
        n_inputs = max(len(keys) - 1, 1)
        reading.selection = Selection(False, n_inputs + 1, tuple(range(n_inputs)), n_inputs, keys=keys)
    previous = None
    for place, record in _records(lines, reading):
        try:
            example = _example(record, reading, partial(reading.report, place))
        except _Malformed as error:
            raise reading.error(place, str(error)) from None
        except (LookupError, TypeError, AttributeError) as error:
            raise reading.error(
                place, f"this record is not of a known form ({type(error).__name__}: {error})"
            ) from None
        if example and (given := {key: record[key] for key in LINK_KEYS if key in record}):
            example = example._replace(links=Links(reading.located(place), given))
        if example:
            document = record.get("doc_id", record.get("document_id"))
            yield example._replace(starts_document=document != previous)
            previous = document


def _first_key(record: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if isinstance(record.get(key), list)), None)


def _example(record: Any, reading: Reading, report: Any) -> Example | None:
    if not isinstance(record, dict):
        raise _Malformed(f"a record is an object with tokens or a text, not {record!r:.40}")
    options = reading.options
    tokens: Any = record.get(_first_key(record, _TOKEN_KEYS) or "")
    has_offsets = bool(tokens) and isinstance(tokens[0], dict) and {"text", "start", "end"} <= tokens[0].keys()
    tag_key = str(options.label_column) if options.label_column else _first_key(record, _TAG_KEYS)
    has_spans = "text" in record and (
        tag_key is None or any(isinstance(tag, list | dict) for tag in record.get(tag_key, ()))
    )
    if tokens is not None and not has_offsets and not (has_spans and options.labelled):
        return _tagged_tokens(record, tokens, tag_key, reading)
    text = _text(record)
    example = reading.tokenize(text)
    if has_offsets or tokens:
        example = _given_tokens(text, tokens, has_offsets)
    if not options.labelled:
        return example
    spans = _spans(record, text, options.label_column, report)
    return None if spans is None else example._replace(labels=tags_of(text, example.offsets or [], spans, report))


def _tagged_tokens(record: dict[str, Any], tokens: list[Any], tag_key: str | None, reading: Reading) -> Example:
    if reading.options.columns:
        columns = [record[str(key)] for key in reading.options.columns]
        if tag_key in reading.options.columns or len(set(map(len, columns))) > 1:
            raise _Malformed("the input columns must be equally long, and must not include the labels")
        tokens = columns[0] if len(columns) == 1 else [list(map(str, row)) for row in zip(*columns, strict=True)]
    tokens = [tuple(token) if isinstance(token, list) else token for token in tokens]
    for position, token in enumerate(tokens):
        if not isinstance(token, str | tuple | dict):
            raise _Malformed(f"token {position} is {token!r}, not a string")
    tags = record.get(tag_key or "")
    if tag_key and tags is None and set(tag_key.split(",")) <= record.keys():
        columns = [record[key] for key in tag_key.split(",")]
        if set(tag_key.split(",")) & set(reading.options.columns or ()) or len(set(map(len, columns))) > 1:
            raise _Malformed("the label columns must be equally long, and must not be inputs")
        tags = list(map(list, zip(*columns, strict=True)))
    if tags is None and not reading.options.labelled:
        return Example(tokens, None)
    if not isinstance(tags, list):
        raise _Malformed(
            f"no list of tags under {tag_key or ' or '.join(_TAG_KEYS[:3])}; name the key with --label-column"
        )
    if len(tags) != len(tokens):
        raise _Malformed(f"{len(tokens)} tokens but {len(tags)} tags")
    for position, tag in enumerate(tags):
        if any(
            type(each) not in (str, int) or each == ""
            for each in (tag if isinstance(tag, list) and len(tag) > 1 else [tag])
        ):
            raise _Malformed(f"tag {position} is {tag!r}, not a name or a number")
    return Example(tokens, [tuple(tag) if isinstance(tag, list) else tag for tag in tags])


def _text(record: dict[str, Any]) -> str:
    data = record.get("data", record)
    if isinstance(data, dict):
        strings = [value for value in data.values() if isinstance(value, str)]
        data = data.get("text", strings[0] if len(strings) == 1 else record.get("text"))
    if not isinstance(data, str):
        raise _Malformed('found neither "tokens" nor "text"')
    return data


def _given_tokens(text: str, tokens: Any, has_offsets: bool) -> Example:
    offsets, at = [], 0
    words = [token["text"] for token in tokens] if has_offsets else tokens
    for word in words:
        if (at := text.find(word, at)) < 0:
            raise _Malformed(f"the token {word!r} is not in the text")
        offsets.append((at, at := at + len(word)))
    kept = [(start, end) for start, end in offsets if text[start:end].strip()]
    return Example([text[start:end] for start, end in kept], None, text=text, offsets=kept)


def _spans(record: dict[str, Any], text: str, key: Any, report: Any) -> list[Annotation] | None:
    """None for a record that nobody has accepted as labelled."""
    if record.get("answer", "accept") != "accept":
        report(f"skipped, because its answer is {record['answer']!r}")
        return None
    # Label Studio's short export names the list after the labelling interface.
    own_keys = (
        name
        for name, value in record.items()
        if isinstance(value, list) and value and isinstance(value[0], dict) and "labels" in value[0]
    )
    key = key or _first_key(record, (*_SPAN_KEYS, *own_keys))
    if key is None:
        if "answer" in record or "annotation_id" in record:
            return []
        raise _Malformed(f"found no spans under {', '.join(_SPAN_KEYS)}; name the key with --label-column")
    entries = record[key]
    if key in ("annotations", "completions") and isinstance(record.get("data"), dict):
        done = sorted(
            (each for each in entries if not each.get("was_cancelled")), key=lambda each: not each.get("ground_truth")
        )
        if len(done) != 1:
            report(
                f"it has {len(done)} annotations, and only the first is used"
                if done
                else "skipped, because it has no annotation"
            )
        if not done:
            return None
        entries = [
            result["value"]
            for result in done[0]["result"]
            if "start" in result.get("value", ()) and "labels" in result["value"]
        ]
    return [span for entry in entries for span in _annotations(entry, text, report)]


def _annotations(entry: Any, text: str, report: Any) -> list[Annotation]:
    if isinstance(entry, list) and len(entry) == 3:
        entry = dict(zip(("start", "end", "label"), entry, strict=True))
    if not isinstance(entry, dict):
        raise _Malformed(f"{entry!r:.40} is not a span")
    start, end = (entry[name if name in entry else f"{name}_offset"] for name in ("start", "end"))
    labels, quoted = entry["labels"] if "labels" in entry else [entry["label"]], entry.get("text")
    if (
        type(start) is not int
        or type(end) is not int
        or not 0 <= start <= end
        or not labels
        or not all(type(label) in (str, int) and label != "" for label in labels)
    ):
        raise _Malformed(f"{entry!r:.80} is not a span")
    if isinstance(quoted, str) and text[start:end].split() != quoted.split():
        # Browsers count UTF-16 units, in which an emoji is two.
        units = text.encode("utf-16-le", "surrogatepass")
        before, inside = (
            part.decode("utf-16-le", "surrogatepass") for part in (units[: 2 * start], units[2 * start : 2 * end])
        )
        if inside == quoted:
            start, end = len(before), len(before) + len(inside)
        else:
            report(
                f"the span {start}:{end} is misaligned: it quotes {quoted!r:.40}, but covers {text[start:end]!r:.40}"
            )
    if end > len(text):
        raise _Malformed(f"the span {start}:{end} lies outside its text, which has {len(text)} characters")
    return [Annotation(start, end, str(label)) for label in labels]
