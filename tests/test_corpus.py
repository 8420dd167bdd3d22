import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crfkit import DataError, read_corpus

CLEAN = "# # O\nAda N B-PER\nNA X O\n\n#tag X O\nnull\u00a0x X O\n"
X = [[("#", "#"), ("Ada", "N"), ("NA", "X")], [("#tag", "X"), ("null\u00a0x", "X")]]
Y = [["O", "B-PER", "O"], ["O", "O"]]
TABBED = CLEAN.replace(" ", "\t")

CONLLU = """# newdoc id = a
# text = Don't go
1-2\tDon't\t_\t_\t_\t_\t_\t_\t_\t_
1\tDo\tdo\tAUX\tVB\t_\t3\taux\t_\t_
2\tn't\tnot\tPART\tRB\t_\t3\tadvmod\t_\t_
2.1\tyou\tyou\tPRON\tPRP\t_\t_\t_\t_\t_
3\tgo\tgo\tVERB\tVB\t_\t0\troot\t_\t_

# newdoc
1\t10 000\t10 000\tNUM\tCD\t_\t0\troot\t_\t_
"""


VARIANTS = {
    "clean": CLEAN,
    "tabs": TABBED,
    "aligned": CLEAN.replace(" ", "   "),
    "aligned with tabs": TABBED.replace("Ada\t", "Ada\t\t"),
    "tabs and spaces on a line": CLEAN.replace(" O", "\tO").replace(" B", "\tB"),
    "tabs on some lines": CLEAN.replace("Ada N ", "Ada\tN\t"),
    "trailing blanks": CLEAN.replace("\n", " \n"),
    "trailing tabs": TABBED.replace("\n", "\t\n"),
    "indented": CLEAN.replace("Ada", "  Ada"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN.replace("#tag", "\ufeff#tag"),
    "no final newline": CLEAN.rstrip(),
    "extra blank lines": "\n\n" + CLEAN.replace("\n\n", "\n \t\n\n") + "\n\n",
    "docstart": "-DOCSTART- -X- O\n\n" + CLEAN + "\n-DOCSTART-\n",
    "docstart alone separates": CLEAN.replace("\n\n", "\n-DOCSTART- O\n"),
    "comments": "# made by a script, on Monday\n# id=1\n" + CLEAN.replace("\n\n", "\n\n# id = 2\n"),
    "comment as wide as a token": "# sentence one\n" + CLEAN,
    "comments among tabs": "# sentence one\n" + TABBED,
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_variants_read_like_the_clean_file(read, text):
    corpus = read(text)
    assert (corpus.X, corpus.y) == (X, Y)


def test_fields_between_tabs_may_hold_spaces_or_nothing(read):
    assert read("New York\tN\tB-LOC\nis\t\tO\n \tS\tO\na\tD\tO\n").X == [
        [("New York", "N"), ("is", ""), (" ", "S"), ("a", "D")]
    ]


def test_documents_are_marked_before_or_after(read):
    assert read("-DOCSTART- O\n\na O\n\nb O\n\n-DOCSTART- O\nc O\n").document_starts == [0, 2]
    assert read("a O\n\n-DOCSTART- O\n\nb O\n\nc O\n\n-DOCSTART- O\n").document_starts == [0, 1]


def test_conllu_gives_form_and_upos(read):
    corpus = read(CONLLU)
    assert corpus.X == [["Do", "n't", "go"], ["10 000"]]
    assert corpus.y == [["AUX", "PART", "VERB"], ["NUM"]]
    assert corpus.document_starts == [0, 1]
    corpus = read(CONLLU, label_column="deprel", columns=["FORM", "UPOS"])
    assert (corpus.X[1], corpus.y[1]) == ([("10 000", "NUM")], ["root"])


def test_columns_after_the_label_are_not_inputs(read):
    assert read("a N B-NP\n", label_column=1).X == [["a"]]
    assert read("B-NP a N\n", label_column=0).X == [[("a", "N")]]
    assert read("a N\n", labelled=False).X == [[("a", "N")]]


def test_a_doubtful_comment_is_reported(read):
    with pytest.warns(UserWarning, match="line 1.*comment"):
        assert read("# first\na DT\ncat NN\n").y == [["first", "DT", "NN"]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a N O\nb O\nc N O\n", {}, "line 2: found 2 column"),
        ("a O\n\n\nb N O\nc N O\n", {}, "line 1: found 2 column"),
        ("a\tN\tO\nb\tN\t\nc\tN\tO\n", {}, "line 2"),
        ("a N O\n#b O\nc N O\n", {}, "line 2"),
        (CONLLU + "2\tbroken\n", {}, "line 11"),
        ("", {}, "no data"),
        ("-DOCSTART- O\n\n# nothing here\n", {}, "no data"),
        ("a\nb\n", {}, "one column"),
        ("caf\xe9 O\n".encode("latin-1"), {}, "--encoding"),
        (CLEAN.encode("utf-16-le").replace(b"\xa0", b"x"), {}, "--encoding"),
        (CLEAN, {"label_column": 3}, "no column 3"),
        (CLEAN, {"columns": [0, -1]}, "label column"),
        (CONLLU, {"label_column": "MISC"}, "no labels"),
    ],
)
def test_a_bad_file_is_named(read, content, options, message):
    with pytest.raises(DataError, match=f"data.txt.*{message}"):
        read(content, **options)


def test_another_encoding(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").X == X


PIECES = ["a", "#", " ", "\t", "\n", "\n", "O", "-DOCSTART-", "\ufeff", "1", "=", "\r", "\u3000", CONLLU[-40:]]


@given(content=st.binary(max_size=40) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_bytes_give_a_corpus_or_a_clear_error(read, content):
    try:
        with warnings.catch_warnings(action="ignore"):
            corpus = read(content)
    except DataError as error:
        assert "data.txt" in str(error)
    else:
        assert list(map(len, corpus.X)) == list(map(len, corpus.y))


@pytest.mark.parametrize(
    ("name", "sequences", "tokens", "documents"),
    [
        ("conll2000/train.txt", 8936, 211727, 1),
        ("ud_english_ewt/en_ewt-ud-dev.conllu", 2001, 25147, 318),
        ("wikigold/wikigold.conll.txt", 1696, 39007, 145),
        ("sec_filings/FIN5.txt", 1164, 41010, 5),
    ],
)
def test_public_corpora_have_their_published_sizes(data, name, sequences, tokens, documents):
    corpus = read_corpus(data / name)
    assert (len(corpus.X), sum(map(len, corpus.y)), len(corpus.document_starts)) == (sequences, tokens, documents)


@pytest.mark.parametrize("first", ["<script>alert(1)</script>", "<script>", "<?xml"])
@pytest.mark.parametrize("separator", " \t")
def test_tokens_that_are_markup_do_not_make_a_file_xml(read, first, separator):
    tokens = [first, "<b>x</b>", "</script>", "ran"]
    assert read("".join(f"{token}{separator}O\n" for token in tokens)).X[0] == tokens
    assert read("# text = <b>Do</b>\n" + CONLLU).format == "conllu"
    assert read("<a>1</a> <b>2</b>\n<b>3</b> <a>4</a>\n".replace(" ", separator)).format == "xml"
