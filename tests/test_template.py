import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import entities

from crfkit import ChainCRF, DataError, Template, load
from crfkit.features.chunks import chunks_of
from crfkit.features.expansion import Expander
from crfkit.features.transforms import shape
from crfkit.runtime.jit import interpreted


def expand(template, sequences, n_columns=1):
    shard = Expander(template).encode(next(chunks_of(enumerate(sequences))), range(n_columns, n_columns + 1))
    names = shard.names.strings()
    return [names[attribute] for attribute in shard.batch.attributes]


def substitute(line, tokens, t):
    def cell(match):
        at = t + int(match[1])
        return f"_B{at}" if at < 0 else f"_B+{at - len(tokens) + 1}" if at >= len(tokens) else tokens[at][int(match[2])]

    return re.sub(r"%x\[(-?\d+),(\d+)\]", cell, line)


macros = st.builds("%x[{},{}]".format, st.integers(-4, 4), st.integers(0, 1))
lines = st.lists(macros | st.sampled_from(["/", "é:"]), max_size=30).map(lambda parts: "U" + "".join(parts))
words = st.sampled_from(["a", "b", "a/b", "", "_B-1", "語"]) | st.text(max_size=4)
sequences = st.lists(st.lists(st.tuples(words, words), max_size=6), min_size=1, max_size=4)


@given(st.lists(lines, min_size=1, max_size=4), sequences)
def test_expansion_equals_text_substitution(rules, X):
    expected = [substitute(line, tokens, t) for tokens in X for t in range(len(tokens)) for line in rules]
    template = Template("\n".join(rules))
    assert expand(template, X, 2) == expected
    with interpreted():
        assert expand(template, X, 2) == expected


def test_a_rule_too_long_for_one_key_stays_exact():
    line, tokens = "U" + "/".join(f"%x[{k},0]" for k in range(12)), [(str(k % 700),) for k in range(1500)]
    assert expand(Template(line), [tokens]) == [substitute(line, tokens, t) for t in range(1500)]


@pytest.mark.parametrize(
    ("transforms", "expected"),
    [
        ("lower", "mc-10ﬁ"),
        ("normal", "Mc-10fi"),
        ("prefix(2)", "Mc"),
        ("prefix(2) | lower | suffix(1)", "c"),
        ("suffix(9)", "Mc-10ﬁ"),
        ("shape", "Aa-0a"),
        ("length", "6"),
        (r'matches("\d[0\]]")', "true"),
        ('matches("^x|y")', "false"),
        (r'extract("\d+")', "10"),
        ('extract("(.)-")', "c"),
        ('extract("%")', ""),
        ('prefix(2)|in("clans")', "true"),
        ('in("clans")', "false"),
    ],
)
def test_transforms(transforms, expected):
    template = Template(f"U%x[0,0|{transforms}] %x[-1,0|{transforms}]", {"clans": ["Mc"]})
    assert expand(template, [["Mc-10ﬁ"]]) == [f"U{expected} _B-1"]


def test_shapes_tell_scripts_apart():
    assert [shape(word) for word in ("Москва", "東京タワー", "हिन्दी", "٣٫٥", "e\u0301te\u0301")] == [
        "Aa",
        "CK",
        "D",
        "0٫0",
        "a",
    ]


@pytest.mark.parametrize(
    "line",
    ["Z:%x[0,0]", "U:%y[0,0]", "U:%x[0]", "U:%x[0,-1]", "U:%x[5000,0]", "U:%x[0,0|upper]", "U:%x[0,0|suffix]",
     "U:%x[0,0|suffix(0)]", "U:%x[0,0|lower(2)]", 'U:%x[0,0|matches("(")]', 'U:%x[0,0|in("absent")]'],
)  # fmt: skip
def test_a_bad_rule_names_its_line(line):
    with pytest.raises(DataError, match="line 3"):
        Template(f"# comment\nB\n{line}")


def test_a_missing_column_names_the_rule_and_the_token():
    with pytest.raises(DataError, match=r"line 2 reads column 2.*sequence 0"):
        ChainCRF(Template("U:%x[0,0]\nU:%x[0,2]")).fit(*entities())


def test_transitions_need_a_b_line():
    def pairs(text):
        return [
            pair for pair in ChainCRF(Template(text)).fit(*entities()).model_.transition_features_ if None not in pair
        ]

    assert pairs("U:%x[0,0]\nB")
    assert not pairs("U:%x[0,0]")


def test_word_lists_are_read_beside_the_template_and_saved_in_the_model(tmp_path):
    (tmp_path / "cities.txt").write_bytes(b"\xef\xbb\xbfoslo \r\n\r\nlima\r\n")
    (tmp_path / "template").write_bytes(b'\xef\xbb\xbfU:%x[0,0|lower|in("cities.txt")] \r\n')
    ChainCRF(Template.read(tmp_path / "template")).fit([["Oslo"], ["cat"]], [["city"], ["other"]]).save(
        tmp_path / "model"
    )
    (tmp_path / "cities.txt").unlink()
    assert load(tmp_path / "model").predict([["LIMA"], ["dog"]]) == [["city"], ["other"]]


def test_built_in_features_generalise_in_any_script():
    crf = ChainCRF().fit(
        [["Москва"], ["книга"], ["東京"], ["テレビ"], ["١٢"]], [["name"], ["word"], ["han"], ["kana"], ["number"]]
    )
    assert crf.predict([["Ωμέγα"], ["大阪"], ["カメラ"], ["४२"]]) == [["name"], ["han"], ["kana"], ["number"]]
