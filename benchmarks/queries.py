"""N-best lists and rules."""

from argparse import Namespace
from functools import partial

import numpy as np

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race
from crfkit import ChainCRF, Constraints, at_most_one
from crfkit.models.n_best import ranked_chains
from crfkit.models.queries import best_labels


def n_best(options: Namespace) -> None:
    model, X = ChainCRF(corpora.TEMPLATE, n_jobs=1).fit(*corpora.conll()).model_, corpora.conll("test")[0]
    chain, weights = model.bind(next(model.chunks(X, 10**9))), model.padded_weights
    contests = {
        "`predict_nbest` over `predict`": (partial(model.predict, X), partial(model.predict_nbest, X, 10)),
        "Their kernels alone": (partial(best_labels, chain, weights), partial(ranked_chains, chain, weights, 10)),
    }
    rows = ((name, race(*rivals, rounds=5 * options.rounds)) for name, rivals in contests.items())
    rows = ((name, *map(duration, found.seconds), f"**{1 / found.ratios[1]:.1f}×**") for name, found in rows)
    print_table("10-best on the CoNLL-2000 test set, on one core", ("", "Viterbi", "10-best", "Ratio"), rows)


def rules(options: Namespace) -> None:
    model, X = ChainCRF(n_jobs=1).fit(*corpora.usaddress()).model_, corpora.usaddress("test")[0]
    rule = Constraints(rules=at_most_one())

    def row(name, query, data):
        seconds, _, (free, ruled) = race(
            partial(query, data), partial(query, data, constraints=rule), rounds=5 * options.rounds
        )
        best = (
            (free, ruled)
            if query == model.predict
            else ([[labels for labels, _ in each] for each in side] for side in (free, ruled))
        )
        return (
            name,
            *(duration(each / len(data)) for each in seconds),
            f"{np.mean([a != b for a, b in zip(*best, strict=True)]):.0%}",
        )

    shuffled = [list(np.random.default_rng(0).permutation(tokens)) for tokens in X]
    rows = [
        row("The best", model.predict, X),
        row("The 10 best", partial(model.predict_nbest, n=10), X),
        row("The best, with the words shuffled", model.predict, shuffled),
        row("The best, for two addresses joined", model.predict, [a + b for a, b in zip(X[::2], X[1::2], strict=True)]),
    ]
    print_table(
        "At most one span of each of 29 fields, per address", ("Query", "Without", "With the rule", "Changed"), rows
    )
