"""Stand-ins for python-crfsuite and sklearn-crfsuite."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The peers' modules, including the private ones that their pickles name, and ours.
_ALIASES = {
    "pycrfsuite": "pycrfsuite",
    "pycrfsuite._pycrfsuite": "pycrfsuite",
    "pycrfsuite._logparser": "pycrfsuite.log_parser",
    "pycrfsuite._dumpparser": "pycrfsuite.dump",
    "sklearn_crfsuite": "sklearn_crfsuite",
    "sklearn_crfsuite._fileresource": "sklearn_crfsuite.model_file",
    **{
        f"sklearn_crfsuite.{name}": f"sklearn_crfsuite.{name}"
        for name in ("estimator", "metrics", "scorers", "trainer", "utils")
    },
}


class _Redirect(MetaPathFinder, Loader):
    """Imports ours only when asked, so that a user of the tagger does not wait for scikit-learn."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _ALIASES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(f"{__name__}.{_ALIASES[module.__name__]}")


def install() -> None:
    """Make `import pycrfsuite` and `import sklearn_crfsuite` give crfkit's modules, in this process.

    Call it before importing code that uses them: what is already imported keeps the originals.
    """
    if not any(isinstance(finder, _Redirect) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Redirect())
        for name in _ALIASES:
            sys.modules.pop(name, None)
