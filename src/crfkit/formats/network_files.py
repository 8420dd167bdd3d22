"""Files of networks and their evidence."""

import os
import re

from crfkit.errors import DataError
from crfkit.formats.bif import format_bif, parse_bif
from crfkit.formats.network_tables import Tables
from crfkit.formats.output import write_atomically
from crfkit.formats.text import FilePath, display_name, open_text
from crfkit.formats.uai import format_evidence, format_uai, parse_evidence, parse_uai

_WRITERS = {".bif": format_bif, ".uai": format_uai}
_UAI_START = re.compile(r"(?:\s++|(?:#|//|c\s)[^\n]*+)*+(?:MARKOV|BAYES)\b", re.IGNORECASE)


def _read(path: FilePath, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return "".join(file.lines)


def read_tables(path: FilePath, encoding: str) -> Tables:
    text = _read(path, encoding)
    if text.lstrip().startswith("<"):
        raise DataError(f"{display_name(path)} is XML; save the network as BIF or UAI")
    return (parse_uai if _UAI_START.match(text) else parse_bif)(text, display_name(path))


def write_tables(path: FilePath, network: Tables) -> None:
    if not (writer := _WRITERS.get(os.path.splitext(path)[1].lower())):
        raise ValueError(f"{os.fspath(path)} must end in .bif or .uai, which says how to write it")
    write_atomically(path, writer(network).encode())


def read_observations(path: FilePath, encoding: str) -> dict[int, int]:
    return parse_evidence(_read(path, encoding), display_name(path))


def write_observations(path: FilePath, observed: dict[int, int]) -> None:
    write_atomically(path, format_evidence(observed).encode())
