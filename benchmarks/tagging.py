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


def batches(options: Namespace) -> None:
    def rows(path):
        for name, read in corpora.TASKS.items():
            model = ChainCRF(c2=1, **AS_CRFSUITE).fit(*corpora.as_dicts(name)).model_
            export_crfsuite(model, path)
            tag, dicts = _opened(pycrfsuite, path).tag, corpora.as_dicts(name, "test")[0]
            contests = [("dicts", model, dicts, lambda X, tag=tag: [tag(items) for items in X])]
            if read is not corpora.ocr:
                from_tokens = ChainCRF(corpora.TEMPLATE, c2=1, **AS_CRFSUITE).fit(*read()).model_
                export_crfsuite(replace(from_tokens, encoder=model.encoder), path)
                tag = _opened(pycrfsuite, path).tag
                contests.append(
                    (
                        "raw tokens",
                        from_tokens,
                        read("test")[0],
                        lambda X, tag=tag: [tag(corpora.window_features(tokens)) for tokens in X],
                    )
                )
            for form, model, X, peer in contests:
                ours = (partial(replace(model, n_jobs=n_jobs).predict, X) for n_jobs in (2, 1))
                seconds, ratios, results = race(partial(peer, X), *ours, rounds=3 * options.rounds)
                same = sum(theirs == found for theirs, found in zip(*results[:2], strict=True))
                yield (
                    name,
                    form,
                    duration(seconds[0]),
                    *(f"{duration(seconds[k])}, **{ratios[k]:.1f}×**" for k in (1, 2)),
                    f"{same:,} of {len(X):,}",
                )

    with tempfile.TemporaryDirectory() as folder:
        headings = ("Test set", "From", "Peer", "2 cores", "1 core", "Sequences tagged alike")
        print_table("Predict", headings, rows(Path(folder, "model")))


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
