"""The n best labellings of a first-order chain without constraints, from its own inference."""

from typing import Any

import numpy as np

from crfkit.inference.n_best import Offers, Ranking, n_best
from crfkit.inference.viterbi import Backtrack
from crfkit.models.queries import workspace
from crfkit.models.solver import Ranked
from crfkit.runtime.jit import Array, kernel
from crfkit.structures.chain import Chain, extent
from crfkit.structures.protocol import decode, infer, load_weights, score, score_labelling


@kernel
def _rank_all(chain: Chain, work: Any, weights: Array, offers: Offers, ranking: Ranking) -> None:
    """The scores become log probabilities."""
    load_weights(chain, work, weights, True)
    for example in range(len(ranking.scores)):
        (first, length), scores = extent(chain, example), ranking.scores[example]
        score(chain, work, weights, example)
        log_z = infer(chain, work, weights, example)
        decode(chain, work, weights, example, ranking.paths[0])
        space = Backtrack(work, chain.edges, weights, first, length)
        n_best(space, length, first, first + length, offers, ranking.paths, scores, work.backward)
        lead = min(0.0, score_labelling(chain, work, weights, example, ranking.paths[0]) - log_z)
        for rank in range(len(scores)):
            scores[rank] += lead


def ranked_chains(chain: Chain, weights: Array, n: int) -> Ranked:
    ranking, offers = Ranking.blank(n, chain.example_offsets, int(np.diff(chain.example_offsets).max()))
    _rank_all(chain, workspace(chain), weights, offers, ranking)
    return Ranked(*ranking)
