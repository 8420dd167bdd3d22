"""A file from which a killed run resumes."""

import hashlib
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crfkit.errors import ModelFileError
from crfkit.formats.model_file import FORMAT_VERSION, ModelParts, read_model_file, write_model_file
from crfkit.formats.output import check_writable
from crfkit.formats.text import FilePath
from crfkit.structures.problem import Problem
from crfkit.training.trainer import Progress, Settings

_LEAST_SECONDS_BETWEEN = 1.0
_SHARE_OF_TIME = 0.02


def _fingerprint(description: tuple[Any, ...], problem: Problem) -> str:
    digest = hashlib.sha256(repr(description).encode())
    arrays = problem.labels, problem.example_weights, problem.slots, problem.observed_counts(), problem.centre
    for array in (*arrays, problem.variable_weights(), *(problem.candidates or ())):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class Checkpoint:
    """It belongs to one problem and one way of training it, and never replaces a file that belongs to another."""

    def __init__(self, path: FilePath, problem: Problem, trainer: Any, settings: Settings, has_dev: bool) -> None:
        check_writable(path)
        self._path, self._due = path, 0.0
        self._run = " ".join(problem.each(partial(_fingerprint, (trainer, replace(settings, resumed=None), has_dev))))

    def read(self) -> Progress | None:
        if not os.path.exists(self._path):
            return None
        try:
            header, arrays = read_model_file(self._path)
        except ModelFileError:
            header = {}
        if "checkpoint_of" not in header:
            raise ValueError(f"{os.fspath(self._path)} exists and is not a checkpoint; choose another name")
        if header["checkpoint_of"] != self._run:
            raise ValueError(
                f"the checkpoint {os.fspath(self._path)} is of other data or settings; remove it, or choose another"
            )
        return Progress(header["history"], arrays)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, progress: Progress) -> None:
        began = time.monotonic()
        history = [{key: np.asarray(value).item() for key, value in record.items()} for record in progress.history]
        header = {"format_version": FORMAT_VERSION, "checkpoint_of": self._run, "history": history}
        write_model_file(self._path, ModelParts(header, dict(progress.arrays)))
        self._due = began + max(_LEAST_SECONDS_BETWEEN, (time.monotonic() - began) / _SHARE_OF_TIME)


def discard_checkpoint(path: FilePath | None) -> None:
    """Once the run's model is safe."""
    if path is not None:
        Path(path).unlink(missing_ok=True)
