"""Puts the pieces together as one page."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import crfkit
from crfkit.display.markup import Html, joined, notebook_cell, stylesheet
from crfkit.errors import DataError
from crfkit.formats.output import write_atomically
from crfkit.formats.text import FilePath
from crfkit.metrics.evaluation import Evaluation
from crfkit.models import overview
from crfkit.models.base import Model
from crfkit.models.predictions import predictions_of
from crfkit.report import pieces
from crfkit.runtime.checks import check_number
from crfkit.runtime.extras import require_extra


def require_report_extra() -> None:
    require_extra("report", "a report", "jinja2", "matplotlib")


def _counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _render(template: str, **values: Any) -> Html:
    import jinja2

    source = (files("crfkit.report") / template).read_text("utf-8")
    return Html(jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(values))


@dataclass(frozen=True, repr=False)
class Report:
    """`evaluations` has the scores of each label column, with the labels as strings."""

    title: str
    evaluations: list[Evaluation]
    body: Html

    @property
    def html(self) -> str:
        """The whole page. It runs no script, and refers to no other file."""
        return _render("page.html", title=joined(self.title), stylesheet=stylesheet(), body=self.body)

    def save(self, path: FilePath) -> None:
        """Write the page in one step: on any failure, a file that was at `path` stays as it was."""
        write_atomically(path, self.html.encode())

    def _repr_html_(self) -> str:
        return notebook_cell(self.body)

    def __repr__(self) -> str:
        return f"<Report: {self.title!r}>"


def make_report(
    model: Any, X: Any, y: Any, *, title: str = "Model report", n_mistakes: int = 20, strict: bool = False
) -> Report:
    """How a model, or a fitted estimator, does on labelled data. `X`, `y` and `strict` are as for its `evaluate`."""
    require_report_extra()
    check_number("n_mistakes", n_mistakes, 0, whole=True)
    if not isinstance(fitted := getattr(model, "model_", model), Model):
        raise TypeError(f"a report needs a fitted model, not {model!r:.60}")
    if y is None:
        raise DataError("a report needs the reference labels, y")
    found = predictions_of(fitted, X, y)
    evaluations = [found.evaluation(column, strict) for column in found.columns]
    columns = [
        {
            "headlines": pieces.headlines(result),
            "scores": pieces.scores(result, column.names[len(known) :]),
            "confusion": pieces.confusion(column),
            "calibration": pieces.calibration_curve(column),
        }
        for column, result, known in zip(found.columns, evaluations, fitted.label_columns, strict=True)
    ]
    body = _render(
        "body.html",
        title=joined(title),
        size=f"{_counted(int(found.offsets[-1]), 'token')} in {_counted(len(found.offsets) - 1, 'sequence')}",
        columns=columns,
        training=overview.training_curve(fitted),
        mistakes=pieces.confident_mistakes(found, n_mistakes),
        transitions=overview.transitions(fitted),
        features=overview.strongest_features(fitted),
        facts=overview.facts(fitted),
        version=crfkit.__version__,
    )
    return Report(title, evaluations, body)
