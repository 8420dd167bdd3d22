"""A chain's n best labellings, with their probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crfkit.inference.n_best import Candidates, n_best, new_candidates
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import require_memory
from crfkit.structures.chain import Chain, extent
from crfkit.structures.protocol import decode, infer, load_weights, score, score_labelling

MAX_N_BEST = 10_000


@kernel
def _rank_all(
    chain: Chain, work: Any, weights: Array, offers: Candidates, paths: Array, surprises: Array, counts: Array
) -> None:
    """`surprises` gets -log p."""
    load_weights(chain, work, weights, True)
    for example in range(len(counts)):
        first, length = extent(chain, example)
        score(chain, work, weights, example)
        log_z = infer(chain, work, weights, example)
        decode(chain, work, weights, example, paths[0])
        counts[example] = n_best(work, chain.edges, weights, first, length, offers, paths, surprises[example])
        surprise = max(0.0, log_z - score_labelling(chain, work, weights, example, paths[0]))
        for rank in range(counts[example]):
            surprises[example, rank] += surprise


def ranked_labellings(
    chain: Chain, weights: Array, labels: Sequence[Any], n: int
) -> list[list[tuple[list[Any], float]]]:
    offsets = chain.example_offsets
    require_memory(32.0 * n * offsets[-1], f"{n:,} labellings of {offsets[-1]:,} tokens")
    paths, surprises, counts = (
        np.zeros((n, offsets[-1]), np.int32),
        np.zeros((len(offsets) - 1, n)),
        np.empty(len(offsets) - 1, np.int64),
    )
    offers = new_candidates(n, int(np.diff(offsets).max()))
    _rank_all(chain, chain.workspace(0, len(counts)), weights, offers, paths, surprises, counts)
    rows = np.array(labels, object).take(paths).tolist()
    parts = zip(offsets[:-1].tolist(), offsets[1:].tolist(), np.exp(-surprises).tolist(), counts.tolist(), strict=True)
    return [
        [(row[start:end], p) for row, p in zip(rows, found[:count], strict=False)] for start, end, found, count in parts
    ]
