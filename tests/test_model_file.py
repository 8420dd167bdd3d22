import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from crfkit import ModelFileError, export_standalone, load
from crfkit.formats.model_file import read_model_file, write_model_file
from crfkit.runtime.jit import interpreted

FIXTURES = Path(__file__).parent / "fixtures"
VERSION_1 = FIXTURES / "version-1.crfkit"
TOKENS = [[("Ada", "N"), ("left", "X"), ("New", "N"), ("York", "N")]]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("version-*.crfkit")), ids=lambda path: path.stem)
def test_every_released_format_opens_whole(path):
    """Never regenerate these files: add one for each new format version."""
    model, expected = load(path), json.loads(path.with_suffix(".json").read_text("utf-8"))
    X = [list(map(tuple, tokens)) for tokens in expected["X"]]
    assert model.predict(X) == expected["labels"]
    assert model.log_partition(X) == pytest.approx(expected["log_partition"], rel=1e-12)
    assert len(model.weights) == expected["n_weights"]


def test_every_truncation_and_flipped_byte_is_refused(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "broken.crfkit"
    for at in range(0, len(whole), 23):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ModelFileError, match=r"broken\.crfkit"):
                load(path)


def test_foreign_files_are_refused(tmp_path):
    save_file({"weights": np.zeros(3)}, tmp_path / "tensors")
    (tmp_path / "text").write_text("word O\n")
    for name in ("tensors", "text"):
        with pytest.raises(ModelFileError, match="not a crfkit model"):
            load(tmp_path / name)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    parts = read_model_file(VERSION_1)
    parts.header["format_version"] = 999
    write_model_file(tmp_path / "model", parts)
    with pytest.raises(ModelFileError, match="upgrade"):
        load(tmp_path / "model")


@pytest.mark.parametrize("name", sorted(read_model_file(VERSION_1).arrays))
@pytest.mark.parametrize("damage", ["shorter", "huge", "negative", "two-dimensional"])
def test_inconsistent_arrays_are_refused_despite_a_good_checksum(tmp_path, name, damage):
    parts = read_model_file(VERSION_1)
    array = parts.arrays[name]
    huge = np.append(array[1:], np.inf) if array.dtype.kind == "f" else np.append(array[1:], 10**6).astype(np.uint32)
    damaged = {"shorter": array[1:], "huge": huge, "negative": np.full(len(array), -1), "two-dimensional": array[None]}
    parts.arrays[name] = damaged[damage]
    write_model_file(tmp_path / "model", parts)
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path / "model")


json_values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.sampled_from(["IOB1", "IOBES", "arrays", "O"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=5,
)


@given(draw=st.data(), value=json_values)
def test_any_header_gives_a_working_model_or_a_clear_error(tmp_path, draw, value):
    parts = read_model_file(VERSION_1)
    owner = draw.draw(st.sampled_from([parts.header, parts.header["input"], parts.header["info"]]))
    owner[draw.draw(st.sampled_from(sorted(owner)))] = value
    write_model_file(tmp_path / "model", parts)
    try:
        model = load(tmp_path / "model")
    except ModelFileError:
        return
    with interpreted():
        assert len(model.predict([[("a",) * model.encoder.n_columns]])[0]) == 1


def test_a_failed_save_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    path = tmp_path / "modèle"
    path.write_text("precious")

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="modèle: No space"):
        patch.setattr(os, "fsync", fail)
        load(VERSION_1).save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("precious", [path])
    load(VERSION_1).save(path)
    assert load(path).predict(TOKENS) == load(VERSION_1).predict(TOKENS)


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    load(VERSION_1).save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


DERIVED = Path(__file__).parent / "fixtures" / "derived"


@pytest.mark.parametrize(("name", "saved"), json.loads((DERIVED / "version-1.json").read_text()).items())
def test_models_of_format_1_with_voters_variables_or_derived_features_open_whole(name, saved):
    model, x = load(DERIVED / f"version-1-{name}.crfkit"), np.array(saved["x"]) if name == "series" else saved["x"]
    assert model.predict([x]) == [saved["labels"]]
    assert model.predict_marginals([x])[0] == [pytest.approx(row) for row in saved["marginals"]]


@pytest.mark.parametrize("name", ["boosted", "voted", "hmm", "memm"])
def test_those_models_export_as_packages_that_need_only_numpy(name, python, tmp_path):
    saved = json.loads((DERIVED / "version-1.json").read_text())[name]
    export_standalone(load(DERIVED / f"version-1-{name}.crfkit"), tmp_path / "tagger")
    code = f"import sys, tagger; print(tagger.predict([{saved['x']}])[0], 'crfkit' in sys.modules)"
    assert python("-W", "error", "-c", code).stdout == f"{saved['labels']} False\n"
