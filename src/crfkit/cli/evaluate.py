"""`crfkit eval`."""

import json

from crfkit.cli.training_data import read_like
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


def run_evaluation(
    model: ChainModel, path: str, as_json: bool, strict: bool, label_column: str | None, file_format: str, encoding: str
) -> None:
    corpus = read_like(model.file_columns(), path, label_column, file_format, encoding)
    result = evaluate(corpus.y, [list(map(str, labels)) for labels in model.predict(corpus.X)], strict=strict)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        show_evaluation(result)
