"""The Kalman filter and the Rauch-Tung-Striebel smoother, in square-root form.

The filter leaves z[t] = mean[t] + U[t]'e[t], with e[t] standard normal. The smoother runs on the e's:

    e[t-1] = drift[t] + F[t]'e[t] + noise of covariance N[t]

Every F is a contraction, so rounding errors cannot grow, and a singular covariance needs no special case.
Once U has settled, and while the same columns are present, only the means are worked out.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crfkit.errors import DataError
from crfkit.inference.rows import add_scaled, copy, fill, row_times
from crfkit.latent.data import Series
from crfkit.latent.distributions import LOG_2PI, root_of
from crfkit.latent.square_roots import (
    LANES,
    WIDTH,
    Stage,
    even,
    is_settled,
    leave_out,
    multiply,
    set_identity,
    triangularise,
)
from crfkit.runtime.jit import Array, inlined, is_compiled, kernel, pinned
from crfkit.runtime.memory import aligned_zeros, require_memory, round_up
from crfkit.runtime.simd import load, store

SCORE, FILTER, SMOOTH, LEARN = range(4)
# Its square must not overflow.
_LARGEST_ROOT = 1e140


class LinearSystem(NamedTuple):
    """z[t] = transition @ z[t-1] + noise, and x[t] = observation @ z[t] + offset + noise. Noises are covariances."""

    transition: Array
    observation: Array
    transition_noise: Array
    observation_noise: Array
    initial_mean: Array
    initial_covariance: Array
    offset: Array


class Estimates(NamedTuple):
    """`scores` has each series' log likelihood, and `lagged` the sum of Cov(z[t], z[t-1]), padded."""

    scores: Array
    means: Array
    covariances: Array
    lagged: Array


class _Trail(NamedTuple):
    """What the filter leaves for the smoother. Step t has its U, F and N in matrices[slots[t]]."""

    slots: Array
    matrices: Array
    drifts: Array


class _Work(NamedTuple):
    """Padded vectors, and matrices of the state's size, for any use."""

    vectors: Array
    matrices: Array


class _Start(NamedTuple):
    mean: Array
    root: Array
    offset: Array


@inlined
def _times(vector: Array, matrix: Array, count: int, stride: int, target: Array) -> None:
    for j in range(0, stride, WIDTH):
        store(target, j, row_times(vector, 0, matrix, j, even(count), stride, LANES))


@kernel
def _write_covariance(matrix: Array, stride: int, target: Array) -> None:
    """Exactly symmetric."""
    for i in range(len(target)):
        for j in range(i + 1):
            target[np.uint64(i), np.uint64(j)] = target[np.uint64(j), np.uint64(i)] = matrix[np.uint64(i * stride + j)]


@kernel
def _observe(see: Stage, move: Stage, row: Array, column: Array) -> float:
    """Condition on the columns that `row` has. Returns their log density at the mean, or NaN if they have none."""
    n, log_peak = move.size, 0.0
    for i in range(n):
        if not move.root[i * move.stride + i] < _LARGEST_ROOT:
            return math.nan
    multiply(move.root, move.stride, 1, see.matrix, n, see.stride, see.mixed)
    copy(see.noise, 0, see.size * see.stride, see.root, 0, LANES)
    for k in range(see.size):
        if math.isnan(row[k]):
            leave_out(see, k, n)
        else:
            log_peak -= LOG_2PI / 2
    triangularise(see, n, move.stride, column)
    for k in range(see.size):
        pivot = see.root[k * see.stride + k]
        for j in range(k + 1):
            if not pivot > 1e-14 * abs(see.root[j * see.stride + k]):
                return math.nan
        log_peak -= math.log(pivot)
    return log_peak


