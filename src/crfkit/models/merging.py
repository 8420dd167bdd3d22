"""The weights of one model among those of another, matched by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crfkit.models.base import Model
from crfkit.models.drafts import Draft
from crfkit.models.weights import matched_weights
from crfkit.runtime.jit import Array
from crfkit.structures.support import Support


def check_same_kind(old: Model, new: Model) -> None:
    if old.kind != new.kind or len(old.label_columns) != len(new.label_columns):
        raise ValueError(f"a {new.kind} model cannot start from the weights of this {old.kind} model")


def carried_over(old: Model, new: Model) -> Array:
    """The old model's weights in the new layout; those that it lacks are 0."""
    check_same_kind(old, new)
    parts = enumerate(old.layout.split(old.weights))
    return np.concatenate([matched_weights(new.axes(table), old.axes(table), weights) for table, weights in parts])


def _support_within(new: Model, old: Model, table: int) -> Support:
    """Where the weights of an old table belong. A probe that has every weight of one attribute says what each means."""
    layout, is_of_attributes = new.layout, int(table < new.layout.N_ATTRIBUTE_TABLES)
    shape, old_axes = layout.shapes(1)[table], old.axes(table)
    probe = list(layout.tables)
    probe[table] = Support.of_mask(np.ones(shape, bool))
    axes = replace(new, layout=layout.with_tables(probe)).axes(table)
    cells = (
        matched_weights(old_axes[is_of_attributes:], axes[is_of_attributes:], np.arange(1, probe[table].size + 1)) - 1
    )
    starts = old_axes[0].numbers_in(axes[0]).astype(np.int64) * probe[table].size if is_of_attributes else 0
    return Support.of_pairs(
        *np.divmod(np.sort((starts + cells)[cells >= 0]), shape[1]), layout.shapes(new.attribute_names.size)[table][0]
    )


def layout_with(new: Model, others: Sequence[Model]) -> Any:
    """The new model's, with the weights of others too. It must have all their attributes and labels."""
    shapes, tables = new.layout.shapes(1), new.layout.tables
    return new.layout.with_tables(
        [
            Support.union(
                [own, *(_support_within(new, old, table) for old in others if old.layout.tables[table].size)],
                shapes[table][1],
            )
            for table, own in enumerate(tables)
        ]
    )


def continuing(draft: Draft, base: Model) -> Draft:
    """With all the weights of `base`, as its prior. Those of attributes that do not occur stay out of the training."""
    check_same_kind(base, draft.model)
    draft = draft.with_tables(layout_with(draft.model, [base]).tables)
    design, prior = draft.design, carried_over(base, draft.model)
    problem = replace(design.problem, prior=prior)
    return draft.with_design(
        replace(design, problem=problem).keeping((problem.counts > 0) | ~design.are_of_attributes, prior)
    )
