"""python-crfsuite's Trainer."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from crfkit.compat.pycrfsuite.log_parser import TrainLogParser
from crfkit.compat.pycrfsuite.log_writer import LogWriter
from crfkit.compat.pycrfsuite.parameters import ALIASES, PARAMETERS, Parameter, parse_value, translate
from crfkit.errors import DataError
from crfkit.features.batch import Batch, concatenate
from crfkit.features.chunks import chunks_of
from crfkit.features.dataset import Dataset, LabelNumbering, labelled_sequences
from crfkit.features.encoder import Encoder
from crfkit.features.vocabulary import Vocabulary
from crfkit.formats.output import check_writable, write_atomically
from crfkit.formats.text import FilePath
from crfkit.models.chain import ChainModel
from crfkit.models.chain_drafts import draft_encoded_chain
from crfkit.models.drafts import Job
from crfkit.models.fitting import Fitting, fit_draft
from crfkit.models.foreign import to_crfsuite
from crfkit.runtime.executor import Threads

_ENCODER = Encoder("items", tuples_are_names=True)


class CRFSuiteError(Exception):
    """For code that catches it. Faults raise ValueError, TypeError, OSError or MemoryError, with a reason."""

    def __init__(self, code: int) -> None:
        super().__init__(code)
        self.code = code


class BaseTrainer:
    verbose = False
    trained_model: ChainModel | None = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # Subclasses of the original need not call its __init__.
        self = super().__new__(cls)
        BaseTrainer.select(self, "lbfgs")
        BaseTrainer.clear(self)
        return self

    def __init__(
        self, algorithm: str | None = None, params: dict[str, Any] | None = None, verbose: bool = True
    ) -> None:
        if algorithm is not None:
            self.select(algorithm)
        self.set_params(params or {})
        self.verbose = verbose

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose the algorithm, and reset its parameters."""
        name = ALIASES.get(algorithm.lower(), algorithm.lower())
        if name not in PARAMETERS or type != "crf1d":
            raise ValueError(
                f"Bad arguments: algorithm={algorithm!r}, type={type!r}; choose from {', '.join(PARAMETERS)}"
            )
        self._algorithm = name
        self._given: dict[str, Any] = {}

    def _parameter(self, name: str) -> Parameter:
        if name not in PARAMETERS[self._algorithm]:
            raise ValueError(f"Parameter not found: {name} (the algorithm is {self._algorithm})")
        return PARAMETERS[self._algorithm][name]

    def params(self) -> list[str]:
        return list(PARAMETERS[self._algorithm])

    def set(self, name: str, value: Any) -> None:
        self._given[name] = parse_value(name, value, self._parameter(name).default)

    def get(self, name: str) -> Any:
        return self._given.get(name, self._parameter(name).default)

    def set_params(self, params: dict[str, Any]) -> None:
        for name, value in params.items():
            self.set(name, value)

    def get_params(self) -> dict[str, Any]:
        return {name: self.get(name) for name in self.params()}

    def help(self, name: str) -> str:
        return self._parameter(name).help

    def message(self, message: str) -> None:
        """Receives the log, piece by piece."""
        if self.verbose:
            print(message, end="")

    def clear(self) -> None:
        """Forget the data."""
        self._vocabulary, self._numbering, self._n_appended = Vocabulary(), LabelNumbering(), 0
        self._shards: list[tuple[int, Batch]] = []

    def append(self, xseq: Iterable[Any], yseq: Iterable[Any], group: int = 0) -> None:
        self.extend([xseq], [yseq], group, self._n_appended)
        self._n_appended += 1

    def extend(self, X: Any, y: Any, group: int = 0, first_number: int = 0) -> None:
        """Append many sequences at once, which is quicker. None is added unless all are sound."""
        given = []

        def sequences() -> Iterator[tuple[int, Any]]:
            for number, items, labels in labelled_sequences(X, y, first_number):
                if labels:
                    given.append(
                        ([label.decode() for label in labels] if isinstance(labels[0], bytes) else labels, number)
                    )
                    self._numbering.check(*given[-1])
                    yield number, items

        with Threads(None) as threads:
            shards = threads.stream(_ENCODER.encode, chunks_of(sequences()))
            batches = [shard.batch.renumbered(self._vocabulary.add(shard.names)) for shard in shards]
        rows = iter(given)
        for batch in batches:
            ids = [label for _ in range(batch.n_examples) for label in self._numbering.number(next(rows)[0])]
            self._shards.append((group, replace(batch, labels=np.array([ids], np.int32))))

    def _before_train(self) -> None:
        pass

    def train(self, model: FilePath, holdout: int = -1) -> None:
        """Write a model in CRFsuite's format, unless `model` is empty. The group `holdout` is only reported on."""
        path = os.fsdecode(model)
        options, trainer, settings = translate(self._algorithm, self._given)
        if path:
            check_writable(path)
        kept, held = (
            [batch for group, batch in self._shards if (0 <= holdout == group) == side] for side in (False, True)
        )
        if not kept:
            raise DataError("there is no data: no sequence to train on has any items")
        dataset = Dataset(concatenate(kept), self._numbering.labels(), _ENCODER, self._vocabulary)
        log = LogWriter(
            self.message, self._algorithm, self.get_params(), dataset.labels, concatenate(held) if held else None
        )
        self._before_train()
        log.begin(holdout)
        with Threads(None) as threads:
            job = Job(options, settings, threads)
            draft = draft_encoded_chain(job, dataset)
            log.designed(draft.design)
            fit = fit_draft(draft, job, Fitting(trainer, watch=log.iterated))
        log.trained(fit)
        if path:
            write_atomically(path, to_crfsuite(fit.model))
        log.stored()
        self.trained_model = fit.model


class Trainer(BaseTrainer):
    """Parses the log into `logparser`. When verbose, it passes each part to an `on_` hook, which prints it."""

    logparser: Any = None

    def _before_train(self) -> None:
        self.logparser = TrainLogParser()

    def message(self, message: str) -> None:
        parser = self.logparser
        if (event := parser.feed(message)) and self.verbose:
            details = {"featgen_progress": [parser.featgen_percent], "iteration": [parser.last_iteration]}
            getattr(self, f"on_{event}")(parser.last_log, *details.get(event, ()))

    def _print(self, log: str) -> None:
        print(log, end="")

    on_start = on_featgen_end = on_prepared = on_prepare_error = on_optimization_end = on_end = _print

    def on_featgen_progress(self, log: str, percent: int) -> None:
        self._print(log)

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        self._print(log)
