"""The models that `crfkit train --model` offers."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from inspect import signature
from typing import Any

from crfkit.models.fitting import Draft

_MODULES = {
    "chain": "chain_drafts",
    "semi-markov": "semi_markov_drafts",
    **dict.fromkeys(("tree", "skip-chain", "factorial", "graph"), "graph_drafts"),
}


def drafter(kind: str, options: Mapping[str, Any]) -> Callable[..., Draft]:
    """`options` are those that only some models have."""
    if kind not in _MODULES:
        raise ValueError(f"--model must be one of {', '.join(_MODULES)}, not {kind!r}")
    function = getattr(import_module(f"crfkit.models.{_MODULES[kind]}"), f"draft_{kind.replace('-', '_')}")
    for name in options.keys() - signature(function).parameters.keys():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to --model {kind}")
    return partial(function, **options)
