"""A Markov random field: the normalised product of tables of potentials."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, Self

import networkx as nx
import numpy as np

from crfkit.errors import DataError, DataTypeError
from crfkit.networks.cases import Cases
from crfkit.networks.em import check_stopping
from crfkit.networks.factor import Factor
from crfkit.networks.learning import Expectations, learn_potentials, likelihood_loss
from crfkit.networks.names import Name, Names, listed
from crfkit.networks.network import Network
from crfkit.networks.product import UNOBSERVED, distinct_cases
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array


class MarkovNetwork(Network):
    """`factors` is a list of `Factor`s, or of their scopes, or a NetworkX graph, whose edges are then the scopes.

    With scopes, `states` maps variables to their states or to a count, and `tables` has an array for each scope.
    A network without tables can answer questions of structure, and can learn its tables and states with `fit`.
    """

    def __init__(
        self, factors: Any, states: Mapping[Name, Any] | None = None, tables: Sequence[Any] | None = None
    ) -> None:
        if isinstance(factors, nx.Graph):
            factors = [*factors.edges, *((node,) for node in nx.isolates(factors))]
        factors, known = list(factors), dict(states or {})
        if factors and tables is None and all(isinstance(each, Factor) for each in factors):
            factors, tables = [each.variables for each in factors], factors
            for table in tables:
                known |= {name: each for name, each in table.states.items() if name not in known}
        graph, scopes = nx.Graph(), []
        graph.add_nodes_from(known)
        for number, scope in enumerate(factors):
            if isinstance(scope, str) or not isinstance(scope, Iterable) or isinstance(scope, Factor):
                raise DataTypeError(
                    f"factor {number}: give only Factors, or only lists of variables, not {scope!r:.40}"
                )
            scopes.append(Names(scope, f"factor {number}", "variable").names)
            graph.add_nodes_from(scopes[-1])
            graph.add_edges_from(combinations(scopes[-1], 2))
        super().__init__(graph, known, scopes)
        if tables is not None and len(tables) != len(scopes):
            raise DataError(f"there are {len(scopes)} factors but {len(tables)} tables")
        if tables is not None or (not scopes and self._states):
            self._require_states()
            self._tables = [
                self._checked(scope, table, f"factor {number}, over ({listed(scope)}),")
                for number, (scope, table) in enumerate(zip(scopes, () if tables is None else tables, strict=True))
            ]

    def factorisation(self) -> str:
        """As in "p(a, b, c) = φ(a, b) φ(b, c) / Z"."""
        product = " ".join(f"φ({', '.join(map(str, scope))})" for scope in self._scopes)
        return f"p({', '.join(map(str, self.variables))}) = {product or 1} / Z"

    def fit(
        self,
        cases: Any,
        *,
        method: str = "likelihood",
        c2: float = 0.01,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: Any = 0,
        encoding: str = "utf-8",
        n_jobs: int | None = None,
    ) -> Self:
        """Replace the tables by those that minimise -log likelihood + c2 |log potentials|^2.

        "pseudo_likelihood" needs no inference, so it suits any graph, but it needs complete cases.
        """
        if method not in ("likelihood", "pseudo_likelihood"):
            raise ValueError(f"method must be likelihood or pseudo_likelihood, not {method!r}")
        check_number("c2", c2, 0)
        check_stopping(max_iter, tol)
        if not self._scopes:
            raise DataError("this network has no factors to learn")
        states, rows = self._training_cases(table := Cases(cases, self._variables, encoding))
        for row, variable in np.argwhere(rows == UNOBSERVED)[:1].tolist() if method != "likelihood" else ():
            raise DataError(f"{table.place(row)} lacks {self.variables[variable]}; pseudo-likelihood needs every value")
        distinct, weights, _ = distinct_cases(rows)
        data = Expectations(self._product(states), distinct, weights, self.max_memory, n_jobs)

        def pseudo_loss(scores: Array) -> tuple[float, Array]:
            data.solver.load_scores(scores)
            return data.solver.pseudo_likelihood(distinct, weights)

        loss = partial(likelihood_loss, data) if method == "likelihood" else pseudo_loss
        # At 0 a hidden variable's states are alike, and would stay so.
        start = np.random.default_rng(random_state).normal(0, 0.5 * data.has_hidden, len(data.counts))
        return self._fitted(states, learn_potentials(data.product, loss, start, c2, max_iter, tol))
