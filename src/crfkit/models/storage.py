"""A chain model to the header and arrays of its file, and back. `docs/model-file.md` has the format.

Kernels check no bounds, so everything that becomes an index is checked here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crfkit.features.encoder import Encoder
from crfkit.formats.foreign import require
from crfkit.formats.model_file import FORMAT_VERSION, ModelParts
from crfkit.formats.selection import Selection
from crfkit.labels.schemes import allowed_links
from crfkit.models.chain import ChainModel
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names
from crfkit.structures.chain import MAX_LABELS, ChainLayout
from crfkit.structures.support import Support

_TABLES = ("node", "edge", "link")
MAX_WEIGHT = 1e150


def _narrowed(counts: Array) -> Array:
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def to_parts(model: ChainModel) -> ModelParts:
    names, layout = model.attribute_names, model.layout
    arrays = {"name_text": names.text[: names.offsets[-1]], "name_lengths": _narrowed(np.diff(names.offsets))}
    for table, support, weights in zip(_TABLES, layout.tables, layout.split(model.weights), strict=True):
        arrays[f"{table}_lengths"] = _narrowed(support.lengths)
        arrays[f"{table}_states"] = _narrowed(support.states)
        arrays[f"{table}_weights"] = weights
    header = {
        "format_version": FORMAT_VERSION,
        "model": "chain",
        "labels": model.labels,
        "span_scheme": model.span_scheme,
        "input": model.encoder.to_json(),
        "info": model.info,
    }
    return ModelParts(header, arrays)


def check_labels(labels: Sequence[Any]) -> None:
    require(0 < len(labels) <= MAX_LABELS, f"it has {len(labels)} labels")
    require(
        len(set(labels)) == len(labels) and set(map(type, labels)) in ({str}, {int}, {bool}), "its labels are malformed"
    )


def _counts(arrays: dict[str, Array], name: str) -> Array:
    counts = arrays[name]
    require(counts.ndim == 1 and counts.dtype.kind == "u" and counts.max(initial=0) < 2**31, f"{name} is malformed")
    return counts.astype(np.int32)


def _table(arrays: dict[str, Array], table: str, n_rows: int, n_states: int) -> tuple[Support, Array]:
    support = Support(offsets_of(_counts(arrays, f"{table}_lengths")), _counts(arrays, f"{table}_states"))
    weights = arrays[f"{table}_weights"]
    fits = len(support.offsets) == n_rows + 1 and weights.shape == (support.size,) == (support.offsets[-1],)
    require(fits, f"the sizes of its {table} table disagree")
    rises = np.ones(support.size + 1, bool)
    rises[1:-1] = support.states[1:] > support.states[:-1]
    rises[support.offsets] = True
    require(rises.all() and support.states.max(initial=-1) < n_states, f"its {table} table has a bad label")
    finite = weights.dtype.kind == "f" and float(np.abs(weights).max(initial=0)) < MAX_WEIGHT
    require(finite, f"its {table} table has a weight that is not a finite number")
    return support, weights


def from_parts(header: dict[str, Any], arrays: dict[str, Array], n_jobs: int | None = None) -> ChainModel:
    require(header["model"] == "chain", f"it holds a model of the unknown kind {header['model']!r}")
    labels, scheme = tuple(header["labels"]), header["span_scheme"]
    n = len(labels)
    check_labels(labels)
    require(isinstance(header["info"], dict), "its info is malformed")

    allowed = allowed_links(scheme, labels)
    require((allowed[n] & allowed[n + 1] & allowed.diagonal()).any(), "its span scheme allows no labelling")

    text, offsets = arrays["name_text"], offsets_of(_counts(arrays, "name_lengths"))
    require(text.dtype == np.uint8 and text.shape == (offsets[-1],), "the sizes of its attribute names disagree")
    names = Names.of_bytes(text.tobytes(), offsets)
    shapes = ((names.size, n), (names.size, n * n), (n + 2, n))
    supports, weights = zip(
        *(_table(arrays, table, *shape) for table, shape in zip(_TABLES, shapes, strict=True)), strict=True
    )
    layout = ChainLayout(n, supports[0], supports[1], supports[2], allowed)
    encoder = Encoder.from_json(header["input"])
    if "file" in header["info"]:
        Selection.from_json(header["info"]["file"], encoder.n_columns)
    return ChainModel(labels, encoder, names, layout, np.concatenate(weights), scheme, header["info"], n_jobs)
