"""A latent-variable model from the parts of its file. `LatentModel.save` writes them."""

from typing import Any

from crfkit import latent
from crfkit.formats.foreign import require
from crfkit.latent.base import OUTCOME, LatentModel
from crfkit.runtime.jit import Array

_CLASSES: dict[str, Any] = {
    f"latent/{vars(each)['kind']}": each
    for each in vars(latent).values()
    if isinstance(each, type) and "kind" in vars(each)
}


def from_parts(header: dict[str, Any], arrays: dict[str, Array]) -> LatentModel:
    require(header["model"] in _CLASSES, f"it holds a model of the unknown kind {header['model']!r}")
    model = _CLASSES[header["model"]].from_parameters(**header["settings"] | arrays)
    vars(model).update({name: header["info"][name] for name in OUTCOME if name in header["info"]})
    model.columns_ = tuple(map(str, header["info"].get("columns_", ())))
    return model
