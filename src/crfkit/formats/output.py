"""Writing files so that a failure never costs the user the old one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crfkit.formats.text import FilePath


@contextmanager
def _draft_of(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """The real target, and an empty file beside it that is removed afterwards."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".crfkit-{uuid.uuid4().hex}.tmp")
    try:
        if (target.exists() and not target.is_file()) or os.fspath(path).endswith(("/", os.sep)):
            raise OSError(None, "it is not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(None, "it is read-only")
        draft.touch(exist_ok=False)
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise type(error)(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def check_writable(path: FilePath) -> None:
    with _draft_of(path):
        pass


def write_atomically(path: FilePath, content: bytes) -> None:
    with _draft_of(path) as (target, draft), draft.open("wb") as file:
        if target.exists():
            shutil.copymode(target, draft)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        file.close()
        draft.replace(target)


def check_output(output: str, *inputs: FilePath | None) -> None:
    """Before a command does its work: the output can be written, and is none of its inputs."""
    if output == "-":
        raise ValueError("a model cannot be written to standard output; give -o a file name")
    check_writable(output)
    if os.path.exists(output) and any(
        path and os.path.exists(path) and os.path.samefile(path, output) for path in inputs
    ):
        raise ValueError(f"the output {output} is one of the input files, and would be lost")