@kernel
def _filter(
    move: Stage, see: Stage, start: _Start, work: _Work, rows: Array, mode: int, trail: _Trail, found: Estimates
) -> tuple[float, int]:
    """Returns the log likelihood, and the step at which it failed, or -1."""
    n, stride, area = move.size, move.stride, even(move.size) * move.stride
    vector, mean, shift, surprise = work.vectors[0], work.vectors[1], work.vectors[2], work.vectors[3]
    column, matrix = work.vectors[4], work.matrices[0]
    score, log_peak, slot, is_steady = 0.0, 0.0, 0, False
    copy(start.mean, 0, stride, vector, 0, LANES)
    copy(start.root, 0, area, move.root, 0, LANES)
    for t in range(len(rows)):
        is_alike = t > 0
        for k in range(see.size if t else 0):
            is_alike &= math.isnan(rows[t, k]) == math.isnan(rows[t - 1, k])
        if not (is_steady and is_alike):
            if t:
                copy(move.root, 0, area, matrix, 0, LANES)
                copy(move.noise, 0, area, move.root, 0, LANES)
                multiply(trail.matrices[slot, 0], stride, 1, move.matrix, n, stride, move.mixed)
                triangularise(move, n, stride, column)
                slot += mode >= SMOOTH
            is_steady = is_alike and is_settled(move.root, matrix, n, stride)
            log_peak, root = _observe(see, move, rows[t], column), trail.matrices[slot, 0]
            multiply(see.rest, stride, 1, move.root, n, stride, root)
            if mode >= SMOOTH:
                multiply(see.rest, stride, 1, move.gain, n, stride, trail.matrices[slot, 1])
                multiply(move.rest, 1, stride, move.rest, n, stride, trail.matrices[slot, 2])
            elif mode == FILTER:
                multiply(root, 1, stride, root, n, stride, matrix)

        # `vector` is the predicted mean. Forward substitution makes the error of the prediction standard normal.
        _times(vector, see.matrix, n, see.stride, surprise)
        for k in range(see.size):
            error = 0.0 if math.isnan(rows[t, k]) else rows[t, k] - start.offset[k] - surprise[k]
            for j in range(k):
                error -= see.root[np.uint64(j * see.stride + k)] * surprise[np.uint64(j)]
            surprise[k] = error = error / see.root[k * see.stride + k]
            score -= error * error / 2
        score += log_peak
        if not math.isfinite(score):
            return score, t
        _times(surprise, see.gain, see.size, stride, shift)
        _times(shift, move.root, n, stride, mean)
        add_scaled(vector, 0, stride, 1.0, mean, 0, LANES)
        _times(mean, move.matrix, n, stride, vector)
        for i in range(n if mode != SCORE else 0):
            found.means[t, i] = mean[i]
        if mode >= SMOOTH:
            trail.slots[t] = slot
            _times(shift, move.gain, n, stride, trail.drifts[t])
        elif mode == FILTER:
            _write_covariance(matrix, stride, found.covariances[t])
    return score, -1


@kernel
def _smooth(stride: int, work: _Work, mode: int, trail: _Trail, found: Estimates) -> None:
    """`mean` and `spread` are those of e[t], given the whole series."""
    _, means, covariances, lagged = found
    n, is_steady = means.shape[1], False
    mean, vector, spread, earlier = work.vectors[0], work.vectors[1], work.matrices[0], work.matrices[1]
    half, matrix, lag = work.matrices[2], work.matrices[3], work.matrices[4]
    area, flat = even(n) * stride, covariances.reshape(-1)
    fill(mean, 0, stride, 0.0, LANES)
    set_identity(spread, n, stride)
    for t in range(len(means) - 1, -1, -1):
        slot = trail.slots[t]
        root, link = trail.matrices[slot, 0], trail.matrices[slot, 1]
        _times(mean, root, n, stride, vector)
        for i in range(n):
            means[t, i] += vector[i]
        _times(mean, link, n, stride, vector)
        for j in range(0, stride, WIDTH):
            store(mean, j, load(vector, j, LANES) + load(trail.drifts[t], j, LANES))
        if is_steady:
            for at in range(t * n * n, (t + 1) * n * n):
                flat[np.uint64(at)] = flat[np.uint64(at + n * n)]
        else:
            multiply(spread, stride, 1, root, n, stride, half)
            multiply(root, 1, stride, half, n, stride, matrix)
            _write_covariance(matrix, stride, covariances[t])
            if mode == LEARN and t:
                multiply(half, 1, stride, link, n, stride, matrix)
                multiply(matrix, stride, 1, trail.matrices[trail.slots[t - 1], 0], n, stride, lag)
            multiply(spread, stride, 1, link, n, stride, half)
            multiply(link, 1, stride, half, n, stride, earlier)
            add_scaled(trail.matrices[slot, 2], 0, area, 1.0, earlier, 0, LANES)
            spread, earlier = earlier, spread
        if mode == LEARN and t:
            add_scaled(lag, 0, area, 1.0, lagged, 0, LANES)
        is_steady = t > 1 and trail.slots[t - 2] == slot and (is_steady or is_settled(spread, earlier, n, stride))


