"""What `crfkit train` reads, with the checks that keep the labels out of the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from crfkit.cli.model_input import check_format, suited_to, with_model_labels
from crfkit.cli.topologies import is_counted
from crfkit.errors import DataError
from crfkit.features.default import default_template
from crfkit.features.encoder import Encoder
from crfkit.features.parts import Files
from crfkit.features.series import NumericFeatures
from crfkit.features.template import Template
from crfkit.formats.corpus import Corpus, read_with
from crfkit.formats.examples import ReadOptions
from crfkit.formats.selection import Selection
from crfkit.formats.text import display_name
from crfkit.runtime.stores import Store


@dataclass(frozen=True)
class Source:
    paths: Sequence[str]
    options: ReadOptions
    dev: str | None = None
    template: Path | None = None
    numeric: NumericFeatures | None = None


@dataclass(frozen=True)
class TrainingData:
    """With a `store`, `corpus` is only the start of the `files`."""

    corpus: Corpus
    dev: Corpus | None
    encoder: Encoder
    numeric: NumericFeatures | None = None
    files: Files | None = None
    store: Store | None = None

    def describe(self, kind: str = "chain") -> str:
        corpus, selection, template = self.corpus, self.corpus.selection, self.encoder.template
        read = f"Read {len(corpus.X):,} sequences, {sum(map(len, corpus.X)):,} tokens ({corpus.format})."
        read = f"Reading {len(self.files.paths):,} file(s) into shards ({corpus.format})." if self.files else read
        template = None if is_counted(kind) and self.encoder.template_is_builtin else template
        features = f"Features: {template.source if template else 'numeric' if self.numeric else 'those in the file'}"
        if not (selection and self.encoder.form != "items"):
            return f"{read} {features}."
        columns = template.columns if template else range(len(selection.inputs))
        inputs = ", ".join(selection.name(selection.inputs[column]) for column in columns) or "no column"
        return f"{read} Labels: {', '.join(map(selection.name, selection.labels)) or 'none'}. {features}, on {inputs}."


def _repeats_labels(corpus: Corpus, column: int) -> bool:
    pairs = (
        (token[column], label)
        for row in zip(corpus.X, corpus.y, strict=True)
        for token, label in zip(*row, strict=True)
    )
    return (
        bool(corpus.y)
        and corpus.selection is not None
        and all(field in label if isinstance(label, tuple) else field == label for field, label in pairs)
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


def _encoder_for(corpus: Corpus, source: Source) -> Encoder:
    template = Template.read(source.template, encoding=source.options.encoding) if source.template else None
    if template and corpus.format in ("crfsuite", "series"):
        held = "numbers (give --format csv if they are tokens)" if corpus.format == "series" else "attributes"
        raise DataError(f"a template needs raw tokens, but {display_name(source.paths[0])} holds {held}")
    if template and corpus.selection:
        _check_reach(template, corpus.selection, display_name(source.paths[0]))
    encoder = Encoder.suited_to(corpus.X[0], 0, template)
    if encoder.template_is_builtin:
        # A file that has been through a tagger, or a spreadsheet, may hold its labels twice.
        extras = [column for column in range(1, encoder.n_columns) if not _repeats_labels(corpus, column)]
        encoder = replace(encoder, template=default_template([0, *extras]))
    return replace(encoder, tokenizer=corpus.tokenizer or source.options.tokenizer)


def _token_form(corpus: Corpus) -> str:
    encoder = Encoder.suited_to(corpus.X[0], 0, None)
    return "attributes" if encoder.form == "items" else f"{encoder.form} of {encoder.n_columns} column(s)"


def _read_all(paths: Sequence[str], options: ReadOptions) -> Corpus:
    first, others = read_with(paths[0], options), []
    for path in paths[1:]:
        others.append(other := read_with(path, first.options_for_more(options)))
        if (form := _token_form(other)) != (wanted := _token_form(first)):
            raise DataError(f"{display_name(path)} holds {form}, but {display_name(paths[0])} holds {wanted}")
    return first.followed_by(others)


def read_training_data(
    source: Source, kind: str = "chain", earlier: Any = None, store: Store | None = None
) -> TrainingData:
    """The data is read as an `earlier` model's was, and gets its features."""
    options = replace(source.options, two_labels=kind == "factorial")
    if earlier and (source.template or source.numeric or options.columns):
        raise ValueError("with --from, the features and columns are those of that model")
    if is_counted(kind) and source.numeric and source.numeric != NumericFeatures(missing=source.numeric.missing):
        raise ValueError(f"--model {kind} takes the columns as they are, without --lags, --bins or --no-standardize")
    if source.numeric and options.format == "auto":
        options = replace(options, format="series")
    own, files = suited_to(earlier, options) if earlier else options, None
    if store:
        corpus = store.call(Files.sample, files := Files(source.paths, **vars(own)))
    else:
        corpus = _read_all(source.paths, own)
    if options.labelled is False and corpus.format == "columns" and not options.columns:
        # The file's other columns may be labels.
        corpus = replace(
            corpus, X=[[token if isinstance(token, str) else token[0] for token in tokens] for tokens in corpus.X]
        )
        corpus = replace(corpus, selection=corpus.selection and corpus.selection._replace(inputs=(0,)))
    if corpus.y and isinstance(corpus.y[0][0], tuple) != (kind == "factorial"):
        raise DataError("--model factorial, and no other, takes two or more label columns, as in --label-column 1,2")
    if earlier:
        check_format(earlier, corpus.format, display_name(source.paths[0]))
    encoder, is_series = earlier.encoder if earlier else _encoder_for(corpus, source), corpus.format == "series"
    dev_options = replace(corpus.options_for_more(options), tokenizer=encoder.tokenizer, partial=False)
    dev = read_with(source.dev, dev_options) if source.dev else None
    if earlier:
        y = with_model_labels(earlier, corpus.y)
        if store and y != corpus.y:
            raise ValueError("--from needs its data in memory when the file's labels are not of the model's type")
        corpus = replace(corpus, y=y)
        dev = dev and replace(dev, y=with_model_labels(earlier, dev.y))
    numeric = source.numeric or (NumericFeatures() if is_series and not earlier else None)
    return TrainingData(corpus, dev, encoder, numeric, files, store)
