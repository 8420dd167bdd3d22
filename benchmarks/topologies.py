"""Each topology beside a chain with the same token features."""

import time
import warnings
from argparse import Namespace
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race
from crfkit import ChainCRF, FactorialCRF, Graph, GraphCRF, SemiMarkovCRF, SkipChainCRF, Template, TreeCRF, evaluate
from crfkit.features.default import default_template
from crfkit.runtime.executor import Threads
from crfkit.training import LBFGS
from crfkit.training.criteria import Joint
from crfkit.training.likelihood import Likelihood


def gradient_of(estimator, data, threads):
    """One evaluation of the loss and its gradient, at the weights of the 40th iteration."""
    found = {}

    class Capture:
        def run(self, problem, settings, start, executor):
            for iterate in LBFGS().run(problem, settings, start, executor):
                found.update(problem=problem, weights=problem.padded(iterate.weights()))
                yield iterate
            return "captured"

    with warnings.catch_warnings(action="ignore"):
        clone(estimator).set_params(trainer=Capture(), max_iter=40).fit(*data)
    return partial(Likelihood(found["problem"], threads, Joint(found["problem"].structure.is_exact)), found["weights"])


def _same(data):
    return data


def _without_trees(data):
    return [tree.nodes for tree in data[0]], data[1]


def _without_edges(data):
    return [Graph(graph.nodes, []) for graph in data[0]], data[1]


def gradients(options: Namespace) -> None:
    contests = [
        ("Semi-Markov, length 8", "CoNLL-2000", SemiMarkovCRF(max_length=8), corpora.conll, _same),
        ("Semi-Markov, length 8", "Cora", SemiMarkovCRF(max_length=8), corpora.cora, _same),
        ("Tree", "EWT UPOS", TreeCRF(), corpora.ewt_trees, _without_trees),
        ("Skip-chain", "wikigold", SkipChainCRF(), corpora.wikigold_documents, corpora.sentences),
        ("Skip-chain", "SEC filings", SkipChainCRF(), corpora.sec_documents, corpora.sentences),
        ("Second order", "CoNLL-2000", ChainCRF(order=2), corpora.conll, _same),
    ]

    def rows(threads):
        for model, name, estimator, read, as_chains in contests:
            data = read()
            rivals = gradient_of(ChainCRF(), as_chains(data), threads), gradient_of(estimator, data, threads)
            seconds, ratios, _ = race(*rivals, rounds=7 * options.rounds)
            yield model, name, *map(duration, seconds), f"**{1 / ratios[1]:.1f}×**"

    with Threads(2) as threads:
        print_table("One gradient evaluation", ("Model", "Data", "Chain", "Model's", "Ratio"), rows(threads))


def _folds(read):
    data = read()
    for parts in KFold(5, shuffle=True, random_state=0).split(data[0]):
        yield tuple(tuple([side[k] for k in part] for side in data) for part in parts)


def _official(read):
    return [(read("train"), read("test"))]


def _headline(estimator, test):
    return estimator.evaluate(*test)[0].headline


def _field_f1(estimator, test):
    """Of whole runs of one label."""
    return evaluate(
        *([[f"I-{label}" for label in labels] for labels in y] for y in (test[1], estimator.predict(test[0])))
    ).headline


def _all_right(estimator, test):
    return np.mean([given == found for given, found in zip(test[1], estimator.predict(test[0]), strict=True)])


