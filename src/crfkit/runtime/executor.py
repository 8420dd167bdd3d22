"""Runs the same call on several shards at once, and returns the results in shard order."""

import contextvars
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from numbers import Integral
from typing import Protocol, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Executor(Protocol):
    @property
    def n_workers(self) -> int: ...

    def run(self, function: Callable[[T], R], shards: Sequence[T]) -> list[R]: ...


def check_n_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")


def count_workers(n_jobs: int | None) -> int:
    """None is the cores that this process may use; -1 is the same, -2 one fewer, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    import joblib

    cores = joblib.cpu_count()
    # joblib's worker processes are told their share of the cores through this variable too.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (n_jobs or -1))


class Threads:
    """An `Executor` for kernels that release the GIL. It lives for one job, so it never crosses a fork."""

    def __init__(self, n_jobs: int | None) -> None:
        check_n_jobs(n_jobs)
        self._n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    @property
    def n_workers(self) -> int:
        self._n_jobs = count_workers(self._n_jobs)
        return self._n_jobs

    def _submit(self, function: Callable[[T], R], shard: T) -> Future[R]:
        self._pool = self._pool or ThreadPoolExecutor(self.n_workers, "crfkit")
        return self._pool.submit(contextvars.copy_context().run, function, shard)

    def run(self, function: Callable[[T], R], shards: Sequence[T]) -> list[R]:
        """For at most `n_workers` shards. The calling thread takes the first."""
        others = [self._submit(function, shard) for shard in shards[1:]]
        try:
            return [*map(function, shards[:1]), *(future.result() for future in others)]
        except BaseException:
            wait(others)
            raise

    def stream(self, function: Callable[[T], R], shards: Iterable[T]) -> Iterator[R]:
        """Like `map`, reading only a few shards ahead."""
        shards = iter(shards)
        head = list(islice(shards, 2))
        if len(head) < 2 or self.n_workers == 1:
            yield from map(function, chain(head, shards))
            return
        pending: deque[Future[R]] = deque()
        for shard in chain(head, shards):
            pending.append(self._submit(function, shard))
            if len(pending) > self.n_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
