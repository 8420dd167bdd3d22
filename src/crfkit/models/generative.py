"""Fitted hidden Markov and naive Bayes models: chains whose weights are log probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from crfkit.features.encoder import Encoder
from crfkit.features.observer import Observer
from crfkit.features.shard import Chunk
from crfkit.labels.schemes import allowed_links
from crfkit.models import answers, queries
from crfkit.models.chain import ChainModel
from crfkit.models.constraints import Constraints
from crfkit.models.generating import generate
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import require_memory
from crfkit.structures.chain_layout import ChainLayout
from crfkit.structures.emitting import Emitting, padded_rows
from crfkit.structures.support import NO_WEIGHTS, Support

# A weight is finite. This one is so low that its exponential is 0.
LOG_OF_ZERO = -1e4

# Tokens cost so little here that a chunk needs many to bury the cost of its calls.
CHUNK_TOKENS = 25_000


def _log(probabilities: Array) -> Array:
    return np.log(probabilities, out=np.full(probabilities.shape, LOG_OF_ZERO), where=probabilities > 0)


class Parameters(NamedTuple):
    """Each has a column for each state. `links` has a row for each previous state and then the start's, and the others
    a row for each category or Gaussian. The Gaussians are standardised."""

    links: Array
    emissions: Array
    means: Array
    variances: Array

    def node_weights(self, observer: Observer) -> Array:
        """By attribute and state."""
        scales, precisions = np.array([each.scale for each in observer.gaussians])[:, None], 1 / self.variances
        constants = -0.5 * (self.means**2 * precisions + np.log(2 * np.pi * self.variances)) - np.log(scales)
        return np.vstack([_log(self.emissions), self.means * precisions, -0.5 * precisions, constants])

    def emitting_weights(self, observer: Observer, allowed: Array) -> Array:
        links = np.vstack([_log(self.links), np.zeros(len(allowed[0]))])
        return padded_rows(np.where(allowed, links, -np.inf), self.node_weights(observer))


def _links_layout(allowed: Array) -> ChainLayout:
    n = allowed.shape[1]
    return ChainLayout(n, NO_WEIGHTS, NO_WEIGHTS, Support.of_mask(np.arange(n + 2)[:, None] <= np.full(n, n)), allowed)


@dataclass(frozen=True, eq=False, repr=False)
class HiddenMarkovModel(ChainModel):
    """Its `log_partition` is log p(x)."""

    @property
    def kind(self) -> str:
        return "hmm"

    @classmethod
    def of(cls, parameters: Parameters, labels: Sequence[Any], scheme: str | None, encoder: Encoder) -> Any:
        assert encoder.observer
        names, n = encoder.observer.names, len(labels)
        require_memory(60.0 * names.size * n, f"the probabilities of {names.size:,} values in {n:,} states")
        nodes, edges = (Support.of_product(np.full(names.size, each), np.arange(n)) for each in (True, False))
        layout = _links_layout(allowed_links(scheme, labels)).with_tables([nodes, edges])
        weights = np.append(parameters.node_weights(encoder.observer), _log(parameters.links))
        return cls(tuple(labels), encoder, names, layout, weights, scheme)

    @property
    def observer(self) -> Observer:
        if not self.encoder.observer:
            raise ValueError("this model is damaged: it has no variables")
        return self.encoder.observer

    @cached_property
    def parameters(self) -> Parameters:
        """Read back from the weights."""
        layout, n, (nodes, _, links) = self.layout, len(self.labels), self.layout.split(self.weights)
        table, link_table = np.zeros((self.attribute_names.size + 1, n)), np.zeros((n + 2, n))
        (
            table[layout.nodes.attributes, layout.nodes.states],
            link_table[layout.links.attributes, layout.links.states],
        ) = nodes, links
        logs, rest = np.split(table[self.number_names(self.observer.names)], [self.observer.offsets[-1]])
        linear, squared, _ = np.split(rest, 3)
        return Parameters(np.exp(link_table[:-1]), np.exp(logs), -0.5 * linear / squared, -0.5 / squared)

    @property
    def start_(self) -> Array:
        return self.parameters.links[-1]

    @property
    def emissions_(self) -> dict[str, Array]:
        """For each categorical variable, (states, its `categories_`)."""
        observer = self.observer
        tables = np.split(self.parameters.emissions.T, observer.offsets[1:], axis=1)
        return {each.name: table for each, table in zip(observer.categoricals, tables, strict=False)}

    @property
    def categories_(self) -> dict[str, list[Any]]:
        return {each.name: each.values for each in self.observer.categoricals}

    @property
    def _units(self) -> Array:
        return np.array([(each.centre, each.scale) for each in self.observer.gaussians]).reshape(-1, 2).T

    @property
    def means_(self) -> Array:
        """(states, Gaussian variables), as is `variances_`."""
        return self.parameters.means.T * self._units[1] + self._units[0]

    @property
    def variances_(self) -> Array:
        return self.parameters.variances.T * self._units[1] ** 2

    @property
    def transitions_(self) -> Array:
        return self.parameters.links[:-1]

    def generate(self, length: int, n: int = 1, random_state: int | None = None) -> tuple[list[Any], list[Any]]:
        """X and y for n new sequences."""
        return generate(self, length, n, random_state)

    @cached_property
    def _emitting_weights(self) -> Array:
        return self.parameters.emitting_weights(self.observer, self.layout.allowed)

    def _ask_directly(self, query: Any, present: Any, X: Any) -> list[Any]:
        def answer(chunk: Chunk) -> list[Any]:
            structure = Emitting.of(self.encoder.observe(chunk), int(self.observer.offsets[-1]), len(self.labels))
            return present(chunk, query(structure, self._emitting_weights))

        with Threads(self.n_jobs) as threads:
            return [each for part in threads.stream(answer, self.chunks(X, CHUNK_TOKENS)) for each in part]

    def predict(self, X: Any, constraints: Constraints | None = None) -> list[Any]:
        """The most probable states of each sequence."""
        if constraints is not None:
            return super().predict(X, constraints)
        return self._ask_directly(queries.best_labels, lambda chunk, ids: answers.labellings(self, chunk, ids), X)

    def log_partition(self, X: Any) -> list[float]:
        """log p(x) for each sequence."""
        return self._ask_directly(queries.log_partitions, lambda _, found: found.tolist(), X)

    log_likelihood = log_partition

    def predict_proba(self, X: Any) -> list[Array]:
        """For each sequence, an array of (tokens, states) probabilities."""

        def present(chunk: Chunk, found: tuple[Array, Array]) -> list[Array]:
            return [found[0][start:end] for start, end in pairwise(chunk.offsets.tolist())]

        return self._ask_directly(queries.marginals_and_log_partitions, present, X)


@dataclass(frozen=True, eq=False, repr=False)
class NaiveBayesModel(HiddenMarkovModel):
    """Every row of its transitions is the prior."""

    LINKS_LABELS: ClassVar[bool] = False

    @property
    def kind(self) -> str:
        return "naive-bayes"
