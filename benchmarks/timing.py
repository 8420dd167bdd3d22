"""Timing on a noisy machine: rivals take turns, and the median of their ratios is quoted."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple

# A peer that takes this long is run once, since its run averages out the noise.
LONG_RUN = 30

_MEASURE_CHILD = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Race(NamedTuple):
    """Median seconds, the median of peer / ours, and the last results. The peer comes first."""

    seconds: list[float]
    ratios: list[float]
    results: list[Any]


def race(peer: Callable[[], Any], *ours: Callable[[], Any], rounds: int) -> Race:
    """Each of ours runs once untimed, so that its kernels are loaded."""
    results, times = [None, *(run() for run in ours)], []
    for _ in range(rounds):
        row = []
        for index, run in enumerate((peer, *ours)):
            if index == 0 and times and times[0][0] > LONG_RUN:
                row.append(times[0][0])
                continue
            began = time.perf_counter()
            results[index] = run()
            row.append(time.perf_counter() - began)
        times.append(row)
    columns = range(len(ours) + 1)
    seconds = [median(row[k] for row in times) for k in columns]
    return Race(seconds, [median(row[0] / row[k] for row in times) for k in columns], results)


def whole_process(*command: Any, **options: Any) -> tuple[float, float]:
    """Seconds and peak megabytes. A small process starts it, because a child inherits its parent's peak."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE_CHILD, *map(str, command)], capture_output=True, text=True, **options
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def duration(seconds: float) -> str:
    scale, unit = (
        (1, "s")
        if seconds >= 1
        else (1e3, "ms")
        if seconds >= 1e-3
        else (1e6, "µs")
        if seconds >= 1e-6
        else (1e9, "ns")
    )
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n{title}:\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
