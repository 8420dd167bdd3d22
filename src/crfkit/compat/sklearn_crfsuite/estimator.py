"""sklearn-crfsuite's CRF."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from crfkit.compat.pycrfsuite import BaseTrainer, Tagger
from crfkit.compat.sklearn_crfsuite.model_file import FileResource
from crfkit.compat.sklearn_crfsuite.trainer import LinePerIterationTrainer
from crfkit.features.dataset import labelled_sequences
from crfkit.models.chain import ChainModel

_NOT_FOR_THE_TRAINER = ("algorithm", "verbose", "model_filename", "keep_tempfiles", "trainer_cls")
_RENAMED = {
    "min_freq": "feature.minfreq",
    "all_possible_states": "feature.possible_states",
    "all_possible_transitions": "feature.possible_transitions",
    "pa_type": "type",
}


class Rows(list[Any]):
    """A list of one list per sequence. Release 0.5 gives an array, so programs may call `tolist`."""

    def tolist(self) -> list[Any]:
        return list(self)


class _AfterFit(cached_property[Any]):
    """None before there is a model; afterwards worked out once, and then as quick as a plain attribute."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return None if instance is not None and instance.modelfile.model is None else super().__get__(instance, owner)


class CRF(BaseEstimator):
    """A linear-chain CRF with CRFsuite's features and objective. A parameter left at None has CRFsuite's default."""

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: Any = None,
        keep_tempfiles: bool = False,
        trainer_cls: Any = None,
    ) -> None:
        self.algorithm = algorithm
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.c1 = c1
        self.c2 = c2
        self.max_iterations = max_iterations
        self.num_memories = num_memories
        self.epsilon = epsilon
        self.period = period
        self.delta = delta
        self.linesearch = linesearch
        self.max_linesearch = max_linesearch
        self.calibration_eta = calibration_eta
        self.calibration_rate = calibration_rate
        self.calibration_samples = calibration_samples
        self.calibration_candidates = calibration_candidates
        self.calibration_max_trials = calibration_max_trials
        self.pa_type = pa_type
        self.c = c
        self.error_sensitive = error_sensitive
        self.averaging = averaging
        self.variance = variance
        self.gamma = gamma
        self.verbose = verbose
        self.model_filename = model_filename
        self.keep_tempfiles = keep_tempfiles
        self.trainer_cls = trainer_cls
        self.modelfile = FileResource(model_filename, keep_tempfiles)
        self.training_log_ = None

    def _get_trainer(self) -> BaseTrainer:
        params = {
            _RENAMED.get(name, name.replace("calibration_", "calibration.")): getattr(self, name)
            for name in CRF._get_param_names()
            if name not in _NOT_FOR_THE_TRAINER and getattr(self, name) is not None
        }
        return (self.trainer_cls or LinePerIterationTrainer)(
            algorithm=self.algorithm, params=params, verbose=self.verbose
        )

    def fit(self, X: Any, y: Any, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Development data is only reported on."""
        if (X_dev is None) != (y_dev is None):
            raise ValueError("Pass both X_dev and y_dev to use the holdout data")
        trainer = self._get_trainer()
        for group, data in enumerate([(X, y)] if X_dev is None else [(X, y), (X_dev, y_dev)]):
            if type(trainer).append is BaseTrainer.append:
                trainer.extend(*data, group)
            else:
                for _, items, labels in labelled_sequences(*data):
                    trainer.append(items, labels, group)
        trainer.train(self.model_filename or "", holdout=-1 if X_dev is None else 1)
        for name in _cached_names():
            self.__dict__.pop(name, None)
        self.modelfile = FileResource(self.model_filename, self.keep_tempfiles, trainer.trained_model)
        self.training_log_ = getattr(trainer, "logparser", None)
        if self.keep_tempfiles:
            self.modelfile.name  # noqa: B018 (reading it writes the file)
        return self

    @property
    def model_(self) -> ChainModel:
        """crfkit's own model, which can be saved and asked for spans."""
        if (model := self.modelfile.model) is None:
            raise NotFittedError("This CRF has no model yet: call fit, or give model_filename")
        return model

    def predict(self, X: Any) -> Rows:
        return Rows(self.model_.predict(X))

    def predict_single(self, xseq: Iterable[Any]) -> list[Any]:
        return self._fitted_tagger.tag(xseq)

    def predict_marginals(self, X: Any) -> Rows:
        return Rows(self.model_.predict_marginals(X))

    def predict_marginals_single(self, xseq: Iterable[Any]) -> list[dict[Any, float]]:
        tagger = self._fitted_tagger
        tagger.set(xseq)
        labels = tagger.labels()
        return [dict(zip(labels, row, strict=True)) for row in tagger.marginal_rows()]

    def score(self, X: Any, y: Any) -> float:
        """Token accuracy."""
        return self.model_.score(X, y)

    @cached_property
    def _fitted_tagger(self) -> Tagger:
        tagger = Tagger()
        tagger.use(self.model_)
        return tagger

    @_AfterFit
    def tagger_(self) -> Tagger:
        return self._fitted_tagger

    @property
    def classes_(self) -> list[Any] | None:
        return self.tagger_ and self.tagger_.labels()

    @_AfterFit
    def size_(self) -> int:
        """The size of the model in CRFsuite's format, in bytes."""
        return int(self.tagger_.info().header["size"])

    @_AfterFit
    def num_attributes_(self) -> int:
        return self.model_.attribute_names.size

    @_AfterFit
    def attributes_(self) -> list[str]:
        return self.model_.attribute_names.strings()

    @_AfterFit
    def state_features_(self) -> dict[tuple[str, Any], float]:
        return self.tagger_.info().state_features

    @_AfterFit
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        return self.tagger_.info().transitions

    def __sklearn_is_fitted__(self) -> bool:
        return self.modelfile.model is not None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _cached_names()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of sklearn-crfsuite 0.3 lack some of the parameters."""
        resource = state["modelfile"]
        missing = {
            "model_filename": None if resource.auto else resource.name,
            "keep_tempfiles": resource.keep_tempfiles,
        }
        self.__dict__.update(missing | state)


def _cached_names() -> list[str]:
    return [name for name, member in vars(CRF).items() if isinstance(member, cached_property)]
