"""Tables from cases. Each learner takes the distinct cases, with a weight for each, and gives a `Fit` of tables."""

from collections.abc import Sequence

import numpy as np

from crfkit.networks.descent import Loss, minimise
from crfkit.networks.em import Fit, run_em
from crfkit.networks.product import UNOBSERVED, Product
from crfkit.networks.solver import Solver
from crfkit.runtime.jit import Array

# Keeps every learned potential above 0, even where the best one is 0.
_LOWEST_SCORE = -700.0


class Expectations:
    """Complete cases are counted once. The others are completed, in expectation, under each set of scores."""

    def __init__(self, product: Product, cases: Array, weights: Array, max_memory: float, n_jobs: int | None) -> None:
        has_values = (cases != UNOBSERVED).any(axis=1)
        cases, weights = cases[has_values], weights[has_values]
        is_complete = (cases != UNOBSERVED).all(axis=1)
        self.product, self.solver, self._n_jobs = product, Solver(product, max_memory), n_jobs
        self.counts, self.total = product.tally(cases[is_complete], weights[is_complete]), float(weights.sum())
        self._cases, self._weights = cases[~is_complete], weights[~is_complete]
        self.is_complete = bool(is_complete.all())
        self.has_hidden = bool((cases == UNOBSERVED).all(axis=0).any())

    def under(self, scores: Array) -> tuple[Array, float]:
        """Each entry's expected count, and the summed log mass of the cases. The solver is left with these scores."""
        self.solver.load_scores(scores)
        log_mass = _weighted_sum(self.counts, scores)
        if self.is_complete:
            return self.counts, log_mass
        found = self.solver.solve_cases(self._cases, np.zeros(0, np.int64), self._weights, self._n_jobs)
        return self.counts + np.where(found.counts > 1e-100, found.counts, 0), log_mass + self._weights @ found.log_z


def _weighted_sum(weights: Array, scores: Array) -> float:
    return float(weights @ np.where(weights > 0, scores, 0))


def _flat(tables: Sequence[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(table.ravel() for table in tables)])


def _log(tables: Sequence[Array]) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(_flat(tables))


def learn_conditionals(
    data: Expectations, priors: Sequence[Array], starts: Sequence[Sequence[Array]], max_iter: int, tol: float
) -> Fit:
    """The loss is -log p(cases) - sum(prior * log(table)). A row without counts or prior is uniform."""
    prior = _flat(priors)

    def expect(tables: Sequence[Array]) -> tuple[Array, float]:
        counts, log_likelihood = data.under(scores := _log(tables))
        return counts, -float(log_likelihood) - _weighted_sum(prior, scores)

    def maximise(counts: Array) -> Sequence[Array]:
        rows = (np.where(each.any(axis=-1, keepdims=True), each, 1) for each in data.product.split(counts + prior))
        return [each / each.sum(axis=-1, keepdims=True) for each in rows]

    if data.is_complete:
        tables = maximise(data.counts)
        return Fit(tables, -_weighted_sum(data.counts + prior, _log(tables)), [], "counted: the cases are complete")
    return min((run_em(start, expect, maximise, max_iter, tol) for start in starts), key=lambda fit: fit.loss)


def likelihood_loss(data: Expectations, scores: Array) -> tuple[float, Array]:
    """The gradient is what the model expects less what the cases show."""
    counts, log_mass = data.under(scores)
    nothing = np.full((1, len(data.product.cardinalities)), UNOBSERVED, np.int32)
    free = data.solver.solve_cases(nothing, np.zeros(0, np.int64), np.array([data.total]), 1)
    return data.total * free.log_z[0] - log_mass, free.counts - counts


def learn_potentials(product: Product, loss: Loss, start: Array, c2: float, max_iter: int, tol: float) -> Fit:
    """Minimise `loss` plus c2 |scores|^2."""
    fit = minimise(loss, start, c2, max_iter, tol)
    tables = [np.exp((scores - scores.max()).clip(_LOWEST_SCORE)) for scores in product.split(fit.parameters)]
    return fit._replace(parameters=tables)
