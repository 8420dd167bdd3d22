"""The files in fixtures/peers were written by CRF++ 0.59 and Wapiti 1.5, trained on `samples.entities`."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import column_text, entities, noisy_dicts

from crfkit import ChainCRF, ModelFileError, Template, export_crfsuite, load, read_corpus
from crfkit.models.foreign import to_crfsuite
from crfkit.models.loading import load_foreign
from crfkit.runtime.jit import interpreted

PEERS = Path(__file__).parent / "fixtures" / "peers"
PLAIN = {"boundary_weights": False, "span_constraints": False}


def rows(name):
    return [line.split() for line in (PEERS / name).read_text().splitlines() if line.strip()]


@pytest.mark.parametrize(("tool", "marginals"), [("crfpp", "crfpp.expected"), ("wapiti", "wapiti.posterior")])
def test_an_imported_model_tags_as_its_own_tool_does(tool, marginals, tmp_path):
    X = read_corpus(PEERS / "tokens.txt").X
    load(PEERS / f"{tool}.model").save(tmp_path / "converted")
    (tmp_path / "crlf").write_bytes((PEERS / f"{tool}.model").read_bytes().replace(b"\n", b"\r\n"))
    for model in map(load, (PEERS / f"{tool}.model", tmp_path / "converted", tmp_path / "crlf")):
        assert [label for labels in model.predict(X) for label in labels] == [
            row[0] for row in rows(f"{tool}.expected")
        ]
        found = [row for sequence in model.predict_marginals(X) for row in sequence]
        for row, (label, probability) in zip(found, rows(marginals), strict=True):
            assert row[label] == pytest.approx(float(probability), abs=2e-6)


def test_convert_and_tag_on_the_command_line(crfkit):
    crfkit("convert", PEERS / "wapiti.model", "-o", "model")
    lines = crfkit("tag", "model", PEERS / "tokens.txt").stdout.split("\n")
    assert [line.split()[-1:] for line in lines if line] == rows("wapiti.expected")


def test_wapiti_patterns_train(crfkit, tmp_path):
    (tmp_path / "patterns").write_text('*\nU:%t[0,0,"^\\u"] # capital\n')
    crfkit("train", "-", "--template", "patterns", "-o", "model", stdin=column_text(*entities()))
    model = load(tmp_path / "model")
    assert {name for name, _ in model.state_features_} == {"*", "u:true", "u:false"}
    assert ("B-PER", "I-PER") in model.transition_features_
    assert not model.edge_features_


@pytest.mark.parametrize("line", ['u:%t[0,0,"*a"]', "u:%m[0,0]", 'u:%x[0,0,"a"]', "u:%q[0,0]", "x:%t[0,0]"])
def test_a_bad_wapiti_pattern_names_its_line(line):
    with pytest.raises(ValueError, match="line 2"):
        Template(f"b\n{line}")


@pytest.mark.parametrize("n", [1, 40, 3000])
def test_an_exported_model_tags_the_same_in_crfsuite(n, tmp_path):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    X, y = noisy_dicts(["a", "é", "long label " * 3], n)
    X = [[item | {"name": "é" * (int(item["rare"]) % 19)} for item in items] for items in X]
    crf = ChainCRF(max_iter=20, **PLAIN).fit(X, y)
    export_crfsuite(crf, tmp_path / "model")
    with pycrfsuite.Tagger().open(str(tmp_path / "model")) as tagger:
        assert [tagger.tag(items) for items in X] == crf.predict(X)
        found = [tagger.set(items) or tagger.marginal(crf.classes_[0], 0) for items in X]
        assert found == pytest.approx([rows[0][crf.classes_[0]] for rows in crf.predict_marginals(X)], abs=1e-12)
    assert load(tmp_path / "model").predict_marginals(X) == crf.predict_marginals(X)


@pytest.mark.parametrize(
    ("options", "X", "reason"),
    [
        ({"boundary_weights": True}, [{"a": 1}, {"b": 1}], "start and end weights"),
        ({"span_constraints": True}, [{"a": 1}, {"b": 1}], "span constraints"),
        ({"edge_features": True}, [{"a": 1}, {"b": 1}], "edge features"),
        ({}, ["a", "b"], "a template"),
        ({}, [{"a\0": 1}, {"b": 1}], "NUL"),
    ],
)
def test_what_crfsuite_cannot_hold_is_refused(options, X, reason, tmp_path):
    with pytest.raises(ValueError, match=reason):
        export_crfsuite(ChainCRF(**PLAIN | options).fit([X], [["B-X", "I-X"]]), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module", params=["crfsuite", "crfpp", "wapiti"])
def content(request):
    if request.param == "crfsuite":
        return to_crfsuite(ChainCRF(**PLAIN).fit(*noisy_dicts(n=5)).model_)
    return (PEERS / f"{request.param}.model").read_bytes()


def test_a_truncated_model_is_refused(content):
    for size in [*range(0, len(content), 97), len(content) - 1]:
        with pytest.raises(ModelFileError, match="cut"):
            load_foreign(content[:size], "cut")


@given(
    st.lists(
        st.tuples(st.integers(0, 300) | st.integers(0, 40_000), st.binary(max_size=4) | st.just(b"9" * 12)), max_size=3
    )
)
def test_any_bytes_give_a_working_model_or_a_clear_error(content, changes):
    damaged = bytearray(content)
    for at, replacement in changes:
        damaged[at % len(content) : at % len(content) + len(replacement)] = replacement
    try:
        model = load_foreign(bytes(damaged), "damaged")
    except ModelFileError:
        return
    token = ("Ada",) * min(model.encoder.n_columns, 99) or {"bias": 1, "hint": "1"}
    with interpreted():
        assert model.encoder.n_columns > 99 or len(model.predict([[token, token]])[0]) == 2


@pytest.mark.parametrize(("head", "message"), [(b"d\0\0\0\0\0\0\0" * 9, "crf_learn -t"), (b"#mdl#1#0\n", "MEMM")])
def test_models_that_cannot_be_read_say_why(head, message, tmp_path):
    (tmp_path / "model").write_bytes(head)
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "model")


WITHOUT_ANYTHING_BUT_NUMPY = """
import json, sys
sys.modules.update(dict.fromkeys(["crfkit", "numba", "llvmlite", "scipy", "sklearn", "safetensors", "joblib", "rich"]))
from vendored import tagger
print(json.dumps(eval(sys.argv[1])))
"""


def test_a_standalone_tagger_needs_only_numpy(crfkit, python, tmp_path):
    X, y = entities()
    words, dicts = [[word for word, _ in tokens] for tokens in X], noisy_dicts()
    cases = {"words": (words, y, ChainCRF()), "dicts": (*dicts, ChainCRF(edge_features=["odd"]))}
    for name, (X, y, crf) in cases.items():
        crf.fit(X[10:], y[10:]).save(tmp_path / "model")
        (tmp_path / name / "vendored").mkdir(parents=True)
        crfkit("export", "model", "--standalone", "-o", f"{name}/vendored/tagger")
        ask = f"[tagger.predict({X[:10]!r}), {'tagger.tag_text(' + repr('Ada met') + ')' if name == 'words' else []}]"
        labels, spans = json.loads(python("-c", WITHOUT_ANYTHING_BUT_NUMPY, ask, PYTHONPATH=name).stdout)
        assert labels == crf.predict(X[:10])
        assert [span[:3] for span in spans] == [[0, 3, "PER"]] * (name == "words")
    assert "exists already" in crfkit("export", "model", "--standalone", "-o", "words", status=1).stderr
