import json
import random
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import sklearn
from cases import CASES, named
from samples import column_text, entities, noisy_dicts

from crfkit import HMM, BoostedCRF, ChainCRF, DataError, InducedCRF, LogOpinionPool, MaxEnt, NaiveBayes, load
from crfkit.metrics.calibration import calibration
from crfkit.metrics.confusion import confusion_matrix, most_confused
from crfkit.models.history import history_of, with_history
from crfkit.models.predictions import predictions_of
from crfkit.report import make_report
from crfkit.report.mistakes import diagnoses, most_confident

FIXTURES = Path(__file__).parent / "fixtures"
X, Y = entities()
AWKWARD = ["<script>alert(1)</script>", "[red]", "$x$", "$\\frac{$", '"><img>', "{{7*7}}", "&amp;", "東京", "שלום"]


class Page(HTMLParser):
    """The tags of a page, their attributes, and its pieces of text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts += [data] * (self.lasttag != "style")


@pytest.fixture
def no_plots(monkeypatch):
    """Plots take most of a small report's time."""
    monkeypatch.setattr("crfkit.display.plots._image", lambda draw, description: description)


@pytest.fixture(scope="module")
def crf():
    return ChainCRF().fit(X, Y)


@pytest.fixture
def files(crf, tmp_path):
    crf.save(tmp_path / "model")
    (tmp_path / "data").write_text(column_text(X, Y) + "Ada N B-LOC\nleft X O\nLima N B-NEW\n", "utf-8")


def test_the_command_writes_every_piece_from_a_saved_model(crfkit, files, tmp_path):
    crfkit("train", "data", "-o", "trained", "--dev", "data", "--c2", "5")
    assert set(history_of(load(tmp_path / "trained"))) == {"iteration", "loss", "dev_score"}
    assert crfkit("report", tmp_path / "trained", "data", "-o", "page.html").stdout == ""
    html = (tmp_path / "page.html").read_text("utf-8")
    page, scores = Page(html), json.loads(crfkit("eval", "trained", "data", "--json").stdout)
    assert {f"{scores[key]:.2%}" for key in ("accuracy", "precision", "recall", "f1")} <= set(page.texts)
    assert page.tags.count("img") == 2 and "mark" in page.tags and html.count('class="heat') == 2
    assert all(value.startswith(("data:", "#")) for key, value in page.attributes if key in ("src", "href"))
    assert not re.search(r"https?:|url\(|@import", html) and str(tmp_path) not in html
    assert crfkit("report", "trained", "data", "-o", "-").stdout == html


@pytest.mark.parametrize("output", ["model", "data", "link"])
def test_the_command_never_overwrites_its_inputs(crfkit, files, tmp_path, output):
    (tmp_path / "link").symlink_to("data")
    before = (tmp_path / output).read_bytes()
    assert "is one of the input files" in crfkit("report", "model", "data", "-o", output, status=1).stderr
    assert (tmp_path / output).read_bytes() == before


def test_without_the_extra_only_the_report_and_the_curve_are_missing(crfkit, crf, files, monkeypatch):
    for package in ("matplotlib", "jinja2"):
        monkeypatch.setitem(sys.modules, package, None)
    assert "pip install 'crfkit[report]'" in crfkit("report", "model", "data", "-o", "page", status=1).stderr
    page = Page(crf._repr_html_())
    assert "B-PER" in page.texts and "curve needs Matplotlib" in page.text
    assert "B-PER" in Page(crf.show(X)._repr_html_()).texts


def test_tagging_and_displaying_tags_import_neither_extra(python, files):
    script = """
import sys, crfkit, crfkit.cli.app, crfkit.cli.tag
crfkit.load("model").show([[("Ada", "N")]])._repr_html_()
print({"matplotlib", "jinja2"} & set(sys.modules))
"""
    assert python("-c", script).stdout == "set()\n"


@named("chain-edges", "chain-iob2", "order-2", "semi", "semi-cut-runs", "tree", "skip", "factorial", "graph")
def test_every_topology_is_scored_as_it_evaluates_itself(case, no_plots):
    fitted, (X, y) = case.fit(max_iter=5), case.data(seed=1)
    report = make_report(fitted, iter(X), iter(y))
    expected = [(each.accuracy, sorted(each.rows.values())) for each in fitted.evaluate(X, y)]
    assert [(each.accuracy, sorted(each.rows.values())) for each in report.evaluations] == expected
    assert "Lead over the reference" in report.html and "The loss goes from" in report.html
    assert "del" in Page(fitted.show(X, y)._repr_html_()).tags


