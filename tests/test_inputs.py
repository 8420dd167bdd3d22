from collections import OrderedDict
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import entities, noisy_dicts
from scipy import sparse

from crfkit import ChainCRF, DataError, Template
from crfkit.features.chunks import chunks_of
from crfkit.features.item_walker import walk_items
from crfkit.features.items import encode_items, flatten
from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.jit import interpreted
from crfkit.runtime.names import Names

texts = st.text(max_size=30)
leaves = st.one_of(texts, st.booleans(), st.integers(-9, 9), st.floats(-9, 9), st.lists(texts, max_size=3))
items = st.lists(texts, max_size=3) | st.dictionaries(
    texts, st.recursive(leaves, lambda inner: st.dictionaries(texts, inner, max_size=3), max_leaves=6), max_size=4
)


def entries(shard):
    names, batch = shard.names.strings(), shard.batch
    pairs = [(names[a], value) for a, value in zip(batch.attributes, batch.values_or_ones(), strict=True)]
    return [pairs[start:end] for start, end in zip(batch.token_offsets, batch.token_offsets[1:], strict=False)]


def encoded(*tokens):
    return entries(encode_items(next(chunks_of([(0, list(tokens))]))))


def test_items_are_named_as_in_crfsuite():
    item = {"w": "a", "e": "", "n": 2, "no": False, "d": {"b": "c", "f": 0.5, "l": ["x", "y"]}, "z": True}
    expected = [
        ("w:a", 1),
        ("e:", 1),
        ("n", 2),
        ("no", 0),
        ("d:b:c", 1),
        ("d:f", 0.5),
        ("d:l:x", 1),
        ("d:l:y", 1),
        ("z", 1),
    ]
    assert encoded(item, ["p", "q\0 "], {}) == [expected, [("p", 1), ("q\0 ", 1)], []]


@given(st.lists(items, min_size=1, max_size=4))
def test_the_compiled_walk_equals_the_definition(tokens):
    assert walk_items([tokens], len(tokens)) is not None
    assert encoded(*tokens) == [list(flatten(item)) for item in tokens]


def test_the_walk_grows_its_buffers():
    item = {"long": "x" * 100_000, **{str(k): k for k in range(5000)}}
    assert encoded(item) == [list(flatten(item))]


@pytest.mark.parametrize(
    "item",
    [
        MappingProxyType({"w": "a", "n": 2}),
        OrderedDict(w="a", n=2),
        {b"w": b"a", np.str_("n"): np.float32(2)},
        {"w": {"a"}, "n": np.int64(2)},
        {"w": ("a",), "n": np.array(2.0)},
    ],
)
def test_other_types_mean_the_same(item):
    assert encoded(item) == [[("w:a", 1), ("n", 2)]]


def test_vectors_sit_beside_sparse_features():
    found = encoded({"v": np.array([3, 4]), "w": "a"}, {"w": "b"}, {"v": np.array([5.0, 6.0])})
    assert found == [[("w:a", 1), ("v:0", 3), ("v:1", 4)], [("w:b", 1)], [("v:0", 5), ("v:1", 6)]]


def test_a_lone_surrogate_is_an_attribute_like_any_other():
    assert ChainCRF().fit([[{"w": "\udc80"}, {"w": "\udc81"}]], [[0, 1]]).predict([[{"w": "\udc81"}]]) == [[1]]


@given(st.lists(texts), st.lists(texts))
def test_vocabulary_is_a_dict(known, asked):
    numbers = {name: number for number, name in enumerate(dict.fromkeys(known))}
    vocabulary = Vocabulary.of(Names.of(known))
    assert vocabulary.names.strings() == list(numbers)
    assert vocabulary.find(Names.of(asked + known)).tolist() == [numbers.get(name, -1) for name in asked + known]


def test_vocabulary_grows_and_keeps_colliding_names_apart(monkeypatch):
    names = Names.of([f"name {k}" for k in range(300_000)])
    assert Vocabulary().add(names).tolist() == list(range(300_000))
    monkeypatch.setattr("crfkit.features.vocabulary.mix", lambda state, word: 7 << 32)
    with interpreted():
        assert Vocabulary().add(Names.of(["a", "b", "a\0", "x" * 40 + "a", "x" * 40 + "b", "b"])).tolist() == [
            0,
            1,
            2,
            3,
            4,
            1,
        ]


