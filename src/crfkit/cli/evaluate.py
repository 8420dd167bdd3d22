"""`crfkit eval`."""

import json

from crfkit.cli.model_input import check_format, suited_to
from crfkit.formats.corpus import read_with
from crfkit.formats.examples import ReadOptions
from crfkit.formats.text import display_name
from crfkit.metrics.evaluation import Evaluation, evaluate
from crfkit.models.chain import ChainModel


def show_evaluation(result: Evaluation) -> None:
    from crfkit.display.terminal import console, table

    counts = [*result.rows.items(), *([("all spans", result.total)] if result.has_spans else [])]
    rows = [
        (name, f"{row.precision:.2%}", f"{row.recall:.2%}", f"{row.f1:.2%}", f"{row.support:,}") for name, row in counts
    ]
    out = console()
    out.print(table(("type" if result.has_spans else "label", "precision", "recall", "F1", "support"), rows))
    out.print(f"\nToken accuracy {result.accuracy:.2%} over {result.n_tokens:,} tokens")


def run_evaluation(model: ChainModel, path: str, options: ReadOptions, as_json: bool, strict: bool) -> None:
    corpus = read_with(path, suited_to(model, options))
    check_format(model, corpus.format, display_name(path))
    # A file cannot tell the label 1 from "1".
    reference, predicted = ([list(map(str, labels)) for labels in side] for side in (corpus.y, model.predict(corpus.X)))
    result = evaluate(reference, predicted, strict=strict)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        show_evaluation(result)