@named("chain-edges", "order-2", "tree", "graph")
def test_a_mistake_s_causes_add_up_to_what_correcting_it_would_cost(case):
    model, (X, y) = case.fit(max_iter=5).model_, case.data(seed=1)
    found = predictions_of(model, X, y)
    mistakes, marginals = most_confident(found, 8), model.predict_marginals(X)
    assert len(mistakes) == 8 and mistakes == sorted(mistakes, key=lambda each: -each.confidence)
    for mistake, diagnosis in zip(mistakes, diagnoses(found, mistakes), strict=True):
        k = found.sequence_of(mistake.start)
        run, predicted = slice(mistake.start - found.offsets[k], mistake.end - found.offsets[k]), model.predict(X)[k]
        corrected = predicted[: run.start] + y[k][run] + predicted[run.stop :]
        lead = np.subtract(*model.log_probability([X[k]] * 2, [predicted, corrected]))
        assert sum(score for _, score in diagnosis.causes) == pytest.approx(lead)
        assert mistake.confidence == pytest.approx(max(map(dict.get, marginals[k][run], predicted[run])))


@pytest.mark.parametrize(
    ("estimator", "phrase"),
    [
        (BoostedCRF(n_trees=3, linear=False, early_stopping=False, min_leaf=2), "> 0.5"),
        (InducedCRF(n_rounds=1), "hint:0"),
        (LogOpinionPool(), "The loss goes from"),
        (ChainCRF(trainer="voted_perceptron", max_iter=3), "hint:0"),
        (ChainCRF(c1=1000), "no feature weights"),
        (MaxEnt(), "no transition weights"),
        (HMM(), "mean of size"),
        (NaiveBayes(), "fitted without iterations"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_relatives_give_the_pieces_that_they_have(estimator, phrase, no_plots):
    fitted, (X, y) = estimator.fit(*noisy_dicts(n=60)), noisy_dicts(seed=1)
    report = make_report(fitted, X, y)
    assert report.evaluations == fitted.evaluate(X, y)
    assert phrase in Page(report.html).text and phrase in Page(fitted._repr_html_()).text


@pytest.mark.parametrize(
    ("path", "phrase"),
    [
        ("peers/crfpp.model", "An imported model holds no record"),
        ("peers/wapiti.model", "An imported model holds no record"),
        ("version-1.crfkit", "holds no record of its iterations"),
    ],
)
def test_imported_and_older_models_have_all_but_a_curve(crfkit, files, no_plots, path, phrase):
    html = crfkit("report", FIXTURES / path, "data", "-o", "-").stdout
    assert phrase in html and "The model has no label B-NEW" in html


def test_mistakes_say_when_the_model_could_not_have_been_right(crf, no_plots):
    tokens = [("met", "X"), ("Ada", "N")]
    text = Page(make_report(crf, [tokens] * 3, [["O", "I-PER"], ["O", "I-PER"], ["O", "B-NEW"]]).html).text
    assert text.count("break the model's span scheme") == text.count("has no label B-NEW") == 1
    assert "lacks 1 of the data's labels" in text
    assert "made no mistakes" in make_report(crf, [[], *X], [[], *Y]).html


def test_awkward_tokens_and_labels_stay_text(crfkit, tmp_path, recwarn):
    tokens = [[word] for word in [*AWKWARD, "\x1b[31m"]]
    crf = ChainCRF().fit(tokens, tokens)
    wrong = tokens[1:] + tokens[:1]
    with matplotlib.rc_context({"text.usetex": True}):
        report = make_report(crf, tokens, wrong, title=AWKWARD[0] + "\udc80")
    for html in (report.html, report._repr_html_(), crf.model_._repr_html_(), crf.show(tokens, wrong)._repr_html_()):
        page = Page(html)
        assert {*AWKWARD, "\\x1b[31m"} <= set(page.texts) and b"\x1b" not in html.encode()
        assert "script" not in page.tags and page.tags.count("img") == html.count("data:image/svg")
    assert ("class", "tex2jax_ignore mathjax_ignore") in page.attributes
    assert not [each for each in recwarn if "Glyph" in str(each.message)]

    crf.save(tmp_path / "model")
    (tmp_path / "data").write_text("".join(f"{word}\t{word}\n\n" for (word,) in tokens), "utf-8")
    scores = crfkit("eval", "model", "data", "--format", "columns").stdout
    for text in (scores, crfkit("inspect", "model").stdout, repr(crf.show(tokens))):
        assert all(word in text for word in AWKWARD) and "\x1b" not in text


def test_many_labels_and_one_long_sequence_make_a_small_page(no_plots):
    rng, labels = random.Random(0), [f"label {k}" for k in range(200)]
    crf = ChainCRF(max_iter=2).fit([[[label] for label in labels]], [labels])
    X, y = [[[label] for label in rng.choices(labels, k=3000)]], [[f"{rng.randrange(2000)}" for _ in range(3000)]]
    html = make_report(crf, X, [y[0][:2000] + rng.choices(labels, k=1000)]).html
    for phrase in ("30 labels of 200 with", "30 labels of 200 that", "(others)", "1,000 most frequent"):
        assert phrase in html
    assert len(html) < 600_000 and len(crf.show(X)._repr_html_()) < 100_000


def test_calibration_and_confusion_count_what_they_should():
    result = calibration(np.array([1, 0.9, 0.5, 0.5]), np.array([True, False, True, False]))
    assert (result.confidences, result.accuracies, result.counts) == ([0.5, 0.95], [0.5, 0.5], [2, 2])
    assert result.expected_error == pytest.approx(0.225)
    reference, predicted = np.array([0, 0, 0, 1, 1, 4, 4]), np.array([0, 0, 0, 4, 4, 4, 3])
    assert most_confused(reference, predicted, 9).tolist() == [4, 1, 3, 0]
    assert confusion_matrix(reference, predicted, np.array([1, 4])).tolist() == [[0, 2, 0], [0, 1, 1], [0, 0, 3]]


def test_the_saved_history_is_the_estimator_s_and_is_bounded(crf, files, tmp_path):
    assert history_of(load(tmp_path / "model"))["loss"] == [record["loss"] for record in crf.history_]
    steps = history_of(with_history(crf.model_, [{"iteration": k, "loss": 1.0} for k in range(1, 9001)]))["iteration"]
    assert (len(steps), steps[0], steps[-1]) == (500, 1, 9000)
    for damaged in (3, {}, {"iteration": [1], "loss": ["x"]}, {"iteration": [1], "loss": []}):
        assert history_of(replace(crf.model_, info={"history": damaged})) is None


def test_estimators_keep_scikit_learn_s_display(crf, no_plots):
    for html in (crf._repr_html_(), crf._repr_mimebundle_()["text/html"]):
        assert "sk-container" in html and html.endswith(crf.model_._repr_html_())
    assert "Transitions" not in CASES["chain"].estimator._repr_html_()
    with sklearn.config_context(display="text"):
        assert not hasattr(crf, "_repr_html_") and list(crf._repr_mimebundle_()) == ["text/plain"]


def test_show_takes_sequences_or_a_text(crf):
    assert repr(crf.show([[("Ada", "N")], [], X[0]], [["O"], [], Y[0]], limit=2)) == "Ada/B-PER≠O\n\n…"
    words = ChainCRF().fit([["to", "Oslo"]], [["O", "B-LOC"]])
    assert repr(words.show("to Oslo")) == "to/O Oslo/B-LOC"
    dicts = [[{"bias": 1, "word": "a"}, {"w=b": 1}, {"size": 2}]]
    assert repr(ChainCRF().fit(dicts, [[0, 1, 2]]).show(dicts)) == "a/0 b/1 #2/2"


def test_bad_arguments_are_named(crf):
    with pytest.raises(TypeError, match="needs a fitted model"):
        make_report(ChainCRF(), X, Y)
    with pytest.raises(DataError, match="sequence 1, position 0: None is not one label"):
        make_report(crf, [X[0], [("Ada", "N")]], [Y[0], [None]])
    with pytest.raises(DataError, match="no data"):
        make_report(crf, [[]], [[]])
