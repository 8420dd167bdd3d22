"""Feature induction for a chain (McCallum 2003).

It starts with no attributes. Each round proposes the atoms, and the conjunctions of an atom with an atom or a chosen
conjunction that occur where the model is wrong or unsure. Each gets a weight for the labels at which that would gain
most.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crfkit.features.batch import Batch
from crfkit.features.conjunctions import MAX_ATOMS, Conjunctions, Pairs
from crfkit.features.dataset import Dataset
from crfkit.features.default import atomic_template
from crfkit.features.inputs import Inputs
from crfkit.features.shard import Shard, joined
from crfkit.features.vocabulary import Vocabulary
from crfkit.models.base import split_pairs
from crfkit.models.chain_drafts import draft_encoded_chain
from crfkit.models.drafts import Draft, Job
from crfkit.models.fitting import Fit, Fitting, fit_draft
from crfkit.models.residuals import Residuals
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import balanced_ranges, offsets_of, owners, select_runs
from crfkit.structures.support import Support

# The pairs of attributes that a round may look at: to propose, to weigh the proposals, and at one time.
_PROPOSING, _WEIGHING, _AT_ONCE = 6_000_000, 60_000_000, 10_000_000
_MAX_GAINS = 8_000_000
_UNSURE = 0.1
_ITERATIONS_PER_ROUND = 25
# Gains are judged under at least this L2 penalty, or else an attribute that occurs once would seem worth a lot.
_LEAST_C2 = 0.5
# Longer conjunctions are so many that some gain by chance. Each atom after the second multiplies the gain by this.
_DISCOUNT = 0.2


@dataclass(frozen=True)
class Induction:
    """As in `InducedCRF`."""

    n_rounds: int = 6
    per_round: int = 12_000
    min_gain: float = 0.02
    max_atoms: int = 4

    def __post_init__(self) -> None:
        check_number("n_rounds", self.n_rounds, 1, whole=True)
        check_number("per_round", self.per_round, 1, whole=True)
        check_number("min_gain", self.min_gain, 0)
        if self.max_atoms not in range(1, MAX_ATOMS + 1):
            raise ValueError(f"max_atoms must be an integer from 1 to {MAX_ATOMS}, not {self.max_atoms!r}")


def _derivatives(batch: Batch, n_attributes: int, residuals: Residuals, tokens: Array) -> Array:
    """Each attribute's slopes and curvatures over some tokens, which are those of the batch."""
    matrix = batch.matrix(n_attributes)
    squares = matrix if batch.values is None else matrix.power(2)
    return np.array([matrix.T @ residuals.slopes[tokens], squares.T @ residuals.curvatures[tokens]])


