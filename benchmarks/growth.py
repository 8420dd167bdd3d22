"""Ourselves on ten times the data, and on other instruction sets."""

import json
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import median

from benchmarks import corpora
from benchmarks.command_line import CRFKIT
from benchmarks.made_up import tagged_text
from benchmarks.timing import duration, print_table, whole_process
from crfkit import load


def _write(path: Path, X: list, y: list) -> None:
    rows = (
        "".join(f"{' '.join(token)} {label}\n" for token, label in zip(*pair, strict=True))
        for pair in zip(X, y, strict=True)
    )
    path.write_text("\n".join(rows), "utf-8")


def growth(options: Namespace) -> None:
    def rows(folder):
        data, model, template = folder / "data", folder / "model", folder / "template"
        template.write_text(corpora.TEMPLATE.text, "utf-8")
        commands = {
            "train": ("train", data, "-o", model, "--template", template, "--c2", 1),
            "tag": ("tag", model, data),
        }
        for name, (X, y) in {"CoNLL-2000": corpora.conll(), "Made up, 5 labels": tagged_text(5, 2_000_000, 25)}.items():
            found = []
            for step in (10, 1):
                _write(data, X[::step], y[::step])
                # The smaller goes first, twice, and so compiles what is needed.
                runs = [[whole_process(*CRFKIT, *each) for each in commands.values()] for _ in range(1 + (step > 1))][
                    -1
                ]
                found.append((*runs[0], *runs[1], load(model).info["training"]["iterations"]))
            ratios = [f"{large / small:.1f}×" for small, large in zip(*found, strict=True)]
            cells = [
                f"{duration(found[1][k])}, **{ratios[k]}**" if k % 2 == 0 else f"{found[1][k]:,.0f} MB, **{ratios[k]}**"
                for k in range(4)
            ]
            yield name, f"{sum(map(len, X)):,}", f"{found[1][4]}, {ratios[4]}", *cells

    with tempfile.TemporaryDirectory() as folder:
        headings = "Data", "Tokens", "Iterations", "`train`", "Its memory", "`tag`", "Its memory"
        print_table(
            "Whole processes, and their ratio to the same on a tenth of the sequences", headings, rows(Path(folder))
        )


_FIT_AND_TAG = """
import json, time
from benchmarks import corpora
from crfkit import ChainCRF
(X, y), test, times = corpora.conll(), corpora.conll("test")[0], []
crf = ChainCRF(corpora.TEMPLATE, c2=1)
crf.fit(X[:500], y[:500]).predict(test)
for work in (lambda: crf.fit(X, y), *[lambda: crf.predict(test)] * 9):
    began = time.perf_counter()
    work()
    times.append(time.perf_counter() - began)
print(json.dumps([crf.loss_, *times]))
"""


def instruction_sets(options: Namespace) -> None:
    def row(name, **target):
        command, root = [sys.executable, "-c", _FIT_AND_TAG], Path(__file__).parents[1]
        loss, fit, *predict = json.loads(subprocess.check_output(command, env=os.environ | target, cwd=root))
        return name, duration(fit), f"{loss:,.1f}", duration(median(predict))

    rows = [
        row("This processor's own"),
        row("`haswell` (AVX2)", NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=""),
        row("`generic` (SSE2)", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=""),
    ]
    print_table("CoNLL-2000 from raw tokens, by `NUMBA_CPU_NAME`", ("Code for", "`fit`", "Loss", "`predict`"), rows)
