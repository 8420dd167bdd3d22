"""Raw tokens that are looked up as combinations get exactly the attributes that spelling them out gives."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from crfkit import ChainCRF, DataError, Template
from crfkit.features import combinations, token_walker
from crfkit.features.chunks import chunks_of
from crfkit.features.encoder import Encoder
from crfkit.features.sorted_names import SortedNames
from crfkit.features.vocabulary import Vocabulary
from crfkit.runtime.names import Names

WORDS = ["a", "b", "A", "ab", "a/b", "/", "", ":", "0:", "0", "_B-1", "_B+1", "_x-1", "é", "語", "\0", "a" * 40]
WORDS += ["\ud800", "\udcc3", "\udca9", "\udcc3\udca9"]
TEXTS = ["", "", "/", "0", "0:", "a", "é", "/a/", "a longer text"]
TRANSFORMS = ["", "", "|lower", "|suffix(1)", "|prefix(2)|shape", "|length", '|extract("b")']
PATTERNS = ["%x[{},{}]", "%X[{},{}]", '%m[{},{},"^."]', r'%t[{},{},"\u"]', '%M[{},{},".$"]']


class Text(str):
    pass


def template_of(rng, n_columns):
    is_wapiti = rng.random() < 0.3

    def macro():
        form = rng.choice(PATTERNS) if is_wapiti else "%x[{},{}" + rng.choice(TRANSFORMS) + "]"
        return form.format(rng.choice([0, 0, -1, 1, -2, 7]), rng.randrange(n_columns))

    def rule(n_macros):
        return rng.choice("UUUB") + rng.choice(TEXTS) + "".join(macro() + rng.choice(TEXTS) for _ in range(n_macros))

    rules = [rule(1), *(rule(rng.choice([0, 0, 1, 1, 2, 3])) for _ in range(rng.randrange(6)))]
    rules += rng.choices(rules, k=rng.randrange(2))
    return Template("\n".join(rng.sample(rules, len(rules))), dialect="wapiti" if is_wapiti else None)


def sequences_of(rng, n_columns, n=6):
    words = rng.sample(WORDS, rng.randint(2, len(WORDS)))

    def token():
        return rng.choice(words) if n_columns == 1 and rng.random() < 0.9 else tuple(rng.choices(words, k=n_columns))

    return [[token() for _ in range(rng.randrange(7) + (k == 0))] for k in range(n)]


def chunk_of(X):
    return next(chunks_of(enumerate(X)))


def assert_same(found, expected):
    for name in ("example_offsets", "token_offsets", "attributes"):
        assert getattr(found, name).tolist() == getattr(expected, name).tolist()


def check_lookup(seed):
    """Whether the template could be looked up."""
    rng = random.Random(seed)
    n_columns = rng.randint(1, 3)
    encoder, X = Encoder("tokens", n_columns, None, template_of(rng, n_columns)), sequences_of(rng, n_columns)
    names = Vocabulary.of(encoder.encode(chunk_of(X)).names).names
    known = Vocabulary.of(names.select(np.array(rng.sample(range(names.size), names.size * 9 // 10), np.int64)))
    if reader := encoder.reader_for(known.names):
        for chunk in map(chunk_of, (X, sequences_of(rng, n_columns), [[]], X)):
            shard = encoder.encode(chunk)
            assert_same(reader.batch_of(chunk), shard.batch.renumbered(known.find(shard.names)))
    return bool(reader)


@pytest.mark.parametrize(("small_table", "max_words"), [(1 << 17, 1000), (0, 3)])
def test_lookup_equals_spelling(small_table, max_words, monkeypatch):
    monkeypatch.setattr(combinations, "_SMALL_TABLE", small_table)
    monkeypatch.setattr(token_walker, "_MAX_WORDS", max_words)
    assert sum(map(check_lookup, range(max_words, max_words + 100))) > 80


def fitted(rng, template, X):
    return ChainCRF(template, max_iter=4).fit(X, [rng.choices("xyz", k=len(tokens)) for tokens in X]).model_


def test_a_constant_rule_is_not_any_name_of_its_length():
    model = fitted(random.Random(0), Template("U:bias\nU:%x[0,0]"), X := [["four", "five"]])
    assert_same(model.token_reader.batch_of(chunk_of(X)), model.batch_of(model.encoder.encode(chunk_of(X))))


def assert_one_by_one_equals_spelling(model, X):
    # Only exact strings are walked, and a tuple of sequences is never a short call.
    row = tuple if model.encoder.template_is_builtin else list
    spelt = tuple([Text(t) if isinstance(t, str) else row(map(Text, t)) for t in tokens] for tokens in X)
    for tokens, labels, rows in zip(X, model.predict(spelt), model.predict_marginals(spelt), strict=True):
        assert model.predict([tokens]) == [labels]
        assert model.predict_marginals([tokens])[0] == [pytest.approx(row) for row in rows]


def test_short_calls_equal_batches(monkeypatch):
    monkeypatch.setattr(token_walker, "_MAX_WORDS", 5)
    for rng in map(random.Random, range(15)):
        n_columns = rng.randint(1, 2)
        model, X = fitted(rng, template_of(rng, n_columns), sequences_of(rng, n_columns)), sequences_of(rng, n_columns)
        assert_one_by_one_equals_spelling(model, [*X, (X[0] * 257)[: rng.choice([256, 257])], X[0]])


@pytest.mark.parametrize(
    ("text", "word"),
    [("u%x[@1,0]%x[0,0]", "{}"), ("U" + "%x[0,0]" * 9, "{}aaaa"), ("U" + "/%x[0,0]" * 12, "{}"), ("U", "{}")],
    ids=["anchors", "many splits", "keys past 64 bits", "no macros"],
)
def test_what_cannot_be_looked_up_is_spelt(text, word):
    model = fitted(random.Random(0), Template(text), X := [list(map(word.format, range(60)))])
    assert model.token_reader is None
    assert_one_by_one_equals_spelling(model, X)


def test_a_bad_token_is_located_and_leaves_nothing_behind():
    model = fitted(random.Random(0), None, [[("a", "b"), ("c", "d")]])
    for token in ("a", ("a", 1), ("a", "b", "c"), (), None):
        with pytest.raises(DataError, match="sequence 0, position 1"):
            model.predict([[("new", "b"), token]])
    assert_one_by_one_equals_spelling(model, [[("newer", "d"), ("new", "b")]])


def test_threads_share_a_lexicon_that_keeps_filling(monkeypatch):
    monkeypatch.setattr(token_walker, "_MAX_WORDS", 8)
    rng = random.Random(0)
    model, batches = fitted(rng, None, sequences_of(rng, 2, 30)), [sequences_of(rng, 2, n) for n in [1, 20] * 40]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict, batches)) == list(map(model.predict, batches))


def test_sorted_names_find_what_a_vocabulary_does():
    rng = random.Random(0)
    for n in (0, 1, 300):
        known, asked = (Names.of(["".join(rng.choices(WORDS, k=rng.randrange(4))) for _ in range(n)]) for _ in "ab")
        vocabulary = Vocabulary.of(known)
        for names in (asked, known, Names.of([]), Names.of(["", "a" * 40 + "b" + "a" * 40])):
            assert SortedNames(vocabulary.names).find(names).tolist() == vocabulary.find(names).tolist()
