"""The two steps that fit a hidden Markov or naive Bayes model. With all labels known, one of each is enough."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crfkit.features.observer import Observer
from crfkit.features.variables import EMISSIONS
from crfkit.models.generative import Parameters
from crfkit.runtime.checks import check_number, check_positive
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import aligned_zeros, balanced_ranges, offsets_of, owners
from crfkit.structures.emitting import Emitting, add_expected_counts, add_guessed_counts, padded_rows, unpadded_rows
from crfkit.structures.layout import MAX_LABELS
from crfkit.structures.protocol import Changes


@dataclass(frozen=True)
class Generative:
    """As in `HMM`."""

    emissions: str = "auto"
    smoothing: float = 0.01
    min_variance: float = 1e-6
    shared_variance: bool = False

    def __post_init__(self) -> None:
        if self.emissions not in EMISSIONS:
            raise ValueError(f"emissions must be one of {', '.join(EMISSIONS)}, not {self.emissions!r}")
        check_number("smoothing", self.smoothing, 0)
        check_positive("min_variance", self.min_variance)


@dataclass(frozen=True)
class Hidden(Generative):
    n_states: int | None = None
    n_init: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("n_states", self.n_states, 1, whole=True, optional=True)
        if (self.n_states or 0) > MAX_LABELS:
            raise ValueError(f"n_states must be at most {MAX_LABELS:,}")
        check_number("n_init", self.n_init, 1, whole=True)


class Part(NamedTuple):
    """A chunk of the data. `known` is -inf at the states that each token cannot have."""

    structure: Emitting
    weights: Array
    known: Changes


class Counts(NamedTuple):
    """Shaped as `Parameters`. `moments` has the sums of the Gaussians' values, of their squares, and of 1."""

    links: Array
    categories: Array
    moments: Array


class BaumWelch:
    """It minimises -log p(x, known labels) - sum of prior counts * log probability."""

    def __init__(
        self, parts: Sequence[Part], observer: Observer, allowed: Array, options: Generative, threads: Threads
    ) -> None:
        self.parts, self._observer, self._allowed, self._options, self._threads = (
            parts,
            observer,
            allowed,
            options,
            threads,
        )
        self._is_chain, self._n_states = isinstance(options, Hidden), allowed.shape[1]
        self.prior = np.full((observer.offsets[-1], self._n_states), float(options.smoothing))
        self._link_prior = options.smoothing * allowed[:-1] * self._is_chain
        self._size = len(padded_rows(allowed, np.zeros((observer.names.size, 1))))
        self._shards = balanced_ranges(
            offsets_of([part.structure.example_offsets[-1] for part in parts]), threads.n_workers
        )
        longest = max(parts, key=lambda part: np.diff(part.structure.example_offsets).max())
        self._work = [longest.structure.workspace(0, len(longest.weights)) for _ in self._shards]

    def _counts(self, padded: Array) -> Counts:
        links, nodes = unpadded_rows(np.where(np.abs(padded) > 1e-100, padded, 0), self._n_states)
        return Counts(links, *np.split(nodes, [len(self.prior)]))

    def count(self, guesses: Iterable[tuple[Array, Array]]) -> Counts:
        """From each part's table of the states' probabilities, and its tokens' rows there."""
        counts = aligned_zeros(self._size, np.float64)
        for part, guess in zip(self.parts, guesses, strict=True):
            add_guessed_counts(part.structure, *guess, part.weights, counts)
        return self._counts(counts)

    def expect(self, parameters: Parameters) -> tuple[Counts, float]:
        weights = parameters.emitting_weights(self._observer, self._allowed)

        def of_shard(number: int) -> tuple[Array, float]:
            counts, work, parts = (
                aligned_zeros(self._size, np.float64),
                self._work[number],
                self.parts[slice(*self._shards[number])],
            )
            return counts, sum(
                add_expected_counts(each.structure, work, weights, each.known, each.weights, counts) for each in parts
            )

        counts, losses = zip(*self._threads.run(of_shard, range(len(self._shards))), strict=True)
        priors = ((self.prior, parameters.emissions), (self._link_prior, parameters.links))
        loss = sum(losses) - sum((prior * np.log(each.clip(1e-300))).sum() for prior, each in priors)
        return self._counts(np.sum(counts, axis=0)), float(loss)

    def maximise(self, counts: Counts) -> Parameters:
        """A state that nothing was seen in gets even probabilities, and the mean and variance of all the data."""
        links = (
            counts.links + self._link_prior
            if self._is_chain
            else np.tile(counts.links.sum(axis=0), (len(counts.links), 1))
        )
        links = np.where(links.any(axis=1, keepdims=True), links, self._allowed[:-1])
        emissions, variables = counts.categories + self.prior, owners(self._observer.offsets)
        if len(emissions):
            emissions += (np.add.reduceat(emissions, self._observer.offsets[:-1]) == 0)[variables]
            emissions /= np.add.reduceat(emissions, self._observer.offsets[:-1])[variables]
        sums, squares, masses = np.split(counts.moments, 3)
        is_seen, masses = masses > 1e-50, masses.clip(1e-50)
        scatter = squares - sums**2 / masses
        variances = np.where(is_seen, scatter / masses, 1)
        if self._options.shared_variance:
            variances[:] = scatter.sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
        return Parameters(
            links / links.sum(axis=1, keepdims=True),
            emissions,
            is_seen * sums / masses,
            variances.clip(self._options.min_variance),
        )
