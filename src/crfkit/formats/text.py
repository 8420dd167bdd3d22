"""Text files, line by line."""

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from crfkit.errors import DataError

FilePath = str | os.PathLike[str]


def display_name(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


@contextmanager
def open_text(path: FilePath, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """`-` is standard input. Any line ending reads as a newline, and a UTF-8 byte order mark is dropped."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise DataError(f"there is no encoding called {encoding!r}") from None
    with io.TextIOWrapper(
        open(sys.stdin.fileno(), "rb", closefd=False) if path == "-" else open(path, "rb"), codec
    ) as file:
        try:
            yield file
        except UnicodeError as error:
            raise DataError(
                f"{display_name(path)} is not {encoding} text ({error}); name its encoding with --encoding, "
                "or encoding= in Python"
            ) from None


def read_lines(path: FilePath, encoding: str = "utf-8") -> list[str]:
    with open_text(path, encoding) as file:
        return file.read().split("\n")
