import json
import re
import signal
import subprocess
import sys

import pytest
from samples import column_text, entities, noisy_dicts
from test_corpus import CONLLU

from crfkit import ChainCRF, load

X, Y = entities()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "train").write_text(column_text(X, Y), "utf-8")
    subprocess.run([sys.executable, "-m", "crfkit", "train", "train", "-o", "model"], cwd=folder, check=True)
    return folder / "model"


@pytest.fixture
def write(tmp_path):
    return lambda name, text: (tmp_path / name).write_text(text, "utf-8")


def test_train_reports_on_standard_error_and_equals_the_estimator(crfkit, tmp_path):
    done = crfkit("train", "-", "-o", "model", "--c2", "0.5", stdin=column_text(X, Y) + "Lima N I-LOC\n")
    assert done.stdout == ""
    for phrase in ("column 0, column 1", "loss", "IOB2", "1 stray", "converged"):
        assert phrase in done.stderr
    expected = ChainCRF(c2=0.5).fit([*X, [("Lima", "N")]], [*Y, ["I-LOC"]])
    assert load(tmp_path / "model").predict_marginals(X) == expected.predict_marginals(X)


def test_tag_takes_files_with_or_without_labels(crfkit, model, write):
    write("labelled", "-DOCSTART-\n\n# id = 1\nAda N B-NEW\r\n")
    assert crfkit("tag", model, "labelled").stdout == "-DOCSTART-\n\n# id = 1\nAda N B-NEW B-PER\n\n"
    assert crfkit("tag", model, stdin=column_text(X, separator="\t")).stdout == column_text(X, Y, "\t")
    assert crfkit("tag", model, stdin="").stdout == ""


