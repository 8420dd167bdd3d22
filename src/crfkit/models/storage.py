"""A model to the header and arrays of its file, and back. `docs/model-file.md` has the format.

Kernels check no bounds, so everything that becomes an index is checked here.
"""

from importlib import import_module
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.features.encoder import Encoder
from crfkit.formats.foreign import require
from crfkit.formats.model_file import FORMAT_VERSION, ModelParts
from crfkit.formats.selection import Selection
from crfkit.models.base import Model
from crfkit.models.chain import ChainModel
from crfkit.models.core import ModelCore
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of
from crfkit.runtime.names import Names
from crfkit.structures.support import Support

MAX_WEIGHT = 1e150

# Imported only for a model of that kind.
_CLASSES = {
    "second-order": ("second_order", "SecondOrderModel"),
    "semi-markov": ("semi_markov", "SemiMarkovModel"),
    "maxent": ("local", "MaxEntModel"),
    "memm": ("local", "MemmModel"),
    "hmm": ("generative", "HiddenMarkovModel"),
    "naive-bayes": ("generative", "NaiveBayesModel"),
    **dict.fromkeys(("tree", "skip-chain", "factorial", "graph"), ("graph", "GraphModel")),
}


def _class_of(kind: str) -> Any:
    if kind == "chain":
        return ChainModel
    require(kind in _CLASSES, f"it holds a model of the unknown kind {kind!r}")
    return getattr(import_module(f".{_CLASSES[kind][0]}", __package__), _CLASSES[kind][1])


def _missing_function(*arguments: Any) -> Any:
    raise DataError(
        "this model was trained with a function of yours, which a file cannot hold: use load(path, function=...)"
    )


def _table_names(layout: Any) -> list[str]:
    return [name.removesuffix("s") for name in layout.TABLES]


def _narrowed(counts: Array) -> Array:
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def to_parts(model: ModelCore) -> ModelParts:
    names, layout = model.attribute_names, model.layout
    arrays = {"name_text": names.text[: names.offsets[-1]], "name_lengths": _narrowed(np.diff(names.offsets))}
    for table, support, weights in zip(_table_names(layout), layout.tables, layout.split(model.weights), strict=True):
        arrays[f"{table}_lengths"] = _narrowed(support.lengths)
        arrays[f"{table}_states"] = _narrowed(support.states)
        arrays[f"{table}_weights"] = weights
    arrays |= model.encoder.arrays() | ({} if model.voters is None else {"voters": model.voters})
    header = {
        "format_version": FORMAT_VERSION,
        "model": model.kind,
        "settings": model.settings(),
        "needs_function": model.function is not None,
        "labels": model.labels,
        "span_scheme": model.span_scheme,
        "input": model.encoder.to_json(),
        "info": model.info,
    }
    return ModelParts(header, arrays)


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


def from_parts(
    header: dict[str, Any], arrays: dict[str, Array], n_jobs: int | None = None, function: Any = None
) -> Model:
    kind, labels, scheme = header["model"], tuple(header["labels"]), header["span_scheme"]
    function = function or _missing_function if header.get("needs_function") else None
    fields = {"labels": labels, **_class_of(kind).restored(kind, labels, scheme, header.get("settings"), function)}
    require(isinstance(header["info"], dict), "its info is malformed")

    text, offsets = arrays["name_text"], offsets_of(_counts(arrays, "name_lengths"))
    require(text.dtype == np.uint8 and text.shape == (offsets[-1],), "the sizes of its attribute names disagree")
    names = Names.of_bytes(text.tobytes(), offsets)
    shapes = zip(_table_names(fields["layout"]), fields["layout"].shapes(names.size), strict=True)
    supports, weights = zip(*(_table(arrays, table, *shape) for table, shape in shapes), strict=True)
    fields |= {"layout": fields["layout"].with_tables(supports), "weights": np.concatenate(weights)}
    if (voters := arrays.get("voters")) is not None:
        require(
            voters.shape[1:] == fields["weights"].shape and float(np.abs(voters).max(initial=0)) < MAX_WEIGHT,
            "its voters are malformed",
        )
    encoder = Encoder.from_json(header["input"], arrays, function)
    if "file" in header["info"]:
        Selection.from_json(header["info"]["file"], encoder.n_columns)
    return _class_of(kind)(
        encoder=encoder,
        attribute_names=names,
        span_scheme=scheme,
        info=header["info"],
        n_jobs=n_jobs,
        voters=voters,
        **fields,
    )
