"""What all latent-variable models share: options, checked parameters, the graph and the file."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import networkx as nx
import numpy as np

from crfkit.errors import DataError
from crfkit.formats.model_file import FORMAT_VERSION, ModelParts, write_model_file
from crfkit.formats.text import FilePath
from crfkit.latent.data import Series, check_names, names_of, numbers, table
from crfkit.networks.drawing import Drawing
from crfkit.networks.em import Fit, check_stopping
from crfkit.networks.network import MOST_DRAWN_UNASKED, Network
from crfkit.runtime.checks import check_number, check_positive
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory

_COUNTS = ("n_chains", "n_components", "n_init", "n_states", "n_sweeps")
_MOST_UNROLLED = 100_000
OUTCOME = ("loss_", "history_", "stop_reason_", "n_iter_")


class Unavailable(ValueError, AttributeError):
    """What was asked of a model needs fitting first, or is not something that this kind of model has."""


def check_choice(name: str, value: Any, known: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name} must be one of {', '.join(known)}, not {value!r}")


def _plain(option: Any) -> Any:
    """For JSON."""
    return option.tolist() if isinstance(option, np.ndarray | np.generic) else list(option)


def named(letter: str, count: int) -> list[str]:
    return [f"{letter}{number}" for number in range(count)]


@dataclass(eq=False, kw_only=True)
class LatentModel:
    """Fields are options, as in scikit-learn. Each array of `parameters_` is also an attribute that ends in `_`."""

    max_iter: int = 500
    tol: float = 1e-6
    random_state: int | None = 0

    kind: ClassVar[str]
    # A NamedTuple of arrays, and the names of the axes of each. An axis named as an option sets that option.
    Parameters: ClassVar[Any]
    _AXES: ClassVar[tuple[str, ...]]
    # Their names, if it was fitted on data frames.
    columns_ = tuple[str, ...]()

    @classmethod
    def from_parameters(cls, **given: Any) -> Self:
        """A model that needs no fitting, from the arrays that `Parameters` names and any options."""
        arrays = {name: numbers(given.pop(name), name) for name in cls.Parameters._fields if name in given}
        model = cls(**given)
        model._check_options()
        for name, size in model._adopt(model._completed(arrays)).items():
            if name in model.get_params():
                setattr(model, name, size)
        return model

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sets `parameters_`, `columns_`, `loss_`, `history_`, `n_iter_` and `stop_reason_`."""
        self._check_options()
        fit = self._fit(X, y, np.random.default_rng(self.random_state))
        self._adopt(fit.parameters._asdict())
        self.columns_ = names_of(X)
        self.loss_, self.history_, self.stop_reason_ = float(fit.loss), fit.history, fit.stop_reason
        self.n_iter_ = int(fit.history[-1]["iteration"]) if fit.history else 0
        return self

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """The log likelihood of each row, or of each series."""
        raise NotImplementedError

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X, y).mean())

    def structure(self, n_steps: int = 3) -> Network:
        """The graph as a network without tables. A model of series is unrolled over `n_steps`."""
        check_number("n_steps", n_steps, 1, whole=True)
        if n_steps > _MOST_UNROLLED:
            raise ValueError(f"a graph can be unrolled over at most {_MOST_UNROLLED:,} steps, not {n_steps:,}")
        return self._structure(n_steps)

    @cached_property
    def _network(self) -> Network:
        return self.structure()

    @property
    def graph(self) -> nx.Graph:
        return self._network.graph

    def is_independent(self, a: Any, b: Any, given: Any = ()) -> bool:
        """Whether the graph separates them. Each is a variable or a list of variables."""
        return self._network.is_independent(a, b, given)

    def draw(self, n_steps: int = 3) -> Drawing:
        """Observed variables are shaded."""
        network = self.structure(n_steps)
        return network.draw({name: 0 for name in network.variables if name[0] in "xy"})

    def save(self, path: FilePath) -> None:
        """`crfkit.load` opens it."""
        self._check_options()
        arrays = self.parameters_._asdict()
        settings = {name: value for name, value in self.get_params().items() if name not in arrays} | self._unlisted()
        header = {
            "format_version": FORMAT_VERSION,
            "model": f"latent/{self.kind}",
            "settings": json.loads(json.dumps(settings, default=_plain)),
            "info": {name: getattr(self, name) for name in OUTCOME if hasattr(self, name)}
            | {"columns_": self.columns_},
        }
        write_model_file(path, ModelParts(header, arrays))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **options: Any) -> Self:
        for name, value in options.items():
            check_choice(f"an option of {type(self).__name__}", name, self.get_params())
            setattr(self, name, value)
        self._forget()
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and name[:-1] in self.Parameters._fields:
            return getattr(self.parameters_, name[:-1])
        owner = f"this {type(self).__name__}"
        if "parameters_" not in vars(self):
            raise Unavailable(f"{owner} has no parameters yet: call fit, or make it with from_parameters")
        raise Unavailable(f"{owner} is a latent-variable model for use from Python, not a tagger; it has no {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached."""
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached}

    def _repr_svg_(self) -> str | None:
        is_small = "parameters_" in vars(self) and self.n_features_in_ <= MOST_DRAWN_UNASKED
        return self.draw()._repr_svg_() if is_small and len(self.graph) <= MOST_DRAWN_UNASKED else None

    def _forget(self) -> None:
        self.__dict__ = self.__getstate__()

    def _adopt(self, arrays: dict[str, Array]) -> dict[str, int]:
        """Kernels check no bounds, so every shape is checked here. Returns the size of each axis."""
        sizes, checked = dict[str, int](), []
        for name, axes in zip(self.Parameters._fields, map(str.split, self._AXES), strict=True):
            if name not in arrays:
                raise DataError(f"{type(self).__name__} needs the parameter {name}")
            array = np.array(arrays[name], np.float64, order="C", ndmin=len(axes))
            if array.shape != tuple(map(sizes.setdefault, axes, array.shape)):
                wanted = ", ".join(f"{axis}={sizes[axis]}" for axis in axes)
                raise DataError(f"{name} must have the shape ({wanted}), not {array.shape}")
            if not np.isfinite(array).all():
                raise DataError(f"{name} must hold finite numbers")
            array.flags.writeable = False
            checked.append(array)
        for axis in (axis for axis in (*_COUNTS, "n_features") if sizes.get(axis) == 0):
            raise DataError(f"the parameters' {axis} must be at least 1")
        self._check_parameters(parameters := self.Parameters(*checked))
        self._forget()
        self.parameters_, self.n_features_in_ = parameters, self._count_features(sizes)
        return sizes

    def _check_options(self) -> None:
        check_stopping(self.max_iter, self.tol)
        check_number("random_state", self.random_state, 0, whole=True, optional=True)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in _COUNTS:
                check_number(field.name, value, 1, whole=True, optional=field.default is None)
            elif field.name in ("min_variance", "learning_rate", "c2"):
                check_positive(field.name, value)

    def _table(self, X: Any, *, missing: bool = False, binary: bool = False) -> Array:
        """The rows of a query."""
        check_names(X, self.columns_)
        return table(X, self.n_features_in_, missing=missing, binary=binary)

    def _series(self, X: Any, *, missing: bool = False) -> Series:
        return Series.of(X, self.n_features_in_, missing=missing, names=self.columns_)

    def _sampler(self, n_samples: int, width: int, random_state: Any) -> np.random.Generator:
        check_number("the number to sample", n_samples, 1, whole=True)
        require_memory(32 * int(n_samples) * width, "the samples")
        return np.random.default_rng(random_state)

    def _completed(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """With defaults for those that may be left out."""
        return arrays

    def _count_features(self, sizes: dict[str, int]) -> int:
        return sizes["n_features"]

    def _unlisted(self) -> dict[str, Any]:
        """What `from_parameters` must be given besides the options and the parameters."""
        return {}

    def _check_parameters(self, parameters: Any) -> None:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, random: np.random.Generator) -> Fit:
        raise NotImplementedError

    def _structure(self, n_steps: int) -> Network:
        raise NotImplementedError
