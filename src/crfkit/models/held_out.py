"""Training on some of a draft's examples, without encoding anything again."""

from dataclasses import replace

from crfkit.runtime.jit import Array
from crfkit.structures.design import Design


def without_examples(design: Design, is_held: Array) -> Design:
    """Less the weights that only those examples would have brought."""
    whole = design.problem
    problem = replace(whole, example_weights=whole.example_weights * ~is_held)
    is_lost = (problem.observed_counts() == 0) & (whole.observed_counts() != 0) & design.are_of_attributes
    return replace(design, problem=problem).keeping(~is_lost)
