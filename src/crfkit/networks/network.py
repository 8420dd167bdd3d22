"""What Bayesian and Markov networks share: names, structure and queries."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import networkx as nx
import numpy as np

from crfkit.display.dot import dot_source
from crfkit.errors import DataError, DataTypeError
from crfkit.formats.network_files import write_tables
from crfkit.formats.network_tables import Tables, require_table_fits
from crfkit.formats.text import FilePath
from crfkit.inference.factor_graph import FactorGraph
from crfkit.networks.cases import Cases
from crfkit.networks.drawing import Drawing
from crfkit.networks.em import Fit
from crfkit.networks.engine import Engine
from crfkit.networks.factor import Factor, checked_table
from crfkit.networks.independence import open_path
from crfkit.networks.names import Name, Names, listed, state_names
from crfkit.networks.product import UNOBSERVED, Evidence, Product
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, require_memory

# Maps a variable to its state or, for soft evidence, to a likelihood for each state, as a dict or a list.
Findings = Mapping[Name, Any] | None

MOST_DRAWN_UNASKED = 100


class Explanation(NamedTuple):
    """States for some variables, and their joint probability given the evidence."""

    states: dict[Name, Name]
    probability: float
    log_probability: float


class Network:
    """A query that would need over `max_memory` bytes raises `MemoryError` before it allocates them."""

    max_memory = 4e9
    _draws_factors = False

    def __init__(self, graph: nx.Graph, states: Mapping[Name, Any], scopes: Sequence[Sequence[Name]]) -> None:
        if not len(graph):
            raise DataError("a network needs at least one variable")
        self.graph = nx.freeze(graph)
        self._variables = Names(graph, "the network", "variable")
        self._states = {
            name: state_names(name, states[name]) for name in self.variables if states.get(name) is not None
        }
        self._scopes = [tuple(scope) for scope in scopes]
        self._numbered_scopes = [list(map(self._variables.number, scope)) for scope in scopes]
        self._order: Array | None = None
        self._tables: list[Array] | None = None
        self._compiled: Engine | None = None

    @property
    def variables(self) -> tuple[Name, ...]:
        return self._variables.names

    @property
    def states(self) -> dict[Name, tuple[Name, ...]]:
        return {variable: states.names for variable, states in self._states.items()}

    @property
    def factors(self) -> list[Factor]:
        pairs = zip(self._scopes, self._engine.product.tables, strict=True)
        return [Factor({variable: self._states[variable] for variable in scope}, table) for scope, table in pairs]

    def is_independent(self, a: Any, b: Any, given: Any = ()) -> bool:
        """Whether the graph separates them, whatever the tables. Each is a variable or a list of variables."""
        return self.open_path(a, b, given) is None

    def open_path(self, a: Any, b: Any, given: Any = ()) -> list[Name] | None:
        """A shortest path that lets them depend on each other, or None if they are independent."""
        if isinstance(given, Mapping) and not all(np.isscalar(state) for state in given.values()):
            raise DataError("soft evidence blocks no path; give only the variables that are observed for certain")
        return open_path(self.graph, self.named(a), self.named(b), set(self.named(() if given is None else given)))

    def markov_blanket(self, variable: Name) -> set[Name]:
        """The variables that share a table with it. Given those, it is independent of all others."""
        variable = self.variables[self._variables.number(variable)]
        return {each for scope in self._scopes if variable in scope for each in scope} - {variable}

    def maximal_cliques(self) -> list[tuple[Name, ...]]:
        """Of the undirected graph, which for a Bayesian network is its moral graph."""
        graph = nx.moral_graph(self.graph) if self.graph.is_directed() else self.graph
        cliques = sorted(sorted(self._variables.numbers(clique)) for clique in nx.find_cliques(graph))
        return [tuple(self.variables[each] for each in clique) for clique in cliques]

    def named(self, variables: Any) -> list[Name]:
        """One variable or several, as the network spells them."""
        return [self.variables[number] for number in self._variables.numbers(variables)]

    def numbered(self, evidence: Findings) -> dict[int, int]:
        """Hard evidence by the numbers of its variables and states, as `FactorGraph` and UAI files have it."""
        states, scores = self._evidence(evidence)
        if scores:
            raise DataError(f"only hard evidence can be numbered, and that on {self.variables[min(scores)]} is soft")
        return {variable: state for variable, state in enumerate(states.tolist()) if state != UNOBSERVED}

    def marginals(self, evidence: Findings = None, variables: Any = None) -> dict[Name, dict[Name, float]]:
        """{variable: {state: probability}} given the evidence, for all variables or for those named."""
        targets = None if variables is None else self._targets(variables)
        found = iter(self._engine.marginals(self._evidence(evidence), targets).tolist())
        names = self.variables if targets is None else [self.variables[each] for each in targets]
        return {name: dict(zip(self._states[name].names, found, strict=False)) for name in names}

    def joint(self, variables: Any, evidence: Findings = None) -> Factor:
        """The joint distribution of some variables given the evidence."""
        engine, targets = self._engine, self._targets(variables)
        states = {self.variables[each]: self._states[self.variables[each]] for each in targets}
        require_table_fits(map(len, states.values()), "their joint distribution")
        return Factor(states, engine.joint(self._evidence(evidence), targets))

    def log_partition(self, evidence: Findings = None) -> float:
        """log Z: the log of the product of the tables, summed over the states that the evidence allows."""
        return self._engine.log_mass(self._evidence(evidence))

    def log_probability(self, evidence: Findings) -> float:
        """-inf if the evidence is impossible. Soft evidence multiplies the probability by its likelihoods."""
        found = self._engine.log_mass(given := self._evidence(evidence)) - self._engine.log_z
        return found if given.scores else min(found, 0.0)

    def probability(self, evidence: Findings) -> float:
        return math.exp(self.log_probability(evidence))

    def most_probable(self, evidence: Findings = None) -> Explanation:
        """The best joint state of all the variables. A variable's state in it need not be its own best."""
        return self._explanation(evidence, None)

    def marginal_map(self, variables: Any, evidence: Findings = None) -> Explanation:
        """The best joint state of some variables, with all others summed out."""
        return self._explanation(evidence, self._targets(variables))

    def sample(self, n_samples: int, evidence: Findings = None, *, random_state: Any = 0) -> dict[Name, list[Name]]:
        """Exact, independent samples given the evidence, as a column for each variable."""
        check_number("n_samples", n_samples, 0, whole=True)
        require_memory(20 * int(n_samples) * len(self.variables), "the samples")
        found = self._engine.sample(self._evidence(evidence), n_samples, np.random.default_rng(random_state))
        return {
            name: np.fromiter(states.names, object)[column].tolist()
            for (name, states), column in zip(self._states.items(), found.T, strict=True)
        }

    def case_marginals(
        self, cases: Any, variables: Any = None, *, encoding: str = "utf-8", n_jobs: int | None = None
    ) -> dict[Name, Array]:
        """For each variable, an array with a row for each case and a column for each state."""
        targets = self._targets(self.variables if variables is None else variables)
        table = Cases(cases, self._variables, encoding)
        sizes = self._engine.product.cardinalities[targets]
        require_memory(16 * table.count * int(sizes.sum()), "the marginals")
        is_possible, found = self._engine.case_marginals(self._encoded(table), targets, n_jobs)
        for row in np.flatnonzero(~is_possible)[:1].tolist():
            raise DataError(f"{table.place(row)}: the case is impossible")
        parts = np.split(found, offsets_of(sizes)[1:-1], axis=1)
        return {self.variables[each]: part for each, part in zip(targets, parts, strict=True)}

    def case_log_probabilities(self, cases: Any, *, encoding: str = "utf-8", n_jobs: int | None = None) -> Array:
        """For each case, the log probability of the values that it has: -inf if they are impossible."""
        rows = self._encoded(Cases(cases, self._variables, encoding))
        return np.minimum(self._engine.case_log_masses(rows, n_jobs) - self._engine.log_z, 0)

    def to_factor_graph(self) -> FactorGraph:
        """With variables and states by number, for approximate inference in a network too large for the exact kind."""
        graph = FactorGraph(self._engine.product.cardinalities)
        for scope, table in zip(self._numbered_scopes, self._engine.product.tables, strict=True):
            graph.add_factor(scope, table)
        return graph

    def draw(self, evidence: Findings = None, *, posteriors: bool = True, factors: bool | None = None) -> Drawing:
        """Observed variables are shaded. With `factors` it is the factor graph, which has a square for each table."""
        shown = {name: {states.names[0]: 1.0} for name, states in self._states.items() if len(states) == 1}
        shaded = {*shown, *(self.variables[each] for each in np.flatnonzero(self._evidence(evidence).is_given()))}
        shown |= self.marginals(evidence) if posteriors and self._tables is not None else {}
        factors = self._draws_factors if factors is None else factors
        style = "factors" if factors else "directed" if self.graph.is_directed() else "undirected"
        return Drawing(dot_source(self.variables, self._scopes if factors else self.graph.edges, shaded, shown, style))

    def save(self, path: FilePath) -> None:
        """As BIF or UAI, by the file's extension."""
        tables = list(self._engine.product.tables)
        write_tables(path, Tables(self.graph.is_directed(), dict(self.states), list(self._scopes), tables))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.variables):,} variables, {self.graph.number_of_edges():,} edges>"

    def _repr_svg_(self) -> str | None:
        return (
            self.draw(posteriors=self._draws_factors)._repr_svg_()
            if len(self.variables) <= MOST_DRAWN_UNASKED
            else None
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_compiled": None}

    @property
    def _engine(self) -> Engine:
        if self._tables is None:
            raise DataError("this network has no tables yet: give them, or learn them with fit")
        if self._compiled is None or self._compiled.max_memory != self.max_memory:
            self._compiled = Engine(self._product(self._states, self._tables), self._order, self.max_memory)
        return self._compiled

    def _product(self, states: Mapping[Name, Names], tables: Sequence[Array] | None = None) -> Product:
        """Without tables, it has ones."""
        sizes = [len(each.names) for each in states.values()]
        if tables is None:
            shapes = [[sizes[variable] for variable in scope] for scope in self._numbered_scopes]
            for scope, shape in zip(self._scopes, shapes, strict=True):
                require_table_fits(shape, f"the table over ({listed(scope)})")
            tables = list(map(np.ones, shapes))
        return Product.of(sizes, self._numbered_scopes, tables)

    def _require_states(self) -> None:
        for variable in (each for each in self.variables if each not in self._states):
            raise DataError(f"a network with tables needs the states of {variable}")

    def _checked(self, scope: Sequence[Name], table: Any, owner: str) -> Array:
        if isinstance(table, Factor):
            if set(table.variables) != set(scope):
                raise DataError(f"{owner} must be over ({listed(scope)}), not ({listed(table.variables)})")
            table = table.aligned({variable: self._states[variable].names for variable in scope})
        return checked_table(table, tuple(len(self._states[variable]) for variable in scope), owner)

    def _targets(self, variables: Any) -> Array:
        if not (numbers := self._variables.numbers(variables)):
            raise DataError("name at least one variable")
        return np.array(numbers, np.int64)

    def _evidence(self, findings: Findings) -> Evidence:
        if findings is not None and not hasattr(findings, "items"):
            raise DataTypeError(f"evidence must be a dict from variables to states, not {findings!r:.40}")
        evidence, seen = Evidence(np.full(len(self.variables), UNOBSERVED, np.int32), {}), set()
        for name, finding in () if findings is None else findings.items():
            variable = self._variables.number(name)
            if variable in seen:
                raise DataError(f"the evidence names {self.variables[variable]} twice")
            seen.add(variable)
            if (states := self._states.get(self.variables[variable])) is None:
                evidence.states[variable] = 0  # A network without states can still be drawn with evidence.
            elif _is_hard(finding, states):
                evidence.states[variable] = states.number(finding)
            else:
                evidence.scores[variable] = _log_likelihoods(name, states, finding)
        return evidence

    def _explanation(self, evidence: Findings, targets: Array | None) -> Explanation:
        states, log_probability = self._engine.best_states(self._evidence(evidence), targets)
        numbers = range(len(states)) if targets is None else targets.tolist()
        named = {self.variables[each]: self._states[self.variables[each]].names[states[each]] for each in numbers}
        return Explanation(named, math.exp(log_probability), log_probability)

    def _encoded(self, table: Cases) -> Array:
        return table.encoded(list(self._states.values()))

    def _training_cases(self, table: Cases) -> tuple[dict[Name, Names], Array]:
        """States that were not given are those in the cases."""
        if not table.count:
            raise DataError("there are no cases to learn from")
        for name in nx.isolates(self.graph):
            if self._variables.number(name) not in table.columns:
                raise DataError(f"{name} has no column and no edge, so nothing can be learned of it")
        states = {name: self._states.get(name) or table.states_seen(at) for at, name in enumerate(self.variables)}
        if ((cases := table.encoded(list(states.values()))) == UNOBSERVED).all():
            raise DataError("the cases have no values to learn from")
        return states, cases

    def _fitted(self, states: dict[Name, Names], fit: Fit) -> Self:
        self._states, self._tables, self._compiled = states, fit.parameters, None
        self.loss_, self.history_, self.stop_reason_ = fit[1:]
        self.n_iter_ = len(fit.history)
        return self


def _is_hard(finding: Any, states: Names) -> bool:
    if isinstance(finding, tuple):
        return finding in states.names
    return isinstance(finding, Hashable)


def _log_likelihoods(variable: Name, states: Names, finding: Any) -> Array:
    if hasattr(finding, "items"):
        given = {states.number(state): likelihood for state, likelihood in finding.items()}
        if len(given) < len(states):
            raise DataError(f"soft evidence on {variable} needs a likelihood for each of {listed(states.names)}")
        finding = [given[state] for state in range(len(states))]
    if not (likelihoods := checked_table(finding, (len(states),), f"the soft evidence on {variable}")).any():
        raise DataError(f"the evidence is impossible: every state of {variable} has the likelihood 0")
    with np.errstate(divide="ignore"):
        return np.log(likelihoods)
