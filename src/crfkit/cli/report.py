"""`crfkit report`."""

import sys
from pathlib import Path

from crfkit.cli.evaluate import Scoring
from crfkit.cli.messages import say
from crfkit.formats.output import check_output
from crfkit.formats.text import display_name
from crfkit.report.page import make_report, require_report_extra


def run_report(scoring: Scoring, output: str, n_mistakes: int) -> None:
    require_report_extra()
    if output != "-":
        check_output(output, scoring.model_path, "/dev/stdin" if scoring.path == "-" else scoring.path)
    model, corpus = scoring.read()
    # Without their folders, since the page is made to be passed on.
    title = f"{scoring.model_path.name} on {Path(display_name(scoring.path)).name}"
    report = make_report(model, *corpus.arranged(model.kind), title=title, n_mistakes=n_mistakes, strict=scoring.strict)
    if output == "-":
        sys.stdout.write(report.html)
    else:
        report.save(output)
        say(f"Wrote {output}")