@kernel
def _run(
    move: Stage,
    see: Stage,
    start: _Start,
    work: _Work,
    rows: Array,
    offsets: Array,
    mode: int,
    trail: _Trail,
    found: Estimates,
) -> int:
    """The row at which it failed, or -1."""
    for series in range(len(offsets) - 1):
        first, end = offsets[series], offsets[series + 1]
        part = Estimates(found.scores, found.means[first:end], found.covariances[first:end], found.lagged)
        found.scores[series], failure = _filter(move, see, start, work, rows[first:end], mode, trail, part)
        if failure >= 0:
            return first + failure
        if mode >= SMOOTH:
            _smooth(move.stride, work, mode, trail, part)
    return -1


def _padded(matrix: Array) -> Array:
    (n_rows, n_columns), stride = matrix.shape, round_up(matrix.shape[1], WIDTH)
    flat = aligned_zeros(round_up(n_rows, 2) * stride, np.float64)
    flat.reshape(-1, stride)[:n_rows, :n_columns] = matrix
    return flat


def _stage(matrix: Array, noise: Array) -> Stage:
    size, n = matrix.shape
    spaces = (np.zeros(shape) for shape in ((size, size), (size, n), (n, size), (n, n)))
    return Stage(size, round_up(size, WIDTH), *map(_padded, (matrix.T, root_of(noise), *spaces)))


class Passes:
    """A system laid out for the kernels. Threads may share one."""

    def __init__(self, system: LinearSystem) -> None:
        self._system, self._idle = system, list[tuple[Stage, Stage, _Start, _Work]]()
        self._kernel: Callable[..., int] | None = None

    def run(self, series: Series, mode: int) -> Estimates:
        n, offsets = len(self._system.transition), series.offsets
        stride, n_steps = round_up(n, WIDTH), len(series.rows) * (mode != SCORE)
        area, n_kept = round_up(n, 2) * stride, int((offsets[1:] - offsets[:-1]).max()) if mode >= SMOOTH else 1
        require_memory(8 * (n_steps * n * (n + 1) + n_kept * (3 * area + stride)), "the states' covariances")
        matrices = aligned_zeros(n_kept * 3 * area, np.float64).reshape(n_kept, 3, area)
        trail = _Trail(np.empty(n_kept, np.int64), matrices, np.empty((n_kept, stride)))
        found = Estimates(np.empty(len(offsets) - 1), np.empty((n_steps, n)), np.empty((n_steps, n, n)), np.zeros(area))
        rows = series.rows if series.rows.flags.writeable else series.rows.copy()  # or it would compile again
        try:
            memory = self._idle.pop()
        except IndexError:
            memory = self._new_memory(area)
        arguments = *memory, rows, offsets, mode, trail, found
        self._kernel = self._kernel or (pinned(_run, *arguments) if is_compiled() else _run)
        if (failure := self._kernel(*arguments)) >= 0:
            raise DataError(
                f"{series.place(failure)} has no finite likelihood: either its predicted covariance is singular, "
                "for lack of observation_noise, or an unstable transition has made the state overflow"
            )
        self._idle.append(memory)
        return found._replace(lagged=found.lagged.reshape(-1, stride)[:n, :n])

    def _new_memory(self, area: int) -> tuple[Stage, Stage, _Start, _Work]:
        system = self._system
        move = _stage(system.transition, system.transition_noise)
        see = _stage(system.observation, system.observation_noise)
        start = map(_padded, (system.initial_mean[None], root_of(system.initial_covariance), system.offset[None]))
        sizes = max(move.stride, see.stride), area
        return move, see, _Start(*start), _Work(*(aligned_zeros(5 * size, np.float64).reshape(5, -1) for size in sizes))
