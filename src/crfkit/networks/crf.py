"""A fitted CRF's factor graph for one input, as a Markov network."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crfkit.errors import DataError
from crfkit.inference.lattice import SCORES, Lattice, transition_into
from crfkit.networks.markov import MarkovNetwork
from crfkit.runtime.jit import Array, interpreted
from crfkit.runtime.memory import require_memory
from crfkit.structures.chain import Chain
from crfkit.structures.graph import Pairwise
from crfkit.structures.protocol import load_weights, score
from crfkit.structures.second_order import SecondOrder

# The numbers of some variables, and scores whose axes may be padded.
_Scored = tuple[list[int], Array]


class UnrolledCRF(MarkovNetwork):
    """Token t has the label `yt`, or `yt.0`, `yt.1`, ... in a factorial model, and the input `xt`, with one state."""

    _draws_factors = True


def _chain_factors(chain: Chain, lattice: Lattice, weights: Array, length: int) -> Iterator[_Scored]:
    for t in range(length):
        yield [t], lattice.scores[t * lattice.stride :]
        if t:
            start, _ = transition_into(lattice, chain.edges, weights, t, SCORES)
            yield [t - 1, t], lattice.matrices[start:][: lattice.stride**2].reshape(-1, lattice.stride)


def _factors(structure: Any, weights: Array) -> Iterator[_Scored]:
    work, length = structure.workspace(0, 1), int(structure.example_offsets[1])
    load_weights(structure, work, weights, False)
    score(structure, work, weights, 0)
    if isinstance(structure, Chain):
        yield from _chain_factors(structure, work, weights, length)
    elif isinstance(structure, SecondOrder):
        yield from _chain_factors(structure.chain, work.chain, weights, length)
        n, stride, cells = work.chain.n_labels, work.chain.stride, structure.pair_cells
        require_memory(16 * length * n * stride**2, "the tables of this second-order chain")
        triples = np.zeros((n * stride, stride))
        triples[cells] = work.triples[: len(cells) * stride].reshape(-1, stride)
        yield from (([t - 2, t - 1, t], triples.reshape(n, stride, stride)) for t in range(2, length))
    else:
        graph = structure.topology
        yield from (([variable], work.rows[variable * graph.stride :]) for variable in range(length))
        for pair, start, size in zip(graph.link_variables.reshape(-1, 2), graph.tables, graph.table_sizes, strict=True):
            yield pair.tolist(), work.graph.scores[start : start + size].reshape(-1, graph.stride)


def _shown(token: Any) -> str:
    token = token[0] if isinstance(token, tuple) and token else token
    return token if isinstance(token, str) else "features"


def unroll(model: Any, example: Any) -> UnrolledCRF:
    """The distribution of the labels of one example. Each table is scaled to have 1 as its largest potential."""
    (chunk,), columns = model.chunks([example]), model.label_columns
    structure, n = model.bind(chunk), len(columns)
    if not isinstance(structure, Chain | SecondOrder | Pairwise):
        raise DataError(f"a {model.kind} model has no fixed factor graph: its factors depend on the labelling")
    if not (length := int(structure.example_offsets[1])):
        raise DataError("an empty example has no factor graph")
    labels = [f"y{at // n}" + f".{at % n}" * (n > 1) for at in range(length)]
    is_raw = model.encoder.form == "tokens"
    tokens = (
        [_shown(token) for tokens in chunk.sequences for token in tokens] if is_raw else ["features"] * (length // n)
    )
    states = {name: list(columns[at % n]) for at, name in enumerate(labels)}
    states |= {f"x{t}": [token] for t, token in enumerate(tokens)}
    scopes, tables = [], list[Array]()
    with interpreted():  # One example takes less time to score than its kernels would to compile.
        for variables, scores in _factors(structure, model.padded_weights):
            if len(variables) > 1 and not model.LINKS_LABELS:
                # Every row of these transitions is the same, so they belong to the later label alone.
                tables[-1] = tables[-1] * np.exp(scores[0, : len(columns[0])] - scores[0].max())
                continue
            scores = scores[tuple(slice(len(columns[each % n])) for each in variables)]
            scopes.append([f"x{variables[0] // n}"] * (len(variables) == 1) + [labels[each] for each in variables])
            tables.append(np.exp(scores - scores.max()))
    return UnrolledCRF(scopes, states, tables)
