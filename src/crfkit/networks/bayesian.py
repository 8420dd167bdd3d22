"""A Bayesian network: each variable has a table of its probabilities given its parents."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import networkx as nx
import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.networks.cases import Cases
from crfkit.networks.em import check_stopping
from crfkit.networks.factor import Factor, checked_table
from crfkit.networks.learning import Expectations, learn_conditionals
from crfkit.networks.markov import MarkovNetwork
from crfkit.networks.names import Name, Names, listed
from crfkit.networks.network import Network
from crfkit.networks.product import distinct_cases
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array

# A row may miss 1 by what rounding its entries to two places explains, and by no more than 0.33 * 3 does.
_ROUNDING_PER_STATE, _MOST_ROUNDING = 0.00499, 0.0101
_STARTS_IF_HIDDEN = 3


def _parents_of(structure: Any) -> dict[Name, tuple[Name, ...]]:
    if isinstance(structure, nx.DiGraph):
        structure = {node: list(structure.predecessors(node)) for node in structure}
    elif not isinstance(structure, Mapping):
        edges, structure = list(structure), {}
        for edge in edges:
            if not isinstance(edge, tuple | list) or len(edge) != 2:
                raise DataTypeError(f"an edge must be a pair (parent, child), not {edge!r:.40}")
            structure.setdefault(edge[0], [])
            structure.setdefault(edge[1], []).append(edge[0])
    return {
        child: Names([parents] if isinstance(parents, str | Integral) else parents, str(child), "parent").names
        for child, parents in structure.items()
    }


class BayesianNetwork(Network):
    """`structure` is a list of edges (parent, child), a dict from children to their parents, or a NetworkX DiGraph.

    `states` maps variables to their states or to a count. `tables` maps each variable to an array with an axis for each
    parent in order and then its own, or to the rows of that array, or to a `Factor`. A network without tables can
    answer questions of structure, and can learn its tables and states with `fit`.
    """

    def __init__(
        self, structure: Any, states: Mapping[Name, Any] | None = None, tables: Mapping[Name, Any] | None = None
    ) -> None:
        parents, graph = _parents_of(structure), nx.DiGraph()
        graph.add_nodes_from([*(states or {}), *parents])
        graph.add_edges_from((parent, child) for child, each in parents.items() for parent in each)
        if not nx.is_directed_acyclic_graph(graph):
            cycle = [parent for parent, _ in nx.find_cycle(graph)]
            raise DataError(f"{cycle[0]} is its own ancestor: {' -> '.join(map(str, [*cycle, cycle[0]]))}")
        super().__init__(graph, states or {}, [(*parents.get(child, ()), child) for child in graph])
        self._order = np.array(self._variables.numbers(list(nx.topological_sort(graph))), np.int64)
        if tables is not None:
            self._require_states()
            given = self._by_variable(tables, "tables")
            for variable in (each for each in self.variables if each not in given):
                raise DataError(f"{variable} has no table")
            self._tables = [self._conditional(scope, given[scope[-1]]) for scope in self._scopes]

    def parents(self, variable: Name) -> tuple[Name, ...]:
        """In the order of its table's axes."""
        return self._scopes[self._variables.number(variable)][:-1]

    def table(self, variable: Name) -> Factor:
        """Its distribution given its parents."""
        number = self._variables.number(variable)
        table = self._engine.product.tables[number]
        return Factor({each: self._states[each] for each in self._scopes[number]}, table)

    def moralise(self) -> MarkovNetwork:
        """The same distribution as a Markov network, in which each variable's parents are joined."""
        return MarkovNetwork(self._scopes, dict.fromkeys(self.variables) | self.states, self._tables)

    def factorisation(self) -> str:
        """As in "p(a, b) = p(a) p(b | a)"."""
        scopes = ([*map(str, self.parents(each)), str(each)] for each in nx.topological_sort(self.graph))
        product = " ".join(f"p({child}{' | ' * bool(given)}{', '.join(given)})" for *given, child in scopes)
        return f"p({', '.join(map(str, self.variables))}) = {product}"

    def fit(
        self,
        cases: Any,
        *,
        prior: float | Mapping[Name, Any] = 1.0,
        max_iter: int = 500,
        tol: float = 1e-6,
        n_init: int | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        encoding: str = "utf-8",
        n_jobs: int | None = None,
    ) -> Self:
        """Replace the tables: by counting if the cases are complete, and otherwise by EM.

        `prior` is a Dirichlet prior's count, added to every entry; 0 gives maximum likelihood. As a dict, it has a
        count or a table of them for each variable, and 0 for any left out. EM keeps the best of `n_init` runs: 3
        if a variable is hidden and otherwise 1. With `warm_start` it makes one run, from the present tables.
        """
        check_stopping(max_iter, tol)
        check_number("n_init", n_init, 1, whole=True, optional=True)
        states, rows = self._training_cases(table := Cases(cases, self._variables, encoding))
        product, random = self._product(states), np.random.default_rng(random_state)
        data = Expectations(product, *distinct_cases(rows)[:2], self.max_memory, n_jobs)
        if warm_start and not data.is_complete:
            for row in np.flatnonzero(self._engine.case_log_masses(rows, n_jobs) == -np.inf)[:1]:
                raise DataError(f"{table.place(row)}: the case is impossible under the tables that EM is to start from")
            starts = [self._engine.product.tables]
        else:
            # From uniform tables, a hidden variable's states are alike and would stay so.
            starts = [[each / each.shape[-1] for each in product.tables]] * (not data.has_hidden)
            while len(starts) < (n_init or (_STARTS_IF_HIDDEN if data.has_hidden else 1)):
                starts.append([random.dirichlet([3] * each.shape[-1], each.shape[:-1]) for each in product.tables])
        given = self._by_variable(prior, "prior") if isinstance(prior, Mapping) else dict.fromkeys(states, prior)
        priors = [_prior_of(name, given.get(name, 0), ones) for name, ones in zip(states, product.tables, strict=True)]
        return self._fitted(states, learn_conditionals(data, priors, starts, max_iter, tol))

    def _by_variable(self, given: Any, what: str) -> dict[Name, Any]:
        if not isinstance(given, Mapping):
            raise DataTypeError(f"{what} must be a dict whose keys are variables, not {given!r:.40}")
        return {self.variables[self._variables.number(name)]: value for name, value in given.items()}

    def _conditional(self, scope: tuple[Name, ...], given: Any) -> Array:
        table = self._checked(scope, given, f"the table of {scope[-1]}")
        sums = table.sum(axis=-1, keepdims=True)
        if np.abs(sums - 1).max() > min(_ROUNDING_PER_STATE * table.shape[-1], _MOST_ROUNDING):
            worst = np.unravel_index(np.abs(sums - 1).argmax(), sums.shape)
            row = listed(f"{each}={self._states[each].names[at]}" for each, at in zip(scope[:-1], worst, strict=False))
            raise DataError(
                f"the probabilities of {scope[-1]}{' given ' * bool(row)}{row} sum to {sums[worst]:g}, not 1"
            )
        return table / sums


def _prior_of(variable: Name, counts: Any, like: Array) -> Array:
    return checked_table(
        np.full(like.shape, counts) if np.ndim(counts) == 0 else counts, like.shape, f"the prior of {variable}"
    )
