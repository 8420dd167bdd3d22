"""The CRF's two discriminative relatives: one without edges, and one that normalises each label on its own."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from crfkit.errors import DataError
from crfkit.models.chain import ChainModel
from crfkit.models.chain_drafts import draft_chain
from crfkit.models.drafts import Draft, Job


@dataclass(frozen=True, eq=False, repr=False)
class MaxEntModel(ChainModel):
    LINKS_LABELS: ClassVar[bool] = False

    @property
    def kind(self) -> str:
        return "maxent"


@dataclass(frozen=True, eq=False, repr=False)
class MemmModel(ChainModel):
    """Its layout is local, whichever it is given."""

    def __post_init__(self) -> None:
        vars(self)["layout"] = replace(self.layout, is_local=True)

    @property
    def kind(self) -> str:
        return "memm"


def draft_maxent(job: Job, X: Any, y: Any, sample_weight: Any) -> Draft:
    if job.options.edge_features:
        raise ValueError("a MaxEnt model has no edges, and so no edge features")
    options = replace(job.options, has_edges=False, boundary_weights=False, span_constraints=False)
    draft = draft_chain(replace(job, options=options), X, y, sample_weight)
    return draft._replace(model=draft.model.converted(MaxEntModel))


def draft_memm(job: Job, X: Any, y: Any, sample_weight: Any) -> Draft:
    draft = draft_chain(job, X, y, sample_weight)
    if (problem := draft.design.problem).candidates or problem.label_weights is not None:
        raise DataError(
            "a MEMM learns each label from the true one before it, and takes no partial labels or class weights"
        )
    return draft._replace(
        model=draft.model.converted(MemmModel), design=replace(draft.design, problem=replace(problem, is_local=True))
    )
