"""Text files, line by line."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

from crfkit.errors import DataError

FilePath = str | os.PathLike[str]

# A whole JSON export may be one line.
MAX_LINE = 500_000_000


class TextFile(NamedTuple):
    name: str
    lines: Iterator[str]
    # From a pipe or a terminal, how many lines can be read without waiting; None for a file.
    n_ready: int | None


def display_name(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def _batches(file: io.TextIOWrapper, name: str, size: int) -> Iterator[Iterable[str]]:
    """The lines that begin in each `size` characters, or one at a time."""
    while text := (head := file.read(size)) + file.readline(MAX_LINE):
        if len(text) - head.rfind("\n") > MAX_LINE:
            raise DataError(f"{name} has a line of {MAX_LINE:,} characters or more, which is the limit")
        yield io.StringIO(text) if size else (text,)


@contextmanager
def open_text(path: FilePath, encoding: str = "utf-8") -> Iterator[TextFile]:
    """`-` is standard input, and gzip is unpacked. Any line ending reads as a newline; a UTF-8 BOM is dropped."""
    name = display_name(path)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise DataError(f"there is no encoding called {encoding!r}") from None
    # Closing the raw file does not wait for a thread that is still reading from the buffer above it.
    with io.FileIO(sys.stdin.fileno() if path == "-" else os.fspath(path), closefd=path != "-") as raw:
        binary: Any = io.BufferedReader(raw, 1 << 16)
        head = binary.peek()
        file = io.TextIOWrapper(gzip.GzipFile(fileobj=binary) if head.startswith(b"\x1f\x8b") else binary, codec)
        lines = chain.from_iterable(_batches(file, name, min(1 << 16, MAX_LINE) * raw.seekable()))
        try:
            yield TextFile(name, lines, None if raw.seekable() else max(1, head.count(b"\n")))
        except UnicodeError as error:
            raise DataError(
                f"{name} is not {encoding} text ({error}); name its encoding with --encoding, or encoding= in Python"
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{name} is a damaged gzip file: {error}") from None


def read_lines(path: FilePath, encoding: str = "utf-8") -> list[str]:
    with open_text(path, encoding) as file:
        return [line.removesuffix("\n") for line in file.lines]
