"""How the scikit-learn estimators of all topologies are fitted."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from crfkit.estimators.predictor import Predictor
from crfkit.features.parts import Files
from crfkit.features.series import NumericFeatures
from crfkit.features.template import Template
from crfkit.formats.text import FilePath
from crfkit.models.drafts import Drafter, Job
from crfkit.models.fitting import Fit, Fitting, fit_draft
from crfkit.models.sharded_fitting import fit_sharded, opened_store
from crfkit.models.tuning import C2_GRID, Grid, Trial, search
from crfkit.runtime.checks import check_number
from crfkit.runtime.executor import Threads
from crfkit.structures.design import WeightOptions
from crfkit.training.checkpoint import discard_checkpoint
from crfkit.training.registry import resolve_trainer
from crfkit.training.trainer import Settings, Trainer

_SWITCHES = ("all_possible_states", "all_possible_transitions", "boundary_weights", "span_constraints")


def seed_of(random_state: Any) -> int | None:
    return random_state.randint(2**31) if isinstance(random_state, np.random.RandomState) else random_state


def check_template(template: Any) -> None:
    if not isinstance(template, Template | None):
        raise TypeError("template must be a Template: use Template(text) or Template.read(path)")


@dataclass(eq=False, repr=False)
class BaseCRF(Predictor):
    """`ChainCRF` documents these parameters."""

    template: Template | None = None
    _: KW_ONLY
    trainer: str | Trainer = "lbfgs"
    c1: float = Settings.c1
    c2: float = Settings.c2
    max_iter: int | None = None
    tol: float | None = None
    min_freq: int = 1
    all_possible_states: bool = False
    all_possible_transitions: bool = True
    edge_features: bool | Sequence[str | int] = False
    numeric: NumericFeatures | None = None
    class_weight: Mapping[Any, float] | str | None = None
    tokenizer: str | None = None
    patience: int = Settings.patience
    n_jobs: int | None = None
    random_state: int | None = 0
    warm_start: bool = False
    checkpoint: FilePath | None = None
    verbose: bool = False

    # How the sequences of `Files` become examples.
    _KIND: ClassVar[str] = "chain"

    def _drafter(self) -> Drafter:
        raise NotImplementedError

    def _sharded_drafter(self) -> Drafter:
        return self._drafter()

    def _fit(self, job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting) -> Fit:
        return fit_draft(self._drafter()(job, X, y, sample_weight), job, fitting)

    def _options(self) -> WeightOptions:
        if not isinstance(self.numeric, NumericFeatures | None):
            raise TypeError(f"numeric must be a NumericFeatures, not {self.numeric!r:.60}")
        check_template(self.template)
        check_number("min_freq", self.min_freq, 0, whole=True)
        switches = {name: getattr(self, name) for name in _SWITCHES if hasattr(self, name)}
        for name, value in switches.items():
            if not isinstance(value, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {value!r}")
        edges: Any = self.edge_features
        if not isinstance(edges, bool):
            edges = [edges] if isinstance(edges, str | Integral) else [] if edges is None else list(edges)
        return WeightOptions(min_freq=self.min_freq, edge_features=edges, **switches)

    def _job(self, threads: Threads) -> Job:
        options, seed = self._options(), seed_of(self.random_state)
        settings = Settings(self.c1, self.c2, self.max_iter, self.tol, seed, self.patience)
        return Job(
            options,
            settings,
            threads,
            self.template,
            self.tokenizer,
            None,
            self.numeric,
            self.class_weight,
            self.checkpoint,
        )

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_dev: Any = None,
        y_dev: Any = None,
        shard_dir: FilePath | None = None,
        client: Any = None,
    ) -> Self:
        """A label may be None, for unknown, or a set of candidates.

        With a development set, training stops early and keeps the weights that score best on it. With `shard_dir`, the
        encoded data lies in that folder and not in memory; with a Dask `client`, on its workers. X may be `Files`,
        which hold their own labels and are always sharded.
        """
        start = getattr(self, "model_", None) if self.warm_start else None
        if shard_dir is None and client is None and not isinstance(X, Files):
            return self._train(lambda job, fitting: self._fit(job, X, y, sample_weight, fitting), X_dev, y_dev, start)

        def fit(job: Job, fitting: Fitting) -> Fit:
            drafter = self._sharded_drafter()
            with opened_store(client, shard_dir, job.threads) as store:
                return fit_sharded(drafter, self._KIND, job, (X, y, sample_weight), fitting, store)

        return self._train(fit, X_dev, y_dev, start)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Learn from more examples, which may have new attributes and labels, and keep what is known.

        The penalties pull towards the weights of `model_`, which may also be set to a loaded model.
        """
        base = getattr(self, "model_", None)

        def fit(job: Job, fitting: Fitting) -> Fit:
            return self._fit(job.continuing(base) if base else job, X, y, sample_weight, fitting)

        return self._train(fit, X_dev, y_dev, None)

    def tune(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        c1: Sequence[float] | None = None,
        c2: Sequence[float] = C2_GRID,
        cv: int = 5,
    ) -> list[Trial]:
        """Cross-validate each pair of penalties, and return the trials, best first. The estimator stays as it is."""
        grid, trainer = Grid(c1, c2, cv), resolve_trainer(self.trainer)
        with Threads(self.n_jobs) as threads:
            job = self._job(threads)
            return search(self._drafter()(job, X, y, sample_weight), job, trainer, grid)

    def _train(self, fit: Callable[[Job, Fitting], Fit], X_dev: Any, y_dev: Any, start: Any) -> Self:
        if (X_dev is None) != (y_dev is None):
            raise ValueError("give both X_dev and y_dev, or neither")
        dev = None if X_dev is None else (X_dev, y_dev)
        with Threads(self.n_jobs) as threads, self._progress() as watch:
            found = fit(self._job(threads), Fitting(resolve_trainer(self.trainer), dev, start, watch))
        discard_checkpoint(self.checkpoint)
        return self._keep(found)

    def _progress(self) -> Any:
        if not self.verbose:
            return nullcontext()
        from crfkit.display.progress import training_progress

        return training_progress(self.max_iter)
