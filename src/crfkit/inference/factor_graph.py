"""Inference in any discrete factor graph: arrays in, and arrays out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.inference.belief_propagation import Propagation, bethe_marginals, choose_states, propagate
from crfkit.inference.factor_tables import Factors, FactorTables, checked_factors
from crfkit.inference.gibbs import run_chains
from crfkit.inference.junction_plan import Plans, affordable_room, plan_example, too_large
from crfkit.inference.junction_tree import exact_marginals, exact_states
from crfkit.inference.semiring import LOG, MAX
from crfkit.inference.topology import GraphWork, score_states
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array

_METHODS = ("auto", "exact", "bp")


@dataclass(frozen=True)
class Marginals:
    """`log_z` is Bethe's estimate after loopy belief propagation, and None after Gibbs sampling."""

    variables: list[Array] = field(repr=False)
    log_z: float | None
    method: str
    exact: bool
    converged: bool
    iterations: int
    _of_factors: Callable[[], list[Array]] = field(repr=False)

    @cached_property
    def factors(self) -> list[Array]:
        """The joint distribution of each factor's variables."""
        return self._of_factors()


class Assignment(NamedTuple):
    """`score` is the sum of the log potentials."""

    states: Array
    score: float
    method: str
    exact: bool
    converged: bool


class Samples(NamedTuple):
    """A row for each sweep of Gibbs sampling, so that neighbouring rows are correlated."""

    states: Array
    converged: bool
    exact: bool = False


class _Query(NamedTuple):
    tables: FactorTables
    work: GraphWork
    plan: Plans | None
    constant: float
    method: str


