"""The exact probability that a span starts and ends where it does, and has its type."""

from crfkit.inference.forward_backward import pair_marginals
from crfkit.inference.lattice import LOCAL, EdgeScores, Lattice
from crfkit.runtime.jit import Array, kernel


@kernel
def span_probability(
    lattice: Lattice,
    edges: EdgeScores,
    weights: Array,
    first: int,
    length: int,
    span: Array,
    types: Array,
    continues: Array,
    mass: Array,
) -> float:
    """After `forward_backward`. `span` is its start, end and type; continues[i, j] says whether j extends a span at i.

    The posterior is a Markov chain, so mass[0], the probability that the span has reached each label, is
    carried along by p(next | this) = pair marginal / marginal. mass[1] is scratch.
    """
    n, stride, start, end = lattice.n_labels, lattice.stride, span[0] - first, span[1] - first
    for j in range(n):
        mass[0, j] = lattice.marginals[j] * (types[j] == span[2])
    for t in range(max(start, 1), min(end + 1, length)):
        pair_marginals(lattice, edges, weights, first, t)
        for j in range(n):
            mass[1, j] = 0
        for i in range(n):
            marginal = lattice.marginals[(t - 1) * stride + i]
            share = 1.0 if t == start else mass[0, i] / marginal if marginal > 0 else 0.0
            for j in range(n if share else 0):
                if continues[i, j] == (start < t < end) and (t == end or types[j] == span[2]):
                    mass[1, j] += share * lattice.matrices[(LOCAL * stride + i) * stride + j]
        for j in range(n):
            mass[0, j] = mass[1, j]
    total = 0.0
    for j in range(n):
        total += mass[0, j]
    return min(total, 1.0)
