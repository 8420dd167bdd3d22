"""Writes a model as a Python package that needs only NumPy.

The package holds crfkit's own modules, as far as tagging imports them, and runs their kernels uncompiled.
"""

import ast
import io
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from crfkit.formats.text import FilePath
from crfkit.models.chain import model_of
from crfkit.models.storage import to_parts

_PACKAGE = Path(__file__).parents[1]

_INIT = '''"""A sequence tagger exported by crfkit (MIT licence). It needs only NumPy."""

import json
from importlib.resources import files

import numpy as np

from .models.storage import from_parts
from .runtime.jit import never_compile

never_compile()
with (files(__name__) / "model.npz").open("rb") as _file:
    model = from_parts(json.loads((files(__name__) / "model.json").read_bytes()), dict(np.load(_file)), 1)

predict, predict_marginals, predict_spans = model.predict, model.predict_marginals, model.predict_spans
tag_text = model.tag_text
'''


def _modules_behind(module: str, found: dict[Path, str]) -> dict[Path, str]:
    """The source of a module, and of all that it imports as it loads, with those imports made relative."""
    path = Path(*module.split(".")[1:])
    path = path / "__init__.py" if (_PACKAGE / path).is_dir() else path.with_suffix(".py")
    if path not in found and (_PACKAGE / path).is_file():
        source = (_PACKAGE / path).read_text("utf-8")
        found[path] = re.sub(r"(?m)^( *from )crfkit\.", rf"\1{'.' * len(path.parts)}", source)
        for node in ast.parse(source).body:
            if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("crfkit."):
                for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names)):
                    _modules_behind(name, found)
    return found


def export_standalone(model: Any, folder: FilePath) -> None:
    """`folder` is the new package, and must not exist yet, or be empty."""
    target = Path(os.path.abspath(folder))
    if not target.name.isidentifier() or target.name == "crfkit":
        raise ValueError(f"{target.name!r} cannot be the package's name; choose a folder such as my_tagger")
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise FileExistsError(f"{os.fspath(folder)} exists already; remove it, or choose another name")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(folder)}: there is no folder {target.parent}")
    if model_of(model).function:
        raise ValueError("a model with feature functions of yours cannot be exported")
    header, arrays = to_parts(model_of(model))
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **arrays)
    sources = _modules_behind(type(model_of(model)).__module__, _modules_behind("crfkit.models.storage", {}))
    sources = {path.with_name("__init__.py"): "" for path in sources} | sources | {Path("__init__.py"): _INIT}
    files = {path: source.encode() for path, source in sources.items()}
    files |= {Path("model.json"): json.dumps(header).encode(), Path("model.npz"): packed.getvalue()}
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        for path, content in files.items():
            (draft := Path(scratch, target.name, path)).parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
        if target.exists():
            target.rmdir()
        shutil.move(Path(scratch, target.name), target)
