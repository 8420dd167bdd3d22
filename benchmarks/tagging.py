"""Tagging, beside python-crfsuite with the same weights."""

import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import pycrfsuite
import sklearn_crfsuite

from benchmarks import corpora
from benchmarks.timing import duration, print_table, race, whole_process
from benchmarks.training import AS_CRFSUITE
from crfkit import ChainCRF, export_crfsuite, load
from crfkit.compat import pycrfsuite as compatible
from crfkit.compat.sklearn_crfsuite import CRF


def _opened(module, path):
    tagger = module.Tagger()
    tagger.open(str(path))
    return tagger


def _forgetting(model, X):
    """As on text whose words it has never met."""
    for lexicon in model.token_reader._lexicons:
        lexicon.clear()
    return model.predict(X)


def _one_by_one(predict, X):
    return [predict([tokens])[0] for tokens in X]


def _contests(name: str, folder: Path):
    """Each is a name, the peer, our model, what to ask of it, and the input."""
    model, X = ChainCRF(c2=1, **AS_CRFSUITE).fit(*corpora.as_dicts(name)).model_, corpora.as_dicts(name, "test")[0]
    export_crfsuite(model, path := folder / f"{name} dicts")
    peer, tag, ours = sklearn_crfsuite.CRF(model_filename=str(path)), _opened(pycrfsuite, path).tag, type(model)
    yield "`predict`, dicts", peer.predict, model, ours.predict, X
    yield "`predict_marginals`, dicts", peer.predict_marginals, model, ours.predict_marginals, X
    each, short = lambda model, X: _one_by_one(model.predict, X), [items[:8] for items in X if len(items) >= 8]
    yield "8 dicts a call", lambda X: list(map(tag, X)), model, each, short
    if (read := corpora.TASKS[name]) is not corpora.ocr:
        from_tokens, X = ChainCRF(corpora.TEMPLATE, c2=1, **AS_CRFSUITE).fit(*read()).model_, read("test")[0]
        export_crfsuite(replace(from_tokens, encoder=model.encoder), path := folder / f"{name} tokens")
        tagger = _opened(pycrfsuite, path)

        def by_function(X):
            return [tagger.tag(corpora.window_features(tokens)) for tokens in X]

        yield "`predict`, raw tokens", by_function, from_tokens, ours.predict, X
        yield "The same, all words new", by_function, from_tokens, _forgetting, X
        yield "8 raw tokens a call", by_function, from_tokens, each, [tokens[:8] for tokens in X if len(tokens) >= 8]


def _agrees(theirs, ours) -> bool:
    if isinstance(ours[0], dict):
        return all(abs(a[label] - p) < 1e-9 for a, b in zip(theirs, ours, strict=True) for label, p in b.items())
    return list(theirs) == ours


def batches(options: Namespace) -> None:
    def rows(folder):
        for name in corpora.TASKS:
            for work, peer, model, ask, X in _contests(name, folder):
                ours = [partial(ask, replace(model, n_jobs=n_jobs), X) for n_jobs in (2, 1)]
                seconds, ratios, results = race(partial(peer, X), *ours, rounds=3 * options.rounds)
                cells = (f"{duration(seconds[k])}, **{ratios[k]:.1f}×**" for k in (1, 2))
                yield name, work, duration(seconds[0]), *cells, f"{sum(map(_agrees, *results[:2])):,} of {len(X):,}"

    with tempfile.TemporaryDirectory() as folder:
        headings = ("Test set", "Work", "Peer", "2 cores", "1 core", "Sequences answered alike")
        print_table("Tagging with the same weights", headings, rows(Path(folder)))


def file_size(options: Namespace) -> None:
    def rows(folder):
        for name in corpora.TASKS:
            for c1, c2 in ((0, 1), (0.1, 0.1)):
                crf = ChainCRF(c1=c1, c2=c2, **AS_CRFSUITE).fit(*corpora.as_dicts(name))
                export_crfsuite(crf, folder / "theirs")
                crf.save(folder / "ours")
                theirs, ours = ((folder / each).stat().st_size for each in ("theirs", "ours"))
                sizes = f"{theirs / 1e3:,.0f} kB", f"{ours / 1e3:,.0f} kB, **{ours / theirs:.0%}**"
                yield name, f"c1={c1}, c2={c2}", f"{len(crf.model_.weights):,}", *sizes

    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "Model files of the same weights",
            ("Data", "Penalties", "Weights", "CRFsuite's", "Ours"),
            rows(Path(folder)),
        )


_FIRST_CALL = """
from crfkit.compat.pycrfsuite import Tagger
with Tagger().open({path!r}) as tagger:
    tagger.tag({items!r})
"""


def short_calls(options: Namespace) -> None:
    try:
        import usaddress
    except ImportError:
        print("\nShort calls: skipped, because usaddress is not installed.")
        return
    path = usaddress.MODEL_PATH
    X = [usaddress.tokens2features(tokens) for part in ("train", "test") for tokens in corpora.usaddress(part)[0]]
    taggers = [_opened(module, path) for module in (pycrfsuite, compatible)]
    estimators = [kind(model_filename=path) for kind in (sklearn_crfsuite.CRF, CRF)]
    # The peer cannot list the weights of that model, because one of its attributes holds a line break.
    listed = [kind(max_iterations=5).fit(*corpora.as_dicts("SEC filings")) for kind in (sklearn_crfsuite.CRF, CRF)]
    labels, keys = taggers[0].labels(), list(listed[0].state_features_.keys() & listed[1].state_features_.keys())

    def tag(tagger):
        return [tagger.tag(items) for items in X]

    def confidences(tagger):
        return [tagger.marginal(label, t) for items in X for t, label in enumerate(tagger.tag(items))]

    def all_marginals(tagger):
        return [
            tagger.marginal(label, t) for items in X for t in tagger.set(items) or range(len(items)) for label in labels
        ]

    def look_up(crf):
        return [crf.state_features_[key] for key in keys]

    def one_by_one(model):
        return [model.predict([items])[0] for items in X]

    def rows():
        for name, work, rivals, count in (
            ("`Tagger.tag`, per address", tag, taggers, len(X)),
            ("`tag` and each token's `marginal`", confidences, taggers, len(X)),
            ("`set` and every `marginal`", all_marginals, taggers, len(X)),
            ("`CRF.predict` of one address", one_by_one, estimators, len(X)),
            ("One look into `state_features_`", look_up, listed, len(keys)),
        ):
            seconds, ratios, results = race(*(partial(work, rival) for rival in rivals), rounds=3 * options.rounds)
            pairs = list(zip(*results, strict=True))
            if rivals is listed:
                difference = ""
            elif isinstance(pairs[0][0], float):
                difference = f"at most {max(abs(theirs - ours) for theirs, ours in pairs):.0e}"
            else:
                difference = f"{sum(list(theirs) != ours for theirs, ours in pairs)} of {count:,} addresses"
            yield (
                name,
                duration(seconds[0] / count),
                f"{duration(seconds[1] / count)}, **{ratios[1]:.1f}×**",
                difference,
            )

    print_table("Short calls, on the model of the usaddress package", ("Work", "Peer", "Ours", "Difference"), rows())
    script = _FIRST_CALL.format(path=path, items=X[0])
    first = median(whole_process(sys.executable, "-c", script)[0] for _ in range(3 * options.rounds))
    print(
        f"\nA new process imports the compatible `Tagger`, opens that model ({len(load(path).weights):,} weights) "
        f"and tags one address in {duration(first)}."
    )
