"""Training from dicts, beside sklearn-crfsuite."""

from argparse import Namespace
from functools import partial
from statistics import mean, median

import sklearn_crfsuite

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race
from crfkit import ChainCRF, evaluate
from crfkit.compat.sklearn_crfsuite import CRF

AS_CRFSUITE = {"all_possible_transitions": False, "boundary_weights": False, "span_constraints": False}


def _fit_table(title: str, c1: float, c2: float, options: Namespace) -> None:
    def rows():
        for name in corpora.TASKS:
            X, y = corpora.as_dicts(name)
            rivals = [
                sklearn_crfsuite.CRF(c1=c1, c2=c2),
                *(ChainCRF(c1=c1, c2=c2, n_jobs=n, **AS_CRFSUITE) for n in (2, 1)),
                CRF(c1=c1, c2=c2),
            ]
            seconds, ratios, (peer, ours, alone, compatible) = race(
                *(partial(crf.fit, X, y) for crf in rivals), rounds=options.rounds
            )
            target = peer.training_log_.last_iteration["loss"]
            worst = max(ours.loss_, alone.loss_, compatible.training_log_.last_iteration["loss"])
            cells = (f"{duration(seconds[k])}, **{ratios[k]:.1f}×**" for k in (1, 2, 3))
            yield name, duration(seconds[0]), *cells, f"{target:,.1f}", f"{worst / target - 1:+.4%}"

    print_table(
        title,
        ("Data", "Peer", "`ChainCRF`, 2 cores", "1 core", "Compatible `CRF`", "Peer's loss", "Our worst loss"),
        rows(),
    )


def l2(options: Namespace) -> None:
    _fit_table("Fit with c2=1", 0, 1, options)


def elastic_net(options: Namespace) -> None:
    _fit_table("Fit with c1=0.1, c2=0.1", 0.1, 0.1, options)


def _f1(crf, test) -> float:
    return 100 * evaluate(test[1], crf.predict(test[0])).headline


def capped(options: Namespace) -> None:
    train, test = corpora.as_dicts("CoNLL-2000"), corpora.as_dicts("CoNLL-2000", "test")
    rows = (
        (
            f"c1={c1}, c2={c2}",
            cap,
            *(
                f"{_f1(kind(c1=c1, c2=c2, max_iterations=cap).fit(*train), test):.2f}"
                for kind in (sklearn_crfsuite.CRF, CRF)
            ),
        )
        for c1, c2 in ((0, 1), (0.1, 0.1))
        for cap in (50, 100)
    )
    print_table("L-BFGS with a cap, CoNLL-2000", ("Penalties", "`max_iterations`", "Peer's F1", "Our F1"), rows)


def online(options: Namespace) -> None:
    train, test = corpora.as_dicts("CoNLL-2000"), corpora.as_dicts("CoNLL-2000", "test")

    def row(algorithm):
        CRF(algorithm, max_iterations=1).fit(*train)
        runs = []
        # Both shuffle, so F1 varies from run to run. Ours has a fixed seed: rotating the data stands in for another.
        for shift in range(options.rounds):
            data = [part[shift:] + part[:shift] for part in train]
            fitted = [kind(algorithm, max_iterations=20).fit(*data) for kind in (sklearn_crfsuite.CRF, CRF)]
            per_pass = [mean(each["time"] for each in crf.training_log_.iterations) for crf in fitted]
            runs.append((*per_pass, per_pass[0] / per_pass[1], *(_f1(crf, test) for crf in fitted)))
        peer, ours, ratio, *scores = zip(*runs, strict=True)
        return (
            algorithm,
            duration(median(peer)),
            f"{duration(median(ours))}, **{median(ratio):.1f}×**",
            *(f"{mean(f1):.2f}" for f1 in scores),
        )

    headings = ("Algorithm", "Peer, per pass", "Ours", "Peer's F1", "Our F1")
    print_table("Online trainers, 20 passes over CoNLL-2000", headings, map(row, ("l2sgd", "ap", "pa", "arow")))
