"""`crfkit report`."""

import sys
from pathlib import Path

from crfkit.cli.evaluate import read_labelled
from crfkit.cli.messages import say
from crfkit.cli.model_input import giving_tags
from crfkit.formats.examples import ReadOptions
from crfkit.formats.output import check_output
from crfkit.formats.text import display_name
from crfkit.models.loading import load
from crfkit.report.page import make_report, require_report_extra


def run_report(
    model_path: Path, path: str, options: ReadOptions, output: str, n_mistakes: int, strict: bool, n_jobs: int | None
) -> None:
    require_report_extra()
    if output != "-":
        check_output(output, model_path, "/dev/stdin" if path == "-" else path)
    model = load(model_path, n_jobs=n_jobs, encoding=options.encoding)
    X, y = read_labelled(model, path, options).arranged(model.kind)
    # Without their folders, since the page is made to be passed on.
    title = f"{model_path.name} on {Path(display_name(path)).name}"
    report = make_report(giving_tags(model), X, y, title=title, n_mistakes=n_mistakes, strict=strict)
    if output == "-":
        sys.stdout.write(report.html)
    else:
        report.save(output)
        say(f"Wrote {output}")
