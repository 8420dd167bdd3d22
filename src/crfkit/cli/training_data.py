"""What `crfkit train` reads, with the checks that keep the labels out of the features."""

from dataclasses import dataclass, replace
from pathlib import Path

from crfkit.errors import DataError
from crfkit.features.default import default_template
from crfkit.features.encoder import Encoder
from crfkit.features.template import Template
from crfkit.formats.corpus import Corpus, read_with
from crfkit.formats.examples import ReadOptions
from crfkit.formats.selection import Selection
from crfkit.formats.text import display_name


@dataclass(frozen=True)
class Source:
    data: str
    options: ReadOptions
    dev: str | None = None
    template: Path | None = None


@dataclass(frozen=True)
class TrainingData:
    corpus: Corpus
    dev: Corpus | None
    encoder: Encoder

    def describe(self) -> str:
        corpus, selection, template = self.corpus, self.corpus.selection, self.encoder.template
        read = f"Read {len(corpus.X):,} sequences, {sum(map(len, corpus.X)):,} tokens ({corpus.format})."
        features = f"Features: {template.source if template else 'those in the file'}"
        if not (template and selection and selection.label is not None):
            return f"{read} {features}."
        inputs = ", ".join(selection.name(selection.inputs[column]) for column in template.columns) or "no column"
        return f"{read} Labels: {', '.join(map(selection.name, selection.labels))}. {features}, on {inputs}."


def _repeats_labels(corpus: Corpus, column: int) -> bool:
    pairs = (
        (token[column], label)
        for row in zip(corpus.X, corpus.y, strict=True)
        for token, label in zip(*row, strict=True)
    )
    return corpus.selection is not None and all(
        field in label if isinstance(label, tuple) else field == label for field, label in pairs
    )


def _check_reach(template: Template, selection: Selection, source: str) -> None:
    n_inputs = len(selection.inputs)
    beyond = [column for column in template.columns if column >= n_inputs]
    if beyond:
        column = selection.label if selection.label in beyond else beyond[0]
        assert column is not None
        inputs = ", ".join(f"{number} is {selection.name(index)}" for number, index in enumerate(selection.inputs))
        fault = "the label column" if column in selection.labels else "not an input"
        raise DataError(
            f"{template.first_reading(column)} reads column {column}, which is {fault} of {source}. "
            f"Templates count the input columns ({inputs}), which --columns chooses"
        )


def read_training_data(source: Source) -> TrainingData:
    options = source.options
    template = Template.read(source.template, encoding=options.encoding) if source.template else None
    corpus = read_with(source.data, options)
    if template and corpus.selection:
        _check_reach(template, corpus.selection, display_name(source.data))
    if template and corpus.format == "crfsuite":
        raise DataError(f"a template needs raw tokens, but {display_name(source.data)} holds attributes")
    encoder = Encoder.suited_to(corpus.X[0], 0, template)
    if encoder.template_is_builtin:
        # A file that has been through a tagger, or a spreadsheet, may hold its labels twice.
        extras = [column for column in range(1, encoder.n_columns) if not _repeats_labels(corpus, column)]
        encoder = replace(encoder, template=default_template([0, *extras]))
    encoder = replace(encoder, tokenizer=corpus.tokenizer or options.tokenizer)
    dev_options = replace(options, like=corpus.selection, tokenizer=encoder.tokenizer)
    return TrainingData(corpus, read_with(source.dev, dev_options) if source.dev else None, encoder)