class FactorGraph:
    """A product of tables over variables 0, 1, ..., which have the given numbers of states.

    `evidence` maps variables to their observed states. With `method="auto"` a query is exact if that fits in
    `max_memory` bytes, and otherwise uses loopy belief propagation, for at most `max_iter` sweeps or until no
    probability moves by `tol`. `"exact"` refuses instead, and `"bp"` does not try.
    """

    def __init__(self, cardinalities: Sequence[int] | Array) -> None:
        given = np.asarray(cardinalities)
        if given.ndim != 1 or not given.size or given.dtype.kind not in "iu" or given.min() < 1:
            raise DataError("cardinalities must be a list of integers from 1 up, one for each variable")
        self.cardinalities = given.astype(np.int64)
        self.n_factors = 0
        self._factors: list[Factors] = []
        self._layouts: dict[bool, FactorTables] = {}

    def add_factor(self, variables: Sequence[int], table: Any, *, log: bool = False) -> None:
        """`table` has an axis for each variable. It holds potentials, which may be 0, or with `log` their logs."""
        self.add_factors([variables], [table], log=log)

    def add_factors(self, variables: Any, tables: Any, *, log: bool = False) -> None:
        """Many of one shape: a row of variables for each, and a table for each or one for all."""
        if len(variables):
            self._factors.append(checked_factors(self.cardinalities, self.n_factors, variables, tables, log))
            self.n_factors += len(variables)
            self._layouts.clear()

    def _tables(self, is_narrow: bool) -> FactorTables:
        is_narrow = is_narrow and self.cardinalities.max() <= 4
        if is_narrow not in self._layouts:
            self._layouts[is_narrow] = FactorTables(self.cardinalities, self._factors, is_narrow)
        return self._layouts[is_narrow]

    def marginals(
        self,
        evidence: Mapping[int, int] | None = None,
        *,
        method: str = "auto",
        max_memory: float = 4e9,
        max_iter: int = 200,
        tol: float = 1e-6,
        damping: float = 0.5,
        n_samples: int = 10_000,
        random_state: int | None = 0,
    ) -> Marginals:
        """Each variable's and each factor's distribution, and log Z. `method` may also be "gibbs"."""
        options, log_z = _propagation(max_iter, tol, damping), None
        tables, work, plan, constant, method = self._query(evidence, method, (*_METHODS, "gibbs"), max_memory)
        graph, found, iterations, converged = tables.topology, work.marginals[: work.first_spare], 1, True
        if plan:
            log_z = constant + exact_marginals(graph, work, 0, plan, 0)
        elif method == "gibbs":
            found, _, converged = run_chains(graph, work, _count("n_samples", n_samples), random_state, False)
            iterations = n_samples
        else:
            propagate(graph, work, 0, LOG, options)
            log_z, (iterations, converged) = constant + bethe_marginals(graph, work, 0), work.status.tolist()
        _require_possible(log_z != -np.inf, evidence)
        rows = cleaned(found[work.first_row :]).reshape(tables.rows.shape)
        variables = list(rows[:, : self.cardinalities.max()])
        for variable in np.flatnonzero(self.cardinalities < self.cardinalities.max()).tolist():
            variables[variable] = variables[variable][: self.cardinalities[variable]]
        tables_part = found[: work.first_row].copy() if plan else found

        def of_factors() -> list[Array]:
            return tables.factor_marginals(cleaned(tables_part), rows)

        return Marginals(
            variables, log_z, method, method not in ("bp", "gibbs"), bool(converged), iterations, of_factors
        )

    def most_probable(
        self,
        evidence: Mapping[int, int] | None = None,
        *,
        method: str = "auto",
        max_memory: float = 4e9,
        max_iter: int = 200,
        tol: float = 1e-6,
        damping: float = 0.5,
    ) -> Assignment:
        """The best joint state, which need not be each variable's best. An inexact one may have the score -inf."""
        options = _propagation(max_iter, tol, damping)
        tables, work, plan, constant, method = self._query(evidence, method, _METHODS, max_memory)
        graph, states = tables.topology, np.zeros(len(self.cardinalities), np.int32)
        if plan:
            exact_states(graph, work, 0, plan, 0, states)
        else:
            propagate(graph, work, 0, MAX, options)
            choose_states(graph, work, 0, states)
        score = constant + score_states(graph, work, 0, states)
        _require_possible(score > -np.inf or method == "bp", evidence)
        return Assignment(states, score, method, method != "bp", bool(plan or work.status[1]))

    def sample(
        self, n_samples: int, evidence: Mapping[int, int] | None = None, *, random_state: int | None = 0
    ) -> Samples:
        tables, work, *_ = self._query(evidence, "gibbs", ("gibbs",), 0)
        return Samples(*run_chains(tables.topology, work, _count("n_samples", n_samples), random_state, True)[1:])

    def _query(
        self, evidence: Mapping[int, int] | None, method: str, known: Sequence[str], max_memory: float
    ) -> _Query:
        if method not in known:
            raise ValueError(f"method must be one of {', '.join(known)}, not {method!r}")
        tables, fixed, plan = self._tables(True), self._observed(evidence or {}), None
        if tables.topology.is_forest[0] and method != "gibbs":
            method = "tree"
        elif method in ("auto", "exact"):
            plan = self._plan(fixed, affordable_room(max_memory), method == "exact")
            tables, method = self._tables(not plan), "junction tree" if plan else "bp"
        is_allowed = (fixed[:, None] < 0) | (fixed[:, None] == np.arange(tables.rows.shape[1]))
        rows = np.where(is_allowed, tables.rows, -np.inf)
        tops = rows.max(axis=1)
        _require_possible(tops.min() > -np.inf and tables.constant > -np.inf, evidence)
        work = tables.new_work(plan.room if plan else 0)
        work.scores[work.first_row :] = (rows - tops[:, None]).ravel()
        return _Query(tables, work, plan, tables.constant + float(tops.sum()), method)

    def _plan(self, fixed: Array, room: float, is_required: bool) -> Plans | None:
        plan = plan_example(self._tables(False).topology, 0, room * self.cardinalities.max(), fixed)
        if plan and plan.room <= room:
            return plan
        if is_required:
            raise too_large(plan, room)
        return None

    def _observed(self, evidence: Mapping[int, int]) -> Array:
        if not isinstance(evidence, Mapping):
            raise DataError(f"evidence must be a dict from variables to states, not {evidence!r:.40}")
        fixed = np.full(len(self.cardinalities), -1)
        for variable, state in evidence.items():
            if not isinstance(variable, Integral) or not 0 <= int(variable) < len(fixed):
                raise DataError(f"the evidence names the variable {variable!r}; they run from 0 to {len(fixed) - 1}")
            if not isinstance(state, Integral) or not 0 <= int(state) < self.cardinalities[variable]:
                raise DataError(f"variable {variable} has no state {state!r}; it has {self.cardinalities[variable]}")
            fixed[variable] = state
        return fixed


def cleaned(probabilities: Array) -> Array:
    """What is left of a floor reads as 0."""
    return np.where(probabilities > 1e-100, probabilities.clip(0, 1), 0)


def _count(name: str, value: Any) -> int:
    check_number(name, value, 1, whole=True)
    return int(value)


def _propagation(max_iter: int, tol: float, damping: float) -> Propagation:
    if not (tol >= 0 and 0 <= damping < 1):
        raise ValueError(f"tol must be at least 0, and damping from 0 to below 1, not {tol!r} and {damping!r}")
    return Propagation(_count("max_iter", max_iter), float(tol), float(damping))


def _require_possible(condition: bool, evidence: Mapping[int, int] | None) -> None:
    if not condition:
        raise DataError("the evidence is impossible" if evidence else "every joint state has the potential 0")