class _Search:
    def __init__(self, dataset: Dataset, options: Induction, c2: float, seed: int | None) -> None:
        self._dataset, self._options, self._c2, self._random = dataset, options, c2, np.random.default_rng(seed)
        batch, n = dataset.batch, dataset.vocabulary.size
        self.pairs = Pairs(n, np.zeros((0, 2), np.int32))
        self._attributes, self._labels = np.zeros((2, 0), np.int64)  # of each weight
        # A set of atoms is known by the sum of their codes. Two sets that clashed would only lose one a proposal.
        self._codes = self._random.integers(2**64, size=n, dtype=np.uint64)
        is_constant = (np.bincount(batch.attributes, minlength=n) == batch.n_tokens) & (
            np.bincount(batch.attributes, batch.values_or_ones() != 1, n) == 0
        )
        self._atoms = self._lefts = batch.keep_entries(~is_constant[batch.attributes])

    def draft(self, job: Job) -> Draft:
        """With the weights chosen so far."""
        batch, names, products = self._dataset.batch, self._dataset.vocabulary.names, self.pairs.products(self._atoms)
        own = Shard(replace(products, attributes=products.attributes - names.size), self.pairs.names(names))
        self._lefts, (batch, names) = joined([Shard(self._atoms, names), own]).batch, joined([Shard(batch, names), own])
        chosen, vocabulary, numbers = np.unique(self._attributes), Vocabulary(), np.full(names.size, -1, np.int32)
        numbers[chosen] = vocabulary.add(names.select(chosen))
        batch = batch.keep_entries((numbers >= 0)[batch.attributes]).renumbered(numbers)
        job = replace(job, options=replace(job.options, merge_twins=False))
        draft = draft_encoded_chain(job, replace(self._dataset, batch=batch, vocabulary=vocabulary))
        layout = draft.design.layout
        keys = numbers[self._attributes].astype(np.int64) * layout.n_labels + self._labels
        return draft.with_tables([Support.of_keys([keys], vocabulary.size, layout.n_labels)])

    def _within(self, tokens: Array, budget: int) -> tuple[Array, Array]:
        """As many of the tokens as have so many pairs, and where each one's pairs start."""
        costs, tokens = (
            np.diff(self._lefts.token_offsets) * np.diff(self._atoms.token_offsets),
            self._random.permutation(tokens),
        )
        tokens = np.sort(tokens[costs[tokens].cumsum() <= budget])
        return tokens, offsets_of(costs[tokens])

    def _proposals(self, residuals: Residuals) -> Array:
        errors = np.abs(residuals.slopes).max(axis=1)
        tokens = self._within(np.flatnonzero(errors > _UNSURE * min(1, errors.max())), _PROPOSING)[0]
        lefts = self._lefts.select_tokens(tokens)
        holders = tokens[owners(lefts.token_offsets)]
        offsets, entries = select_runs(self._atoms.token_offsets, holders)
        left, right = np.repeat(lefts.attributes, np.diff(offsets)), self._atoms.attributes[entries]
        codes, firsts, counts = np.unique(self._codes[left] + self._codes[right], return_index=True, return_counts=True)
        pairs = np.column_stack([left[firsts], right[firsts]])
        atoms = self.pairs.atoms[pairs[:, 0], : self._options.max_atoms]
        is_new = (atoms != pairs[:, 1:]).all(axis=1) & (atoms[:, -1] < 0) & ~np.isin(codes, self._codes)
        counts = np.where(pairs[:, 0] < self.pairs.n_atoms, counts // 2, counts)
        order = np.flatnonzero(is_new & (counts > 1))
        return pairs[order[np.argsort(-counts[order], kind="stable")[: _MAX_GAINS // residuals.slopes.shape[1]]]]

    def add_best(self, residuals: Residuals) -> int:
        """Return how many weights it added."""
        proposals, batch, n_known = self._proposals(residuals), self._dataset.batch, len(self._codes)
        trial, everything = (
            Pairs(self.pairs.n_atoms, np.vstack([self.pairs.pairs, proposals])),
            np.arange(batch.n_tokens),
        )
        tokens, costs = self._within(everything, _WEIGHING)
        sums = _derivatives(batch, n_known + len(proposals), residuals, everything)
        for first, last in balanced_ranges(costs, 1 + costs[-1] // _AT_ONCE):
            products = trial.products(self._atoms.select_tokens(tokens[first:last]))
            sums += _derivatives(products, sums.shape[1], residuals, tokens[first:last])
        gains = (
            sums[0] ** 2
            / (2 * sums[1] + 4 * self._c2)
            * _DISCOUNT ** (trial.atoms[:, 2:] >= 0).sum(axis=1, keepdims=True)
        )
        gains[self._attributes, self._labels] = 0
        best = np.flatnonzero(gains > self._options.min_gain)
        best = best[np.argsort(-gains.flat[best], kind="stable")[: self._options.per_round]]
        attributes, labels = np.divmod(best, gains.shape[1])
        new = np.unique(attributes[attributes >= n_known])
        attributes = np.where(attributes < n_known, attributes, n_known + new.searchsorted(attributes))
        self._attributes, self._labels = np.append(self._attributes, attributes), np.append(self._labels, labels)
        added = proposals[new - n_known]
        self.pairs = Pairs(self.pairs.n_atoms, np.vstack([self.pairs.pairs, added]))
        self._codes = np.append(self._codes, self._codes[added].sum(axis=1))
        return len(best)

    def finished(self, draft: Draft) -> Draft:
        """With an encoder that makes the conjunctions."""
        n, pairs = self.pairs.n_atoms, self.pairs.pairs
        atoms = np.unique(pairs[pairs < n])
        renumbered = np.where(pairs < n, atoms.searchsorted(pairs), pairs - n + len(atoms)).astype(np.int32)
        conjunctions = Conjunctions(Inputs(self._dataset.vocabulary.names.select(atoms)), Pairs(len(atoms), renumbered))
        return draft._replace(
            model=replace(draft.model, encoder=replace(draft.model.encoder, derivations=(conjunctions,)))
        )


def fit_induced(job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting, options: Induction) -> Fit:
    fitting.require_fresh(job, "a model with induced features")
    X, y = split_pairs(X, y)
    dataset = job.encode(X, y, sample_weight)
    if (encoder := dataset.encoder).template and encoder.template_is_builtin:
        dataset = replace(job, encoder=replace(encoder, template=atomic_template(encoder.template.columns))).encode(
            X, y, sample_weight
        )
    c2 = max(job.settings.c2, _LEAST_C2)
    search, model = _Search(dataset, options, c2, job.settings.random_state), None
    brief = replace(job, settings=replace(job.settings, c2=c2, max_iter=_ITERATIONS_PER_ROUND))
    for _ in range(options.n_rounds):
        draft = search.draft(job)
        fit = fit_draft(draft, brief, Fitting(fitting.trainer, start=model))
        model = fit.model
        if not search.add_best(Residuals.of(draft.design.problem, fit.outcome.weights)):
            break
    return fit_draft(search.finished(search.draft(job)), job, replace(fitting, start=model))
