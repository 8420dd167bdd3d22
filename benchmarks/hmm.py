"""The HMM beside the quicker of hmmlearn's two implementations."""

import logging
from argparse import Namespace
from functools import partial

import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

from benchmarks.timing import duration, print_table, race
from crfkit import HMM

_ITERATIONS = 3


def _tables(kind: str, n: int) -> dict:
    random = np.random.default_rng(n)
    links = {"start": random.dirichlet(np.ones(n)), "transitions": random.dirichlet(np.ones(n), n)}
    if kind == "categorical":
        return links | {"emissions": random.dirichlet(np.ones(50), n)}
    return links | {"means": random.normal(0, 2, (n, 3)), "variances": random.uniform(0.5, 2, (n, 3))}


def _peer(tables: dict, implementation: str):
    options = {"implementation": implementation, "init_params": "", "n_iter": _ITERATIONS, "tol": -1}
    if "emissions" in tables:
        peer = CategoricalHMM(len(tables["start"]), **options)
        peer.emissionprob_ = tables["emissions"]
    else:
        peer = GaussianHMM(len(tables["start"]), covars_prior=0, **options)
        peer.means_, peer.covars_ = tables["means"], tables["variances"]
    peer.startprob_, peer.transmat_ = tables["start"], tables["transitions"]
    return peer


def _against_the_quicker(theirs, ours, tables: dict, data: tuple, rounds: int):
    def run(implementation, data):
        return theirs(_peer(tables, implementation), data)

    quicker = min(
        ("scaling", "log"), key=lambda name: race(partial(run, name, (data[0][:2000], None)), rounds=3).seconds
    )
    return race(partial(run, quicker, data), ours, rounds=rounds)


def hmm(options: Namespace) -> None:
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)

    def row(kind, n, count):
        tables, n_tokens = _tables(kind, n), min(200_000, 1_280_000 // n)
        ours = partial(HMM.from_parameters, **tables, smoothing=0, max_iter=_ITERATIONS, tol=0)
        model, X = ours(), ours().generate(n_tokens // count, count, random_state=0)[0]
        joined, cells, gaps = (np.vstack(X), list(map(len, X))), [], []
        contests = [
            (lambda peer, data: peer.predict_proba(*data), lambda: model.predict_proba(X), np.vstack),
            (lambda peer, data: peer.predict(*data), lambda: model.predict(X), np.concatenate),
            (lambda peer, data: peer.fit(*data).transmat_, lambda: ours().fit(X).transitions_, np.asarray),
        ]
        for theirs, run, as_array in contests:
            seconds, ratios, results = _against_the_quicker(theirs, run, tables, joined, options.rounds)
            cells.append(f"{duration(seconds[1] / n_tokens)}, **{ratios[1]:.1f}×**")
            gaps.append(np.abs(results[0] - as_array(results[1])).max())
        return kind, n, count, *cells, f"{max(gaps):.0e}"

    rows = (row(kind, n, count) for kind in ("categorical", "gaussian") for n in (4, 16, 128) for count in (1, 100))
    headings = ("Emissions", "States", "Sequences", "Forward-backward", "Viterbi", "Baum-Welch", "Largest difference")
    print_table("Per token, beside hmmlearn", headings, rows)
