"""A picture of a network, laid out by Graphviz."""

import os
import shutil
import subprocess
from dataclasses import dataclass

from crfkit.formats.output import write_atomically
from crfkit.formats.text import FilePath


@dataclass(frozen=True, repr=False)
class Drawing:
    """It shows itself in a notebook, if Graphviz is installed. `source` is its DOT text."""

    source: str

    def render(self, file_format: str = "svg") -> bytes:
        """As "svg", "png" or "pdf", which need Graphviz's `dot` program, or as "dot" or "gv", which do not."""
        if file_format in ("dot", "gv"):
            return self.source.encode()
        if file_format not in ("svg", "png", "pdf"):
            raise ValueError(f"a drawing can be svg, png, pdf or dot, not {file_format!r}")
        if not (program := shutil.which("dot")):
            raise OSError(f"{file_format} needs Graphviz's dot program on the PATH; a .dot file does not")
        done = subprocess.run([program, f"-T{file_format}"], input=self.source.encode(), capture_output=True)
        if done.returncode:
            raise OSError(f"Graphviz failed: {done.stderr.decode(errors='replace')[:500]}")
        return done.stdout

    def save(self, path: FilePath) -> None:
        """In the format that the file's extension names."""
        write_atomically(path, self.render(os.path.splitext(path)[1][1:].lower()))

    def _repr_svg_(self) -> str | None:
        return self.render().decode() if shutil.which("dot") else None

    def __repr__(self) -> str:
        return self.source