def test_tag_answers_before_its_input_ends(model):
    command = [sys.executable, "-m", "crfkit", "tag", model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as tagger:
        for word, label in (("Ada", "B-PER"), ("Oslo", "B-LOC")):
            tagger.stdin.write(f"{word} N\n\n")
            assert tagger.stdout.readline() + tagger.stdout.readline() == f"{word} N {label}\n\n"


def test_tag_is_quiet_when_its_reader_leaves(model, write, tmp_path):
    write("long", column_text(X) * 300)
    with subprocess.Popen(
        [sys.executable, "-m", "crfkit", "tag", model, tmp_path / "long"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as tagger:
        tagger.stdout.readline()
        tagger.stdout.close()
        assert not re.search(b"(?i)error", tagger.stderr.read())


def test_eval_counts_an_unseen_label_as_an_error(crfkit, model):
    text = "Ada N B-PER\nmet X O\nOslo N B-[red]\x1b\n"
    scores = json.loads(crfkit("eval", model, "-", "--json", stdin=text).stdout)
    assert [scores[key] for key in ("accuracy", "precision", "recall", "f1")] == [2 / 3, 0.5, 0.5, 0.5]
    assert re.search(r"\[red\]\\x1b +0.00% +0.00% +0.00% +1", crfkit("eval", model, "-", stdin=text).stdout)


def test_conllu_round_trip(crfkit, write):
    write("data", CONLLU)
    write("blank", re.sub(r"\t(VB|RB|CD)\t", "\t_\t", CONLLU))
    assert (
        "Labels: XPOS. Features: the built-in features, on FORM."
        in crfkit("train", "data", "-o", "m", "--label-column", "xpos").stderr
    )
    assert crfkit("tag", "m", "blank", "--replace").stdout == CONLLU + "\n"
    assert crfkit("tag", "m", stdin="go\n").stdout == "go\tVB\n\n"
    scores = json.loads(crfkit("eval", "m", "data", "--json").stdout)
    assert (scores["accuracy"], list(scores["labels"]), "f1" in scores) == (1, ["CD", "RB", "VB"], False)


def test_labels_never_become_features(crfkit, write):
    write("data", column_text(X, Y))
    write("template", "U:%x[0,0]\nU:%x[-1,2]")
    assert (
        "line 2 reads column 2, which is the label column"
        in crfkit("train", "data", "-o", "m", "--template", "template", status=1).stderr
    )
    write("twice", re.sub(r"(\S+)\n", r"\1 \1\n", column_text(X, Y)))
    assert "on column 0, column 1." in crfkit("train", "twice", "-o", "m").stderr


def test_cross_validation_scores_held_out_data(crfkit, tmp_path):
    """Each word occurs once and says nothing of its label, so only a leak could score well."""
    text = "".join(f"{chr(0x4E00 + k)} {'ab'[k % 2]}\n\n" for k in range(60))
    mean, spread = re.search(
        r"accuracy +([\d.]+)% ± ([\d.]+)%", crfkit("train", "-", "--cv", "5", stdin=text).stdout
    ).groups()
    assert float(mean) < 70
    assert float(spread) > 0
    assert not list(tmp_path.iterdir())


def test_development_file_and_perceptron(crfkit, write):
    write("data", column_text(X, Y))
    assert "kept iteration" in crfkit("train", "data", "-o", "m", "--dev", "data", "--trainer", "perceptron").stderr


def test_inspect(crfkit, model):
    facts = json.loads(crfkit("inspect", model, "--json", "--top", "3", "--label", "O").stdout)
    weights = {key: weight for key, weight in load(model).state_features_.items() if key[1] == "O"}
    assert [abs(row["weight"]) for row in facts["state_features"]] == sorted(map(abs, weights.values()))[:-4:-1]
    assert facts["state_features"][0]["attribute"] in crfkit("inspect", model).stdout
    assert crfkit("inspect", model, "--template").stdout.strip() == load(model).encoder.template.text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing -o old", "missing: No such file"),
        ("train ragged -o old", "ragged, line 2"),
        ("train ragged -o nowhere/model", "cannot write nowhere/model"),
        ("train data -o .", "not a regular file"),
        ("train data -o data", "would be lost"),
        ("train data -o old --c2 nan", "c2 must be"),
        ("train data -o old --trainer adam", "lbfgs"),
        ("train data --cv 500", "500 folds"),
        ("tag old data", "old is not a crfkit model"),
        ("tag MODEL wide", "wide has 5 column"),
        ("tag dicts data", "trained on dicts"),
        ("eval MODEL unlabelled", "no label column"),
        ("inspect MODEL --label Z", "no label 'Z'"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(crfkit, model, write, tmp_path, command, message):
    files = {
        "old": "precious",
        "data": column_text(X, Y),
        "unlabelled": column_text(X),
        "ragged": "a O\nb\nc O\n",
        "wide": "a b c d e\n",
    }
    for name, text in files.items():
        write(name, text)
    if "dicts" in command:
        ChainCRF().fit(*noisy_dicts()).save(tmp_path / "dicts")
    done = crfkit(*(model if word == "MODEL" else word for word in command.split()), status=1)
    assert message in done.stderr.splitlines()[-1]
    assert {name: (tmp_path / name).read_text("utf-8") for name in files} == files


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_saves_beside_the_output(write, tmp_path):
    write("data", "a x\na y\n\na y\na x\n")
    write("m.crfkit", "finished")
    write("m.interrupted.crfkit", "earlier")
    command = [
        sys.executable,
        "-m",
        "crfkit",
        "train",
        "data",
        "-o",
        "m.crfkit",
        "--trainer",
        "perceptron",
        "--max-iter",
        "1000000000",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as trainer:
        next(line for line in trainer.stderr if line.startswith("iteration"))
        trainer.send_signal(signal.SIGINT)
        assert "m.interrupted-2.crfkit" in trainer.stderr.read()
    assert trainer.returncode == 130
    assert load(tmp_path / "m.interrupted-2.crfkit").classes_ == ["x", "y"]
    assert [(tmp_path / name).read_text() for name in ("m.crfkit", "m.interrupted.crfkit")] == ["finished", "earlier"]


def test_demo_shows_tagged_lines(crfkit):
    assert re.search(r"\[\S+ quantity\] \[\w+ unit\] \[.* name\]", crfkit("demo").stdout)
    assert "\x1b[1;3" in crfkit("demo", FORCE_COLOR="1", TERM="xterm", NO_COLOR="").stdout


def test_commands_import_only_what_they_need(python, model):
    def imported(*arguments):
        lines = python("-X", "importtime", "-m", "crfkit", *arguments, stdin="Ada N B-PER\n").stderr.splitlines()
        return {line.split("|")[-1].strip().split(".")[0] for line in lines}

    assert not imported("--help") & {"numba", "sklearn", "numpy"}
    assert "sklearn" not in imported("tag", model) | imported("train", "-", "-o", "m")


def test_tag_lists_the_n_best(crfkit, tmp_path):
    (tmp_path / "data").write_text(column_text(*entities()), "utf-8")
    crfkit("train", "data", "-o", "model")
    blocks = crfkit("tag", "model", "-n", 2, stdin="Ada N\nmet X\n").stdout.split("\n\n")
    ranked = json.loads(crfkit("tag", "model", "-n", 2, "--jsonl", stdin="Ada N\nmet X\n").stdout)["n_best"]
    assert ranked[0]["labels"] == ["B-PER", "O"] != ranked[1]["labels"]
    assert blocks[:2] == [
        "# {} {probability:.6f}\nAda N {labels[0]}\nmet X {labels[1]}".format(rank, **each)
        for rank, each in enumerate(ranked)
    ]
