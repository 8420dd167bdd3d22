"""N-best, sampling, entropy, constraints, streams and explanations, against enumeration."""

import random
import re
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from cases import CASES, SMALL, named
from oracle import Enumeration
from samples import entities
from scipy.special import entr

from crfkit import (
    ChainCRF,
    Constraints,
    DataError,
    Graph,
    GraphCRF,
    SemiMarkovCRF,
    SkipChainCRF,
    at_least_one,
    at_most_one,
)
from crfkit.labels.rules import automata_of
from crfkit.labels.spans import span_reading
from crfkit.runtime.jit import interpreted

SEQUENTIAL = (
    "chain",
    "chain-edges",
    "chain-iob2",
    "chain-iobes",
    "order-2",
    "order-2-iob2",
    "semi",
    "semi-cut-runs",
    "semi-iob1",
    "semi-iobes",
)
ALL = (*SEQUENTIAL, "tree", "skip", "factorial", "graph", "graph-symmetric")


def spans_of(model, labels):
    tags = model.tag_sets[0]
    found = tags.spans(np.array([model.labels.index(label) for label in labels], int), np.array([0, len(labels)]))
    return [(start, end, tags.type_names[kind]) for start, end, kind in zip(*found, strict=True)]


def label_at(labels, place):
    return labels[place[0]][place[1]] if isinstance(place, tuple) else labels[place]


def check_queries(model, example, truth, constraints=None):
    def ask(query, *arguments, **options):
        return query([example], *arguments, constraints, **options)[0]

    possible = [
        (labels, p)
        for labels, p, s in zip(truth.labellings, truth.probabilities, truth.scores, strict=True)
        if s > -np.inf
    ]
    ranked, expected = ask(model.predict_nbest, 30), np.sort(truth.scores[truth.scores > -np.inf])[::-1][:30]
    assert len({tuple(labels) for labels, _ in ranked}) == len(expected)
    assert [truth.scores[truth.labellings.index(labels)] for labels, _ in ranked] == pytest.approx(expected)
    assert [p for _, p in ranked] == pytest.approx(np.exp(expected - truth.log_z))
    assert truth.scores[truth.labellings.index(best := ask(model.predict))] == pytest.approx(expected[0])
    assert ask(model.entropy) == pytest.approx(entr(truth.probabilities).sum(), abs=1e-8)

    def columns(row):
        return row if isinstance(row, tuple) else (row,)

    for found, row in zip(ask(model.predict_marginals), truth.marginals, strict=True):
        assert all(a == pytest.approx(b, abs=1e-9) for a, b in zip(columns(found), columns(row), strict=True))

    def expected_right(labels):
        return sum(
            p[each]
            for row, label in zip(truth.marginals, labels, strict=True)
            for p, each in zip(columns(row), columns(label), strict=True)
        )

    posterior = ask(model.predict_posterior)
    assert posterior in [labels for labels, _ in possible]
    assert expected_right(posterior) == pytest.approx(max(expected_right(labels) for labels, _ in possible))
    pairs = ask(model.predict_pair_marginals)
    assert model.kind in ("tree", "graph") or len(pairs) >= len(best) - 1
    for (a, b), table in pairs.items():
        totals = dict.fromkeys(table, 0)
        for labels, p in possible:
            totals[label_at(labels, a), label_at(labels, b)] += p
        assert table == pytest.approx(totals, abs=1e-9)
    counts = Counter(map(tuple, ask(model.sample, 1500, random_state=0)))
    assert counts.keys() <= {tuple(labels) for labels, _ in possible}
    assert all(
        abs(counts[tuple(labels)] - 1500 * p) < 5 * np.sqrt(1500 * p * (1 - min(p, 1))) + 3 for labels, p in possible
    )
    if model.kind != "factorial":
        spans = ask(model.predict_spans)
        assert [span[:3] for span in spans] == spans_of(model, best)
        assert [span.probability for span in spans] == pytest.approx(
            [sum(p for labels, p in possible if span[:3] in spans_of(model, labels)) for span in spans]
        )


@named(*ALL, "chain-2-labels")
@pytest.mark.parametrize("scale", [0, 0.7, 300])
def test_queries_equal_enumeration(case, scale):
    model = case.random_model(scale)
    for example in case.data(seed=1)[0][: 4 if scale == 0.7 else 2]:
        check_queries(model, example, Enumeration(model, example))


@named("chain-edges", "order-2", "semi", "graph")
def test_uncompiled_queries_equal_compiled_ones(case):
    model, X, answers = case.random_model(1), case.data(seed=1)[0][:4], []
    constraints = Constraints([{0: set(model.labels[:2])}] * 4, rules=at_most_one() if model.kind != "graph" else ())
    for mode in (interpreted, nullcontext):
        with mode():
            ranked = [model.predict_nbest(X, 3, each) for each in (None, constraints)]
            answers.append(
                (
                    [[labels for labels, _ in one] for each in ranked for one in each],
                    model.sample(X, 2, constraints, random_state=0),
                    np.round(model.entropy(X, constraints), 9).tolist(),
                )
            )
    assert answers[0] == answers[1]


