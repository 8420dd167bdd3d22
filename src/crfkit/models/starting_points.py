"""Where Baum-Welch begins."""

from collections.abc import Iterator

import numpy as np

from crfkit.features.batch import Batch
from crfkit.models.baum_welch import BaumWelch
from crfkit.models.generative import Parameters
from crfkit.runtime.jit import Array

_MAX_CLUSTERED = 10_000


def _random_guesses(steps: BaumWelch, n_states: int, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """States start from clusters of the numbers, or else from a random leaning of each category."""
    parts = [part.structure for part in steps.parts]
    numbers = [np.nan_to_num(part.numbers.T) for part in parts]
    if not len(parts[0].numbers):
        leanings = random.gumbel(size=(len(steps.prior), n_states))
        scores = (
            Batch(part.example_offsets, part.token_offsets, part.categories).matrix(len(leanings)) @ leanings
            for part in parts
        )
    else:
        from sklearn.cluster import KMeans

        sample = np.unique(random.permutation(np.vstack(numbers))[:_MAX_CLUSTERED], axis=0)
        centres = random.normal(size=(n_states, sample.shape[1]))
        found = (
            KMeans(min(n_states, len(sample)), n_init=1, random_state=random.integers(2**31))
            .fit(sample)
            .cluster_centers_
        )
        centres[: len(found)] = found
        scores = (8 * (each @ centres.T - 0.5 * (centres**2).sum(axis=1)) for each in numbers)
    for part, each in zip(steps.parts, scores, strict=True):
        shares = np.exp(each - each.max(axis=1, keepdims=True)) + 1e-4
        shares *= np.exp(part.known.table[part.known.rows]) if len(part.known.rows) else 1
        yield shares / shares.sum(axis=1, keepdims=True), np.arange(len(shares), dtype=np.int32)


def from_labels(steps: BaumWelch, shares: Array) -> Parameters:
    """Tokens count by the row of `shares` for their set of labels."""
    return steps.maximise(steps.count((shares, part.known.rows) for part in steps.parts))


def at_random(steps: BaumWelch, n_states: int, is_chain: bool, random: np.random.Generator) -> Parameters:
    """Random categories give even transitions, a saddle point. So these lean to staying, as those of most data do."""
    parameters = steps.maximise(steps.count(_random_guesses(steps, n_states, random)))
    links = parameters.links * (random.uniform(0.5, 1.5, parameters.links.shape) if is_chain else 1)
    links += np.eye(n_states + 1, n_states) * (links > 0) * (is_chain and not len(parameters.means))
    return parameters._replace(links=links / links.sum(axis=1, keepdims=True))
