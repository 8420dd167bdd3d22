"""Opens a model file."""

import os

from crfkit.errors import ModelFileError
from crfkit.formats.model_file import read_model_file
from crfkit.formats.text import FilePath
from crfkit.models.chain import ChainModel
from crfkit.models.storage import from_parts
from crfkit.runtime.executor import check_n_jobs


def load(path: FilePath, *, n_jobs: int | None = None) -> ChainModel:
    """The fitted model in a file. No code in the file is run, and scikit-learn is not imported."""
    check_n_jobs(n_jobs)
    parts = read_model_file(path)
    try:
        return from_parts(*parts, n_jobs)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{os.fspath(path)} is damaged: {fault}") from None
