"""A fitted linear-chain CRF of the first order."""

import threading
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from crfkit.features.shard import Chunk
from crfkit.formats.foreign import require
from crfkit.labels.schemes import allowed_links
from crfkit.models.answers import as_dicts
from crfkit.models.base import Model
from crfkit.models.constraints import Constraints
from crfkit.models.n_best import ranked_chains
from crfkit.models.sequential import SequentialModel
from crfkit.models.solver import Ranked
from crfkit.models.spans import Span, chain_spans
from crfkit.models.weights import Axis, label_axes, link_axes
from crfkit.runtime.jit import Array, is_compiled
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.layout import MAX_LABELS
from crfkit.structures.support import NO_WEIGHTS

if TYPE_CHECKING:
    from crfkit.models.short_calls import ShortCalls

# Up to this many sequences are tagged quicker one by one than as a batch.
_FEW = 16


def checked_links(labels: Any, scheme: str | None) -> Array:
    """What a span scheme allows among the labels of a file."""
    require(0 < len(labels) <= MAX_LABELS, f"it has {len(labels)} labels")
    require(
        len(set(labels)) == len(labels) and set(map(type, labels)) in ({str}, {int}, {bool}), "its labels are malformed"
    )
    allowed = allowed_links(scheme, labels)
    require((allowed[-2] & allowed[-1] & allowed.diagonal()).any(), "its span scheme allows no labelling")
    return allowed


def chain_axes(model: Model, name: str, labels: Any) -> list[Axis]:
    """For the tables of a chain's layout."""
    support = getattr(model.layout, name)
    attributes = Axis("attribute", model.attribute_names, support.attributes)
    if name == "links":
        return link_axes(labels, support.attributes, support.states)
    if name == "edges":
        return [attributes, *label_axes(labels, *np.divmod(support.states, len(labels)))]
    return [attributes, Axis("label", labels, support.states % len(labels))]


@dataclass(frozen=True, eq=False, repr=False)
class ChainModel(SequentialModel):
    @property
    def kind(self) -> str:
        return "chain"

    def axes(self, table: int) -> list[Axis]:
        return chain_axes(self, self.layout.TABLES[table], self.labels)

    def settings(self) -> dict[str, Any]:
        return {}

    @classmethod
    def restored(cls, kind: str, labels: Any, scheme: Any, settings: dict[str, Any], function: Any) -> dict[str, Any]:
        return {"layout": ChainLayout(len(labels), NO_WEIGHTS, NO_WEIGHTS, NO_WEIGHTS, checked_links(labels, scheme))}

    def predict(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """The most probable labelling of each sequence."""
        if (short := self._short_calls_for(X, constraints)) and (found := self._tag_each(short, X)):
            return found
        return super().predict(X, constraints)

    def predict_marginals(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """For each token, the probability of each label."""
        if (short := self._short_calls_for(X, constraints)) and len(X) == 1 and (ids := short.tag(X[0])):
            found = np.empty((len(ids), len(self.labels)))
            short.infer(np.zeros(0, np.int32), found, np.empty((1, 2)))
            return [as_dicts(self.labels, found)]
        return super().predict_marginals(X, constraints)

    def _short_calls_for(self, X: Any, constraints: Constraints | None) -> "ShortCalls | None":
        return self.short_calls() if type(X) is list and 0 < len(X) <= _FEW and constraints is None else None

    def _tag_each(self, short: "ShortCalls", X: list[Any]) -> list[Any] | None:
        found, labels = [], self.labels
        for tokens in X:
            if (ids := short.tag(tokens)) is None:
                return None
            found.append([labels[label] for label in ids])
        return found

    def converted(self, kind: type["ChainModel"]) -> Any:
        return kind(**{each.name: getattr(self, each.name) for each in fields(self)})

    def _ranked(self, structure: Any, chunk: Chunk, n: int, constraints: Constraints | None) -> Ranked:
        return (
            super()._ranked(structure, chunk, n, constraints)
            if constraints
            else ranked_chains(structure, self.padded_weights, n)
        )

    def _spans(self, structure: Any, chunk: Chunk, states: Array) -> list[list[list[Span]]]:
        return [chain_spans(structure, self.padded_weights, states, self.tag_sets[0])]

    @cached_property
    def _per_thread(self) -> threading.local:
        return threading.local()

    @cached_property
    def has_short_calls(self) -> bool:
        is_plain = not (
            self.layout.edges.size or self.encoder.derivations or self.encoder.takes_missing or self.encoder.observer
        )
        return is_plain and self.voters is None and (self.encoder.form == "items" or bool(self.token_reader))

    def short_calls(self) -> "ShortCalls | None":
        """This thread's fast path, if the model has one."""
        if not (is_compiled() and self.has_short_calls):
            return None
        if not hasattr(self._per_thread, "short_calls"):
            self._per_thread.short_calls = self.new_short_calls()
        return self._per_thread.short_calls

    def new_short_calls(self) -> "ShortCalls":
        from crfkit.models.short_calls import ShortCalls

        return ShortCalls(self.layout, self.token_reader or self.vocabulary, self.padded_weights)


def model_of(fitted: Any) -> ChainModel:
    """A first-order chain itself, or that of an estimator."""
    if not hasattr(model := getattr(fitted, "model_", fitted), "kind"):
        raise TypeError(f"a fitted chain model is needed, not {fitted!r:.60}")
    if not isinstance(model, ChainModel):
        raise ValueError(f"only a first-order chain can be used here, and this is a {model.kind} model")
    return model
