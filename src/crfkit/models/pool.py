"""The logarithmic opinion pool of chains (Smith, Cohn and Osborne 2005).

A weighted geometric mean of CRFs is the CRF whose weights are the weighted mean of theirs.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from crfkit.errors import DataError, NoData
from crfkit.features.chunks import chunks_of, length_of, numbered_sequences
from crfkit.features.dataset import weight_of_each
from crfkit.features.encoder import Encoder
from crfkit.features.template import Template
from crfkit.features.vocabulary import Vocabulary
from crfkit.models.base import split_pairs
from crfkit.models.chain import ChainModel, model_of
from crfkit.models.chain_drafts import draft_chain
from crfkit.models.drafts import Draft, Job
from crfkit.models.fitting import Fit, Fitting, finished
from crfkit.models.held_out import without_examples
from crfkit.models.merging import carried_over, layout_with
from crfkit.models.queries import log_probabilities
from crfkit.runtime.checks import check_number
from crfkit.runtime.jit import Array
from crfkit.runtime.names import Names
from crfkit.structures.design import Design
from crfkit.structures.problem import Problem, state_sets
from crfkit.structures.protocol import Changes
from crfkit.structures.support import Support
from crfkit.training.criteria import likelihood_criterion
from crfkit.training.likelihood import Likelihood
from crfkit.training.loop import Outcome, train
from crfkit.training.registry import check_suited

_HELD_OUT = 0.2


@dataclass(frozen=True)
class Pooling:
    """As in `LogOpinionPool`."""

    split: str = "features"
    n_experts: int = 4

    def __post_init__(self) -> None:
        check_number("n_experts", self.n_experts, 2, whole=True)
        if self.split not in ("features", "labels"):
            raise ValueError(f"split must be 'features' or 'labels', not {self.split!r}")


@dataclass(frozen=True)
class Pool(Fit):
    shares: Array
    experts: list[ChainModel]


def _learn_shares(problem: Problem, experts: Array, job: Job, began: float) -> tuple[Array, Outcome]:
    """`experts` has a row of the problem's weights for each. The loss is convex in the shares."""
    likelihood, history = Likelihood(problem, job.threads, likelihood_criterion(problem)), list[dict[str, float]]()
    even, scale = (
        np.full(len(experts), 1 / len(experts)),
        float(problem.example_weights @ np.diff(problem.structure.example_offsets)),
    )

    def objective(shares: Array) -> tuple[float, Array]:
        loss, gradients = likelihood(problem.padded(shares @ experts))
        history.append({"iteration": len(history) + 1, "loss": loss, "seconds": time.perf_counter() - began})
        return loss / scale, experts @ gradients.sum(axis=0, dtype=np.float64)[problem.slots] / scale

    simplex = {"bounds": [(0, 1)] * len(even), "constraints": {"type": "eq", "fun": lambda shares: shares.sum() - 1}}
    found = minimize(objective, even, jac=True, method="SLSQP", tol=1e-9, **simplex)
    shares = found.x.clip(0) / found.x.clip(0).sum()
    return shares, Outcome(
        shares @ experts, float(found.fun * scale), history, "converged: the experts' weights are settled"
    )


def _marked(expert: ChainModel, mark: str) -> tuple[ChainModel, str]:
    """Its template and names with `mark` after each rule's first letter, so that no other template gives the same."""
    template = expert.encoder.template
    assert template
    lines, pieces = template.text.split("\n"), expert.attribute_names.pieces()
    rules = [line[0] + mark + line[1:] for line in (lines[rule.line - 1].strip() for rule in template.rules)]
    names = Names.of_pieces([piece[:1] + mark.encode() + piece[1:] for piece in pieces])
    return replace(expert, attribute_names=names), "\n".join(rules)


def _one_input(experts: list[ChainModel]) -> tuple[list[ChainModel], Encoder]:
    """Different templates are joined."""
    encoder, templates = experts[0].encoder, [template for each in experts if (template := each.encoder.template)]
    plain = [replace(each.encoder, template=None, template_is_builtin=False, tokenizer=None) for each in experts]
    if any(each != plain[0] for each in plain):
        raise ValueError("the experts must take the same input, and derive the same features from it, if any")
    if all(each == templates[0] for each in templates):
        return experts, encoder
    word_lists = {name: words for each in templates for name, words in each.word_lists.items()}
    if encoder.derivations or any(
        each.dialect == "wapiti" or each.word_lists.items() - word_lists.items() for each in templates
    ):
        raise ValueError("different templates can be pooled only in the syntax of CRF++, with the same word lists")
    marked, texts = zip(*(_marked(each, f"{number}/") for number, each in enumerate(experts)), strict=True)
    return list(marked), replace(
        encoder, template=Template("\n".join([*texts, "B"]), word_lists, dialect="crfkit"), template_is_builtin=False
    )


