"""The two steps that fit a hidden Markov or naive Bayes model. With all labels known, one of each is enough."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.observer import Observer
from crfkit.features.variables import EMISSIONS
from crfkit.inference.forward_backward import add_transition_counts
from crfkit.models.generative import Parameters, Scorer
from crfkit.models.queries import workspace
from crfkit.runtime.checks import check_number, check_positive
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import aligned_zeros, owners
from crfkit.structures.chain import Chain, extent
from crfkit.structures.chain_design import preceding
from crfkit.structures.protocol import Changes, copy_marginals, infer, load_weights, score_changed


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
        check_number("n_init", self.n_init, 1, whole=True)


class Part(NamedTuple):
    """A chunk of the data. `known` is -inf at the states that each token cannot have, if any are known."""

    categories: Batch
    moments: Array
    weights: Array
    known: Changes | None


class Counts(NamedTuple):
    """Shaped as `Parameters`. `moments` has the sums of `Observations.moments`."""

    links: Array
    categories: Array
    moments: Array


@kernel
def _expect(
    chain: Chain, work: Any, weights: Array, changes: Changes, example_weights: Array, marginals: Array, pairs: Array
) -> float:
    load_weights(chain, work, weights, True)
    loss = 0.0
    for example in range(len(example_weights)):
        first, length = extent(chain, example)
        loss -= example_weights[example] * (
            score_changed(chain, work, weights, example, changes) + infer(chain, work, weights, example)
        )
        copy_marginals(chain, work, example, marginals)
        add_transition_counts(work, chain.edges, weights, first, length, example_weights[example], pairs)
    return loss


def _summed(parts: Iterable[Sequence[Any]]) -> Sequence[Any]:
    return reduce(lambda totals, part: list(map(np.add, totals, part)), parts)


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
        self._is_chain, self._n_categories = isinstance(options, Hidden), int(observer.offsets[-1])
        self.prior = np.full((self._n_categories, allowed.shape[1]), float(options.smoothing))
        self._link_prior = options.smoothing * allowed[:-1] * self._is_chain
        self._matrices = [part.categories.matrix(self._n_categories).T for part in parts]

    def _counts_of(self, number: int, marginals: Any, pairs: Array) -> Counts:
        part, offsets = self.parts[number], self.parts[number].categories.example_offsets
        marginals = marginals if (part.weights == 1).all() else marginals * part.weights[owners(offsets), None]
        return Counts(
            np.vstack([pairs, marginals[offsets[:-1]].sum(axis=0)]),
            self._matrices[number] @ marginals,
            part.moments.T @ marginals,
        )

    def count(self, guesses: Iterable[Array]) -> Counts:
        """From each token's probabilities of the states, as if the tokens were independent."""

        def of_part(number: int, guess: Array) -> Counts:
            offsets = self.parts[number].categories.example_offsets
            later = np.flatnonzero(preceding(np.arange(offsets[-1]), offsets) >= 0)
            return self._counts_of(
                number,
                guess,
                guess[later - 1].T @ (guess[later] * self.parts[number].weights[owners(offsets)[later], None]),
            )

        return Counts(*_summed(starmap(of_part, enumerate(guesses))))

    def expect(self, parameters: Parameters) -> tuple[Counts, float]:
        scorer, n = Scorer(parameters, self._observer, self._allowed), self._allowed.shape[1]

        def of_part(number: int) -> tuple[Any, ...]:
            categories, moments, weights, known = self.parts[number]
            chain, changes = scorer.chain(categories.example_offsets), scorer.changes(categories, moments)
            changes = Changes.of(changes.table[changes.rows] + known.table[known.rows]) if known else changes
            marginals, pairs = np.empty((categories.n_tokens, n)), aligned_zeros(len(scorer.weights), np.float64)
            loss = _expect(chain, workspace(chain), scorer.weights, changes, weights, marginals, pairs)
            return *self._counts_of(
                number, marginals, pairs.reshape(-1, chain.tokens.stride)[:n, :n] * (parameters.links[:n] > 0)
            ), loss

        sums = _summed(self._threads.stream(of_part, range(len(self.parts))))
        priors = ((self.prior, parameters.emissions), (self._link_prior, parameters.links))
        return Counts(*sums[:3]), float(
            sums[3] - sum((counts * np.log(each.clip(1e-300))).sum() for counts, each in priors)
        )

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
