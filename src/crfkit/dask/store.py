"""Shards that the workers of a Dask cluster read, keep and evaluate.

A lane is one task's result, so it stays on one worker. All input is in the task graph, from which Dask itself
makes again whatever a dead worker held.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
from dask import delayed
from dask.sizeof import sizeof
from distributed import Client, Future

from crfkit.errors import DataError
from crfkit.features.parts import Part, parts_of
from crfkit.runtime.stores import FAN_IN, pickled, unpickled

R = TypeVar("R")

_SECONDS_TO_WAIT = 60


class _Lane:
    def __init__(self, shards: list[Any]) -> None:
        self.shards = shards


@sizeof.register(_Lane)
def _lane_size(lane: _Lane) -> int:
    """Told less, Dask would move lanes about, and would not spill them."""
    return sum(map(len, pickled(lane.shards)))


def _apply(function: Callable[..., R], *arguments: Any) -> R:
    return function(*arguments)


def _load(function: Callable[[Any], Any], source: Any) -> _Lane:
    return _Lane([each for each in map(function, source) if each is not None])


def _map(function: Callable[[Any], Any], lane: _Lane) -> _Lane:
    return _load(function, lane.shards)


def _fold(function: Callable[[Iterator[Any]], R], *lanes: _Lane) -> R:
    return function(zip(*(lane.shards for lane in lanes), strict=True))


def _parts(first: int, X: list[Any], y: list[Any], weights: list[Any]) -> list[Part]:
    found: list[Part] = []
    for number, partition in enumerate(zip_longest(X, y, weights), first):
        try:
            found += parts_of(*partition, source=f"partition {number}")
        except DataError as error:
            raise type(error)(f"partition {number}: {error}") from None
    return found


class DaskStore:
    """A `Store` with a lane for each thread of each worker."""

    def __init__(self, client: Client) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"client must be a distributed.Client, not {client!r:.60}")
        try:
            client.wait_for_workers(1, _SECONDS_TO_WAIT)
        except TimeoutError:
            raise ConnectionError(f"no worker joined the Dask cluster in {_SECONDS_TO_WAIT} s") from None
        self._client = client
        self._workers = [address for address, count in sorted(client.nthreads().items()) for _ in range(count)]

    @property
    def n_sources(self) -> int:
        return len(self._workers)

    def _submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        return self._client.submit(function, *arguments, pure=False, **options)

    def _sent(self, value: Any, **options: Any) -> Future:
        """As arrays of bytes, which Dask copies least."""
        if isinstance(value, Future):
            return value
        pieces = [np.frombuffer(piece, np.uint8) for piece in pickled(value)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._submit(unpickled, *pieces, **options)

    def _near(self, lane: int) -> dict[str, Any]:
        return {"workers": [self._workers[lane]], "allow_other_workers": True}

    def sources_of(self, X: Any, y: Any, sample_weight: Any) -> list[Future]:
        """From bags that are partitioned alike."""
        bags = [X, y, *([] if sample_weight is None else [sample_weight])]
        if not all(hasattr(bag, "to_delayed") and bag.npartitions == X.npartitions for bag in bags):
            raise DataError("X, y and sample_weight must all be Dask bags, with the same number of partitions")
        partitions: list[Any] = [*(bag.to_delayed() for bag in bags), []][:3]
        lanes = np.array_split(np.arange(X.npartitions), min(self.n_sources, X.npartitions))
        tasks = (
            delayed(_parts)(int(lane[0]), *(each[lane[0] : lane[-1] + 1] for each in partitions)) for lane in lanes
        )
        return self._client.compute(list(tasks))

    def call(self, function: Callable[[Any], R], source: Any) -> R:
        return self._submit(_apply, self._sent(function), self._sent(source)).result()

    def load(self, function: Callable[[Any], Any], sources: Sequence[Any]) -> list[Future]:
        shared = self._sent(function)
        return [
            self._submit(_load, shared, self._sent(source, **self._near(lane)), **self._near(lane))
            for lane, source in enumerate(sources)
        ]

    def map(self, function: Callable[[Any], Any], kept: list[Future]) -> list[Future]:
        shared = self._sent(function)
        return [self._submit(_map, shared, lane) for lane in kept]

    def fold(self, function: Callable[[Iterator[Any]], R], combine: Callable[[list[R]], R], *kept: Any) -> R:
        shared = self._sent(function)
        results = [self._submit(_fold, shared, *lanes) for lanes in zip(*kept, strict=True)]
        while len(results) > FAN_IN:
            results = [self._submit(combine, results[at : at + FAN_IN]) for at in range(0, len(results), FAN_IN)]
        return combine(self._client.gather(results))

    def stream(self, function: Callable[[Any], R], items: Iterable[Any]) -> Iterator[R]:
        """Like the built-in `map`, working only a few items ahead."""
        shared, pending = self._sent(function), deque[Future]()
        for item in items:
            pending.append(self._submit(_apply, shared, self._sent(item)))
            if len(pending) > 2 * self.n_sources:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
