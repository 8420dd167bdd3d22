"""The progress of training, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from crfkit.display.terminal import console

_SECONDS_BETWEEN_LINES = 5


def _describe(record: dict[str, float]) -> str:
    dev = f", dev score {record['dev_score']:.2%}" if "dev_score" in record else ""
    return f"iteration {record['iteration']}, loss {record['loss']:,.2f}{dev}"


@contextmanager
def training_progress(max_iter: int | None) -> Iterator[Callable[..., None]]:
    """Gives a function to call with each iteration's record. It draws a bar, or writes a line now and then to a log."""
    stderr, last_line = console(stderr=True), -float("inf")
    columns = TextColumn("Training"), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=stderr, transient=True, refresh_per_second=4, redirect_stdout=False)
    task = bar.add_task("encoding", total=max_iter)

    def show(record: dict[str, float], *_: object) -> None:
        nonlocal last_line
        bar.update(task, completed=record["iteration"], description=_describe(record))
        if not stderr.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            stderr.print(_describe(record))
            last_line = time.monotonic()

    with bar if stderr.is_terminal else nullcontext():
        yield show
