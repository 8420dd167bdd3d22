"""`crfkit eval`."""

import json
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from crfkit.cli.model_input import by_sequence, check_format, giving_tags, suited_to
from crfkit.errors import DataError
from crfkit.formats.corpus import Corpus, read_with
from crfkit.formats.examples import ReadOptions
from crfkit.formats.text import display_name
from crfkit.metrics.evaluation import Evaluation, evaluate
from crfkit.models.base import Model
from crfkit.models.loading import load


class Scoring(NamedTuple):
    """A model, and a labelled file to score it on."""

    model_path: Path
    path: str
    options: ReadOptions
    strict: bool
    n_jobs: int | None

    def read(self) -> tuple[Model, Corpus]:
        model, name = load(self.model_path, n_jobs=self.n_jobs, encoding=self.options.encoding), display_name(self.path)
        corpus, n = read_with(self.path, suited_to(model, self.options)), len(model.label_columns)
        check_format(model, corpus.format, name)
        if {len(label) if isinstance(label, tuple) else 1 for labels in corpus.y for label in labels} != {n}:
            raise DataError(f"the model predicts {n} label column(s); name as many of {name} with --label-column")
        return giving_tags(model), corpus


def show_evaluation(result: Evaluation) -> None:
    from crfkit.display.terminal import console, table

    counts = [*result.rows.items(), *([("all spans", result.total)] if result.has_spans else [])]
    rows = [
        (name, f"{row.precision:.2%}", f"{row.recall:.2%}", f"{row.f1:.2%}", f"{row.support:,}") for name, row in counts
    ]
    out = console()
    out.print(table(("type" if result.has_spans else "label", "precision", "recall", "F1", "support"), rows))
    out.print(f"\nToken accuracy {result.accuracy:.2%} over {result.n_tokens:,} tokens")


def run_evaluation(scoring: Scoring, as_json: bool) -> None:
    model, corpus = scoring.read()
    n = len(model.label_columns)
    predicted = by_sequence(model.kind, model.predict(corpus.arranged(model.kind)[0]))
    # A file cannot tell the label 1 from "1".
    results = [
        evaluate(
            *(
                [[str(label[k] if n > 1 else label) for label in labels] for labels in side]
                for side in (corpus.y, predicted)
            ),
            strict=scoring.strict,
        )
        for k in range(n)
    ]
    if n == 1:
        return print(json.dumps(results[0].to_dict(), indent=2)) if as_json else show_evaluation(results[0])
    pairs = (pair for rows in zip(corpus.y, predicted, strict=True) for pair in zip(*rows, strict=True))
    accuracy = fmean(list(map(str, given)) == list(map(str, found)) for given, found in pairs)
    if as_json:
        return print(json.dumps({"accuracy": accuracy, "columns": [result.to_dict() for result in results]}, indent=2))
    for number, result in enumerate(results, 1):
        print(f"Label column {number} of {n}")
        show_evaluation(result)
        print()
    return print(f"All {n} labels are right at {accuracy:.2%} of the tokens")
