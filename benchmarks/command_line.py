"""Whole processes: `crfkit train` beside CRF++ and Wapiti, and cold starts."""

import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race, whole_process
from crfkit import evaluate, load

CRFKIT = (sys.executable, "-m", "crfkit")


def _f1(model: Path) -> str:
    X, y = corpora.conll("test")
    return f"{100 * evaluate(y, load(model).predict(X)).headline:.2f}"


def _typical(command, rounds: int) -> tuple[float, float]:
    whole_process(*command)
    return tuple(map(median, zip(*(whole_process(*command) for _ in range(rounds)), strict=True)))


def _agreement(model: Path, command) -> str:
    output = subprocess.run(
        [*map(str, command), corpora.data_path("conll2000/test.txt")], capture_output=True, text=True, check=True
    )
    theirs = [line.split()[-1] for line in output.stdout.splitlines() if line.strip()]
    ours = [label for labels in load(model).predict(corpora.conll("test")[0]) for label in labels]
    return f"{sum(a == b for a, b in zip(theirs, ours, strict=True)):,} of {len(ours):,}"


def train(options: Namespace) -> None:
    def rows(folder):
        data, template, model = corpora.data_path("conll2000/train.txt"), folder / "template", folder / "model"
        template.write_text(corpora.TEMPLATE.text.replace("Ubias\n", ""))
        ours = (*CRFKIT, "train", data, "-o", model, "-j", 2)
        for name, arguments in (
            ("no options", ()),
            ("the template, 1 core", ("--template", template, "-j", 1)),
            ("the template", ("--template", template)),
        ):
            seconds, peak = _typical((*ours, *arguments), options.rounds)
            yield f"`crfkit train`, {name}", duration(seconds), f"{peak:,.0f} MB", _f1(model), "", ""
        peers = []
        if options.crf_learn:
            tagging = (options.crf_learn.with_name("crf_test"), "-m", model)
            peers.append(
                (
                    "crf_learn -p 2",
                    (options.crf_learn, "-p", 2, "-t", template, data, model),
                    folder / "model.txt",
                    tagging,
                )
            )
        if options.wapiti:
            training = (options.wapiti, "train", "-t", 2, "-p", template, data, folder / "wapiti")
            peers.append(
                ("wapiti train -t 2", training, folder / "wapiti", (options.wapiti, "label", "-m", folder / "wapiti"))
            )
        for name, training, written, tagging in peers:
            theirs, peak = whole_process(*training)
            yield (
                f"`{name}`",
                f"{duration(theirs)}",
                f"{peak:,.0f} MB",
                _f1(written),
                f"**{theirs / seconds:.1f}×**",
                _agreement(written, tagging),
            )

    with tempfile.TemporaryDirectory() as folder:
        headings = ("Command", "Time", "Peak memory", "F1", "Our lead", "Labels alike after import")
        print_table("The command line on CoNLL-2000", headings, rows(Path(folder)))


def _run(*command) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


_TRIVIAL = "import numba\nnumba.njit(cache=True)(lambda x: x + 1)(1)\n"


def tag(options: Namespace) -> None:
    def rows(folder):
        template, train, many, one = (
            folder / "template",
            corpora.data_path("conll2000/train.txt"),
            folder / "many",
            folder / "one",
        )
        template.write_text(corpora.TEMPLATE.text.replace("Ubias\n", ""))
        text = corpora.data_path("conll2000/test.txt").read_text()
        many.write_text(text * 21)
        one.write_text(text.partition("\n\n")[0] + "\n")
        (folder / "trivial.py").write_text(_TRIVIAL)
        _run(*CRFKIT, "train", train, "--template", template, "-o", folder / "ours")
        _run(sys.executable, folder / "trivial.py")
        peers = {}
        if options.crf_learn:
            # Its time to tag does not depend on how long it was trained.
            _run(options.crf_learn, "-p", 2, "-m", 2, template, train, folder / "crf++")
            peers["`crf_test`"] = options.crf_learn.with_name("crf_test"), "-m", folder / "crf++"
        if options.wapiti:
            _run(options.wapiti, "train", "-t", 2, "-c", "-p", template, train, folder / "wapiti")
            peers["`wapiti label`"] = options.wapiti, "label", "-m", folder / "wapiti"
        contests = [("One sentence", "One cached Numba function", (sys.executable, folder / "trivial.py"), (one,), 3)]
        for work, arguments in (
            ("One sentence", (one,)),
            ("A million tokens", (many,)),
            ("Their 10 best", ("-n", 10, many)),
        ):
            contests += [(work, name, (*command, *arguments), arguments, 1) for name, command in peers.items()]
        for work, name, command, arguments, repeats in contests:
            ours = partial(_run, *CRFKIT, "tag", folder / "ours", *arguments)
            seconds, ratios, _ = race(partial(_run, *command), ours, rounds=repeats * options.rounds)
            yield work, name, duration(seconds[0]), f"{duration(seconds[1])}, **{ratios[1]:.2g}×**"

    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Tagging CoNLL-2000, whole processes", ("Input", "Peer", "Its time", "`crfkit tag`"), rows(Path(folder))
        )


def cold_start(options: Namespace) -> None:
    def rows(folder):
        (folder / "template").write_text(corpora.TEMPLATE.text)
        training = (
            "train",
            corpora.data_path("conll2000/train.txt"),
            "--template",
            folder / "template",
            "-o",
            folder / "model",
        )
        for name, arguments in (
            ("`crfkit demo`", ("demo",)),
            ("`crfkit train`, CoNLL-2000 with the template", training),
        ):
            runs = []
            for _ in range(options.rounds):
                environment = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
                runs.append([whole_process(*CRFKIT, *arguments, env=environment) for _ in range(2)])
            yield (
                name,
                *(
                    f"{duration(median(run[k][0] for run in runs))}, {median(run[k][1] for run in runs):,.0f} MB"
                    for k in (0, 1)
                ),
            )

    with tempfile.TemporaryDirectory() as folder:
        print_table("Cold start", ("Command", "First run, compiling", "Second run"), rows(Path(folder)))
