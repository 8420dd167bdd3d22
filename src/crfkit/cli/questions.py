"""What `crfkit tag` asks of a model."""

import math
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from crfkit.labels.rules import at_least_one, at_most_one
from crfkit.models.base import Model
from crfkit.models.constraints import Constraints

_SHOWN = ("marginals", "pairs", "entropy", "explanation")


def constraints_of(
    model: Model, forbidden: Iterable[str], patterns: Iterable[str], at_most: Iterable[str], at_least: Iterable[str]
) -> Constraints | None:
    pairs, known = list[Any](), {str(label): label for column in model.label_columns for label in column}
    for text in forbidden:
        if len(pair := text.split() if len(text.split()) == 2 else shlex.split(text)) != 2:
            raise ValueError(f"--forbid takes two labels with a space between, not {text!r}")
        pairs.append(
            tuple(known.get(name, None if name == mark else name) for name, mark in zip(pair, "^$", strict=True))
        )
    counts = [
        rule(*[name] * (name != "*"))
        for rule, names in ((at_most_one, at_most), (at_least_one, at_least))
        for name in names
    ]
    rules: list[Any] = [*patterns, *counts]
    return Constraints(None, pairs, rules) if pairs or rules else None


class Answer(NamedTuple):
    """For one example. `others` has its n best or sampled labellings with their probabilities."""

    labels: Any
    spans: Any
    others: Any
    probability: float | None
    marginals: Any
    whole: dict[str, Any]  # JSON on the example as a whole


@dataclass(frozen=True)
class Questions:
    as_json: bool = False
    n_best: int | None = None
    n_samples: int | None = None
    seed: int | None = None
    posterior: bool = False
    lag: int | None = None
    shown: Sequence[str] = ()
    uncertain_first: bool = False
    pinned: bool = False
    constraints: Constraints | None = None

    def __post_init__(self) -> None:
        for name in set(self.shown) - set(_SHOWN):
            raise ValueError(f"--show takes {', '.join(_SHOWN)}, not {name!r}")
        if sum(each is not None for each in (self.n_best, self.n_samples, self.posterior or None, self.lag)) > 1:
            raise ValueError("give only one of --n-best, --sample, --posterior and --lag")
        if self.lag is not None and (self.as_json or self.uncertain_first or self.pinned):
            raise ValueError("--lag writes each line as it is labelled, so not --jsonl, --uncertain-first or --pinned")

    @property
    def is_plain(self) -> bool:
        """Whether it asks for the best labels alone."""
        return not any(vars(self).values())

    def ask(self, model: Model, X: list[Any], allowed: Any, first_number: int) -> list[Answer]:
        constraints, nothing = self.constraints, list[Any]([None] * len(X))
        if allowed is not None:
            constraints = replace(constraints or Constraints(), allowed=allowed)
        others, labels = nothing, None
        if self.n_best:
            others = model.predict_nbest(X, self.n_best, constraints)
            labels = [each[0][0] for each in others]
        elif self.n_samples:
            seed = None if self.seed is None else self.seed << 40 | first_number
            others = [
                [(each, None) for each in drawn]
                for drawn in model.sample(X, self.n_samples, constraints, random_state=seed)
            ]
        labels = labels or (model.predict_posterior if self.posterior else model.predict)(X, constraints)
        spans = model.spans_of(X, labels, constraints) if self.as_json else nothing
        certainties = _certainties(model, X, labels, constraints) if self.uncertain_first else nothing
        marginals = model.predict_marginals(X, constraints) if "marginals" in self.shown else nothing
        whole: dict[str, Any] = {}
        if "entropy" in self.shown:
            whole["entropy"] = model.entropy(X, constraints)
        if "pairs" in self.shown:
            whole["pairs"] = list(map(_listed_pairs, model.predict_pair_marginals(X, constraints)))
        if "explanation" in self.shown:
            found = model.explain(X, labels)
            whole["score"] = [each.score for each in found]
            whole["explanation"] = [
                [part._asdict() | {"score": part.score} for part in each.contributions] for each in found
            ]
        wholes = ({name: column[k] for name, column in whole.items()} for k in range(len(X)))
        return list(map(Answer, labels, spans, others, certainties, marginals, wholes))


def _certainties(model: Model, X: list[Any], labels: list[Any], constraints: Constraints | None) -> list[Any]:
    """Among the labellings that keep to the constraints, unless that is past the size limit."""
    held = [ranked[0][1] for ranked in model.predict_nbest(X, 1, constraints)] if constraints else [None]
    return list(map(math.exp, model.log_probability(X, labels))) if None in held else held


def _listed_pairs(edges: dict[Any, dict[Any, float]]) -> list[dict[str, Any]]:
    return [
        {"positions": places, "probabilities": [[*pair, p] for pair, p in table.items() if p]}
        for places, table in edges.items()
    ]