def some_constraints(model, example, rng):
    """And the test that they stand for."""
    length, columns, is_sequential = (
        len(getattr(example, "nodes", example)),
        model.label_columns,
        hasattr(model, "unroll"),
    )
    sets = [[set(rng.sample(labels, 2)) if rng.random() < 0.3 else None for labels in columns] for _ in range(length)]
    pair, labels, kind = tuple(rng.choices(columns[0], k=2)), columns[0], rng.choice(model.tag_sets[0].type_names)
    edges = list(pairwise(range(length)))
    if model.kind in ("tree", "graph"):
        edges = example.edges if model.kind == "graph" else [(a, b) for b, a in enumerate(example.parents) if a >= 0]
        edges = [*edges, *[edge[::-1] for edge in edges] * model.layout.wiring.is_symmetric]
    rules = (
        rng.choice([[at_most_one()], [at_least_one(kind), at_most_one(kind)], [f".* [^{labels[0]}]"], []])
        if is_sequential
        else []
    )

    def holds(given):
        rows = [label if isinstance(label, tuple) else (label,) for label in given]
        counts = Counter(span[2] for span in spans_of(model, given)) if rules else {}
        tests = {at_most_one(): max(counts.values(), default=0) <= 1, f".* [^{labels[0]}]": given[-1] != labels[0]}
        return (
            all(
                not own or label in own
                for row, each in zip(rows, sets, strict=True)
                for label, own in zip(row, each, strict=True)
            )
            and all((rows[a][0], rows[b][0]) != pair for a, b in edges)
            and all(tests.get(rule, counts.get(kind) == 1) for rule in rules)
        )

    return Constraints([[tuple(row) if len(columns) > 1 else row[0] for row in sets]], [pair], rules), holds


@named(*ALL)
def test_constrained_queries_equal_enumeration(case):
    model, rng, n_possible = case.random_model(0.7), random.Random(0), 0
    for example in case.data(seed=1)[0][:8]:
        constraints, holds = some_constraints(model, example, rng)
        if (truth := Enumeration(model, example, holds)).log_z > -np.inf:
            n_possible += 1
            check_queries(model, example, truth, constraints)
            continue
        for query in (model.predict, model.predict_marginals, model.sample, model.predict_nbest):
            with pytest.raises(DataError, match=r"(sequence|example) 0: no labelling satisfies"):
                query([example], constraints=constraints)
    assert n_possible > 2


@named(*SMALL)
def test_a_batch_of_queries_equals_one_at_a_time(case):
    model, X = case.random_model(1), case.data(seed=1)[0][:6]
    X = [empty := type(X[0])([], []) if isinstance(X[0], tuple) else [], *X, empty]
    for query in (
        model.predict_nbest,
        model.entropy,
        model.predict_posterior,
        model.predict_pair_marginals,
        model.explain,
    ):
        assert query(X) == [query([example])[0] for example in X]
    assert model.predict_spans(X, Constraints())[1:-1] and model.predict(X, Constraints()) == model.predict(X)
    assert [len(drawn) for drawn in model.sample(X, 3)] == [3] * 8


@pytest.mark.parametrize("seed", range(40))
def test_patterns_match_what_python_matches(seed):
    rng = random.Random(seed)

    def pattern(depth):
        if not depth:
            return rng.choice(["a", "b", "c", ".", "[a b]", "[^ c]", '"a"'])
        body = rng.choice([" ", " ", " | "]).join(pattern(rng.randrange(depth)) for _ in range(rng.randint(1, 3)))
        return f"({body}){rng.choice(['', '', '*', '+', '?', '{2}', '{0,2}', '{2,}'])}"

    text = pattern(3)
    ((moves, accepts),) = automata_of(text, span_reading("abc"))
    for word in (word for length in range(6) for word in product(range(3), repeat=length)):
        state = 1
        for label in word:
            state = moves[state, label]
        assert accepts[state] == bool(re.fullmatch(re.sub('[ "]', "", text), "".join("abc"[k] for k in word)))


