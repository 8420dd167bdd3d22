"""Deterministic machines whose paths are a model's labellings, and their products with automata over labels."""

from typing import NamedTuple

import numpy as np

from crfkit.runtime.jit import Array, kernel

DEAD, START = 0, 1
MAX_ARCS = 1 << 23


class Machine(NamedTuple):
    """An arc is a state and a symbol. A state reads like bases[state], a state of the model's own machine."""

    successors: Array
    bases: Array
    labels: Array  # the label with which each state is entered
    depths: Array  # how many tokens it takes at least to get there
    is_final: Array


@kernel
def _explore(machine: Machine, moves: Array, numbers: Array, pairs: Array, successors: Array) -> int:
    """Number the pairs of states breadth first. Return how many there are, or 0 if they do not fit."""
    pairs[START, 0] = pairs[START, 1] = START
    size, state = START + 1, START
    while state < size:
        for symbol in range(successors.shape[1]):
            own = machine.successors[pairs[state, 0], symbol]
            other = moves[pairs[state, 1], machine.labels[own]] if own != DEAD else DEAD
            if other != DEAD and not numbers[own, other]:
                if size == len(pairs):
                    return 0
                numbers[own, other], pairs[size, 0], pairs[size, 1], pairs[size, 2] = (
                    size,
                    own,
                    other,
                    pairs[state, 2] + 1,
                )
                size += 1
            successors[state, symbol] = numbers[own, other]
        state += 1
    return size


def product(machine: Machine, moves: Array, accepts: Array) -> Machine | None:
    """With an automaton, in which moves[state, label] is the next state. None if that has over MAX_ARCS arcs."""
    n_states, n_symbols = machine.successors.shape
    if n_states * len(moves) > 16 * MAX_ARCS:
        return None
    room = min(n_states * len(moves), MAX_ARCS // n_symbols)
    pairs, successors = np.zeros((room, 3), np.int32), np.zeros((room, n_symbols), np.int32)
    if not (size := _explore(machine, moves, np.zeros((n_states, len(moves)), np.int32), pairs, successors)):
        return None
    own, other, depths = pairs[:size].T.copy()
    is_final = machine.is_final[own] & accepts[other]
    return Machine(successors[:size].copy(), machine.bases[own], machine.labels[own], depths, is_final)


def without_transitions(machine: Machine, allowed: Array) -> Machine:
    """`allowed` has a row for each previous label, then one for the start and one for the end."""
    previous = np.where(np.arange(len(machine.labels)) == START, len(allowed) - 2, machine.labels)
    successors = machine.successors * allowed[previous[:, None], machine.labels[machine.successors]]
    is_final = machine.is_final & (allowed[-1, machine.labels] | (previous == len(allowed) - 2))
    return machine._replace(successors=successors, is_final=is_final)


@kernel
def find_broken(moves: Array, accepts: Array, starts: Array, labels: Array, offsets: Array, broken: Array) -> None:
    """For automata that share their arrays and their DEAD state: broken[example, automaton]."""
    for example in range(len(broken)):
        for automaton in range(len(starts)):
            state = starts[automaton]
            for token in range(offsets[example], offsets[example + 1]):
                state = moves[state, labels[token]]
            broken[example, automaton] = not accepts[state]
