import random
import re
import signal

import numpy as np
import pytest
from cases import CASES, SMALL, named
from samples import column_text, entities, noisy_dicts
from sklearn.base import clone

from crfkit import (
    MEMM,
    BoostedCRF,
    ChainCRF,
    DataError,
    Files,
    NumericFeatures,
    SemiMarkovCRF,
    SkipChainCRF,
    load,
    read_corpus,
)
from crfkit.features import parts
from crfkit.runtime.stores import in_turn

TIGHT = {"tol": 1e-10, "c2": 0.5}


@pytest.fixture(autouse=True)
def tiny_parts(monkeypatch):
    """Shards so small that they differ in their labels, schemes and attributes."""
    monkeypatch.setattr(parts, "PART_TOKENS", 9)


def assert_same(sharded, whole):
    assert sharded.classes_ == whole.classes_ and sharded.span_scheme_ == whole.span_scheme_
    assert sharded.n_stray_spans_ == whole.n_stray_spans_
    assert sharded.loss_ == pytest.approx(whole.loss_, rel=1e-7)
    for table in whole.model_.TABLE_NAMES:
        assert sharded.model_.weights_of(table) == pytest.approx(whole.model_.weights_of(table), abs=1e-3)


def both(estimator, X, y, tmp_path, sample_weight=None):
    sharded = clone(estimator).fit(iter(X), iter(y), sample_weight, shard_dir=tmp_path / "shards")
    assert not list((tmp_path / "shards").iterdir())
    return sharded, clone(estimator).fit(X, y, sample_weight)


@named(*SMALL, "order-2-iob2", "semi-iobes", "semi-cut-runs", "chain-all-pairs", "graph")
def test_every_topology_reaches_the_same_model(case, tmp_path):
    weights = np.resize([1, 0, 2, 0.5, 0, 0, 0, 0, 1, 1], case.n)
    estimator = clone(case.estimator).set_params(**TIGHT, min_freq=2)
    assert_same(*both(estimator, *case.data(), tmp_path, weights))


@pytest.mark.parametrize("trainer", ["lbfgs", "gis", "iis", "marginal_likelihood", "pseudo_likelihood"])
def test_every_batch_trainer_takes_the_same_steps(trainer, tmp_path):
    estimator = ChainCRF(trainer=trainer, c1=0.1 * (trainer == "lbfgs"), max_iter=20, **TIGHT)
    assert_same(*both(estimator, *noisy_dicts(signed=False), tmp_path))


def test_partial_labels_class_weights_and_local_models(tmp_path):
    (X, y), rng = CASES["chain-iob2"].data(), random.Random(0)
    partial = [[rng.choice([label, label, None, {label, "O"}]) for label in labels] for labels in y]
    partial[:4] = [[None] * len(labels) for labels in y[:4]]
    assert_same(*both(ChainCRF(class_weight="balanced", **TIGHT), X, partial, tmp_path))
    assert_same(*both(ChainCRF(class_weight={"B-Y": 3}, **TIGHT), X, y, tmp_path))
    assert_same(*both(MEMM(**TIGHT), X, y, tmp_path))


def test_spans_as_labels_where_a_shard_has_none(tmp_path):
    X = [["a", "b", "c"]] * 12
    y = [[(0, 2, "X")]] * 3 + [[]] * 6 + [[(2, 3, "Y")]] * 3
    sharded, whole = both(SemiMarkovCRF(**TIGHT), X, y, tmp_path)
    assert_same(sharded, whole)
    assert sharded.predict(X[:1]) == whole.predict(X[:1])


def test_all_shards_standardise_alike(tmp_path):
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(10, 2)) * [1, scale] for scale in (1, 1, 1e5)]
    y = [(each[:, 0] > 0).tolist() for each in X]
    for numeric in (None, NumericFeatures()):
        model = ChainCRF(numeric=numeric).fit(X, y, shard_dir=tmp_path)
        penalty = model.c2 * (model.model_.weights**2).sum()
        assert penalty - sum(model.log_probability(X, y)) == pytest.approx(model.loss_, rel=1e-4)


def test_files_development_set_checkpoint_and_warm_start(tmp_path):
    X, y = entities()
    for k in range(2):
        (tmp_path / f"{k}.txt").write_text(column_text(X[20 * k : 20 * k + 20], y[20 * k : 20 * k + 20]), "utf-8")
    files = Files(sorted(tmp_path.glob("*.txt")))
    sharded = ChainCRF(checkpoint=tmp_path / "checkpoint", warm_start=True, **TIGHT).fit(files)
    assert_same(sharded, ChainCRF(**TIGHT).fit(X, y))
    assert sharded.fit(files, X_dev=X, y_dev=y).history_[0]["loss"] == pytest.approx(sharded.loss_)
    assert sharded.history_[0]["dev_score"] == 1


@pytest.mark.parametrize("count", [2, 3, 5])
def test_sources_share_out_every_sequence_once(count, tmp_path):
    for k, n in enumerate((40, 3, 17)):
        (tmp_path / f"{k}.txt").write_text("".join(f"{k}.{m} O\n\n" for m in range(n)), "utf-8")
    files = Files(sorted(tmp_path.iterdir()))
    sources = files.sources("chain", files.sizes(), files.sample(), count)
    found = [[tokens[0] for part in source for tokens in part.X] for source in sources]
    assert len({word for words in found for word in words}) == sum(map(len, found)) == 60
    assert all(abs(len(words) - 60 / count) < 5 for words in found)


def test_combining_in_turn_keeps_the_order():
    for n in (0, 1, 8, 9, 64, 200):
        assert in_turn("".join, map(chr, range(n))) == ["".join(map(chr, range(n)))][: min(n, 1)]


