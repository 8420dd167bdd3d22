"""What is particular to each topology. `test_contract.py` has what they share."""

import json
from pathlib import Path

import numpy as np
import pytest
from samples import column_text, entities, noisy_dicts, same_hint
from scipy import sparse
from sklearn.base import clone

from crfkit import (
    ChainCRF,
    DataError,
    FactorialCRF,
    Graph,
    GraphCRF,
    ModelFileError,
    SemiMarkovCRF,
    SkipChainCRF,
    Tree,
    TreeCRF,
    evaluate,
    export_crfsuite,
    load,
)
from crfkit.formats.model_file import ModelParts, read_model_file, write_model_file

FIXTURES = Path(__file__).parent / "fixtures" / "topologies"
KINDS = ("second-order", "semi-markov", "tree", "skip-chain", "factorial", "graph")


def as_path(items):
    return Tree(items, list(range(-1, len(items) - 1)))


@pytest.mark.parametrize(
    ("estimator", "shape"),
    [(SemiMarkovCRF(max_length=1), list), (TreeCRF(), as_path), (SkipChainCRF(link_key=lambda token: None), list)],
    ids=["semi-markov", "tree", "skip-chain"],
)
def test_a_degenerate_topology_equals_the_chain(estimator, shape):
    (X, y), options = noisy_dicts(), {"edge_features": ["odd"], "tol": 1e-12}
    chain, other = ChainCRF(**options).fit(X, y), estimator.set_params(**options).fit(list(map(shape, X)), y)
    assert other.loss_ == pytest.approx(chain.loss_, rel=1e-9)
    items = noisy_dicts(seed=1)[0][0]
    for found, expected in zip(
        other.predict_marginals([shape(items)])[0], chain.predict_marginals([items])[0], strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-4)


def test_spans_come_back_as_spans():
    X, y = [["a", "b", "c"], ["c", "a", "b"], ["c"]], [[(0, 2, 7)], [(1, 3, 7), (0, 1, 8)], []]
    crf = SemiMarkovCRF(c2=0.01).fit(X, y)
    assert crf.predict(X) == list(map(sorted, y))
    assert crf.score(X, y) == 1
    assert crf.model_.max_lengths_ == {7: 2, 8: 1, "O": 1}
    assert crf.log_probability(X[:1], [[(0, 3, 7)]]) == [-np.inf]


def test_a_span_is_never_cut_in_silence():
    X, y = [list("abcde")], [["B-X", "I-X", "I-X", "I-X", "O"]]
    assert SemiMarkovCRF().fit(X, y).predict(X) == y
    with pytest.warns(UserWarning, match="1 training span"):
        assert SemiMarkovCRF(max_length=2).fit(X, y).predict(X) == [["B-X", "I-X", "B-X", "I-X", "O"]]


def test_a_word_list_finds_phrases_that_training_never_saw():
    listed = [f"w{k} v{k}" for k in range(21)]
    X = [[{"word": word} for word in f"W{k} v{k + odd}".split()] for k in range(21) for odd in (0, 1)]
    y = [["B-X", "I-X"], ["O", "O"]] * 21
    assert SemiMarkovCRF(word_lists={"known": listed}).fit(X[:-2], y[:-2]).predict(X[-2:]) == y[-2:]


def test_a_frequent_word_makes_no_more_links_than_it_has_occurrences():
    document, labels = [["Acme", "said"]] * 1000, [["B-ORG", "O"]] * 1000
    model = SkipChainCRF(max_iter=3).fit([document], [labels]).model_
    edges = model.layout.wiring.connect(next(model.chunks([document])))
    assert np.bincount(edges.types).tolist() == [1000, 999]
    assert model.predict([document, [[], ["Acme", "said"]], ["Acme", "said"]]) == [labels, [[], labels[0]], labels[0]]


def test_a_link_carries_a_label_across_sentences():
    def document(cue, name):
        return [[{"word": name, "cue": cue}], [{"word": name}]]

    X = [document(cue, f"N{cue}{k}") for cue in ("mr", "in") for k in range(20)]
    y = [[[label], [label]] for label in ("person", "place") for _ in range(20)]
    assert SkipChainCRF().fit(X, y).predict([document("mr", "Zed"), document("in", "Zed")]) == [y[0], y[-1]]


def test_belief_propagation_trains_nearly_as_exact_inference_does_and_says_so():
    random = np.random.default_rng(0)
    y = [np.repeat(random.integers(2, size=3), 8).tolist() for _ in range(30)]
    X = [Graph.grid(np.reshape(labels, (6, 4)) - 0.5 + random.normal(0, 1, (6, 4))) for labels in y]
    exact, loopy = (GraphCRF(inference=inference, c2=30).fit(X, y) for inference in ("exact", "bp"))
    assert "approximate" in loopy.stop_reason_ and "approximate" not in exact.stop_reason_
    assert loopy.loss_ == pytest.approx(exact.loss_, rel=0.1)
    assert loopy.score(X, y) == pytest.approx(exact.score(X, y), abs=0.05)
    assert (exact.inference_status(X[:1]), loopy.inference_status(X[:1])) == ([(True, True)], [(False, True)])


