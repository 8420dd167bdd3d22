import json

import numpy as np
import pytest
from oracle import Enumeration
from samples import entities, noisy_dicts

from crfkit import ChainCRF, DataError, load
from crfkit.formats.tokenizer import token_offsets


@pytest.mark.parametrize(
    ("tokenizer", "text", "tokens"),
    [
        ("words", "Don't add 1/2, or 3.5kg (well-done).", "Don't add 1/2 , or 3.5kg ( well-done ) ."),
        ("words", "東京へ行く。iPhone\u00a015", "東 京 へ 行 く 。 iPhone 15"),
        ("words", "हिन्दी cafe\u0301 น้ำ", "हिन्दी cafe\u0301 น้ ำ"),
        ("whitespace", " St., Apt\t#2 ", "St., Apt #2"),
        ("characters", "ab e\u0301", "a b e\u0301"),
        (r"[A-Z]{3}|x*", "ATGGCC", "ATG GCC"),
    ],
)
def test_tokenizers(tokenizer, text, tokens):
    assert [text[start:end] for start, end in token_offsets(text, tokenizer)] == tokens.split(" ")


@pytest.mark.parametrize(
    ("tokens", "tokenizer"),
    [("Main St., Springfield, IL", "whitespace"), ("Hi , Mr. Lee .", "words"), ("A T 東", "characters")],
)
def test_the_tokenizer_follows_the_training_tokens(tokens, tokenizer):
    assert ChainCRF().fit([tokens.split()], [["x"] * len(tokens.split())]).model_.text_tokenizer() == tokenizer


def test_a_misspelt_tokenizer_is_not_taken_for_a_pattern():
    with pytest.raises(ValueError, match="whitespace"):
        ChainCRF(tokenizer="word").fit([["a"]], [["x"]])


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    X, y = entities(100)
    path = tmp_path_factory.mktemp("text") / "model"
    ChainCRF(tokenizer=r"\w+|[^\w\s!]").fit([[word for word, _ in tokens] for tokens in X], y).save(path)
    return path


def test_tag_text_gives_character_offsets(model_path):
    text = "  Grace  Hopper!left, in 東京"
    assert [(text[span.start : span.end], span.label) for span in load(model_path).tag_text(text)] == [
        ("Grace  Hopper", "PER"),
        ("東京", "LOC"),
    ]
    assert load(model_path).tag_text("") == []
    with pytest.raises(DataError, match="2 columns"):
        ChainCRF().fit(*entities()).tag_text("Ada")


def test_tag_takes_text_and_writes_json_lines(crfkit, model_path):
    lines = crfkit("tag", model_path, "--text", "--jsonl", stdin="saw  Ada\n\nin\n").stdout.splitlines()
    first, empty, last = map(json.loads, lines)
    expected = load(model_path).tag_text("saw  Ada")[0]
    assert first["spans"] == [
        {
            "start": 5,
            "end": 8,
            "text": "Ada",
            "label": "PER",
            "confidence": expected.probability,
            "token_start": 1,
            "token_end": 2,
        }
    ]
    assert (empty["tokens"], last["labels"]) == ([], ["O"])
    assert crfkit("tag", model_path, stdin="Ada left Oslo\n").stdout == "Ada\tB-PER\nleft\tO\nOslo\tB-LOC\n\n"
    assert json.loads(crfkit("tag", model_path, "--jsonl", stdin="saw\nAda\n").stdout)["spans"][0]["start"] == 4


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["O", "B-X", "I-X", "B-Y", "B-X"], {"edge_features": ["odd"]}),
        (["O", "I-X", "I-X", "I-X", "B-X", "I-Y"], {}),
        (["O", "B-X", "I-X", "E-X", "S-X"], {"span_constraints": False}),
        (["O", "title", "year"], {}),
    ],
)
def test_span_probabilities_equal_enumeration(labels, options):
    model = ChainCRF(c2=1, **options).fit(*noisy_dicts(labels)).model_

    def spans_in(labelling):
        found = model.tag_sets[0].spans(
            np.array([model.labels.index(label) for label in labelling]), np.array([0, len(labelling)])
        )
        return [(start, end, model.tag_sets[0].type_names[kind]) for start, end, kind in zip(*found, strict=True)]

    X = noisy_dicts(labels, 12, 4, seed=1)[0]
    for items, spans in zip(X, model.predict_spans(X), strict=True):
        truth = Enumeration(model, items)
        assert [span[:3] for span in spans] == spans_in(truth.best)
        every = list(map(spans_in, truth.labellings))
        for span in spans:
            assert span.probability == pytest.approx(
                np.exp(truth.scores - truth.log_z) @ [span[:3] in each for each in every]
            )