def pool_experts(job: Job, X: Any, y: Any, sample_weight: Any, given: Sequence[Any]) -> Pool:
    """Learn the weights of fitted experts."""
    originals, began = list(map(model_of, given)), time.perf_counter()
    if not originals or any(set(each.labels) != set(originals[0].labels) for each in originals):
        raise ValueError("a pool needs one or more experts, all with the same labels")
    if any(each.layout.is_local for each in originals):
        raise ValueError("a MEMM cannot be pooled, because it is normalised locally")
    (experts, encoder), vocabulary = _one_input([each.converted(ChainModel) for each in originals]), Vocabulary()
    for each in experts:
        vocabulary.add(each.attribute_names)
    first = next((each for each in experts if each.span_scheme), experts[0])
    empty = [
        Support(np.zeros(rows + 1, np.int64), np.zeros(0, np.int32)) for rows, _ in first.layout.shapes(vocabulary.size)
    ]
    model = ChainModel(
        first.labels, encoder, vocabulary.names, first.layout.with_tables(empty), np.zeros(0), first.span_scheme
    )
    model = replace(model, layout=layout_with(model, experts))

    X, y = split_pairs(X, y)
    weights = weight_of_each(sample_weight, len(X), "sequences")
    if not (
        chunk := next(chunks_of(((k, each) for k, each in numbered_sequences(X) if length_of(each)), sys.maxsize), None)
    ):
        raise NoData
    states, ones = model.states_of(chunk, model.read_labels(chunk, y)), np.ones(len(slots := model.layout.slots))
    structure = model.bind(chunk)
    # A sequence that no expert can give says nothing about which is better.
    is_possible = log_probabilities(structure, model.layout.padded(0 * ones, np.float64), states) > -np.inf
    if not (weights := weights[chunk.numbers] * is_possible).any():
        raise DataError("no sequence has labels that the experts can give")
    unknowns: Any = {"slots": slots, "counts": ones, "units": ones, "copies": ones, "size": model.layout.size}
    problem = Problem(structure=structure, labels=states.clip(0), example_weights=weights, dtype=np.float64, **unknowns)
    shares, outcome = _learn_shares(
        problem, np.array([carried_over(each, model) for each in experts], np.float64), job, began
    )
    fit = finished(
        Draft(model, Design(model.layout, problem, np.arange(len(slots))), 0, chunk.numbers), "pool", job, outcome
    )
    return Pool(fit.model, outcome, 0, shares, originals)


def _specialists(draft: Draft, options: Pooling, seed: int | None) -> Iterator[tuple[Array, Changes | None]]:
    """For each expert, which weights of the problem it has, and what it knows of the labels. The first has all."""
    design, layout, random = draft.design, draft.design.layout, np.random.default_rng(seed)
    problem, n_labels = design.problem, layout.n_labels
    yield np.ones(len(problem.slots), bool), problem.candidates
    if options.split == "features":
        n, groups = options.n_experts, random.integers(options.n_experts, size=draft.model.attribute_names.size)
        of_weights = groups[np.append(layout.nodes.attributes, layout.edges.attributes)]
    else:
        n = min(options.n_experts, n_labels)
        groups = random.permutation(n_labels) % n
        of_weights = groups[np.append(layout.nodes.states, layout.edges.states % n_labels)]
    for group in range(n):
        kept, sets = (
            design.among_problem_weights(np.flatnonzero(of_weights == group)) | ~design.are_of_attributes,
            problem.candidates,
        )
        if options.split == "labels":
            # It cannot tell the labels of other groups apart.
            table, rows = problem.known_sets()
            masks, others = table == 0, groups != group
            masks |= others & (masks @ others)[:, None]
            rows = np.where(masks.sum(axis=1)[rows] > 1, rows + n_labels, problem.labels).astype(np.int32)
            sets = Changes(state_sets(n_labels, masks), rows)
        yield kept, sets


def fit_pool(job: Job, X: Any, y: Any, sample_weight: Any, fitting: Fitting, options: Pooling) -> Pool:
    """Make the experts too. Their weights are learned on a part of the data, which the experts get only afterwards."""
    fitting.require_fresh(job, "a pool")
    if fitting.dev:
        raise ValueError("a pool sets aside its own development set; give it none")
    draft, seed = draft_chain(job, X, y, sample_weight), job.settings.random_state
    whole = draft.design.problem
    if (n_examples := len(whole.example_weights)) < 2:
        raise DataError(
            "a pool needs two or more sequences, to learn its weights on some that its experts have not seen"
        )
    is_held = np.random.default_rng(seed).permutation(n_examples) < max(1, _HELD_OUT * n_examples - 1)
    early, final, began = [], [], time.perf_counter()
    for kept, candidates in _specialists(draft, options, seed):
        design = replace(draft.design, problem=replace(whole, candidates=candidates)).keeping(kept)
        check_suited(fitting.trainer, design.problem, job.settings)
        part = without_examples(design, is_held).problem
        early.append(part.padded(train(fitting.trainer, part, job.settings, job.threads).weights)[whole.slots])
        found = train(fitting.trainer, design.problem, job.settings, job.threads, early[-1][kept])
        final.append(design.problem.padded(found.weights)[whole.slots])
    shares, outcome = _learn_shares(
        replace(whole, example_weights=whole.example_weights * is_held), np.array(early), job, began
    )
    fits = [
        finished(draft, (fitting.trainer, options), job, replace(outcome, weights=each.astype(whole.dtype)))
        for each in (shares @ final, *final)
    ]
    return Pool(fits[0].model, fits[0].outcome, draft.n_stray_spans, shares, [each.model for each in fits[1:]])