FORMS = {
    "sparse array": sparse.csr_array,
    "sparse matrix": sparse.coo_matrix,
    "frame": pd.DataFrame,
    "float32": lambda x: np.asfortranarray(x, np.float32),
    "vectors": list,
    "dicts": lambda x: [{str(k): value for k, value in enumerate(row) if value} for row in x],
}


@pytest.mark.parametrize("convert", FORMS.values(), ids=FORMS)
def test_every_numeric_form_gives_the_same_model(convert):
    random = np.random.default_rng(0)
    X = [random.integers(-1, 3, (length, 4)).astype(float) for length in (3, 0, 5, 1, 6)]
    y = [x.argmax(axis=1) for x in X]
    for x in X:
        x.flags.writeable = False
    expected, found = ChainCRF().fit(X, y), ChainCRF().fit(map(convert, X), iter(y))
    assert found.loss_ == pytest.approx(expected.loss_, rel=1e-5)
    assert found.predict(map(convert, X)) == expected.predict(X)
    assert {type(label) for labels in found.predict(map(convert, X)) for label in labels} == {int}


def test_frames_are_matched_by_column_name():
    frame = pd.DataFrame({"low": [1.0, 0], "high": [False, True]})
    crf = ChainCRF(boundary_weights=False).fit([frame[:1], frame[1:]], [["l"], ["h"]])
    assert crf.predict([frame[["high", "low"]]]) == [["l", "h"]]
    with pytest.raises(DataError, match="other columns"):
        crf.predict([frame.rename(columns={"low": "lo"})])


def test_a_huge_hashed_matrix_costs_only_its_entries():
    x = sparse.csr_array(([1.0, 1.0], ([0, 1], [5, 2**30])), shape=(2, 2**30 + 1))
    assert set(ChainCRF().fit([x], [[0, 1]]).model_.state_features_) == {("5", 0), (str(2**30), 1)}


def test_generators_that_reuse_their_list_are_read_once():
    X, y = entities()

    def reusing(sequences):
        shared = []
        for sequence in sequences:
            shared[:] = sequence
            yield shared

    assert ChainCRF().fit(reusing(X), reusing(y)).predict(reusing(X)) == y


def test_lists_are_columns_only_with_a_template():
    X, y = [[["a", "b"], ["b", "a"]]], [["x", "y"]]
    assert ChainCRF().fit(X, y).model_.encoder.form == "items"
    crf = ChainCRF(Template("U:%x[0,1]")).fit(X, y)
    assert (
        crf.predict([[("c", "a")]])
        == crf.predict([[["c", "a"]]])
        == crf.predict([pd.DataFrame([["c", "a"]])])
        == [["y"]]
    )


EXAMPLES = {
    "dicts": [{"a": 1}],
    "names": [["a"]],
    "words": ["a"],
    "columns": [("a", "b")],
    "array": np.ones((1, 1)),
    "wide": np.ones((1, 2)),
}


@pytest.mark.parametrize("trained", EXAMPLES)
@pytest.mark.parametrize("asked", EXAMPLES)
def test_another_form_is_refused(trained, asked):
    crf = ChainCRF().fit([EXAMPLES[trained]], [["x"]])
    if trained == asked or {trained, asked} == {"dicts", "names"}:
        assert crf.predict([EXAMPLES[asked]]) == [["x"]]
    else:
        with pytest.raises(DataError, match="sequence 1"):
            crf.predict([[], EXAMPLES[asked]])


