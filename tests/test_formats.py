import gzip
import json
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crfkit import DataError, read_corpus
from crfkit.formats.reading import READERS

X = [["NA", "met", "Grace", "Hopper", ","], ["null", "Oslo"]]
Y = [["O", "O", "B-PER", "I-PER", "O"], ["O", "B-LOC"]]
TEXTS = [("NA met Grace Hopper,", 7, 19, "PER"), ("null Oslo", 5, 9, "LOC")]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def studio_task(text, start, end, label, **value):
    result = {"type": "labels", "value": {"start": start, "end": end, "labels": [label], **value}}
    return {"id": 1, "data": {"body": text}, "annotations": [{"result": [result, {"type": "relation"}]}]}


CSV = 'sentence_id,word,tag\n1,NA,O\n1,met,O\n1,Grace,B-PER\n1,Hopper,I-PER\n1,",",O\n2,null,O\n2,Oslo,B-LOC\n'
FILES = {
    "tokens": json_lines({"tokens": tokens, "tags": tags} for tokens, tags in zip(X, Y, strict=True)),
    "tokens in an array": json.dumps(
        [{"words": tokens, "ner_tags": tags} for tokens, tags in zip(X, Y, strict=True)], indent=1
    ),
    "doccano": json_lines({"text": text, "label": [span]} for text, *span in TEXTS),
    "doccano entities": json_lines(
        {"text": t, "entities": [{"start_offset": s, "end_offset": e, "label": k}]} for t, s, e, k in TEXTS
    ),
    "prodigy": json_lines(
        {
            "text": t,
            "answer": "accept",
            "tokens": [{"text": w, "start": t.index(w), "end": 0} for w in words],
            "spans": [{"start": s, "end": e, "label": k}],
        }
        for (t, s, e, k), words in zip(TEXTS, X, strict=True)
    ),
    "label studio": json.dumps([studio_task(*row) for row in TEXTS]),
    "label studio, short": json.dumps(
        [{"text": t, "mine": [{"start": s, "end": e, "labels": [k]}]} for t, s, e, k in TEXTS]
    ),
    "csv": CSV,
    "semicolons": "sep=;\nMy corpus;;\n" + CSV.replace('","', "!").replace(",", ";").replace("!", ",") + ";;\n",
    "tsv": CSV.replace('","', "!").replace(",", "\t").replace("!", ","),
    "ids on first rows": CSV.replace("sentence_id", "Sentence #").replace("1,NA", "one,NA").replace("\n1,", "\n,"),
    "with an index": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CSV.splitlines())),
    "xml": "<?xml version='1.0'?>\n<all>\n<s>NA met <PER>Grace\nHopper</PER>&#44;</s>"
    "<s>null <LOC>Oslo</LOC></s>\n</all>\n",
    "inline": "NA met <PER>Grace Hopper</PER>,\nnull <LOC> Oslo </LOC>\n",
}
SAVED_AS = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines": lambda text: f"\n{text}\n \n".encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_every_format_gives_the_same_corpus(read, text, save):
    corpus = read(save(text))
    assert (corpus.X, corpus.y, corpus.problems) == (X, Y, [])


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_attribute_formats(read, save):
    corpus = read(save("@weight:2\n\\:\tw=a b\t\tn:0.5\tn:1\tc=\\:\\\\\\x\turl=http://a\n\nO\tw=#\tp=x\n"))
    assert corpus.X == [[{"w=a b": 1, "n": 1.5, "c=:\\\\x": 1, "url=http://a": 1}], [["w=#", "p=x"]]]
    assert (corpus.y, corpus.weights) == ([[":"], ["O"]], [2, 1])
    corpus = read(save("# header\n3 qid:1 2:1 7:-0.5 # note\n1 qid:1\n3 qid:2 1:1\n"))
    assert (corpus.X, corpus.y) == ([[{"2": 1, "7": -0.5}, {}], [{"1": 1}]], [["3", "1"], ["3"]])