def test_errors_say_where_in_the_whole(tmp_path):
    X, y = entities()
    with pytest.raises(DataError, match=r"sequence 31 has \d+ tokens but 0 labels"):
        ChainCRF().fit(X, [*y[:31], [], *y[32:]], shard_dir=tmp_path)
    documents = [[X[k], [(1, 2)] if k == 30 else X[k]] for k in range(40)]
    with pytest.raises(DataError, match="document 30, sentence 1, position 0"):
        SkipChainCRF(link_key=id).fit(
            documents, [[each, each[:1] if k == 30 else each] for k, each in enumerate(y)], shard_dir=tmp_path
        )
    for arguments, message in [
        ((X, y[:-1]), "X has 40 sequences and y has 39"),
        ((X, y, [1] * 39), "39 entries for 40 sequences"),
        ((X, y, [1] * 41), "41 entries for 40 sequences"),
        ((X, y, [0] * 40), "there is no data"),
        (([], []), "there is no data"),
    ]:
        with pytest.raises(DataError, match=message):
            ChainCRF().fit(*arguments, shard_dir=tmp_path)
    for estimator in (ChainCRF(trainer="sgd"), BoostedCRF(), ChainCRF(feature_functions=[max])):
        with pytest.raises(ValueError, match="needs its data in memory"):
            estimator.fit(X, y, shard_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_command_takes_many_files_and_shards_what_is_too_large(crfkit, tmp_path, monkeypatch):
    X, y = entities()
    for name, rows in (("all", slice(40)), ("a", slice(15)), ("b", slice(15, 40))):
        (tmp_path / name).write_text(column_text(X[rows], y[rows]), "utf-8")

    def loss(*arguments):
        done = crfkit("train", *arguments, "-o", "model", "--tol", "1e-10")
        assert load(tmp_path / "model").predict(X) == y
        return re.search(r"loss ([\d.]+)", done.stderr)[1], "shards" in done.stderr

    expected = loss("all")[0]
    assert loss("a", "b") == (expected, False)
    assert loss("a", "b", "--shard-dir", "scratch") == (expected, True)
    monkeypatch.setattr("crfkit.cli.train.physical_memory", lambda: 1000)
    assert loss("all") == (expected, True)
    assert "--cv needs" in crfkit("train", "all", "--cv", 2, "--shard-dir", "scratch", status=1).stderr
    assert "read twice" in crfkit("train", "-", "-o", "model", "--shard-dir", "scratch", status=1).stderr


def test_a_series_is_standardised_and_binned_by_all_its_files(tmp_path, monkeypatch):
    rng, numeric = np.random.default_rng(0), NumericFeatures(bins=3, lags=[1])
    for k in range(3):
        rows = (f"{x + 50 * k:.3f},{k * x:.3f},{'uvw'[k]},{'ab'[int(x > 0)]}\n" for x in rng.normal(size=20))
        (tmp_path / f"{k}.csv").write_text("level,flow,site,state\n" + "".join(rows))
    paths, estimator = sorted(tmp_path.glob("*.csv")), ChainCRF(numeric=numeric, **TIGHT)
    corpora = list(map(read_corpus, paths))
    X, y = [each.X[0] for each in corpora], [each.y[0] for each in corpora]
    assert_same(clone(estimator).fit(Files(paths)), whole := clone(estimator).fit(X, y))
    assert_same(clone(estimator).fit(X, y, [1, 0, 2], shard_dir=tmp_path), clone(estimator).fit(X, y, [1, 0, 2]))
    monkeypatch.setattr("crfkit.features.row_sample.MAX_ROWS", 30)
    level, exact = (each.model_.encoder.series.columns[0] for each in (estimator.fit(Files(paths)), whole))
    assert 0 < abs(level.centre - exact.centre) < exact.scale / 3
    paths[2].write_text(paths[2].read_text() + "oops,1,u,a\n")
    with pytest.raises(DataError, match=r"2\.csv: sequence 0, position 20: column level"):
        estimator.fit(Files(paths))


def test_a_part_with_only_unknown_labels_is_read_like_the_rest(tmp_path):
    tagged, unknown, path = "a B-X\nb I-X\nc O\n\n" * 4, "a ?\nd ?\n\n" * 12, tmp_path / "data"
    path.write_text(tagged + unknown)
    corpus = read_corpus(path)
    assert_same(ChainCRF(**TIGHT).fit(Files(path)), ChainCRF(**TIGHT).fit(corpus.X, corpus.y))
    path.write_text(unknown + tagged)
    with pytest.warns(match="is read as a label"), pytest.raises(DataError, match="give --partial"):
        ChainCRF().fit(Files(path))


def test_a_terminated_command_removes_its_shards(crfkit, tmp_path, monkeypatch):
    (tmp_path / "data").write_text(column_text(*entities()), "utf-8")
    monkeypatch.setattr("crfkit.models.sharded_fitting.fit_draft", lambda *_: signal.raise_signal(signal.SIGTERM))
    crfkit("train", "data", "-o", "model", "--shard-dir", "scratch", status=128 + signal.SIGTERM)
    assert not list((tmp_path / "scratch").iterdir())


def test_files_that_do_not_go_together_are_refused(crfkit, tmp_path):
    for name, text in (
        ("json", '{"tokens": ["a", "b"], "tags": [1, 2]}'),
        ("two", "a 1\nb 2"),
        ("three", "a N 1\nb V 2"),
    ):
        (tmp_path / name).write_text(text)
    assert "json holds tokens of 1 column(s), but three" in crfkit("train", "three", "json", "-o", "m", status=1).stderr
    crfkit("train", "json", "-o", "m")
    refit = "train", "two", "-o", "new", "--from", "m", "--refit", "--shard-dir", "scratch"
    assert "not of the model's type" in crfkit(*refit, status=1).stderr
