"""The models that `--model` offers. Each is imported when it is asked for."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from inspect import signature
from typing import Any

from crfkit.models.drafts import Draft

_DRAFTED = {
    "chain": "chain_drafts",
    "semi-markov": "semi_markov_drafts",
    **dict.fromkeys(("maxent", "memm"), "local"),
    **dict.fromkeys(("tree", "skip-chain", "factorial", "graph"), "graph_drafts"),
}
# A module, its class of options, and the function that fits.
_FITTED = {
    "boosted": ("boosting", "Boosting", "fit_boosted"),
    "induced": ("induction", "Induction", "fit_induced"),
    "pool": ("pool", "Pooling", "fit_pool"),
    "hmm": ("generative_fitting", "Hidden", "fit_generative"),
    "naive-bayes": ("generative_fitting", "Generative", "fit_generative"),
}


def _from_models(module: str, name: str) -> Any:
    return getattr(import_module(f"crfkit.models.{module}"), name)


def _drafter(kind: str) -> Any:
    if kind not in (*_DRAFTED, *_FITTED):
        raise ValueError(f"--model must be one of {', '.join([*_DRAFTED, *_FITTED])}, not {kind!r}")
    return _from_models(_DRAFTED[kind], f"draft_{kind.replace('-', '_')}") if kind in _DRAFTED else None


def options_for(kind: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Of the options that only some models have, those that this one has."""
    known = signature(function).parameters if (function := _drafter(kind)) else ()
    return {name: value for name, value in options.items() if name in known}


def drafter(kind: str, options: Mapping[str, Any]) -> Callable[..., Draft] | None:
    """None for a model that is not one problem for a trainer."""
    for name in options.keys() - options_for(kind, options).keys():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {kind}")
    return partial(_drafter(kind), **options) if kind in _DRAFTED else None


def fitter_options(kind: str) -> Any:
    """The defaults of a model without a drafter, or None."""
    return _from_models(*_FITTED[kind][:2])() if kind in _FITTED else None


def is_counted(kind: str) -> bool:
    """Whether it has no use for a trainer."""
    return kind in ("hmm", "naive-bayes")


def fitter(kind: str) -> Any:
    return _from_models(*_FITTED[kind][::2])