def test_fully_tagged_lines_have_plain_labels(read):
    corpus = read("<NEWREFERENCE>\n<author> A & B, </author> <date> 1992 &lt; </date>\n")
    assert (corpus.X, corpus.y) == ([["A", "&", "B,", "1992", "<"]], [["author"] * 3 + ["date"] * 2])


def test_tables_choose_their_columns(read):
    text = 'doc_id\tsent_id\tn\tToken\tPOS\tNER\tnote\na\t1\t1\t"\tX\tO\t\nb\t1\t1\t"q"\tN\tB-X\tchecked\n'
    assert (read(text).X, read(text).document_starts) == ([[('"', "X")], [("q", "N")]], [0, 1])
    corpus = read(text.replace("sent_id", "group"), id_column="group", label_column="pos")
    assert (corpus.X, corpus.y) == ([['"'], ["q"]], [["X"], ["N"]])


@pytest.mark.parametrize("first", ["sentence\tNN\tO", "{\t(\tO", "[\t(\tO", "<s>\tX\tO", "a=b\tX\tO"])
def test_a_column_file_is_not_taken_for_another_format(read, first):
    assert read(f"{first}\n</s>\tX\tO\n").format == "columns"


def test_spans_that_do_not_fit_are_reported(read):
    records = [
        {"text": "in Newark now", "label": [[3, 6, "LOC"], [9, 10, "GAP"]]},
        {"text": "Bank of Oslo ", "label": [[8, 12, "LOC"], [0, 13, "ORG"]]},
        {"text": "no", "spans": [], "answer": "reject"},
        {"data": {"text": "not yet"}, "annotations": []},
        studio_task("😀 Ada left", 3, 6, "PER") | {"id": 2},
    ]
    records[-1]["annotations"][0]["result"][0]["value"]["text"] = "Ada"
    with pytest.warns(UserWarning, match="line 1.*misaligned"):
        corpus = read(json_lines(records))
    assert corpus.y == [["O", "B-LOC", "O"], ["B-ORG", "I-ORG", "I-ORG"], ["O", "B-PER", "O"]]
    for problem, words in zip(
        corpus.problems, ["1: the LOC", "covers no token", "overlaps", "3: skipped", "4: skipped"], strict=True
    ):
        assert words in problem


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES["tokens"] + '{"tokens": ["a"], "tags": []}', "line 3: 1 tokens but 0 tags"),
        (FILES["tokens"] + '{"tokens": ["a"], "tags": [null]}', "line 3: tag 0"),
        (FILES["tokens"] + '{"tokens": ["a"', "line 3: not valid JSON"),
        (FILES["tokens"] + '{"tokens": ["a"]}', "line 3: no list of tags"),
        ('{"text": "a", "label": [[0, 9, "X"]]}', "line 1: .*outside its text"),
        ('[{"text": "a", "label": []}, 3]', "record 2"),
        ('{"a": ' + "[" * 100_000, "line 1"),
        (CSV + "1,again,O\n", "line 9: .* is back"),
        (CSV + "2,,,O\n", "line 9: found 4"),
        (CSV + "2,a,\n", "line 9: the label is empty"),
        (CSV + '2,",O\n2,a,O\n2,",O\n', "line 9: bad CSV"),
        ("id,word,tag\n1,a,O\n2,b,O\n", "numbers rows"),
        ("<a>x</a>\n<a>y\n", "line 2: <a> is not closed"),
        ("<all>\n<s><a>x</a> & </s>\n</all>", "line 2"),
        ("<all><s><a><b>x</b></a></s></all>", "sequence 1: <a> has tags inside"),
        ("O\tw=a\tp=b\n:\tw=:\tp=b\n", "line 2: the label ':' is empty"),
        ("O\tw=a\tp=b\tn:nan\n", "line 1: 'n' has the value 'nan'"),
        ("1 qid:1 1:1\n1 2:1\n", "line 2"),
        ("1 qid:1 1:0,5\n", "line 1: feature 1"),
        (gzip.compress(CSV.encode())[:-9], "damaged gzip"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_file_says_where(read, content, message):
    with pytest.raises(DataError, match=f"data.txt.*{message}"):
        read(content)


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr("crfkit.formats.text.MAX_LINE", 1000)
    with pytest.raises(DataError, match="limit"):
        read(gzip.compress(b"a" * 10**6))


SEEDS = [*FILES.values(), "@weight:2\nO\tw=a\tn:1\n", "3 qid:1 2:1\n"]
edits = st.tuples(
    st.integers(0, 400),
    st.integers(0, 6),
    st.text('{}[]",:<>/\t\n\\0a#@ ', max_size=3) | st.sampled_from(["null", "[]", "-1"]),
)


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: seed[:12])
@given(changes=st.lists(edits, min_size=1, max_size=3), file_format=st.just("auto") | st.sampled_from(list(READERS)))
def test_any_damage_gives_a_corpus_or_a_clear_error(read, seed, changes, file_format):
    for at, removed, inserted in changes:
        seed = seed[: at % (len(seed) + 1)] + inserted + seed[at % (len(seed) + 1) + removed :]
    try:
        with warnings.catch_warnings(action="ignore"):
            corpus = read(seed, format=file_format)
    except DataError as error:
        assert "data.txt" in str(error)
    else:
        assert list(map(len, corpus.X)) == list(map(len, corpus.y))


