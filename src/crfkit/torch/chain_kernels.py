"""A chain's inference over a padded batch. A sequence whose scores are at fault gets the value NaN."""

import math

from crfkit.inference.forward_backward import add_transition_counts, forward_backward
from crfkit.inference.lattice import Lattice, load_transitions
from crfkit.inference.n_best import Offers, n_best
from crfkit.inference.rows import add_scaled, centre_rows, fill
from crfkit.inference.viterbi import Backtrack, path_score, viterbi
from crfkit.runtime.jit import Array, inlined, kernel
from crfkit.torch.padded import END, START, Best, Padded, Slopes, add_row, find_tokens, read_row


@kernel
def _load_scores(batch: Padded, lattice: Lattice, sequence: int, length: int) -> float:
    """Return what centring took off."""
    n, stride, lanes, n_faults = lattice.n_labels, lattice.stride, lattice.lanes, 0
    fill(lattice.scores, 0, length * stride, -math.inf, lanes)
    for t in range(length):
        n_faults += read_row(batch.scores[sequence, batch.positions[t], 0], lattice.scores, t * stride)
    for link, t in ((START, 0), (END, length - 1)):
        add_scaled(batch.links, (n + link) * stride, stride, 1.0, lattice.scores, t * stride, lanes)
    return math.nan if n_faults else centre_rows(lattice.scores, 0, length, stride, lanes)


@inlined
def _count_labelling(batch: Padded, sequence: int, length: int, labels: Array, slopes: Slopes) -> None:
    n = batch.scores.shape[3]
    for t in range(length):
        slopes.scores[sequence, batch.positions[t], 0, labels[t]] += 1
        slopes.links[sequence, labels[t - 1] if t else n + START, labels[t]] += 1
    slopes.links[sequence, n + END, labels[length - 1]] += 1


@kernel
def chain_slopes(batch: Padded, lattice: Lattice, tags: Array, labels: Array, counts: Array, slopes: Slopes) -> None:
    """Of the log-likelihood of `tags`, or of log Z if they are empty. `labels` and `counts` are scratch."""
    n, stride, edges, links = lattice.n_labels, lattice.stride, batch.edges, batch.links
    sign = -1.0 if len(tags) else 1.0
    load_transitions(lattice, links, batch.barriers, True)
    for sequence in range(len(batch.mask)):
        length = find_tokens(batch, sequence)
        slopes.values[sequence] = removed = _load_scores(batch, lattice, sequence, length) if length else 0.0
        if not length or not math.isfinite(removed):
            continue
        log_z = forward_backward(lattice, edges, links, 0, length)
        fill(counts, 0, len(counts), 0.0, lattice.lanes)
        add_transition_counts(lattice, edges, links, 0, length, 1.0, counts)
        for t in range(length):
            add_row(lattice.marginals, t * stride, sign, slopes.scores[sequence, batch.positions[t], 0])
        for previous in range(n):
            add_row(counts, previous * stride, sign, slopes.links[sequence, previous])
        for link, t in ((START, 0), (END, length - 1)):
            add_row(lattice.marginals, t * stride, sign, slopes.links[sequence, n + link])
        if len(tags):
            for t in range(length):
                labels[t] = tags[sequence, batch.positions[t]]
            _count_labelling(batch, sequence, length, labels, slopes)
            slopes.values[sequence] = path_score(lattice, edges, links, 0, length, labels) - log_z
        else:
            slopes.values[sequence] += log_z


@kernel
def _best_path(batch: Padded, lattice: Lattice, sequence: int, best: Best) -> float:
    best.lengths[sequence] = length = find_tokens(batch, sequence)
    score, path = _load_scores(batch, lattice, sequence, length) if length else 0.0, best.paths[sequence, 0]
    if math.isfinite(score):
        viterbi(lattice, batch.edges, batch.links, 0, length, path)
        score += path_score(lattice, batch.edges, batch.links, 0, length, path)
    return score


@kernel
def chain_best(batch: Padded, lattice: Lattice, best: Best) -> None:
    load_transitions(lattice, batch.links, batch.barriers, False)
    for sequence in range(len(batch.mask)):
        best.scores[sequence, 0] = _best_path(batch, lattice, sequence, best)


@kernel
def chain_n_best(batch: Padded, lattice: Lattice, offers: Offers, best: Best) -> None:
    load_transitions(lattice, batch.links, batch.barriers, False)
    for sequence in range(len(batch.mask)):
        top, scores = _best_path(batch, lattice, sequence, best), best.scores[sequence]
        for rank in range(len(scores)):
            scores[rank] = -math.inf
        if math.isfinite(top):
            length = best.lengths[sequence]
            space = Backtrack(lattice, batch.edges, batch.links, 0, length)
            n_best(space, length, 0, length, offers, best.paths[sequence], scores, lattice.backward)
        for rank in range(len(scores)):
            scores[rank] += top
