"""Exact queries by the numbers of variables and states: each is pruned, and handed to a solver."""

from functools import cached_property

import numpy as np

from crfkit.errors import DataError
from crfkit.networks.product import UNOBSERVED, Evidence, Product, distinct_cases
from crfkit.networks.pruning import Part, Pruner
from crfkit.networks.solver import Solver
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import offsets_of, select_runs

_PATTERNS_KEPT = 4


def require_possible(log_z: float, evidence: Evidence) -> None:
    if log_z == -np.inf:
        is_given = evidence.is_given().any()
        raise DataError("the evidence is impossible" if is_given else "every joint state has the potential 0")


class Engine:
    """`order` puts parents before their children, and is None for an undirected network."""

    def __init__(self, product: Product, order: Array | None, max_memory: float) -> None:
        self.product, self._order, self.max_memory = product, order, max_memory
        self._pruner = Pruner(product, order, max_memory)
        self._parts: dict[bytes, list[Part]] = {}

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.product, self.max_memory)

    def no_evidence(self) -> Evidence:
        return Evidence(np.full(len(self.product.cardinalities), UNOBSERVED, np.int32), {})

    def marginals(self, evidence: Evidence, targets: Array | None) -> Array:
        """End to end. None stands for all variables."""
        if self.solver.is_cheap:
            (log_z,), (found,), _ = self.solver.marginals(evidence, targets)
        else:
            log_z, found = self._pruned(evidence, np.arange(len(evidence.states)) if targets is None else targets)
        require_possible(log_z, evidence)
        return found

    def case_marginals(self, cases: Array, targets: Array, n_jobs: int | None) -> tuple[Array, Array]:
        """For each case, whether it is possible, and its marginals end to end."""
        (distinct, _, numbers), is_asked = distinct_cases(cases), (cases != UNOBSERVED).any(axis=0)
        is_asked[targets] = True
        kept, solver = self._above(is_asked)
        if solver.is_cheap or not len(cases):
            log_z, found, _ = solver.solve_cases(distinct.take(kept, 1), kept.searchsorted(targets), None, n_jobs)
        else:
            log_z, found = map(
                np.array, zip(*(self._pruned(Evidence(row, {}), targets) for row in distinct), strict=True)
            )
        return log_z[numbers] > -np.inf, found[numbers]

    def case_log_masses(self, cases: Array, n_jobs: int | None) -> Array:
        (distinct, _, numbers), (kept, solver) = distinct_cases(cases), self._above((cases != UNOBSERVED).any(axis=0))
        if solver.is_cheap:
            return solver.solve_cases(distinct.take(kept, 1), kept[:0], None, n_jobs).log_z[numbers]
        return np.array([self.log_mass(Evidence(row, {})) for row in distinct])[numbers]

    def _pruned(self, evidence: Evidence, targets: Array) -> tuple[float, Array]:
        """A number that is -inf just if the evidence is impossible, and the marginals."""
        key = evidence.is_given().tobytes() + (evidence.states == UNOBSERVED).tobytes() + targets.tobytes()
        if not (parts := self._parts.get(key)):
            if len(self._parts) >= _PATTERNS_KEPT:
                self._parts.clear()
            parts = self._parts[key] = self._pruner.parts(targets, evidence)
        offsets = offsets_of(self.product.cardinalities[targets])
        log_z, found = 0.0, np.empty(offsets[-1])
        for kept, solver in parts:
            places = np.flatnonzero(np.isin(targets, kept))
            answers = solver.marginals(evidence.on(kept), kept.searchsorted(targets[places]))
            log_z, found[select_runs(offsets, places)[1]] = log_z + answers.log_z[0], answers.marginals[0]
        return log_z, found

    def joint(self, evidence: Evidence, targets: Array) -> Array:
        kept, factors = self._pruner.connected(targets, evidence)
        product = self.product.select(kept, factors).with_ones(kept.searchsorted(targets))
        solver = Solver(product, self.max_memory, for_any_evidence=False)
        answers = solver.marginals(evidence.on(kept), targets[:0], of_tables=True)
        require_possible(answers.log_z[0], evidence)
        return product.split(answers.counts)[-1]

    def log_mass(self, evidence: Evidence) -> float:
        """The log of the sum of the product, weighted by the evidence."""
        if self._order is not None and not evidence.is_given().any():
            return 0.0
        kept, solver = self._above(evidence.is_given())
        return float(solver.marginals(evidence.on(kept), kept[:0]).log_z[0])

    @cached_property
    def log_z(self) -> float:
        require_possible(log_z := self.log_mass(self.no_evidence()), self.no_evidence())
        return log_z

    def best_states(self, evidence: Evidence, targets: Array | None) -> tuple[Array, float]:
        """The best states of the targets, the rest being summed out, and the log of their posterior probability."""
        require_possible(log_mass := self.log_mass(evidence), evidence)
        if targets is None:
            states = self.solver.best_states(evidence)
        else:
            states, (kept, solver) = (
                evidence.states.copy(),
                self._pruner.part(*self._pruner.connected(targets, evidence)),
            )
            states[targets] = solver.best_states(evidence.on(kept), np.isin(kept, targets))[kept.searchsorted(targets)]
        return states, min(0.0, self.log_mass(evidence._replace(states=states)) - log_mass)

    def sample(self, evidence: Evidence, count: int, random: np.random.Generator) -> Array:
        """What lies above the evidence comes from a junction tree, and the rest each from its own table."""
        samples, is_drawn = np.zeros((count, len(evidence.states)), np.int32), np.zeros(len(evidence.states), bool)
        if self._order is None or evidence.is_given().any():
            require_possible(self.log_mass(evidence), evidence)
            kept, solver = self._above(evidence.is_given())
            samples[:, kept], is_drawn[kept] = solver.sample(evidence.on(kept), count, random), True
        for variable in () if self._order is None else self._order[~is_drawn[self._order]].tolist():
            sums = self.product.tables[variable].cumsum(axis=-1)[tuple(samples[:, self.product.scope(variable)[:-1]].T)]
            samples[:, variable] = (sums <= random.random((count, 1)) * sums[..., -1:]).sum(axis=1)
        return samples

    def _above(self, is_asked: Array) -> Part:
        """Enough of the network for any query on these variables."""
        if self.solver.is_cheap or self._order is None:
            return Part(np.arange(len(is_asked)), self.solver)
        kept, factors = self._pruner.ancestral(
            is_asked if is_asked.any() else np.arange(len(is_asked)) == self._order[0]
        )
        return Part(kept, Solver(self.product.select(kept, factors), self.max_memory))
