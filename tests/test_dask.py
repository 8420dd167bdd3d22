import os
import signal
from itertools import count

import dask.bag
import pytest
from cases import named
from distributed import Client, LocalCluster
from samples import column_text, entities
from sklearn.base import clone

from crfkit import ChainCRF, DataError, Files, load
from crfkit.dask import map_partitions, store
from crfkit.training.sharded_likelihood import ShardedLikelihood

TIGHT = {"tol": 1e-9, "c2": 0.5}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def files(tmp_path):
    X, y = entities(60)
    for k in range(3):
        (tmp_path / f"{k}.txt").write_text(column_text(X[k::3], y[k::3]), "utf-8")
    return sorted(tmp_path.glob("*.txt"))


@named("chain-edges", "semi", "graph-symmetric")
def test_workers_reach_the_optimum_of_one_machine(case, client):
    whole = case.fit(**TIGHT)
    sharded = clone(whole).fit(*case.data(), client=client)
    assert sharded.loss_ == pytest.approx(whole.loss_, rel=1e-7)
    assert sharded.predict(case.data(1)[0]) == whole.predict(case.data(1)[0])


def test_a_killed_worker_changes_nothing(client, files, monkeypatch):
    held, calls, evaluate = [], count(), ShardedLikelihood.__call__

    def killing(likelihood, *arguments):
        if next(calls) == 4:
            held.extend(map(list, client.who_has(likelihood._kept[0]).values()))
            os.kill(client.run(os.getpid)[held[0][0]], getattr(signal, "SIGKILL", signal.SIGTERM))
        return evaluate(likelihood, *arguments)

    monkeypatch.setattr(ShardedLikelihood, "__call__", killing)
    survivor = ChainCRF(**TIGHT).fit(Files(files), client=client)
    assert len(held) == 2 and held[0] != held[1] and held[0][0] not in client.nthreads()
    assert survivor.loss_ == pytest.approx(ChainCRF(**TIGHT).fit(*entities(60)).loss_, rel=1e-7)
    client.wait_for_workers(2)


def test_bags_train_and_are_tagged_by_partition(client, monkeypatch):
    monkeypatch.setattr(store.DaskStore, "n_sources", 5)
    monkeypatch.setattr(store.DaskStore, "_near", lambda self, lane: {})
    monkeypatch.setattr(store, "FAN_IN", 2)
    (X, y), weights = entities(), [1, 2] * 20
    bags = [dask.bag.from_sequence(each, npartitions=8) for each in (X, y, weights)]
    crf = ChainCRF(**TIGHT).fit(*bags, client=client)
    assert crf.loss_ == pytest.approx(ChainCRF(**TIGHT).fit(X, y, weights).loss_, rel=1e-7)
    assert client.compute(map_partitions(crf, bags[0])).result() == crf.predict(X)
    assert client.compute(map_partitions(crf.model_, bags[0], "predict_nbest", n=2)).result() == crf.predict_nbest(X, 2)
    with pytest.raises(DataError, match="same number of partitions"):
        crf.fit(bags[0], y, client=client)


def test_a_worker_says_where_its_file_is_wrong(client, files):
    files[2].write_text("a N O\nb N O\n\nc O\n", "utf-8")
    with pytest.raises(DataError, match=r"2\.txt, line 4"):
        ChainCRF().fit(Files(files), client=client)
    with pytest.raises(FileNotFoundError):
        ChainCRF().fit(Files(files[0].with_name("absent")), client=client)


def test_commands(client, files, crfkit, tmp_path):
    address = client.scheduler.address
    crfkit("train", *files, "-o", "model", "--scheduler", address, "--tol", "1e-9", "--c2", "0.5")
    expected = ChainCRF(**TIGHT).fit(*entities(60)).loss_
    assert load(tmp_path / "model").info["training"]["loss"] == pytest.approx(expected, rel=1e-7)
    for options in ((), ("--jsonl", "--uncertain-first")):
        alone = crfkit("tag", "model", *files, *options).stdout
        assert alone and crfkit("tag", "model", *files, *options, "--scheduler", address).stdout == alone