GOOD = [{"w": "a"}, {"w": "b"}]
LOOP = {}
LOOP["again"] = LOOP


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"x": np.nan}, "key 'x' has the value nan"),
        ({"d": {"x": -np.inf}}, "key 'd:x' has the value -inf"),
        ({"x": 10**400}, "key 'x' has the value a huge integer"),
        ({"v": np.array([1, np.nan])}, "key 'v' has the value nan"),
        ({"v": np.ones((2, 2))}, "key 'v' has the value array"),
        ({"x": None}, "key 'x' has the value None"),
        ({"x": [0.5]}, "an attribute name under key 'x' must be a string"),
        ({3: "a"}, "a key must be a string"),
        ("word", "a token must be a dict"),
        (("a", "b"), "this token is a tuple"),
        (LOOP, "dicts are nested"),
    ],
)
def test_a_bad_item_is_located(bad, message):
    X, y = [[], *[GOOD] * 4000, [GOOD[0], bad]], [[], *[["a", "b"]] * 4001]
    for use in (lambda: ChainCRF().fit(X, y), lambda: ChainCRF().fit([GOOD], [["a", "b"]]).predict(X)):
        with pytest.raises(DataError, match=f"sequence 4001, position 1: {message}"):
            use()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([], [], "no data"),
        ([[], []], [[], []], "no data"),
        (None, None, "X must be a list"),
        ([GOOD] * 3, [["a", "b"]], "X has 3 sequences and y has 1"),
        ([GOOD], [["a", "b"]] * 2, "X has 1 sequences and y has 2"),
        ([GOOD], [["a"]], "sequence 0 has 2 tokens but 1 labels"),
        (GOOD, ["a", "b"], "nesting"),
        (["a", "b"], [["a"], ["b"]], "nesting"),
        ([GOOD], ["ab"], "nesting"),
        (np.ones((2, 3)), [0, 1], "nesting"),
        (pd.DataFrame([[1]]), [[0]], "single table"),
        ([GOOD], [["a", float("nan")]], "sequence 0, position 1: the label nan"),
        ([GOOD], [["a", 1]], "position 1: the label 1"),
        ([GOOD], [[0.5, 1.5]], "position 0: the label 0.5"),
        ([[("a", "b"), ("c",)]], [["a", "b"]], "sequence 0, position 1: .* 1 column"),
        ([[("a", "b"), ("c", None)]], [["a", "b"]], "position 1: column 1 holds None"),
        ([["a", None]], [["a", "b"]], "position 1: a raw token is a string"),
        ([[1, 2]], [["a", "b"]], "position 0: a raw token is a string"),
        ([np.ones((1, 2)), np.ones((1, 3))], [[0], [1]], "sequence 1 has the shape"),
        ([np.ones((1, 2)), np.array([[1, 1], [0, np.inf]])], [[0], [1, 0]], "sequence 1, position 1: column 1"),
        ([sparse.csr_array([[0, 0], [np.nan, 1]])], [[1, 0]], "sequence 0, position 1: column 0"),
        ([pd.DataFrame({"n": [1, 2], "w": ["a", "b"]})], [[1, 0]], "position 0: column w holds 'a'"),
    ],
)
def test_bad_data_is_refused(X, y, message):
    with pytest.raises(DataError, match=message):
        ChainCRF().fit(X, y)


@pytest.mark.parametrize("weights", [[1], [1, 1, 1], [1, -1], [1, np.nan], [0, 0], [[1], [1]], "ab"])
def test_bad_sample_weights_are_refused(weights):
    with pytest.raises(DataError, match="weight"):
        ChainCRF().fit([GOOD, GOOD], [["a", "b"]] * 2, sample_weight=weights)


def test_a_failed_fit_leaves_the_last_model():
    X, y = noisy_dicts()
    crf = ChainCRF().fit(X, y)
    before = crf.predict(X)
    with pytest.raises(DataError):
        crf.fit([*X, [{"x": np.nan}]], [*y, ["a"]])
    assert crf.predict(X) == before


def test_an_unknown_label_has_no_probability():
    assert ChainCRF().fit([GOOD], [["a", "b"]]).log_probability([GOOD, []], [["a", "c"], []]) == [-np.inf, 0]


def test_too_many_weights_are_refused_before_they_are_made():
    X, y = [[[f"{t}:{k}"] for t in range(3000)] for k in range(10)], [list(range(3000))] * 10
    with pytest.raises(MemoryError, match="weights need about"):
        ChainCRF(all_possible_states=True, edge_features=True).fit(X, y)
