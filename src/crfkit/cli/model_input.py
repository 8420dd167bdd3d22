"""Reading a file the way a model's training file was read."""

from dataclasses import replace
from typing import Any

from crfkit.errors import DataError
from crfkit.formats.examples import ReadOptions
from crfkit.models.base import Model


def suited_to(model: Model, options: ReadOptions) -> ReadOptions:
    is_series = options.format in ("auto", "csv") and model.encoder.column_names
    return replace(
        options,
        format="series" if is_series else options.format,
        like=model.file_columns(),
        tokenizer=model.encoder.tokenizer,
    )


def with_model_labels(model: Model, y: list[list[Any]]) -> list[list[Any]]:
    """A file cannot tell the label 1 from "1"."""

    def own(label: Any, column: int) -> Any:
        if isinstance(label, tuple | frozenset):
            return type(label)(own(each, k if isinstance(label, tuple) else column) for k, each in enumerate(label))
        like = type(model.label_columns[min(column, len(model.label_columns) - 1)][0])
        if like is bool:
            return {"True": True, "False": False}.get(label, label)
        is_number = like is int and isinstance(label, str) and label.removeprefix("-").isdecimal()
        return int(label) if is_number else str(label) if like is str and label is not None else label

    return [[own(label, 0) for label in labels] for labels in y]


def by_sequence(kind: str, answers: list[Any]) -> list[Any]:
    return [sentence for document in answers for sentence in document] if kind == "skip-chain" else answers


def giving_tags(model: Model) -> Model:
    """Files hold a label for each token, even for a model that was trained on lists of spans."""
    return replace(model, span_form=None) if hasattr(model, "span_form") else model  # type: ignore[call-arg]


def check_format(model: Model, file_format: str, name: str) -> None:
    has_attributes = file_format in ("crfsuite", "svm-hmm", "series")
    if model.encoder.form == "tokens" and has_attributes:
        raise DataError(f"{name} holds attributes ({file_format}), but the model was trained on raw tokens")
    if model.encoder.form != "tokens" and not has_attributes and file_format != "json":
        raise DataError(
            f"the model was trained on dicts or arrays, but {name} reads as raw tokens ({file_format}); "
            "if it holds attributes, give --format crfsuite"
        )
    if file_format == "text":
        model.text_tokenizer()
