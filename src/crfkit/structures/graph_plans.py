"""Which examples of a graph CRF get a junction tree."""

import numpy as np

from crfkit.inference.junction_plan import Plans, join_plans, plan_example
from crfkit.inference.topology import Topology
from crfkit.runtime.jit import Array
from crfkit.runtime.memory import physical_memory

INFERENCE = ("auto", "exact", "bp")

# By default an example is solved exactly if that is cheap outright, or beside a sweep of belief propagation.
_ALWAYS_AFFORDABLE = 1 << 15
_SWEEPS_AFFORDABLE = 8
_AFFORDABLE_PER_VARIABLE = 1 << 13


class TooManyLoops(MemoryError):
    example: int


def plan_examples(graph: Topology, inference: str, forests: bool = False) -> tuple[Plans, Array]:
    """The plans, and each example's number among them or -1. Examples of the same shape share one."""
    numbers, plans, known = np.full(len(graph.is_forest), -1), list[Plans](), dict[tuple[int, bytes], int]()
    variable_offsets, link_offsets = graph.variable_offsets.tolist(), graph.link_offsets[graph.factor_offsets].tolist()
    for example in (
        ()
        if inference == "bp"
        else np.flatnonzero(np.diff(graph.variable_offsets) * (forests | ~graph.is_forest)).tolist()
    ):
        first, last = variable_offsets[example : example + 2]
        ends = graph.link_variables[link_offsets[example] : link_offsets[example + 1]]
        if (shape := (last - first, (ends - first).tobytes())) not in known:
            sweep = graph.cardinalities[ends].reshape(-1, 2).prod(axis=1).sum()
            limit = max(_ALWAYS_AFFORDABLE, min(_SWEEPS_AFFORDABLE * sweep, _AFFORDABLE_PER_VARIABLE * (last - first)))
            plan = plan_example(
                graph, example, float(min(physical_memory() / 64, 2**28) if inference == "exact" else limit)
            )
            if inference == "exact" and not plan:
                error = TooManyLoops(
                    f"an example of {last - first:,} variables has too many loops for inference='exact'"
                )
                error.example = example
                raise error
            known[shape] = len(plans) if plan else -1
            plans += [plan] if plan else []
        numbers[example] = known[shape]
    return join_plans(plans), numbers
