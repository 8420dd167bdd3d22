"""A product of tables, compiled for the junction tree and kept for many sets of evidence.

If one tree for all evidence is cheaper to run than a new one is to plan, that tree answers everything. Otherwise each
set of evidence gets a tree without its observed variables.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crfkit.inference.conditionals import pseudo_likelihood
from crfkit.inference.elimination import Elimination, Scopes, order_variables
from crfkit.inference.factor_graph import cleaned
from crfkit.inference.factor_tables import prepare_tables
from crfkit.inference.junction_plan import BLOCK, Plans, affordable_room, too_large, write_plan
from crfkit.inference.junction_tree import eliminate, exact_marginals, exact_states
from crfkit.inference.rows import add_scaled, centre
from crfkit.inference.sampling import draw
from crfkit.inference.semiring import LOG
from crfkit.inference.topology import GraphWork, Topology, new_graph_work, new_topology
from crfkit.networks.product import UNOBSERVED, Evidence, Product
from crfkit.runtime.executor import Threads
from crfkit.runtime.jit import Array, kernel
from crfkit.runtime.memory import offsets_of, round_up, select_runs
from crfkit.runtime.simd import lanes_of

_CELLS_PER_CALL = 1 << 23
_ORDERS_KEPT = 64
_NOTHING = np.zeros(0)


def planning_cost(n_variables: int) -> float:
    """How many cells of cliques could be run in the time that it takes to plan a tree."""
    return 100_000 + 1_500 * n_variables


class Answers(NamedTuple):
    """For each case, log Z and the wanted marginals end to end. `counts` sums the tables' marginals over the cases."""

    log_z: Array
    marginals: Array
    counts: Array


@kernel
def _observe(graph: Topology, work: GraphWork, rows: Array, states: Array) -> float:
    """Write the variables' scores less their largest, and return the sum of those."""
    removed = 0.0
    for variable in range(len(states)):
        start, observed = variable * graph.stride, states[variable]
        for state in range(graph.stride):
            is_allowed = observed < 0 or observed == state
            work.scores[work.first_row + start + state] = rows[start + state] if is_allowed else -math.inf
        removed += centre(work.scores, work.first_row + start, graph.stride, graph.lanes)
    return removed


@kernel
def _solve(
    graph: Topology, work: GraphWork, plan: Plans, rows: Array, cases: Array, weights: Array, cells: Array, out: Answers
) -> None:
    for case in range(len(cases)):
        removed = _observe(graph, work, rows, cases[case])
        log_z = out.log_z[case] = removed + exact_marginals(graph, work, 0, plan, 0)
        if log_z > -math.inf:
            for k in range(len(cells)):
                probability = work.marginals[work.first_row + cells[k]]
                out.marginals[case, k] = min(probability, 1.0) if probability > 1e-100 else 0.0
            if len(weights):
                add_scaled(work.marginals, 0, work.first_row, weights[case], out.counts, 0, graph.lanes)


@kernel
def _draw_all(graph: Topology, work: GraphWork, plan: Plans, uniforms: Array, samples: Array) -> None:
    space, n_turns = eliminate(graph, work, 0, plan, 0, LOG)
    for row in range(len(samples)):
        draw(space, n_turns, uniforms[row], samples[row], work.scratch)


@kernel
def _sum_pseudo_likelihood(graph: Topology, work: GraphWork, cases: Array, weights: Array, slopes: Array) -> float:
    loss = 0.0
    for case in range(len(cases)):
        loss += weights[case] * pseudo_likelihood(graph, work, 0, cases[case])
        add_scaled(work.marginals, 0, work.first_row, weights[case], slopes, 0, graph.lanes)
    return loss


