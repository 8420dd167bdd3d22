"""Opens a model file of crfkit, CRFsuite, CRF++ or Wapiti."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from crfkit.errors import ModelFileError
from crfkit.features.functions import FunctionsDiffer
from crfkit.formats.crfpp_model import read_crfpp_model
from crfkit.formats.crfsuite_model import MAGIC, read_crfsuite_model
from crfkit.formats.model_file import read_model_file
from crfkit.formats.text import FilePath
from crfkit.formats.wapiti_model import read_wapiti_model
from crfkit.models.base import Model
from crfkit.models.chain import ChainModel
from crfkit.models.foreign import from_foreign
from crfkit.models.storage import from_parts
from crfkit.runtime.executor import check_n_jobs

_CRFPP_BINARY = struct.pack("<I", 100)
_BOM = b"\xef\xbb\xbf"


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except UnicodeError as error:
        raise ModelFileError(
            f"{name} is damaged, or needs another encoding (crfkit convert --encoding): {error}"
        ) from None
    except FunctionsDiffer:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, struct.error) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{name} is damaged or unsupported: {fault}") from None


def load_foreign(content: bytes, name: str, n_jobs: int | None = None, encoding: str = "utf-8") -> ChainModel:
    text = content.removeprefix(_BOM)
    with _reporting_damage(name):
        if content.startswith(MAGIC):
            return from_foreign(read_crfsuite_model(content), n_jobs)
        if text.startswith(b"version:"):
            return from_foreign(read_crfpp_model(text, encoding), n_jobs)
        if text.startswith(b"#mdl#"):
            return from_foreign(read_wapiti_model(text), n_jobs)
    if content.startswith(_CRFPP_BINARY):
        raise ModelFileError(
            f"{name} is a binary model of CRF++; give the text model that crf_learn -t writes beside it"
        )
    raise ModelFileError(f"{name} is not a model of CRFsuite, CRF++ or Wapiti")


def load(path: FilePath, *, n_jobs: int | None = None, encoding: str = "utf-8", function: Any = None) -> Model | Any:
    """The fitted model in a file. No code in the file is run, and scikit-learn is not imported.

    It is a tagger, or a model of `crfkit.latent`. `encoding` is that of a CRF++ text model. `function` is the model's
    `segment_features`, `link_key` or `feature_functions`.
    """
    check_n_jobs(n_jobs)
    with open(path, "rb") as file:
        head = file.read(16)
        if head[8:9] != b"{" and head.removeprefix(_BOM).startswith((MAGIC, b"version:", b"#mdl#", _CRFPP_BINARY)):
            return load_foreign(head + file.read(), os.fspath(path), n_jobs, encoding)
    parts = read_model_file(path)
    with _reporting_damage(os.fspath(path)):
        if parts.header["model"].startswith("latent/"):
            # By name, because that package is built on this one.
            return import_module("crfkit.latent.storage").from_parts(*parts)
        return from_parts(*parts, n_jobs, function)
