"""Numeric series, from arrays, data frames and files."""

import numpy as np
import pandas as pd
import pytest

from crfkit import ChainCRF, DataError, NumericFeatures, load


def recording(n, seed, scales=(1e-4, 1e2)):
    random = np.random.default_rng(seed)
    states = np.repeat(random.integers(4, size=n // 10), 10)
    signal = np.column_stack([states // 2, states % 2]) + random.normal(size=(n, 2))
    return pd.DataFrame(signal * scales + [0, 1e5 * (scales[1] > 1)], columns=["small", "large"]), states


def features_of(crf, frame):
    shard = crf.model_.encoder.encode(next(iter(crf.model_.chunks(frame))))
    names, batch = shard.names.strings(), shard.batch
    entries = [
        (names[attribute], round(value, 6))
        for attribute, value in zip(batch.attributes, batch.values_or_ones(), strict=True)
    ]
    return [dict(entries[start:end]) for start, end in zip(batch.token_offsets, batch.token_offsets[1:], strict=False)]


@pytest.mark.parametrize("convert", [np.asarray, lambda frame: frame])
def test_badly_scaled_columns_train_as_well_as_good_ones(convert, tmp_path):
    (frame, y), (test, truth) = recording(5000, 0), recording(5000, 1)
    crf = ChainCRF().fit([convert(frame)], [y])
    good = ChainCRF(numeric=NumericFeatures()).fit([recording(5000, 0, (1, 1))[0]], [y])
    assert crf.loss_ == pytest.approx(good.loss_, rel=1e-3)
    assert crf.score([convert(test)], [truth]) > 0.65
    crf.save(tmp_path / "model")
    assert load(tmp_path / "model").predict_marginals([convert(test[:50])]) == crf.predict_marginals(
        [convert(test[:50])]
    )


def test_the_features_are_what_the_options_say():
    frame = pd.DataFrame({"x": [1.0, None, 3.0], "on": [True, False, True], "kind": ["a", "b", None]})
    crf = ChainCRF(numeric=NumericFeatures(lags=[1, -2], bins=2, missing=True)).fit([frame], [[0, 1, 0]])
    found = features_of(crf, [frame[["kind", "on", "x"]], frame[:1]])
    assert found == [
        {"bias": 1, "x": -1, "x:lag -2": 1, "x:bin 0": 1, "on": 1, "on:lag -2": 1, "kind:a": 1},
        {"bias": 1, "x:(missing)": 1, "x:lag 1": -1, "on:lag 1": 1, "kind:b": 1},
        {"bias": 1, "x": 1, "x:bin 1": 1, "on": 1, "kind:(missing)": 1},
        {"bias": 1, "x": -1, "x:bin 0": 1, "on": 1, "kind:a": 1},
    ]


def test_a_stream_of_rows_equals_prediction():
    frame, y = recording(300, 0)
    crf = ChainCRF(numeric=NumericFeatures(lags=[2, -1])).fit([frame], [y])
    stream = crf.stream(40)
    assert [
        label for at in range(0, 300, 7) for label in stream.extend(frame[at : at + 7])
    ] + stream.finish() == crf.predict([frame])[0]


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "has no value; to accept"), (np.inf, "has the value inf"), ("1,5", "holds '1,5'")]
)
def test_bad_values_are_placed(value, message):
    with pytest.raises(DataError, match=f"sequence 0, position 1: column x {message}"):
        ChainCRF(numeric=NumericFeatures()).fit([pd.DataFrame({"x": [1.5, value, 2.5]})], [[0, 1, 0]])


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "index": False}])
def test_a_csv_of_numbers_is_a_series(options, read):
    frame, y = recording(30, 0)
    frame.loc[3, "small"] = np.nan
    corpus = read(frame.assign(time=np.arange(30) / 2, label=y).to_csv(**options))
    assert (corpus.format, corpus.X[0].columns, corpus.y) == ("series", ["small", "large"], [list(map(str, y))])
    np.testing.assert_allclose(np.asarray(corpus.X[0]), frame)
    assert len(read(frame.assign(recording=np.arange(30) // 10, state=y).to_csv(**options))) == 3


def test_series_on_the_command_line(crfkit, tmp_path):
    frame, y = recording(1500, 0)
    frame.loc[7, "small"] = np.nan
    frame.assign(state=y).to_csv(tmp_path / "train.csv")
    frame[["large", "small"]].to_csv(tmp_path / "new.csv", index=False)
    assert "position 7: column small has no value" in crfkit("train", "train.csv", "-o", "m", status=1).stderr
    crfkit("train", "train.csv", "-o", "m", "--missing", "--lags", "1,2", "--bins", "3")
    expected = (
        ChainCRF(numeric=NumericFeatures(lags=[1, 2], bins=3, missing=True)).fit([frame], [y]).predict([frame])[0]
    )
    lines = crfkit("tag", "m", "new.csv").stdout
    assert [int(line.split()[-1]) for line in lines.strip().split("\n")[1:]] == expected
    assert crfkit("tag", "m", "train.csv").stdout.startswith("\tsmall\tlarge\tstate\tpredicted\n0\t")
    assert "Best: " in crfkit("tune", "train.csv", "--missing", "--c1", "0", "--c2", "1").stdout
    assert crfkit("tag", "m", "--lag", "150", stdin=(tmp_path / "new.csv").read_text()).stdout == lines


def test_a_stream_takes_rows_by_name_or_in_order():
    frame, y = recording(120, 0)
    crf = ChainCRF().fit([frame], [y])
    stream, rows = (
        crf.stream(200),
        (frame.iloc[0], frame.iloc[1].to_dict(), tuple(frame.iloc[2]), frame.iloc[3].to_numpy()),
    )
    assert [*map(stream.push, rows), stream.extend(frame[4:60][["large", "small"]]), stream.extend(frame[60:])] == [
        []
    ] * 6
    assert stream.finish() == crf.predict([frame])[0]


def test_columns_that_are_not_what_they_seem_are_refused(read):
    with pytest.raises(DataError, match="column power holds text, such as '1,000'"):
        ChainCRF(numeric=NumericFeatures()).fit(
            [pd.DataFrame({"power": [f"1,{k:03}" for k in range(30)]})], [[0, 1] * 15]
        )
    with pytest.raises(DataError, match=r"line 2: the label, in power, is 2\.5"):
        read("kind,temp,power\non,1.5,2.5\noff,1.0,3.5\n")
    assert read("temp,state\n20,1.0\n21,\n", partial=True).y == [["1", None]]


def test_a_typeset_minus_and_full_width_numbers_are_numbers(read):
    assert read("level,state\n1.5,a\n\u22122.5,b\n\uff13\uff0e\uff15,a\n0.5,b\n").X == [
        [(1.5,), (-2.5,), (3.5,), (0.5,)]
    ]


def test_a_series_file_has_no_words_to_link_or_to_segment(crfkit, tmp_path):
    (tmp_path / "data").write_text("level,state\n" + "1.5,a\n1.25,a\n-2.5,b\n" * 4)
    crfkit("train", "data", "-o", "model", "--model", "semi-markov")
    assert "no words to link" in crfkit("train", "data", "-o", "model", "--model", "skip-chain", status=1).stderr
