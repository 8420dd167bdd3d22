"""Every trainer and model on one split, the cost of a pass, induction, tuning and a long series."""

import time
from argparse import Namespace
from functools import partial
from statistics import median

import numpy as np
import sklearn_crfsuite
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race
from benchmarks.topologies import gradient_of
from benchmarks.training import AS_CRFSUITE
from crfkit import ChainCRF, InducedCRF, NumericFeatures, Template, evaluate
from crfkit.metrics.folds import make_folds
from crfkit.runtime.executor import Threads
from crfkit.training.registry import TRAINERS

ATOMS = Template(
    "".join(f"U{column}{offset + 2}:%x[{offset},{column}]\n" for column in (0, 1) for offset in range(-2, 3))
    + "Ubias\nB"
)
QUICK = [name for name in TRAINERS if name not in ("gis", "iis")]


def _headline(crf, test) -> float:
    return 100 * crf.evaluate(*test)[0].headline


def passes(options: Namespace) -> None:
    def cost(name, estimator, data, gradient):
        ratios = []
        for _ in range(options.rounds):
            history = clone(estimator).set_params(trainer=name, max_iter=12).fit(*data).history_
            seconds = np.diff([record["seconds"] for record in history]) / [
                record.get("trials", 1) for record in history[1:]
            ]
            ratios.append(median(seconds) / race(gradient, rounds=5).seconds[0])
        return f"{median(ratios):.1f}×"

    with Threads(1) as threads:
        tasks = [(ChainCRF(corpora.TEMPLATE, n_jobs=1), corpora.conll()), (ChainCRF(n_jobs=1), corpora.ocr())]
        tasks = [(*task, gradient_of(*task, threads)) for task in tasks]
        rows = ((f"`{name}`", *(cost(name, *task) for task in tasks)) for name in TRAINERS)
        print_table("A pass over one gradient, on one core", ("Trainer", "CoNLL-2000", "OCR letters"), rows)


def _with_a_fifth_held_out(read):
    data = read()
    return [[[side[k] for k in part] for side in data] for part in make_folds(len(data[0]), (), 5, 0)[0][0]]


def defaults_of_trainers(options: Namespace) -> None:
    given = {"EWT XPOS": corpora.ewt, "SEC": corpora.sec, "usaddress": corpora.usaddress}
    splits = {name: (read(), read("test")) for name, read in given.items()}
    splits |= {
        name: _with_a_fifth_held_out(read) for name, read in (("wikigold", corpora.wikigold), ("Cora", corpora.cora))
    }
    rows = (
        (
            f"`{name}`",
            *(f"{_headline(ChainCRF(trainer=name).fit(*train), test):.1f}" for train, test in splits.values()),
        )
        for name in QUICK
    )
    print_table("Each trainer with its defaults", ("Trainer", *splits), rows)


def induction(options: Namespace) -> None:
    def row(name, crf):
        began = time.perf_counter()
        crf.fit(*corpora.conll())
        return (
            name,
            crf.c2,
            duration(time.perf_counter() - began),
            f"{len(crf.model_.weights):,}",
            f"{_headline(crf, corpora.conll('test')):.2f}",
        )

    kinds = (("The template", partial(ChainCRF, corpora.TEMPLATE)), ("Induced", partial(InducedCRF, ATOMS)))
    rows = (row(name, kind(c2=c2)) for c2 in (0.05, 1) for name, kind in kinds)
    print_table("Feature induction, CoNLL-2000", ("Features", "`c2`", "Time", "Weights", "F1"), rows)


def _peer_score(crf, X, y) -> float:
    return evaluate(y, crf.predict(X)).headline


def tuning(options: Namespace) -> None:
    grid = {"c1": [0, 0.1], "c2": [0.01, 0.1, 1]}

    def row(name, data):
        folds = make_folds(len(data[0]), (), 4, 0)[0]
        peer = GridSearchCV(sklearn_crfsuite.CRF(), grid, scoring=_peer_score, cv=folds, n_jobs=2, refit=False)
        ours = partial(ChainCRF(n_jobs=2, **AS_CRFSUITE).tune, *data, **grid, cv=4)
        seconds, ratios, (peer, trials) = race(partial(peer.fit, *data), ours, rounds=options.rounds)
        theirs = {
            (each["c1"], each["c2"]): score
            for each, score in zip(peer.cv_results_["params"], peer.cv_results_["mean_test_score"], strict=True)
        }
        gap = max(abs(trial.score - theirs[trial.c1, trial.c2]) for trial in trials)
        return (
            name,
            duration(seconds[0]),
            f"{duration(seconds[1])}, **{ratios[1]:.0f}×**",
            f"{100 * peer.best_score_:.2f}",
            f"{100 * trials[0].score:.2f}",
            f"{100 * gap:.2f}",
        )

    tasks = {
        "SEC filings": corpora.as_dicts("SEC filings"),
        "CoNLL-2000, 1,000 sentences": [side[:1000] for side in corpora.as_dicts("CoNLL-2000")],
    }
    headings = ("Data", "Peer", "`tune`", "Peer's best F1", "Ours", "Largest difference")
    print_table("Six pairs of penalties on four folds", headings, (row(*task) for task in tasks.items()))


def series(options: Namespace) -> None:
    def recording(seed, scales):
        random = np.random.default_rng(seed)
        states = np.repeat(random.integers(4, size=50_000), 20)
        return [(np.column_stack([states // 2, states % 2]) + random.normal(size=(len(states), 2))) * scales], [states]

    def row(name, scales, crf):
        seconds = race(partial(crf.fit, *recording(0, scales)), rounds=options.rounds).seconds[0]
        return name, duration(seconds), crf.n_iter_, f"{100 * crf.score(*recording(1, scales)):.2f}"

    rows = [
        row("1 and 1, with a bias", [1, 1], ChainCRF(numeric=NumericFeatures())),
        row("0.001 and 1,000, by default", [1e-3, 1e3], ChainCRF()),
    ]
    print_table("One recording of a million steps", ("Scales", "Fit", "Iterations", "Accuracy"), rows)