def test_a_large_grid_is_approximated_or_refused():
    X, y = [Graph.grid(np.random.default_rng(0).normal(size=(60, 60)))], [[0, 1] * 1800]
    assert not GraphCRF(max_iter=2).fit(X, y).inference_status(X)[0].exact
    with pytest.raises(MemoryError, match="3,600 variables"):
        GraphCRF(inference="exact").fit(X, y)


ABC = ["a", "b", "c"]


@pytest.mark.parametrize(
    ("estimator", "x", "labels", "message"),
    [
        (TreeCRF(), (ABC, [1, 2, 0]), ABC, "example 0 is not a forest: node 0"),
        (TreeCRF(), (ABC, [-1, 3, 0]), ABC, "example 0, node 1: the parent 3 is out of range"),
        (TreeCRF(), (ABC, [-1, 0]), ABC, "3 nodes but 2 parents"),
        (TreeCRF(), (ABC, [None, 0, 0]), ABC, "-1 for a root"),
        (TreeCRF(), ABC, ABC, "must be a Tree"),
        (GraphCRF(), (ABC, [(0, 1), (1, 3)]), ABC, r"example 0, edge 1: \(1, 3\) is out of range"),
        (GraphCRF(), (ABC, [(0, -1)]), ABC, "out of range"),
        (GraphCRF(), (ABC, [(1, 1)]), ABC, "itself"),
        (GraphCRF(), (ABC, [(0, 1, 2)]), ABC, "pairs of integers"),
        (GraphCRF(), Graph(ABC, [(0, 1)], edge_types=[1, 2]), ABC, "1 edges but 2 entries in edge_types"),
        (GraphCRF(), Graph(ABC, [(0, 1)], [{"w": np.nan}]), ABC, "in the edge features, sequence 0, position 0"),
        (SemiMarkovCRF(), ABC, [(0, 2, "X"), (1, 3, "Y")], "sequence 0, span 1: 1:3 overlaps"),
        (SemiMarkovCRF(), ABC, [(0, 4, "X")], "outside the 3 tokens"),
        (SemiMarkovCRF(segment_features=lambda *_: {"f": np.inf}), ABC, ABC, "sequence 0, segment 0:1"),
        (SkipChainCRF(), [ABC, ABC], [ABC], "2 sentences but 1 lists of labels"),
        (SkipChainCRF(), [{"w": "A"}], ["x"], "word_key"),
        (FactorialCRF(), ABC, ABC, "tuple of two or more"),
        (FactorialCRF(), ABC, [("x", "y"), ("x", "y"), ("x",)], "position 2"),
    ],
)
def test_bad_input_is_located(estimator, x, labels, message):
    with pytest.raises(DataError, match=message):
        estimator.fit([x], [labels])


def test_an_unknown_type_of_edge_is_refused():
    crf = GraphCRF().fit([Graph(ABC, [(0, 1)], edge_types=["near"])], [ABC])
    with pytest.raises(DataError, match="example 0 has an edge of the type 'far'"):
        crf.predict([Graph(ABC, [(0, 1)], edge_types=["far"])])


def test_a_model_asks_for_its_function_again(tmp_path):
    X, y = noisy_dicts()
    SkipChainCRF(link_key=same_hint, max_iter=2).fit(X, y).save(tmp_path / "model")
    with pytest.raises(DataError, match="function="):
        load(tmp_path / "model").predict(X)
    with pytest.raises(ValueError, match="first-order chain"):
        export_crfsuite(load(tmp_path / "model"), tmp_path / "exported")


@pytest.mark.parametrize("kind", [SemiMarkovCRF, TreeCRF, SkipChainCRF, FactorialCRF, GraphCRF])
def test_estimators_clone_and_print(kind):
    assert repr(clone(kind(c2=2))) == f"{kind.__name__}(c2=2)"


def conllu(X, y):
    return "".join(
        "".join(
            f"{k + 1}\t{word}\t_\t{label}\t{tag}\t_\t{k}\t_\t_\t_\n"
            for k, ((word, tag), label) in enumerate(zip(*pair, strict=True))
        )
        + "\n"
        for pair in zip(X, y, strict=True)
    )


