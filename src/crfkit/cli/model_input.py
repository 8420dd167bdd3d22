"""Reading a file the way a model's training file was read."""

from dataclasses import replace

from crfkit.errors import DataError
from crfkit.formats.examples import ReadOptions
from crfkit.models.chain import ChainModel


def suited_to(model: ChainModel, options: ReadOptions) -> ReadOptions:
    return replace(options, like=model.file_columns(), tokenizer=model.encoder.tokenizer)


def check_format(model: ChainModel, file_format: str, name: str) -> None:
    has_attributes = file_format in ("crfsuite", "svm-hmm")
    if model.encoder.form == "tokens" and has_attributes:
        raise DataError(f"{name} holds attributes ({file_format}), but the model was trained on raw tokens")
    if model.encoder.form != "tokens" and not has_attributes and file_format != "json":
        raise DataError(
            f"the model was trained on dicts or arrays, but {name} reads as raw tokens ({file_format}); "
            "if it holds attributes, give --format crfsuite"
        )
    if file_format == "text":
        model.text_tokenizer()
