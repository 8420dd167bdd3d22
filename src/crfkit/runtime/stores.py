"""Where shards are kept when they are not in this process's memory, and how work reaches them.

Shards are dealt into lanes. One thread works through a lane in order, and lanes run at once.
"""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import cloudpickle

from crfkit.runtime.executor import Threads
from crfkit.runtime.memory import CACHE_LINE

R = TypeVar("R")

FAN_IN = 8


class Store(Protocol):
    """What `load` and `map` return stands for a value per shard. The values last as long as it does."""

    @property
    def n_sources(self) -> int:
        """How many sources it can read at once."""

    def call(self, function: Callable[[Any], R], source: Any) -> R:
        """Where that source can be read."""

    def load(self, function: Callable[[Any], Any], sources: Sequence[Any]) -> Any:
        """Each item of each source makes a shard, unless `function` gives None."""

    def map(self, function: Callable[[Any], Any], kept: Any) -> Any: ...

    def fold(self, function: Callable[[Iterator[Any]], R], combine: Callable[[list[R]], R], *kept: Any) -> R:
        """`function` gets a lane: for each of its shards, a tuple of the kept values. It may be empty."""


def in_turn(combine: Callable[[list[R]], R], values: Iterable[R]) -> list[R]:
    """The values combined, in order, as a list of one or none. Only a few are held at a time."""
    held: list[R] = []
    for value in values:
        held.append(value)
        held = [combine(held)] if len(held) == FAN_IN else held
    return [combine(held)] if len(held) > 1 else held


def combined(store: Store, function: Callable[[Any], R], combine: Callable[[list[R]], R], kept: Any) -> R:
    """`function` of every shard, of which there is at least one, combined."""
    if isinstance(store, DiskStore):
        # A result may be as large as the model, and threads would each hold one in the same memory.
        return in_turn(combine, (function(shard.read()) for shard in kept))[0]
    return store.fold(partial(_of_lane, function, combine), partial(_of_lanes, combine), kept)[0]


def _of_lane(function: Callable[[Any], R], combine: Callable[[list[R]], R], lane: Iterator[Any]) -> list[R]:
    return in_turn(combine, (function(shard) for (shard,) in lane))


def _of_lanes(combine: Callable[[list[R]], R], lanes: list[list[R]]) -> list[R]:
    return in_turn(combine, (value for lane in lanes for value in lane))


def pickled(value: Any) -> list[Any]:
    """The pickle, and then the bytes of each array in it, uncopied."""
    buffers: list[pickle.PickleBuffer] = []
    return [cloudpickle.dumps(value, 5, buffers.append), *(each.raw() for each in buffers)]


def unpickled(pickle_itself: Any, *buffers: Any) -> Any:
    return pickle.loads(pickle_itself, buffers=buffers)


def _discard(path: Path) -> None:
    """Windows refuses while the file is mapped, and it then goes with its folder."""
    with suppress(OSError):
        path.unlink()


class _Mapped:
    """A value in a file. Its arrays are mapped while they are in use, and a change to one stays private."""

    def __init__(self, value: Any, path: Path) -> None:
        self._path, self._places = path, []
        weakref.finalize(self, _discard, path)
        with path.open("wb") as file:
            for piece in pickled(value):
                start = file.tell()
                self._places.append(slice(start, start + file.write(piece)))
                file.write(bytes(-file.tell() % CACHE_LINE))

    def read(self) -> Any:
        with self._path.open("rb") as file:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return unpickled(*(whole[place] for place in self._places))


class DiskStore:
    """A `Store` in a new private folder inside `parent`, which is removed on exit."""

    n_sources = 1

    def __init__(self, parent: Any, threads: Threads) -> None:
        if parent is not None:
            Path(parent).mkdir(parents=True, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix="crfkit-shards-", dir=parent, ignore_cleanup_errors=True)
        self._threads, self._numbers = threads, count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def _write(self, value: Any) -> _Mapped | None:
        return None if value is None else _Mapped(value, Path(self._folder.name, str(next(self._numbers))))

    def call(self, function: Callable[[Any], R], source: Any) -> R:
        return function(source)

    def load(self, function: Callable[[Any], Any], sources: Sequence[Any]) -> list[_Mapped]:
        items = (item for source in sources for item in source)
        return list(filter(None, self._threads.stream(lambda item: self._write(function(item)), items)))

    def map(self, function: Callable[[Any], Any], kept: list[_Mapped]) -> list[_Mapped]:
        return self.load(lambda shard: function(shard.read()), [kept])

    def fold(self, function: Callable[[Iterator[Any]], R], combine: Callable[[list[R]], R], *kept: Any) -> R:
        shards = list(zip(*kept, strict=True))
        n_lanes = min(self._threads.n_workers, len(shards))

        def run(lane: int) -> R:
            own = shards[lane * len(shards) // n_lanes : (lane + 1) * len(shards) // n_lanes]
            return function(tuple(each.read() for each in shard) for shard in own)

        return combine(self._threads.run(run, range(n_lanes)))
