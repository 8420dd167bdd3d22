"""How the commands that train turn a corpus into a model."""

import json
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from threading import Event
from typing import Any

from crfkit.cli.messages import say
from crfkit.cli.topologies import drafter, fitter, fitter_options, is_counted
from crfkit.cli.training_data import TrainingData
from crfkit.display.progress import training_progress
from crfkit.models.drafts import Job
from crfkit.models.fitting import Fit, Fitting, fit_draft
from crfkit.models.sharded_fitting import fit_sharded
from crfkit.runtime.executor import Threads
from crfkit.structures.design import WeightOptions
from crfkit.training import LBFGS
from crfkit.training.registry import obstacle_to_shards, resolve_trainer
from crfkit.training.trainer import Record, Settings, Trainer


def _with_params(params: Iterable[str], *owners: Any) -> list[Any]:
    """Each name=value goes to the dataclass that has such a field."""
    known, found = {each.name: k for k, owner in enumerate(owners) if owner for each in fields(owner)}, list(owners)
    for name, _, text in (param.partition("=") for param in params):
        if name not in known:
            raise ValueError(f"there is no option {name!r}; the options are: {', '.join(known) or 'none'}")
        owner = found[known[name]]
        try:
            value = text if isinstance(getattr(owner, name), str) else json.loads(text.lower())
        except ValueError:
            raise ValueError(f"the option {name} needs a number, true or false, not {text!r}") from None
        found[known[name]] = replace(owner, **{name: value})
    return found


@dataclass(frozen=True)
class Recipe:
    options: WeightOptions = field(default_factory=WeightOptions)
    settings: Settings = field(default_factory=Settings)
    n_jobs: int | None = None
    quiet: bool = False
    own_options: Mapping[str, Any] = field(default_factory=dict)
    class_weight: Any = None
    kind: str = "chain"
    trainer: Trainer = field(default_factory=LBFGS)
    fitter_options: Any = None
    earlier: Any = None
    keeps_earlier: bool = True
    checkpoint: Path | None = None

    def choosing(self, kind: str | None, trainer: str, params: Iterable[str], **settings: Any) -> "Recipe":
        """By default the kind is that of the earlier model."""
        own, kind = self.own_options, kind or (self.earlier.kind if self.earlier else "chain")
        if kind == "second-order":
            kind, own = "chain", {"order": 2, **own}
        drafter(kind, own)
        if is_counted(kind) and (trainer != "lbfgs" or settings.keys() & {"c1", "c2"}):
            raise ValueError(f"--model {kind} is fitted by counting or by EM, and takes no trainer or penalties")
        if is_counted(kind) and self.options != WeightOptions(span_constraints=self.options.span_constraints):
            raise ValueError(f"--model {kind} has every weight, and takes no options on which exist")
        chosen, fitting = _with_params(
            params, None if is_counted(kind) else resolve_trainer(trainer), fitter_options(kind)
        )
        return replace(
            self,
            kind=kind,
            own_options=own,
            trainer=chosen or self.trainer,
            fitter_options=fitting,
            settings=replace(self.settings, **settings),
        )

    def obstacle_to_shards(self) -> str | None:
        if not drafter(self.kind, self.own_options):
            return f"--model {self.kind} needs its data in memory"
        if self.earlier and self.keeps_earlier:
            return "--from needs its data in memory, unless --refit is given too"
        return obstacle_to_shards(self.trainer)

    def tell(self, message: str) -> None:
        if not self.quiet:
            say(message)

    def inputs(self, data: TrainingData, threads: Threads) -> tuple[Job, Any, Any, Any]:
        """The job, X, y and the examples' weights."""
        corpus, shared = data.corpus, (data.encoder, data.numeric, self.class_weight, self.checkpoint)
        job = Job(self.options, self.settings, threads, None, None, *shared)
        return (
            job.continuing(self.earlier) if self.earlier and self.keeps_earlier else job,
            *corpus.arranged(self.kind),
            corpus.example_weights(self.kind),
        )

    def fit(self, data: TrainingData, interrupted: Event | None = None) -> Fit:
        progress = nullcontext(lambda record: None) if self.quiet else training_progress(self.settings.max_iter)
        with Threads(self.n_jobs) as threads, progress as show, _noting_interrupts(interrupted) as start_noting:

            def watch(record: Record, _: object) -> str | None:
                start_noting()
                show(record)
                return "interrupted" if interrupted and interrupted.is_set() else None

            inputs, start = self.inputs(data, threads), None if self.keeps_earlier else self.earlier
            fitting = Fitting(self.trainer, data.dev.arranged(self.kind) if data.dev else None, start, watch)
            if (draft := drafter(self.kind, self.own_options)) and data.store:
                fit = fit_sharded(draft, self.kind, inputs[0], (data.files, None, None), fitting, data.store)
            elif draft:
                fit = fit_draft(draft(*inputs), inputs[0], fitting)
            else:
                fit = fitter(self.kind)(*inputs, fitting, self.fitter_options)
        selection = data.corpus.selection
        fits = (
            selection
            and (selection.label is not None or not selection.names)
            and selection.width
            and len(selection.inputs) == data.encoder.n_columns
        )
        info = fit.model.info | ({"file": selection._asdict()} if selection and fits else {})
        return replace(fit, model=replace(fit.model, info=info, n_jobs=self.n_jobs))


@contextmanager
def _noting_interrupts(interrupted: Event | None) -> Iterator[Callable[[], None]]:
    """Gives a function to call once there are weights worth saving. From then on the first Ctrl-C only
    sets `interrupted`; a second acts as usual."""
    usual = signal.getsignal(signal.SIGINT)

    def note(*_: object) -> None:
        assert interrupted
        interrupted.set()
        signal.signal(signal.SIGINT, usual)

    def start_noting() -> None:
        if interrupted and not interrupted.is_set():
            signal.signal(signal.SIGINT, note)

    try:
        yield start_noting
    finally:
        signal.signal(signal.SIGINT, usual)
