import gzip
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.corpora import uai_problem
from benchmarks.networks import random_network, to_pyagrum
from crfkit import ChainCRF, DataError, FactorialCRF, SemiMarkovCRF, SkipChainCRF, Template
from crfkit.cli.app import app
from crfkit.networks import BayesianNetwork, MarkovNetwork, read_evidence, read_network, write_evidence
from crfkit.networks.crf import unroll
from crfkit.runtime.jit import compile_listeners, interpreted

PLAIN = """network lawn {
}
variable rain {
  type discrete [ 2 ] { no, yes };
}
variable hose {
  type discrete [ 3 ] { off, <5, >=5 };
}
variable wet {
  type discrete [ 2 ] { no, yes };
}
probability ( rain ) {
  table 0.8, 0.2;
}
probability ( hose ) {
  table 0.5, 0.3, 0.2;
}
probability ( wet | rain, hose ) {
  (no, off) 1.0, 0.0;
  (yes, off) 0.2, 0.8;
  (no, <5) 0.4, 0.6;
  (yes, <5) 0.1, 0.9;
  (no, >=5) 0.1, 0.9;
  (yes, >=5) 0.1, 0.9;
}
"""
WET = [[[1, 0], [0.4, 0.6], [0.1, 0.9]], [[0.2, 0.8], [0.1, 0.9], [0.1, 0.9]]]
HEAD = PLAIN[: PLAIN.index("probability ( wet")]
DIALECTS = {
    "plain": PLAIN,
    "Windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "one line": PLAIN.replace("\n", "").replace(" ( ", "(").replace(" [ ", "["),
    "comments": "/* variable x {\n */" + PLAIN.replace(";\n", '; // a "note; }\n'),
    "properties": PLAIN.replace("{\n", '{\n property url = http://example.org ;\n property "a; {b}" ;\n'),
    "no commas": PLAIN.replace(",", ""),
    "default": HEAD
    + "probability (wet | rain, hose) { (no, off) 1 0; default .1 9e-1; (yes, off) .2 .8; (no, <5) .4 .6 }",
    "JavaBayes": HEAD.replace("no, yes", '"no"  "yes"').replace("variable wet", 'variable  "wet"')
    + 'probability (  "wet"  "rain"  "hose" ) { //3 variable(s)\n\ttable 1 .4 .1 .2 .1 .1\n 0 .6 .9 .8 .9 .9 ;\n}',
    "tables first": PLAIN[len(HEAD) :].replace("| rain", "| RAIN") + HEAD,
}
UAI = "BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n\n2\n.8 .2\n3\n.5 .3 .2\n12\n1 0 .4 .6 .1 .9 .2 .8 .1 .9 .1 .9\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="net.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def assert_same_distribution(net, other):
    np.testing.assert_allclose(net.joint(net.variables).values, other.joint(other.variables).values, atol=1e-5)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_bif_dialects(saved, dialect):
    net = read_network(saved(DIALECTS[dialect]))
    assert net.table("wet").states == {"rain": ("no", "yes"), "hose": ("off", "<5", ">=5"), "wet": ("no", "yes")}
    np.testing.assert_allclose(net.table("wet").values, WET)


def test_unquoted_names_may_hold_blanks_and_intervals(saved):
    text = PLAIN.replace("hose", "garden hose").replace("<5", "(0.0, 5.0]").replace("off", "not on")
    assert read_network(saved(text)).table("wet")["no", "(0.0, 5.0]", "yes"] == 0.6


def test_uai_dialects(saved):
    child_slowest = UAI.replace("1 0 .4 .6 .1 .9 .2 .8 .1 .9 .1 .9", "1 .2 .4 .1 .1 .1 0 .8 .6 .9 .9 .9")
    for text in (
        UAI,
        "\ufeff# lawn\r\n" + UAI.replace("\n", " # a note\r\n"),
        gzip.compress(UAI.encode()),
        child_slowest,
    ):
        np.testing.assert_allclose(read_network(saved(text)).table(2).values, WET)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (PLAIN, "(yes, off) 0.2, 0.8;", "", r"line 18: wet has no row for \(yes, off\)"),
        (PLAIN, "(yes, off)", "(no, off)", "line 20: wet has a second row"),
        (PLAIN, "(yes, off)", "(yes, of)", "line 20: hose has no state 'of'"),
        (PLAIN, "0.2, 0.8", "0,2, 0,8", "line 20: wet needs 2 probabilities here, and has 4"),
        (PLAIN, "0.2, 0.8", "0.2, 0.7", "net.txt: the probabilities of wet given rain=yes, hose=off sum to 0.9"),
        (PLAIN, "0.2, 0.8", "0.2, x", "line 20: in the table of wet"),
        (PLAIN, "[ 3 ]", "[ 4 ]", "line 7: hose needs 4 different states"),
        (PLAIN, "| rain", "| snow", "line 18: the variable 'snow' is not declared"),
        (PLAIN, "( rain ) {\n  table", "( rain | wet ) {\n  default", "its own ancestor"),
        (PLAIN, PLAIN[len(HEAD) :], "", "wet has no probability block"),
        (PLAIN, "0.9;\n}", "0.9;", "found the end of the file"),
        (PLAIN, PLAIN, "", "at least one variable"),
        (UAI, "3 0 1 2", "3 0 1 3", "line 7: a variable must be a whole number from 0 to 2"),
        (UAI, "12\n", "11\n", "line 13: table 2 has 11 entries"),
        (UAI, " .9\n", "", "ends before the end of table 2"),
        (UAI, " .9\n", " .9\n7", "line 15: '7' follows the last table"),
        (UAI, "3 0 1 2", "3 2 1 0", "last in exactly one scope"),
        (UAI, "2 3 2", "99999 99999 2", "ends before|entries"),
        (UAI, UAI, "MARKOV 2 99999 99999 1 2 0 1 4", "would pass the limit"),
    ],
    ids=lambda value: value[:12],
)
def test_a_damaged_file_is_located(saved, text, old, new, message):
    with pytest.raises(DataError, match=message):
        read_network(saved(text.replace(old, new)))


def test_files_round_trip(tmp_path):
    odd = ["a b", 'say "x"\\', "", "é,;{}", "//", "/*", "(0, 1]", "table", "a|b"]
    tables = {name: np.random.default_rng(0).dirichlet(np.ones(9), 9 if k else ()) for k, name in enumerate(odd)}
    net = BayesianNetwork({name: [odd[0]] for name in odd[1:]}, dict.fromkeys(odd, odd), tables)
    for original, name in ((net, "a.bif"), (net, "a.uai"), (net.moralise(), "b.UAI")):
        original.save(tmp_path / name)
        found = read_network(tmp_path / name)
        assert type(found) is type(original) and (found.states == net.states or name != "a.bif")
        for ours, theirs in zip(found.factors, original.factors, strict=True):
            np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-15)
    write_evidence(tmp_path / "a.evid", net, {"table": "//"})
    assert (tmp_path / "a.evid").read_text() == "1 7 4\n"
    with pytest.raises(ValueError, match="only Bayesian"):
        net.moralise().save(tmp_path / "a.bif")


def test_evidence_files(saved):
    net = read_network(saved(PLAIN))
    for text in ("2 0 1 1 2", "1\r\n2\r\n0 1\r\n1 2\r\n"):
        assert read_evidence(saved(text), net) == {"rain": "yes", "hose": ">=5"}
    assert read_evidence(saved("0"), net) == read_evidence(saved("1\n0"), net) == {}
    for text in ("2 0 1", "1 0 2", "1 3 0", "2 0 1 0 0", "2\n1 0 1\n1 0 0", "1 -1 0"):
        with pytest.raises(DataError, match=r"net\.txt"):
            read_evidence(saved(text), net)


@pytest.mark.filterwarnings("ignore:.*as pyAgrum writes it")
def test_files_pass_to_and_from_pyagrum(tmp_path):
    pyagrum, net = pytest.importorskip("pyagrum"), random_network(6, 5, seed=1)
    net.save(tmp_path / "ours.bif")
    for peer, name in ((to_pyagrum(net), "a.uai"), (pyagrum.loadBN(str(tmp_path / "ours.bif")), "a.bif")):
        pyagrum.saveBN(peer, str(tmp_path / name))
        assert_same_distribution(net, read_network(tmp_path / name))


@pytest.mark.parametrize("name", ["Grids_12", "Promedus_24"])
def test_uai_marginals_equal_the_reference(data, name):
    net = read_network(data / f"uai2014/{name}.uai")
    found = net.marginals(read_evidence(data / f"uai2014/{name}.uai.evid", net))
    np.testing.assert_allclose([list(each.values()) for each in found.values()], uai_problem(name)[2], atol=1e-4)


def test_a_drawing_shades_evidence_and_keeps_text_as_text():
    odd = '<b>"\\N&\x1b'
    net = BayesianNetwork([(odd, "b")], {odd: [odd, "y"], "b": 2}, {odd: [0.5, 0.5], "b": [[0.9, 0.1], [0.7, 0.3]]})
    drawing = net.draw({"b": 1})
    nodes = [line for line in drawing.source.splitlines() if "label=<" in line]
    assert ["white" in line for line in nodes] == [True, False] and "v0 -> v1" in drawing.source
    label = ElementTree.fromstring(nodes[0][nodes[0].index("<table") : nodes[0].rindex(">")])
    assert list(label.itertext())[-4:] == ['<b>"\\\\N&\\\\x1b', "25.0%", "y", "75.0%"]
    assert MarkovNetwork([("a", "b", "c")]).draw(factors=True).source.count("f0") == 4
    if shutil.which("dot"):
        assert '<b>"\\N&\\x1b' in ElementTree.fromstring(drawing._repr_svg_()).itertext()


@pytest.mark.parametrize(
    "crf",
    [
        ChainCRF(template=Template("U:%x[0,0]\nB:%x[0,0]")),
        ChainCRF(order=2),
        SkipChainCRF(),
        FactorialCRF(),
        SemiMarkovCRF(),
    ],
    ids=lambda crf: type(crf).__name__,
)
def test_a_crfs_factor_graph_has_its_marginals(crf):
    X, y = [["Ann", "Lee", "met", "Ann"]], [["B-PER", "I-PER", "O", "B-PER"]]
    is_factorial = isinstance(crf, FactorialCRF)
    with interpreted():
        crf.set_params(max_iter=2).fit(X, [list(zip(y[0], "NNVN", strict=True))] if is_factorial else y)
        expected = crf.predict_marginals(X)[0]
        if isinstance(crf, SemiMarkovCRF):
            with pytest.raises(DataError, match="no fixed factor graph"):
                unroll(crf.model_, X[0])
            return
        net = unroll(crf.model_, X[0])
    found = net.marginals()
    for t, marginal in enumerate(expected):
        assert found[f"y{t}.1" if is_factorial else f"y{t}"] == pytest.approx(marginal[1] if is_factorial else marginal)
    assert "x2 = met" in net.draw().source


@pytest.fixture
def query(saved):
    def run(*arguments):
        result = CliRunner().invoke(
            app, ["query", str(saved(PLAIN, "lawn.bif")), *map(str, arguments)], catch_exceptions=False
        )
        assert result.exit_code == 0
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    yield run
    compile_listeners.clear()


def test_the_query_command(query, saved, tmp_path):
    assert "  yes   37.1%  ███████████▏\n" in query("wet=yes", "-t", "rain", "--draw", tmp_path / "a.dot")
    assert "37.1%" in (tmp_path / "a.dot").read_text()
    found = query("hose=>=5", "wet=1:3", "--evidence", saved("1 0 0"), "--json")
    assert found["marginals"]["wet"]["yes"] == pytest.approx(2.7 / 2.8)
    assert found["log_probability_of_evidence"] == pytest.approx(np.log(0.8 * 0.2 * 2.8))
    assert query("--most-probable").startswith("rain = no\nhose = off\nwet = no\n\nProbability: 0.4")
    assert query("wet=yes", "--mpe", "-t", "hose,wet", "--json")["states"] == {"hose": "<5", "wet": "yes"}
    assert query("--independent", "rain", "hose") == "rain and hose are independent\n"
    assert query("--independent", "rain", "hose", "wet").endswith("Open path: rain -> wet <- hose\n")
    for findings, message in (
        (["wet"], "write wet=STATE"),
        (["wet=no", "wet=yes"], "two findings"),
        (["rian=no"], "'rain'"),
    ):
        with pytest.raises(DataError, match=message):
            query(*findings)