class Solver:
    """Threads may share one. A query that needs over `max_memory` bytes is refused before they are allocated."""

    def __init__(self, product: Product, max_memory: float, *, for_any_evidence: bool = True) -> None:
        self.product, self._for_any_evidence = product, for_any_evidence
        self._max_room = affordable_room(max_memory)
        n_variables, tables = len(product.cardinalities), product.tables
        self._sizes = np.array([table.size for table in tables], np.int64)
        padded = -(-self._sizes // BLOCK) * BLOCK
        self._starts = offsets_of(padded)
        # Every network has the same lanes, so that all share one set of compiled kernels.
        self._graph = new_topology(
            round_up(int(product.cardinalities.max()), BLOCK),
            lanes_of(BLOCK),
            np.array([0, n_variables]),
            np.array([0, len(tables)]),
            product.cardinalities,
            product.offsets,
            product.variables,
            np.array([stride for table in tables for stride in table.strides], np.int64) // 8,
            self._starts[:-1],
            padded,
        )
        self._orders: dict[bytes, Elimination | None] = {}
        self._idle: list[GraphWork] = []

    def marginals(self, evidence: Evidence, variables: Array | None = None, *, of_tables: bool = False) -> Answers:
        """Of one case. By default, those of all the variables."""
        cells = self._all_cells if variables is None else self._cells_of(variables)
        found = self._run(evidence.states[None], np.ones(1) if of_tables else _NOTHING, cells, self._rows(evidence))
        return found._replace(counts=cleaned(self._unpadded(found.counts))) if of_tables else found

    def solve_cases(self, cases: Array, variables: Array, weights: Array | None, n_jobs: int | None) -> Answers:
        """`counts` is left empty if there are no `weights`."""
        cells, general = self._cells_of(variables), self._general
        at_once = 1 + _CELLS_PER_CALL // (general.room + 100 * len(general.steps)) if general else 1

        def run(first: int) -> Answers:
            chunk = slice(first, first + at_once)
            return self._run(cases[chunk], _NOTHING if weights is None else weights[chunk], cells, self._blank_rows)

        log_z, marginals, counts = np.zeros(len(cases)), np.zeros((len(cases), len(cells))), np.zeros(self._starts[-1])
        firsts = range(0, len(cases), at_once)
        # A tree of its own may take all the memory that is allowed.
        with Threads(n_jobs if general else 1) as threads:
            for first, found in zip(firsts, threads.stream(run, firsts), strict=True):
                log_z[first : first + at_once], marginals[first : first + at_once] = found[:2]
                counts[: len(found.counts)] += found.counts
        return Answers(log_z, marginals, _NOTHING if weights is None else self._unpadded(counts))

    def best_states(self, evidence: Evidence, is_maximised: Array | None = None) -> Array:
        """By default of all variables. Otherwise the rest are summed out, and their states mean nothing."""
        plan, states = self._plan(evidence.states, is_maximised), np.zeros_like(evidence.states)
        exact_states(self._graph, self._observed_work(plan.room, evidence), 0, plan, 0, states)
        return states

    def sample(self, evidence: Evidence, count: int, random: np.random.Generator) -> Array:
        plan, samples = self._plan(evidence.states), np.tile(evidence.states.clip(0), (count, 1))
        work, at_once = (
            self._observed_work(plan.room, evidence),
            1 + max(_CELLS_PER_CALL, plan.room) // samples.shape[1],
        )
        for first in range(0, count, at_once):
            chunk = samples[first : first + at_once]
            _draw_all(self._graph, work, plan, random.random(chunk.shape), chunk)
        return samples

    def pseudo_likelihood(self, cases: Array, weights: Array) -> tuple[float, Array]:
        """Its negative log for complete cases, and the derivatives of that by the tables' scores."""
        nothing = Evidence(np.full(cases.shape[1], UNOBSERVED, np.int32), {})
        slopes = np.zeros(self._starts[-1])
        loss = _sum_pseudo_likelihood(self._graph, self._observed_work(0, nothing), cases, weights, slopes)
        return loss, self._unpadded(slopes)

    def load_scores(self, scores: Array) -> None:
        """Replace the tables by these logarithms, end to end."""
        self._scores[self._table_cells] = scores
        self._idle.clear()

    @property
    def is_cheap(self) -> bool:
        """Whether it has one tree for all evidence."""
        return self._general is not None

    def cost(self, states: Array) -> float:
        """The summed size of the cliques under this evidence, or inf if they are too large."""
        return found.cost if (found := self._order(self._scopes(states))) else math.inf

    def _run(self, cases: Array, weights: Array, cells: Array, rows: Array) -> Answers:
        plan = self._plan(cases[0])
        idle = self._idle if plan is self._general else []
        try:
            work = idle.pop()
        except IndexError:
            work = self._new_work(plan.room)
        counts = np.zeros(work.first_row) if len(weights) else _NOTHING
        found = Answers(np.empty(len(cases)), np.zeros((len(cases), len(cells))), counts)
        _solve(self._graph, work, plan, rows, cases, weights, cells, found)
        idle.append(work)
        return found

    def _scopes(self, states: Array, is_late: Array | None = None) -> Scopes:
        sizes = np.where(states == UNOBSERVED, self.product.cardinalities, 1)
        is_late = np.zeros(len(sizes), bool) if is_late is None else is_late
        return Scopes(sizes, self.product.offsets, self.product.variables, self._graph.order, is_late)

    def _written(self, scopes: Scopes, found: Elimination, states: Array) -> Plans:
        fixed = np.where(self.product.cardinalities == 1, np.int64(0), states)
        return write_plan(scopes, self._graph.link_strides, found, fixed)

    @cached_property
    def _general(self) -> Plans | None:
        if not self._for_any_evidence:
            return None
        scopes = self._scopes(states := np.full(len(self.product.cardinalities), UNOBSERVED))
        found = order_variables(scopes, min(planning_cost(len(states)), self._max_room))
        return self._written(scopes, found, states) if found else None

    def _order(self, scopes: Scopes) -> Elimination | None:
        key = (scopes.sizes == 1).tobytes() + scopes.is_late.tobytes()
        if isinstance(found := self._orders.get(key, False), bool):
            if len(self._orders) >= _ORDERS_KEPT:
                self._orders.clear()
            found = self._orders[key] = order_variables(scopes, self._max_room * scopes.sizes.max())
        return found

    def _plan(self, states: Array, is_maximised: Array | None = None) -> Plans:
        if is_maximised is None and self._general:
            return self._general
        found = self._order(scopes := self._scopes(states, is_maximised))
        plan = self._written(scopes, found, states) if found else None
        if not plan or plan.room > self._max_room:
            raise too_large(plan, self._max_room)
        return plan

    @cached_property
    def _table_cells(self) -> Array:
        return np.repeat(self._starts[:-1] - offsets_of(self._sizes)[:-1], self._sizes) + np.arange(self._sizes.sum())

    def _unpadded(self, of_tables: Array) -> Array:
        return of_tables[self._table_cells]

    @cached_property
    def _scores(self) -> Array:
        padded = np.zeros(self._starts[-1])
        for start, table in zip(self._starts.tolist(), self.product.tables, strict=False):
            padded[start : start + table.size] = table.ravel()
        with np.errstate(divide="ignore"):
            return np.log(padded, out=padded)

    def _new_work(self, room: int) -> GraphWork:
        work = new_graph_work(self._graph, len(self._scores), room, np.float64)
        work.scores[: work.first_row] = self._scores
        prepare_tables(self._graph, work, np.zeros(len(self._sizes), np.int64))
        return work

    def _observed_work(self, room: int, evidence: Evidence) -> GraphWork:
        _observe(self._graph, work := self._new_work(room), self._rows(evidence), evidence.states)
        return work

    @cached_property
    def _blank_rows(self) -> Array:
        return np.where(np.arange(self._graph.stride) < self.product.cardinalities[:, None], 0.0, -np.inf).ravel()

    def _rows(self, evidence: Evidence) -> Array:
        rows = self._blank_rows.copy() if evidence.scores else self._blank_rows
        for variable, scores in evidence.scores.items():
            rows[variable * self._graph.stride :][: len(scores)] = scores
        return rows

    @cached_property
    def _all_cells(self) -> Array:
        return np.flatnonzero(self._blank_rows == 0)

    def _cells_of(self, variables: Array) -> Array:
        return self._all_cells[select_runs(offsets_of(self.product.cardinalities), variables)[1]]