@pytest.mark.parametrize(
    "text",
    [FILES["doccano"], FILES["tokens"], CSV, FILES["xml"], "a\tw=x\tn:2\nb\tw=y\tn:1\n", "1 qid:1 1:1\n2 qid:1 2:1\n"],
)
def test_train_eval_and_tag_take_each_format(crfkit, tmp_path, text):
    (tmp_path / "data").write_bytes(gzip.compress(text.encode()))
    crfkit("train", "data", "-o", "model")
    assert json.loads(crfkit("eval", "model", "data", "--json").stdout)["accuracy"] == 1
    tagged = [line.split("\t")[-1] for line in crfkit("tag", "model", stdin=text).stdout.split("\n") if line]
    assert tagged == [label for labels in read_corpus(tmp_path / "data").y for label in labels]


def test_a_model_remembers_its_json_key_and_its_table_s_headings(crfkit):
    record = '{"tokens": ["a", "b"], "tags": ["O", "O"], "pos": ["D", "N"]}'
    crfkit("train", "-", "-o", "model", "--label-column", "pos", stdin=record)
    assert json.loads(crfkit("eval", "model", "-", "--json", stdin=record).stdout)["accuracy"] == 1
    crfkit("train", "-", "-o", "model", "--label-column", "pos", stdin="sent_id,word,pos,tag\n1,a,D,O\n1,b,N,O\n")
    assert crfkit("tag", "model", stdin="word,note,sent_id\na,x,1\nb,y,1\n").stdout == "a\tD\nb\tN\n\n"


@pytest.mark.parametrize(
    ("name", "sequences", "tokens", "labels"),
    [
        ("cora_references/tagged_references.txt", 500, 11609, 13),
        ("usaddress/labeled.xml", 1513, 10722, 29),
        ("ocr_letters/train_struct.txt", 3438, 25953, 26),
    ],
)
def test_public_corpora_have_their_published_sizes(data, name, sequences, tokens, labels):
    y = read_corpus(data / name).y
    assert (len(y), sum(map(len, y)), len({label for row in y for label in row})) == (sequences, tokens, labels)


def test_a_table_reads_the_same_with_its_columns_reversed(read):
    rows = [("sentence_id", "word", "pos", "tag"), ("1", "Ada", "N", "B-PER"), ("1", "met", "V", "O")]
    corpora = [read("".join(",".join(row[::step]) + "\n" for row in rows)) for step in (1, -1)]
    assert [corpus.X for corpus in corpora] == [[[("Ada", "N"), ("met", "V")]]] * 2


def test_one_untagged_word_does_not_change_how_the_other_fields_are_read(read):
    with pytest.warns(UserWarning, match="sequence 11: 'oops' is outside any tag"):
        corpus = read("<who> A. Cau </who> <year> 1992 </year>\n" * 10 + "<who> B. </who> oops\n")
    assert corpus.y == [["who", "who", "year"]] * 10 + [["who", "O"]]
