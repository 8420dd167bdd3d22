"""Training from shards on disk, and on a Dask cluster."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.corpora import TEMPLATE, conll
from benchmarks.timing import duration, print_table, race, whole_process
from crfkit import ChainCRF, Files, load, read_corpus

VARIANTS = 5


def write_copies(folder: Path, count: int) -> list[Path]:
    """CoNLL-2000 in each file, with every word marked in one of five ways."""
    X, y = conll()
    texts = [
        "".join(
            "".join(f"{word}{'~' * k} {tag} {label}\n" for (word, tag), label in zip(*pair, strict=True)) + "\n"
            for pair in zip(X, y, strict=True)
        )
        for k in range(VARIANTS)
    ]
    paths = [folder / f"{k:03}.txt" for k in range(count)]
    for k, path in enumerate(paths):
        path.write_text(texts[k % VARIANTS], "utf-8")
    return paths


def out_of_core(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        paths = write_copies(folder, 95)
        (folder / "template").write_text(TEMPLATE.text, "utf-8")
        command = (
            sys.executable,
            "-m",
            "crfkit",
            "train",
            "-q",
            "--template",
            "template",
            "-o",
            "model",
            "--max-iter",
            50,
        )
        whole_process(*command, paths[0], "--shard-dir", ".", cwd=folder)
        for count, way in (
            (1, ()),
            (10, ()),
            (1, ("--shard-dir", ".")),
            (10, ("--shard-dir", ".")),
            (95, ("--shard-dir", ".")),
        ):
            seconds, peak = whole_process(*command, *paths[:count], *way, cwd=folder)
            model = load(folder / "model")
            n_tokens = model.info["training"]["tokens"]
            sizes = f"{n_tokens:,}", f"{len(model.weights):,}", "shards" if way else "memory"
            rows.append((*sizes, duration(seconds), duration(seconds / n_tokens), f"{peak:,.0f} MB"))
    print_table(
        "Out of core, 50 iterations", ("Tokens", "Weights", "Data in", "Time", "Per token", "Peak memory"), rows
    )


def _seconds_per_iteration(crf: ChainCRF) -> float:
    return float(np.median(np.diff([record["seconds"] for record in crf.history_])))


def cluster(options: Namespace) -> None:
    from distributed import Client, LocalCluster

    def in_memory() -> ChainCRF:
        corpora = list(map(read_corpus, paths))
        X, y = ([each for corpus in corpora for each in getattr(corpus, side)] for side in "Xy")
        return ChainCRF(TEMPLATE, c2=1, n_jobs=2).fit(X, y)

    layout = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as name, LocalCluster(**layout) as workers, Client(workers) as client:
        paths = write_copies(Path(name), 10)
        ChainCRF(TEMPLATE, max_iter=1).fit(*conll())
        found = race(
            in_memory,
            lambda: ChainCRF(TEMPLATE, c2=1, n_jobs=2).fit(Files(paths)),
            lambda: ChainCRF(TEMPLATE, c2=1, n_jobs=2).fit(Files(paths), client=client),
            rounds=options.rounds,
        )
    names = "2 threads, in memory", "2 threads, shards on disk", "2 one-thread workers"
    rows = [
        (
            name,
            duration(seconds),
            f"{1 / ratio:.2f}×",
            crf.n_iter_,
            duration(_seconds_per_iteration(crf)),
            f"{crf.loss_:,.1f}",
        )
        for name, seconds, ratio, crf in zip(names, *found, strict=True)
    ]
    print_table(
        "2.1 million tokens, from files to the optimum", ("", "Time", "Ratio", "Iterations", "Each", "Loss"), rows
    )