def accuracy(options: Namespace) -> None:
    letters = [(corpora.noisy_letters("train", 300, 0), corpora.noisy_letters("test", 300, 1))]
    pseudo = GraphCRF(trainer="pseudo_likelihood")
    contests = [
        ("Semi-Markov", "Cora, field F1", SemiMarkovCRF(), _folds(corpora.cora), _same, _field_f1),
        ("Semi-Markov", "usaddress, field F1", SemiMarkovCRF(), _folds(corpora.usaddress), _same, _field_f1),
        ("Semi-Markov", "CoNLL-2000, F1", SemiMarkovCRF(), _official(corpora.conll), _same, _headline),
        ("Tree", "EWT UPOS, accuracy", TreeCRF(), _official(corpora.ewt_trees), _without_trees, _headline),
        (
            "Skip-chain",
            "wikigold, F1",
            SkipChainCRF(),
            _folds(corpora.wikigold_documents),
            corpora.sentences,
            _headline,
        ),
        (
            "Skip-chain",
            "SEC filings, F1",
            SkipChainCRF(),
            _official(corpora.sec_documents),
            corpora.sentences,
            _headline,
        ),
        ("Second order", "CoNLL-2000, F1", ChainCRF(order=2), _official(corpora.conll), _same, _headline),
        ("Second order", "OCR letters, accuracy", ChainCRF(order=2), _official(corpora.ocr), _same, _headline),
        ("Graph", "Noisy letters, pixels right", GraphCRF(), letters, _without_edges, _headline),
        ("Graph, pseudo-likelihood", "The same", pseudo, letters, _without_edges, _headline),
        ("Graph", "Seven segments, all right", GraphCRF(), _folds(corpora.seven_segments), _without_edges, _all_right),
    ]

    def rows():
        for model, name, estimator, splits, simplify, measure in contests:
            scores, seconds = [], 0.0
            for train, test in splits:
                baseline = (GraphCRF() if simplify is _without_edges else ChainCRF()).fit(*simplify(train))
                began = time.perf_counter()
                estimator.fit(*train)
                seconds = time.perf_counter() - began
                scores.append((100 * measure(baseline, simplify(test)), 100 * measure(estimator, test)))
            gains = np.diff(scores).ravel()
            spread = f" ± {gains.std(ddof=1):.2f}" if len(gains) > 1 else ""
            yield (
                model,
                name,
                *(f"{mean:.2f}" for mean in np.mean(scores, axis=0)),
                f"{gains.mean():+.2f}{spread}",
                duration(seconds),
            )

    print_table("Accuracy beside a chain", ("Model", "Data", "Baseline", "Model's", "Gain", "Fit"), rows())


def _column(y, k):
    return [[labels[k] for labels in row] for row in y]


def _with_tags(X, tags):
    return [list(zip(*pair, strict=True)) for pair in zip(X, tags, strict=True)]


def factorial(options: Namespace) -> None:
    (X, y), (X_test, y_test) = corpora.conll_pos_and_np(), corpora.conll_pos_and_np("test")
    tagger, chunker, joint = ChainCRF(), ChainCRF(), FactorialCRF()
    FactorialCRF(max_iter=1).fit(X[:9], y[:9])
    fits = partial(joint.fit, X, y), partial(tagger.fit, X, _column(y, 0)), partial(chunker.fit, X, _column(y, 1))
    seconds, ratios, _ = race(*fits, rounds=options.rounds)
    tags, began = tagger.predict(X_test), time.perf_counter()
    second = ChainCRF().fit(_with_tags(X, _column(y, 0)), _column(y, 1))
    cascade_seconds, both = seconds[1] + time.perf_counter() - began, joint.predict(X_test)

    own_tag, began = Template(default_template([0]).text + "\nU:tag=%x[0,1]"), time.perf_counter()
    narrow = ChainCRF(own_tag).fit(_with_tags(X, _column(y, 0)), _column(y, 1))
    narrow_seconds = seconds[1] + time.perf_counter() - began

    def row(name, seconds, pos, chunks):
        right = (
            np.mean(
                [np.concatenate(found) == np.concatenate(_column(y_test, k)) for k, found in enumerate((pos, chunks))],
                axis=0,
            )
            == 1
        )
        scores = evaluate(_column(y_test, 0), pos).accuracy, evaluate(_column(y_test, 1), chunks).headline, right.mean()
        return name, duration(seconds), *(f"{100 * score:.2f}" for score in scores)

    rows = [
        row("Two separate chains", seconds[1] + seconds[2], tags, chunker.predict(X_test)),
        row(
            "A cascade that passes each token its own tag",
            narrow_seconds,
            tags,
            narrow.predict(_with_tags(X_test, tags)),
        ),
        row(
            "A cascade with all the built-in tag features",
            cascade_seconds,
            tags,
            second.predict(_with_tags(X_test, tags)),
        ),
        row("Factorial", seconds[0], _column(both, 0), _column(both, 1)),
    ]
    print_table(
        "Factorial, from the words of CoNLL-2000", ("Model", "Fit", "POS accuracy", "NP F1", "Both right"), rows
    )
    print(f"\nFactorial over chain: **{ratios[1]:.1f}×** the POS chain's time, {ratios[2]:.0f}× the NP chain's.")
