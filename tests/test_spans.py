import warnings
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import is_valid

from crfkit import ChainCRF, DataError, evaluate


def fit(*lines, **options):
    y = [line.split() for line in lines]
    return ChainCRF(**options).fit([[{"label": label} for label in labels] for labels in y], y)


@pytest.mark.parametrize(
    ("lines", "scheme", "n_strays"),
    [
        (["B-X I-X O B-Y", "I-Y O B-X"], "IOB2", 1),
        (["I-X B-X O I-Y I-Y", "B-Y O I-X"], "IOB1", 1),
        (["I-X I-X O I-Y"], "IO", 0),
        (["B-X I-X E-X O S-Y", "B-X O"], "IOBES", 1),
        (["B_X L_X O U_Y", "I_Y L_Y"], "IOBES", 1),
        (["B M E S", "B E"], "IOBES", 0),
        (["B I O B"], "IOB2", 0),
    ],
)
def test_only_valid_labellings_have_probability(lines, scheme, n_strays):
    crf = fit(*lines)
    assert (crf.span_scheme_, crf.n_stray_spans_) == (scheme, n_strays)
    assert np.isfinite(crf.loss_)
    y = list(map(list, product(crf.classes_, repeat=3)))
    probabilities = np.exp(crf.log_probability([[{}] * 3] * len(y), y))
    assert (probabilities > 0).tolist() == [is_valid(scheme, labels) for labels in y]
    assert probabilities.sum() == pytest.approx(1)
    assert all(
        is_valid(scheme, labels) for labels in crf.predict([[{"label": label} for label in labels] for labels in y])
    )


@pytest.mark.parametrize("line", ["NN IN B-X", "B M B", "E I E", "S L", "I-X E-X O E-X", "B-X E-X", "O O"])
def test_other_labels_are_left_alone(line):
    crf = fit(line)
    assert (crf.span_scheme_, crf.classes_) == (None, sorted(set(line.split())))


def test_a_stray_opening_is_read_as_a_beginning_unless_constraints_are_off():
    lines, stray = ("B-X O B-X I-X", "O I-Y"), [[{"label": "O"}, {"label": "I-Y"}]]
    assert fit(*lines).predict(stray) == [["O", "B-Y"]]
    assert fit(*lines, span_constraints=False).predict(stray) == [["O", "I-Y"]]


def test_a_forbidden_label_has_a_marginal_of_exactly_zero():
    assert fit("B-X I-X O").predict_marginals([[{"label": "I-X"}, {}]])[0][0]["I-X"] == 0


tags = st.sampled_from(["O", "O", "B-X", "I-X", "B-Y-Z", "I-Y-Z", "E-X", "S-X"])


@given(st.lists(st.lists(st.tuples(tags, tags), min_size=1, max_size=8), min_size=1, max_size=4))
def test_span_scores_equal_seqeval(pairs):
    metrics = pytest.importorskip("seqeval.metrics")
    y_true, y_pred = ([["B-X"], *([pair[side] for pair in row] for row in pairs)] for side in (0, 1))
    with warnings.catch_warnings(action="ignore"):
        report = metrics.classification_report(y_true, y_pred, output_dict=True)
    found = evaluate(y_true, y_pred)
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y_true, y_pred))
    assert set(found.rows) == {name for name in report if not name.endswith(" avg")}
    for name, row in [*found.rows.items(), ("micro avg", found.total)]:
        assert list(row.to_dict().values()) == pytest.approx(list(report[name].values()))


def test_strict_mode_rejects_a_span_that_opens_inside():
    pair = [["B-X", "I-X", "O", "B-X"]], [["I-X", "I-X", "O", "B-X"]]
    assert evaluate(*pair).total == (2, 2, 2)
    assert evaluate(*pair, strict=True).total == (1, 1, 2)


def test_plain_labels_get_a_row_each():
    found = evaluate([["IN", "NN", "NN"]], [["IN", "IN", "SYM"]])
    assert found.rows == {"IN": (1, 2, 1), "NN": (0, 0, 2), "SYM": (0, 1, 0)}
    assert "f1" not in found.to_dict()


@pytest.mark.parametrize("pair", [([["a"]], []), ([["a"]], [["a", "b"]]), (["a"], ["a"]), ([], [])])
def test_mismatched_labels_are_refused(pair):
    with pytest.raises(DataError):
        evaluate(*pair)
