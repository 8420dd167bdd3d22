"""Sum-product messages between binary variables, as odds, which need neither exp nor log.

While they are in use, a belief is two unscaled probabilities and a message is the odds in its row's second place.
"""

import math

import numpy as np

from crfkit.inference.topology import GraphWork, Topology
from crfkit.runtime.jit import inlined, kernel
from crfkit.runtime.simd import width

_MAX_LOG_ODDS = 300


@kernel
def begin_odds(graph: Topology, work: GraphWork) -> bool:
    """Turn fresh beliefs and messages into odds, if the graph is one example of pairs and no odds can overflow."""
    if width(graph.lanes) != 2 or len(graph.is_forest) != 1 or len(graph.link_variables) != 2 * len(graph.tables):
        return False
    least, degree = 1.0, 1
    for table in graph.tables:
        least = min(
            least, work.factors[table], work.factors[table + 1], work.factors[table + 2], work.factors[table + 3]
        )
    for variable in range(len(graph.cardinalities)):
        degree = max(degree, graph.neighbour_offsets[variable + 1] - graph.neighbour_offsets[variable])
    if least < math.exp(-_MAX_LOG_ODDS / degree):
        return False
    for at in range(work.first_row, work.first_spare):
        work.factors[at] = math.exp(work.factors[at])
    for link in range(len(graph.link_variables)):
        work.messages[2 * link + 1] = 1
    return True


@inlined
def send_odds(graph: Topology, work: GraphWork, link: int, damping: float, is_measured: bool) -> float:
    """Renew the message along `link`, and return the change in its variable's probabilities."""
    factors, at = work.factors, np.uint64
    table = graph.tables[at(link >> 1)] + 4 - 4 * (link & 1)
    source = work.first_row + 2 * graph.link_variables[at(link ^ 1)]
    target = work.first_row + 2 * graph.link_variables[at(link)]
    off, on = factors[at(source)] * work.messages[at(2 * (link ^ 1) + 1)], factors[at(source + 1)]
    odds = (off * factors[at(table + 1)] + on * factors[at(table + 3)]) / (
        off * factors[at(table)] + on * factors[at(table + 2)]
    )
    ratio = odds / work.messages[at(2 * link + 1)]
    if damping:
        ratio = math.sqrt(ratio) if damping == 0.5 else ratio ** (1 - damping)
    work.messages[at(2 * link + 1)] *= ratio
    off, on = factors[at(target)], factors[at(target + 1)]
    factors[at(target + 1)] = on * ratio
    return abs(off / (off + on) - off / (off + on * ratio)) if is_measured else 0.0


@kernel
def end_odds(graph: Topology, work: GraphWork) -> None:
    """Turn beliefs and messages back into logarithms."""
    for at in range(work.first_row, work.first_spare):
        work.factors[at] = work.scores[at]
    for link in range(len(graph.link_variables)):
        work.messages[2 * link + 1] = math.log(work.messages[2 * link + 1])
        work.factors[work.first_row + 2 * graph.link_variables[link] + 1] += work.messages[2 * link + 1]
