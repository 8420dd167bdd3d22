"""Each variable's distribution given all the others: for Gibbs sampling, and for pseudo-likelihood."""

import math

from crfkit.inference.choices import pick
from crfkit.inference.rows import add_scaled, copy, softmax
from crfkit.inference.topology import GraphWork, Topology, cell_of, clear_table_marginals, row_of
from crfkit.runtime.jit import Array, inlined, kernel


@inlined
def _line(graph: Topology, link: int, states: Array) -> int:
    """Where the factor's score is for state 0 of the link's variable, the others being as they are."""
    return (
        cell_of(graph, graph.link_factors[link], states) - states[graph.link_variables[link]] * graph.link_strides[link]
    )


@inlined
def _conditional(graph: Topology, work: GraphWork, example: int, variable: int, states: Array) -> float:
    """Leave it in `scratch`, and return the log probability of the present state."""
    copy(work.scores, row_of(graph, work, example, variable), graph.stride, work.scratch, 0, graph.lanes)
    for k in range(graph.neighbour_offsets[variable], graph.neighbour_offsets[variable + 1]):
        link = graph.neighbour_links[k]
        at = _line(graph, link, states)
        for state in range(graph.cardinalities[variable]):
            work.scratch[state] += work.scores[at + state * graph.link_strides[link]]
    return float(work.scratch[states[variable]]) - softmax(work.scratch, 0, graph.stride, graph.lanes)


@kernel
def pseudo_likelihood(graph: Topology, work: GraphWork, example: int, states: Array) -> float:
    """Return -sum log p(state | the others), and leave its derivatives by the scores in `marginals`."""
    clear_table_marginals(graph, work, example)
    loss = 0.0
    for variable in range(graph.variable_offsets[example], graph.variable_offsets[example + 1]):
        loss -= _conditional(graph, work, example, variable, states)
        work.scratch[states[variable]] -= 1
        copy(work.scratch, 0, graph.stride, work.marginals, row_of(graph, work, example, variable), graph.lanes)
        for k in range(graph.neighbour_offsets[variable], graph.neighbour_offsets[variable + 1]):
            link = graph.neighbour_links[k]
            at = _line(graph, link, states)
            for state in range(graph.cardinalities[variable]):
                work.marginals[at + state * graph.link_strides[link]] += work.scratch[state]
    return loss


@kernel
def gibbs_sweeps(graph: Topology, work: GraphWork, states: Array, uniforms: Array, samples: Array) -> None:
    """For a single graph: a sweep for each row of `uniforms`, which ends at that row of `samples`.

    `marginals` gains the conditionals of the variables, which vary less than their counts, and the factors' counts.
    """
    for sweep in range(len(uniforms)):
        for variable in range(len(states)):
            _conditional(graph, work, 0, variable, states)
            add_scaled(
                work.scratch, 0, graph.stride, 1.0, work.marginals, row_of(graph, work, 0, variable), graph.lanes
            )
            chosen = pick(work.scratch, graph.cardinalities[variable], uniforms[sweep, variable])
            # Among states that are all ruled out it wanders, in search of a way out.
            chosen = chosen if chosen >= 0 else math.floor(uniforms[sweep, variable] * graph.cardinalities[variable])
            if work.scores[row_of(graph, work, 0, variable) + chosen] > -math.inf:
                states[variable] = chosen
            samples[sweep, variable] = states[variable]
        for factor in range(len(graph.tables)):
            work.marginals[cell_of(graph, factor, states)] += 1
