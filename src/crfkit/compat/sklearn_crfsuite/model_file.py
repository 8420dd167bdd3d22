"""Where a `CRF` keeps its model. The class and its pickled state are named as in sklearn-crfsuite."""

import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from crfkit.models.chain import ChainModel, model_of
from crfkit.models.foreign import to_crfsuite
from crfkit.models.loading import load, load_foreign

_EMBEDDED = "__FILE_RESOURCE_DATA__"


def _remove(path: str, owner: int) -> None:
    """A forked child must leave its parent's file alone."""
    if os.getpid() == owner:
        Path(path).unlink(missing_ok=True)


class FileResource:
    """The model lives in memory. Without a file name of the user's, a file is made only if `name` is read."""

    def __init__(self, filename: Any = None, keep_tempfiles: bool = False, model: ChainModel | None = None) -> None:
        self.auto, self.keep_tempfiles = filename is None, keep_tempfiles
        self._name, self._model = filename, model

    @property
    def model(self) -> ChainModel | None:
        if self._model is None and self._name is not None:
            self._model = model_of(load(self._name))
        return self._model

    @property
    def name(self) -> Any:
        if self._name is None and self._model is not None:
            with tempfile.NamedTemporaryFile(prefix="model", suffix=".crfsuite", delete=False) as file:
                if not self.keep_tempfiles:
                    weakref.finalize(self, _remove, file.name, os.getpid())
                file.write(to_crfsuite(self._model))
            self._name = file.name
        return self._name

    @name.setter
    def name(self, filename: Any) -> None:
        self.auto, self._name, self._model = filename is None, filename, None

    def __getstate__(self) -> dict[str, Any]:
        return {"name": None if self.auto else self._name, "keep_tempfiles": self.keep_tempfiles, "model": self._model}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = load_foreign(state[_EMBEDDED], "the pickled model") if _EMBEDDED in state else state.get("model")
        FileResource.__init__(self, state["name"], state["keep_tempfiles"], model)
