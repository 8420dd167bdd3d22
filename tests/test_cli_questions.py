"""The command line for constraints, other queries, later training, tuning and comparing."""

import json
import re
import subprocess
import sys

import pytest
from samples import column_text, entities

from crfkit import Constraints, at_most_one, load


@pytest.fixture
def run(crfkit, tmp_path, monkeypatch):
    """Gives a command's output. There is a trained model m."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train").write_text(column_text(*entities(60)), "utf-8")
    (tmp_path / "test").write_text(column_text(*entities(12, seed=1)), "utf-8")

    def run(*arguments):
        return crfkit(*arguments).stdout

    run("train", "train", "-o", "m", "--c2", "2")
    return run


def last_columns(text):
    return [[line.split()[-1] for line in block.split("\n")] for block in text.strip().split("\n\n")]


def test_tag_asks_what_python_asks(run, tmp_path):
    model, X = load("m"), entities(12, seed=1)[0]
    constraints = Constraints(None, [(None, "O"), ("O", "B-LOC")], [at_most_one(), ".* [^B-PER]"])
    options = ["--forbid", "^ O", "--forbid", "O B-LOC", "--at-most-one", "*", "--rule", ".* [^B-PER]"]
    X = [tokens for tokens in X if len(tokens) > 1]
    (tmp_path / "new").write_text(column_text(X), "utf-8")
    assert last_columns(run("tag", "m", "new", *options)) == model.predict(X, constraints) != model.predict(X)
    assert last_columns(run("tag", "m", "new", "--posterior")) == model.predict_posterior(X)
    lines = run("tag", "m", "new", *options, "-n", 2, "--show", "marginals,entropy,pairs,explanation").splitlines()
    records = list(map(json.loads, lines))
    assert [each["entropy"] for each in records] == model.entropy(X, constraints)
    assert [each["marginals"] for each in records] == model.predict_marginals(X, constraints)
    assert [[(one["labels"], one["probability"]) for one in each["n_best"]] for each in records] == model.predict_nbest(
        X, 2, constraints
    )
    assert all(sum(part["score"] for part in each["explanation"]) == pytest.approx(each["score"]) for each in records)
    assert all(len(each["pairs"]) == len(each["labels"]) - 1 for each in records)
    assert run("tag", "m", "new", "--sample", 3, "--seed", 1).count("# 2\n") == len(X)


def test_the_least_certain_come_first(run, read):
    text = run("tag", "m", "test", "--uncertain-first")
    found = [float(line.split()[-1]) for line in text.splitlines() if line.startswith("# probability")]
    assert found == pytest.approx(
        sorted(ranked[0][1] for ranked in load("m").predict_nbest(entities(12, seed=1)[0], 1)), rel=1e-5
    )
    assert len(read(text)) == 12


def test_partial_labels_in_files_train_and_pin(run, tmp_path, read):
    X, y = entities(60)
    y = [
        [("?", label, "O|B-LOC" if label == "O" else label)[(k + t) % 3] for t, label in enumerate(each)]
        for k, each in enumerate(y)
    ]
    corpus = read(column_text(X, y))
    assert {None, frozenset(["O", "B-LOC"])} < {label for each in corpus.y for label in each}
    run("train", "data.txt", "-o", "partial")
    assert json.loads(run("eval", "partial", "test", "--json"))["f1"] > 0.9
    (tmp_path / "pins").write_text("Oslo N ?\nin X I-PER|I-LOC\nAda N O\n")
    assert last_columns(run("tag", "m", "pins", "--pinned")) == [["B-LOC", "I-LOC", "O"]]
    with pytest.warns(UserWarning, match="--partial"):
        assert read("a N\nb ?\n").y == [["N", "?"]]
    assert read("a N\nb ?\nc N|V\n", partial=True).y == [["N", None, {"N", "V"}]]


def test_an_unsatisfiable_sequence_is_placed(run, crfkit):
    error = crfkit("tag", "m", "test", "--rule", ".{1,2}", status=1).stderr
    assert re.search(r"test, sequence \d+ \(line \d+\): no labelling", error)


def test_a_live_stream_is_answered_before_it_ends(run):
    assert run("tag", "m", "test", "--lag", 20) == run("tag", "m", "test")
    command = [sys.executable, "-m", "crfkit", "tag", "m", "--lag", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("Ada N\nmet X\nAlan N\nin X", file=process.stdin, flush=True)
        assert process.stdout.readline() == "Ada N B-PER\n"
        process.stdin.close()
        assert len(process.stdout.readlines()) == 3


def test_training_goes_on_from_a_model(run, tmp_path):
    (tmp_path / "more").write_text("Acme N B-ORG\nleft X O\n\nsaw X O\nAcme N B-ORG\n" * 3)
    run("train", "more", "--from", "m", "-o", "both", "--checkpoint", "state", "--class-weight", "B-ORG=2")
    assert load("both").predict([[("Acme", "N"), ("met", "X"), ("Ada", "N")]])[0][0] == "B-ORG"
    assert "I-PER" in load("both").labels and not (tmp_path / "state").exists()
    run("train", "more", "--from", "m", "--refit", "-o", "new")
    assert load("new").labels == ("B-ORG", "O")


def test_tune_saves_the_best(run):
    found = json.loads(run("tune", "train", "--c1", "0,50", "--c2", "0.1,1", "--cv", 3, "--json", "-o", "best"))
    assert len(found["trials"]) == 4 and found["score"] == max(each["score"] for each in found["trials"])
    assert (load("best").info["training"]["c1"], load("best").info["training"]["c2"]) == (0, found["c2"])
    assert "Best: --c1 0 " in run("tune", "train", "--c1", "0", "--cv", 2)


def test_compare_lists_every_pairing(run):
    models = "chain,second-order,boosted,induced,pool"
    rows = json.loads(
        run("compare", "train", "--test", "test", "--model", models, "--trainer", "lbfgs,pseudo_likelihood", "--json")
    )
    assert [row["model"] for row in rows[::2]] == models.split(",")
    assert [k for k, row in enumerate(rows) if "refused" in row] == [3]
    assert all(row["f1"] > 0.8 and row["bytes"] > 0 for row in rows[::2])
    assert "max_margin" in run("compare", "train")
    run("train", "train", "-o", "pool", "--model", "pool", "-p", "split=labels", "-p", "memory=5")
    assert "split='labels'" in load("pool").info["training"]["trainer"]
