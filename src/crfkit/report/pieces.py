"""The pieces of a page that need labelled data: scores, confusion, calibration and mistakes."""

import heapq

import numpy as np

from crfkit.display.bars import percentage
from crfkit.display.html_tables import bar, bar_list, heat_map, table
from crfkit.display.html_tokens import tagged_line
from crfkit.display.markup import Html, element, joined, name, note
from crfkit.metrics.calibration import calibration
from crfkit.metrics.confusion import confusion_matrix, most_confused
from crfkit.metrics.evaluation import Evaluation
from crfkit.models.overview import MOST_LABELS
from crfkit.models.predictions import Column, Predictions
from crfkit.report.mistakes import Diagnosis, Mistake, diagnoses, most_confident

_MOST_ROWS = 1000
_ROWS_IN_VIEW = 26
_MOST_UNKNOWN = 10
_CONTEXT = 8
_CAUSES_FOR, _CAUSES_AGAINST = 4, 2
# A smaller cause would read as 0.00.
_SLIGHTEST = 0.005


def headlines(result: Evaluation) -> dict[str, str]:
    total = result.total
    spans = {"span F1": total.f1, "precision": total.precision, "recall": total.recall}
    shares = (spans if result.has_spans and total.support else {}) | {"token accuracy": result.accuracy}
    return {key: f"{share:.2%}" for key, share in shares.items()}


def scores(result: Evaluation, unknown: list[str]) -> Html:
    """`unknown` are the labels that the model lacks."""
    kept = set(heapq.nlargest(_MOST_ROWS, result.rows, key=lambda key: result.rows[key].support))
    rows = (
        (name(key), f"{row.precision:.2%}", f"{row.recall:.2%}", f"{row.f1:.2%}", bar(row.f1), f"{row.support:,}")
        for key, row in result.rows.items()
        if key in kept
    )
    headings = "type" if result.has_spans else "label", "precision", "recall", "F1", "", "support"
    meaning = "A span counts if its type and both ends are right." if result.has_spans else "Each token counts once."
    is_tall = len(kept) > _ROWS_IN_VIEW
    meaning += f" Scroll for all {len(kept):,} rows." * is_tall
    pieces = [note(meaning), element("div", table(headings, rows, "scores"), css="scroll" + " tall" * is_tall)]
    if len(kept) < len(result.rows):
        pieces.append(note(f"These are the {len(kept):,} most frequent of {len(result.rows):,}."))
    if unknown:
        listed = [part for label in unknown[:_MOST_UNKNOWN] for part in (", ", name(label))][1:]
        end = ", …" if len(unknown) > _MOST_UNKNOWN else "."
        pieces.append(note(f"The model lacks {len(unknown):,} of the data's labels: ", *listed, end))
    return joined(*pieces)


def confusion(column: Column) -> Html:
    labels = np.sort(most_confused(column.reference, column.predicted, MOST_LABELS))
    counts, names = confusion_matrix(column.reference, column.predicted, labels), [column.names[k] for k in labels]
    meaning = "Tokens by their reference label (row) and their predicted label (column). Red is wrong."
    if counts[-1].any() or counts[:, -1].any():
        meaning += f" These are the {len(labels)} labels that are in most mistakes."
        names.append("(others)")
    # Right and wrong each have a scale of their own, or the mistakes of a good model would not show.
    right, wrong = np.diag(counts.diagonal()), counts - np.diag(counts.diagonal())
    right[-1, -1] = 0  # among the others, it holds both
    shades = np.sqrt(right / max(right.max(), 1)) - np.sqrt(wrong / max(wrong.max(), 1))
    n = len(names)
    texts = [[f"{count:,}" if count else "" for count in row] for row in counts[:n, :n].tolist()]
    return joined(note(meaning), heat_map(names, names, texts, shades[:n, :n]))


def calibration_curve(column: Column) -> Html:
    from crfkit.display.plots import calibration_plot

    result = calibration(column.confidence, column.predicted == column.reference)
    meaning = (
        "Below the dashed line the model is too sure. Larger dots hold more tokens. "
        f"The expected calibration error is {result.expected_error:.1%}."
    )
    return joined(note(meaning), calibration_plot(*result))


def _mistake(found: Predictions, mistake: Mistake, diagnosis: Diagnosis) -> Html:
    sequence = found.sequence_of(mistake.start)
    first, last = found.offsets[sequence : sequence + 2].tolist()
    start, end = max(first, mistake.start - _CONTEXT), min(last, mistake.end + _CONTEXT)
    tokens = [token._replace(kind=-1) for token in found.tokens(start, end)]
    text = tagged_line(tokens, range(mistake.start - start, mistake.end - start), start - first, last - end)
    column = f", label column {mistake.column + 1}" * (len(found.columns) > 1)
    place = f" · sequence {sequence:,}, position {mistake.start - first:,}{column}"
    heading = note(element("b", f"{percentage(mistake.confidence)} sure"), place)
    obstacle = [note(diagnosis.obstacle)] if diagnosis.obstacle else []

    causes = diagnosis.causes
    shown = [cause for cause in causes[:_CAUSES_FOR] if cause[1] >= _SLIGHTEST]
    shown += [cause for cause in causes[-_CAUSES_AGAINST:] if cause[1] <= -_SLIGHTEST]
    total = f"{sum(score for _, score in causes):+.2f} in all"
    meaning = "Lead over the reference" if diagnosis.is_contrast else "Score of the predicted labels"
    why = [note(f"{meaning}: {total}"), bar_list(shown)] if causes else [note("No feature tells these labels apart.")]
    return element("div", element("div", heading, text, *obstacle), element("div", *why), css="mistake")


def confident_mistakes(found: Predictions, most: int) -> Html:
    if not (n_wrong := sum(int((column.predicted != column.reference).sum()) for column in found.columns)):
        return note("The model made no mistakes on this data.")
    count = f"{n_wrong:,} of {int(found.offsets[-1]) * len(found.columns):,} labels are wrong."
    if not (mistakes := most_confident(found, most)):
        return note(count)
    meaning = (
        f"{count} The prediction is struck out, with the reference under it. "
        "Blue features pushed towards the prediction, and red ones away."
    )
    explained = zip(mistakes, diagnoses(found, mistakes), strict=True)
    return joined(note(meaning), *(_mistake(found, *pair) for pair in explained))