def file_for(kind):
    X, y = entities()
    if kind == "graph":
        return "".join(
            json.dumps({"tokens": x, "tags": labels, "edges": [[0, k] for k in range(1, len(x))]}) + "\n"
            for x, labels in zip(X, y, strict=True)
        )
    if kind == "skip-chain":
        return "".join("-DOCSTART- X O\n\n" + column_text(X[k : k + 4], y[k : k + 4]) for k in range(0, len(X), 4))
    return conllu(X, y) if kind == "tree" else column_text(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_the_command_line_trains_tags_evaluates_and_inspects(kind, crfkit, tmp_path):
    (tmp_path / "data").write_text(file_for(kind), "utf-8")
    choice = ("--order", 2) if kind == "second-order" else ("--model", kind)
    assert "accuracy" in crfkit("train", "data", "-o", "model", "--cv", 2, "--dev", "data", *choice).stdout
    assert json.loads(crfkit("eval", "model", "data", "--json").stdout)["accuracy"] > 0.95
    labels = [label for row in entities()[1] for label in row]
    tagged = [
        line.split()[-1]
        for line in crfkit("tag", "model", "data").stdout.splitlines()
        if line and "-DOCSTART-" not in line
    ]
    assert np.mean(np.array(tagged) == labels) > 0.95
    spans = [
        span
        for line in crfkit("tag", "model", "data", "--jsonl").stdout.splitlines()
        for span in json.loads(line)["spans"]
    ]
    assert {"PER", "LOC"} <= {span["label"] for span in spans}
    assert "Strongest transitions" in crfkit("inspect", "model").stdout


def test_the_command_line_locates_a_cycle_and_refuses_options_that_do_not_apply(crfkit, tmp_path):
    (tmp_path / "data").write_text(file_for("tree") + "1\ta\t_\tO\t_\t_\t1\t_\t_\t_\n", "utf-8")
    line = file_for("tree").count("\n") + 1
    assert f"line {line} is not a forest" in crfkit("train", "data", "-o", "model", "--model", "tree", status=1).stderr
    assert "--max-length does not apply" in crfkit("train", "data", "-o", "model", "--max-length", 3, status=1).stderr


def fixture_input(kind):
    words = ["met", "Grace", "Hopper", "in", "Oslo", "Oslo"]
    return [as_path(words) if kind == "tree" else (words, [(0, 1), (1, 2), (2, 0)]) if kind == "graph" else words]


@pytest.mark.parametrize("kind", KINDS)
def test_saved_models_of_format_1_open(kind):
    expected = json.loads((FIXTURES / "version-1.json").read_text("utf-8"))[kind]
    model = load(FIXTURES / f"version-1-{kind}.crfkit")
    assert json.loads(json.dumps(model.predict(fixture_input(kind)))) == expected["labels"]
    assert model.log_partition(fixture_input(kind)) == pytest.approx(expected["log_z"])


def mutations(value):
    """Copies of a JSON value with one part changed."""
    yield from (None, -1, 0, 10**9, "x", [], [3, 1], {})
    for key in (
        list(value)[:8] if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    ):
        for changed in mutations(value[key]):
            yield {**value, key: changed} if isinstance(value, dict) else [*value[:key], changed, *value[key + 1 :]]


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_header_is_refused_or_harmless(kind, tmp_path):
    header, arrays = read_model_file(FIXTURES / f"version-1-{kind}.crfkit")
    n_refused = 0
    for key in ("settings", "labels", "span_scheme"):
        for changed in mutations(header[key]):
            write_model_file(tmp_path / "model", ModelParts(header | {key: changed}, arrays))
            try:
                assert np.isfinite(load(tmp_path / "model").log_partition(fixture_input(kind))).all()
            except (ModelFileError, DataError):
                n_refused += 1
    assert n_refused > 20


def test_a_long_run_is_one_span():
    crf = SemiMarkovCRF().fit([list("aab"), list("abb")], [list("xxy"), list("xyy")])
    assert [span[:3] for span in crf.predict_spans([list("aaaaab")])[0]] == [(0, 5, "x"), (5, 6, "y")]


def test_a_listed_phrase_matches_with_its_punctuation_split_off():
    crf = SemiMarkovCRF(word_lists={"c": ["St. Louis"]}).fit([["to", "St", ".", "Louis"]], [[(1, 4, "c")]])
    assert crf.model_.weights_of("segment_features")["segment in:c", "c"] > 0


@pytest.mark.parametrize(
    ("estimator", "plain", "other"),
    [
        (GraphCRF(), Graph(ABC, [(0, 1), (1, 2)], np.array([[1.0], [2.0]])), Graph(ABC, [(0, 1), (1, 2)], [[1], [2]])),
        (GraphCRF(), Graph(ABC, [(0, 1), (1, 2)], np.array([[1.0], [2.0]])), Graph(ABC, [(0, 1), (1, 2)], [1, 2])),
        (GraphCRF(), Graph.multilabel([2.0], 3), Graph.multilabel({"a": 2.0}, 3)),
        (TreeCRF(), Tree(ABC, [-1, 0, 0], None, ABC), Tree(ABC, [-1, 0, 0], None, [None, "b", "c"])),
        (SkipChainCRF(link_key=lambda row: row.sum()), np.eye(3), sparse.csr_matrix(np.eye(3))),
    ],
)
def test_other_forms_of_the_same_example_give_the_same_model(estimator, plain, other):
    assert estimator.fit([plain], [ABC]).loss_ == pytest.approx(estimator.fit([other], [ABC]).loss_)


def test_sentences_may_be_arrays_of_strings():
    assert SkipChainCRF().fit([[np.array(ABC)]], [[ABC]]).predict([[iter(ABC)]]) == [[ABC]]


def test_evaluate_refuses_what_is_not_a_label_for_each_token():
    with pytest.raises(DataError, match="the model's own evaluate"):
        evaluate([[(0, 1, "a")]], [[(0, 1, "a")]])