def test_many_rules_decode_exactly_and_marginals_say_they_are_past_the_limit():
    case = CASES["chain-67-labels"]
    model, (X, _) = case.random_model(1), replace(case, max_length=7).data(seed=2)
    X = [[*items[:2], *items[:2], *items[:2]] for items in X[:5]]
    rule, n_changed = Constraints(rules=at_most_one()), 0
    for items, best, ranked in zip(X, model.predict(X, rule), model.predict_nbest(X, 3, rule), strict=True):
        free = [labels for labels, _ in model.predict_nbest([items], 5000)[0]]
        kept = [labels for labels in free if max(Counter(span[2] for span in spans_of(model, labels)).values()) == 1]
        assert [(labels, None) for labels in kept[:3]] == ranked
        n_changed += best != free[0]
    assert n_changed
    with pytest.raises(MemoryError, match="the best labellings do not"):
        model.predict_marginals(X, rule)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "a (b"}, "character 4: a \\) is missing"),
        ({"rules": "a z"}, "no label 'z'"),
        ({"rules": "a{3,1}"}, "counts backwards"),
        ({"rules": at_most_one("z")}, "names the type 'z'"),
        ({"forbidden": [("a", "z")]}, "names the label 'z'"),
        ({"forbidden": ["ab"]}, "pairs of labels"),
        ({"allowed": [None]}, "allowed has 1 entries"),
        ({"allowed": [None] * 3}, "allowed has 3 entries"),
        ({"allowed": [None, {9: "a"}]}, "sequence 1 has 2 tokens"),
        ({"allowed": [None, ["a", "z"]]}, "sequence 1, position 1: the model has no label 'z'"),
        ({"allowed": [None, {0: "a"}], "forbidden": [(None, "a")]}, "sequence 1: no labelling"),
    ],
)
def test_bad_constraints_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CASES["chain"].random_model(1).predict([[{}, {}]] * 2, Constraints(**options))


def test_a_graph_with_too_many_loops_is_named():
    grid = Graph.grid(np.random.default_rng(0).normal(size=(40, 40, 2)))
    model = GraphCRF(max_iter=1).fit([grid], [np.arange(1600) % 3])
    with pytest.raises(MemoryError, match="example 0 has too many loops"):
        model.predict_nbest([grid])
    assert model.predict([grid], Constraints([{5: 2}]))[0][5] == 2


def test_documents_keep_their_shape():
    X, y = entities()
    crf = SkipChainCRF(max_iter=5).fit([X[:20], X[20:]], [y[:20], y[20:]])
    assert crf.predict_nbest([X[:3]], 2)[0][0][0] == crf.predict([X[:3]])[0]
    assert crf.predict([X[:2]], Constraints([[["O"] * len(X[0]), [None] * len(X[1])]]))[0][0] == ["O"] * len(X[0])


@named(*SEQUENTIAL)
@pytest.mark.parametrize("lag", [0, 2])
def test_a_stream_decides_each_label_from_its_lag(case, lag):
    model = case.random_model(1)
    model = replace(model, segment_features=replace(model.segment_features, function=None)) if model.function else model
    items = [item for each in case.data(seed=1)[0] for item in each][:25]
    stream = model.stream(lag)
    found = [stream.push(item) for item in items]
    assert list(map(len, found)) == [0] * lag + [1] * (len(items) - lag)
    labels = [label for each in [*found, stream.finish()] for label in each]
    assert model.log_probability([items], [labels])[0] > -np.inf
    assert stream.extend(items[:9]) + stream.extend(items[9:]) + stream.finish() == labels
    patient = model.stream(30)
    assert patient.extend(items) + patient.finish() == model.predict([items])[0]
    if model.kind != "semi-markov" and model.span_scheme != "IOBES":
        has_end = np.concatenate([[key[-1] is None for key in model.weights_of(name)] for name in model.TABLE_NAMES])
        endless = replace(model, weights=np.where(has_end, 0, model.weights))
        for t in range(len(items) - lag):
            assert (
                endless.predict([items[: t + lag + 1]], Constraints([dict(enumerate(labels[:t]))]))[0][t] == labels[t]
            )


@pytest.mark.parametrize("estimator", [ChainCRF(max_iter=20), SemiMarkovCRF(max_iter=20)])
def test_a_stream_waits_for_what_the_template_reads(estimator):
    X, y = entities()
    crf, tokens = estimator.fit(X, y), [token for each in entities(seed=1)[0] for token in each]
    stream = crf.stream(6)
    assert stream.delay == 8
    assert [label for token in tokens for label in stream.push(token)] + stream.finish() == crf.predict([tokens])[0]


@named(*ALL)
def test_contributions_add_up_to_the_score(case):
    model, (X, y) = case.random_model(1), case.data()
    for example, labels, best, given in zip(
        X, y, model.explain(X[:5]), model.explain(X[:5], model.predict_posterior(X[:5])), strict=False
    ):
        truth = Enumeration(model, example)
        assert best.labels == truth.best
        for each in (best, given):
            assert sum(part.score for part in each.contributions) == pytest.approx(
                truth.scores[truth.labellings.index(each.labels)]
            )
            assert each.score - each.log_probability == pytest.approx(truth.log_z)
        assert all(model.weights_of(part.table)[part.key] == part.weight for part in best.contributions[:6])
        assert {part.position for part in best.contributions} == set(range(len(labels)))
