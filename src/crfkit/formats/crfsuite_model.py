"""CRFsuite's binary models: features, two tables of names, and each label's and attribute's list of features."""

import struct

import numpy as np

from crfkit.formats.cqdb import read_cqdb, write_cqdb
from crfkit.formats.foreign import Entries, ForeignModel, require
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names

MAGIC = b"lCRF"

_HEADER = struct.Struct("<4sI4s9I")
_HEADER_FIELDS = "magic size type version num_features num_labels num_attrs"
_OFFSET_FIELDS = "off_features off_labels off_attrs off_labelrefs off_attrrefs"
_CHUNK = struct.Struct("<4s2I")
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_STATE, _TRANSITION = 0, 1


def describe_header(content: bytes) -> dict[str, str]:
    """As CRFsuite's dump shows it."""
    values = _HEADER.unpack_from(content)
    shown = [value.decode() if isinstance(value, bytes) else str(value) for value in values[:7]]
    return dict(
        zip(f"{_HEADER_FIELDS} {_OFFSET_FIELDS}".split(), [*shown, *map("0x{:X}".format, values[7:])], strict=True)
    )


def read_crfsuite_model(content: bytes) -> ForeignModel:
    _, size, kind, _, _, n_labels, n_attributes, features_at, labels_at, attributes_at, _, _ = _HEADER.unpack_from(
        content
    )
    require(kind == b"FOMC", "it is not a first-order chain")
    require(size <= len(content), "it is truncated")
    labels, attributes = read_cqdb(content, labels_at), read_cqdb(content, attributes_at)
    tag, _, count = _CHUNK.unpack_from(content, features_at)
    require(
        (tag, labels.size, attributes.size) == (b"FEAT", n_labels, n_attributes), "its header disagrees with its tables"
    )
    features = np.frombuffer(content, _FEATURE, count, features_at + _CHUNK.size)
    require((features["kind"] <= _TRANSITION).all(), "a feature is of an unknown kind")
    nodes, transitions = (
        Entries(part["source"].astype(np.int64), part["label"].astype(np.int64), part["weight"].copy())
        for part in (features[features["kind"] == kind] for kind in (_STATE, _TRANSITION))
    )
    return ForeignModel(
        "CRFsuite", [label.decode() for label in labels.pieces()], attributes, nodes, transitions=transitions
    )


def _references(tag: bytes, at: int, rows: Array, n_rows: int, n_unused: int, first_feature: int) -> bytes:
    """For each row, the offset of a count that is followed by the numbers of the row's features."""
    counts = np.bincount(rows, minlength=n_rows)
    starts = offsets_of(counts + 1)
    lists = np.empty(starts[-1], "<u4")
    lists[starts[:-1]] = counts
    lists[np.arange(len(rows)) + rows + 1] = first_feature + np.arange(len(rows))
    n_offsets = n_rows + n_unused
    offsets = np.pad(at + _CHUNK.size + 4 * (n_offsets + starts[:-1]), (0, n_unused)).astype("<u4")
    return (
        _CHUNK.pack(tag, _CHUNK.size + offsets.nbytes + lists.nbytes, n_offsets) + offsets.tobytes() + lists.tobytes()
    )


def write_crfsuite_model(model: ForeignModel) -> bytes:
    """The entries must be in order of row."""
    labels, attributes, n_nodes = Names.of(model.labels), model.attributes, len(model.nodes.rows)
    for names in (labels, attributes):
        require(names.text[: names.offsets[-1]].all(), "a label or an attribute holds a NUL character")
    features = np.zeros(n_nodes + len(model.transitions.rows), _FEATURE)
    require(24 * len(features) + 37 * attributes.size + len(attributes.text) < 2**32 - 2**24, "it would exceed 4 GB")
    features["kind"][n_nodes:] = _TRANSITION
    for field, parts in zip(
        ("source", "label", "weight"), zip(model.nodes, model.transitions, strict=True), strict=True
    ):
        features[field] = np.concatenate(parts)

    content, offsets = bytearray(_HEADER.size), []
    for section in (
        _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(features)) + features.tobytes(),
        write_cqdb(labels),
        write_cqdb(attributes),
    ):
        offsets.append(len(content))
        content += section
    content += bytes(-len(content) % 4)
    # CRFsuite leaves room for two more labels, and leaves the header's count of features at 0.
    for lists in (
        (b"LFRF", model.transitions.rows, labels.size, 2, n_nodes),
        (b"AFRF", model.nodes.rows, attributes.size, 0, 0),
    ):
        offsets.append(len(content))
        content += _references(lists[0], len(content), *lists[1:])
    _HEADER.pack_into(content, 0, MAGIC, len(content), b"FOMC", 100, 0, labels.size, attributes.size, *offsets)
    return bytes(content)
