"""The container of a model: safetensors, with a JSON header and a checksum."""

import json
import os
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crfkit.errors import ModelFileError
from crfkit.formats.output import write_atomically
from crfkit.formats.text import FilePath

FORMAT_VERSION = 1


class ModelParts(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def _checksum(header: str, arrays: dict[str, NDArray[Any]]) -> int:
    checksum = zlib.crc32(header.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), zlib.crc32(f"{name} {arrays[name].dtype}".encode(), checksum))
    return checksum


def write_model_file(path: FilePath, parts: ModelParts) -> None:
    from safetensors.numpy import save

    header = json.dumps(parts.header)
    checksum = np.array([_checksum(header, parts.arrays)], np.uint32)
    write_atomically(path, save({**parts.arrays, "checksum": checksum}, {"crfkit": header}))


def read_model_file(path: FilePath) -> ModelParts:
    from safetensors import SafetensorError, safe_open

    name = os.fspath(path)
    open(path, "rb").close()  # for the usual errors, with the file's name in them
    try:
        with safe_open(name, "np") as file:
            text = (file.metadata() or {})["crfkit"]
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        header = json.loads(text)
        is_later = header["format_version"] > FORMAT_VERSION
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise ModelFileError(f"{name} is not a crfkit model, or is truncated") from None
    if is_later:
        raise ModelFileError(f"{name} has format version {header['format_version']}; upgrade crfkit to read it")
    if arrays.pop("checksum", np.zeros(0)).tolist() != [_checksum(text, arrays)]:
        raise ModelFileError(f"{name} is damaged: its checksum does not match")
    return ModelParts(header, arrays)
