"""What `crfkit train` reads, with the checks that keep the labels out of the features."""

from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from crfkit.errors import DataError
from crfkit.features.default import default_template
from crfkit.features.encoder import Encoder
from crfkit.features.template import Template
from crfkit.formats.corpus import Corpus, read_corpus, read_selected
from crfkit.formats.selection import Selection
from crfkit.formats.text import display_name


@dataclass(frozen=True)
class Source:
    data: str
    dev: str | None = None
    template: Path | None = None
    label_column: str | None = None
    columns: str | None = None
    format: str = "auto"
    encoding: str = "utf-8"


@dataclass(frozen=True)
class TrainingData:
    corpus: Corpus
    dev: Corpus | None
    encoder: Encoder

    def describe(self) -> str:
        corpus, selection, template = self.corpus, self.corpus.selection, self.encoder.template
        assert template and selection.label is not None
        inputs = ", ".join(selection.name(selection.inputs[column]) for column in template.columns) or "no column"
        return (
            f"Read {len(corpus.X):,} sequences, {sum(map(len, corpus.X)):,} tokens. "
            f"Labels: {selection.name(selection.label)}. Features: {template.source}, on {inputs}."
        )


def read_like(trained_on: Selection, path: str, label_column: str | None, file_format: str, encoding: str) -> Corpus:
    """A labelled file, with the inputs of an earlier one."""
    return read_selected(
        path, lambda dialect, source: trained_on.labelled_in(dialect, source, label_column), file_format, encoding
    )


def _repeats_labels(corpus: Corpus, column: int) -> bool:
    return all(
        list(map(itemgetter(column), tokens)) == labels for tokens, labels in zip(corpus.X, corpus.y, strict=True)
    )


def _check_reach(template: Template, selection: Selection, source: str) -> None:
    n_inputs = len(selection.inputs)
    beyond = [column for column in template.columns if column >= n_inputs]
    if beyond:
        column = selection.label if selection.label in beyond else beyond[0]
        assert column is not None
        inputs = ", ".join(f"{number} is {selection.name(index)}" for number, index in enumerate(selection.inputs))
        fault = "the label column" if column == selection.label else "not an input"
        raise DataError(
            f"{template.first_reading(column)} reads column {column}, which is {fault} of {source}. "
            f"Templates count the input columns ({inputs}), which --columns chooses"
        )


def read_training_data(source: Source) -> TrainingData:
    template = source.template and Template.read(source.template, encoding=source.encoding)
    columns = source.columns.split(",") if source.columns else None
    corpus = read_corpus(
        source.data, label_column=source.label_column, columns=columns, format=source.format, encoding=source.encoding
    )
    n_inputs = len(corpus.selection.inputs)
    if template:
        _check_reach(template, corpus.selection, display_name(source.data))
        encoder = Encoder("tokens", n_inputs, template=template)
    else:
        # A file that has been through a tagger, or a spreadsheet, may hold its labels twice.
        extras = [column for column in range(1, n_inputs) if not _repeats_labels(corpus, column)]
        encoder = Encoder("tokens", n_inputs, template=default_template([0, *extras]), template_is_builtin=True)
    dev = read_like(corpus.selection, source.dev, None, source.format, source.encoding) if source.dev else None
    return TrainingData(corpus, dev, encoder)
