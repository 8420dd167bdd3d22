"""`crfkit tag`."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from queue import Queue
from threading import Thread

from crfkit.display.escaping import printable
from crfkit.errors import DataError
from crfkit.formats.columns import Block, read_blocks, with_labels
from crfkit.formats.corpus import is_conllu
from crfkit.formats.text import display_name, open_text
from crfkit.models.chain import ChainModel

_GROUP_LINES = 50_000


def _groups(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    group, n_lines = [], 0
    for block in blocks:
        group.append(block)
        n_lines += len(block.lines)
        if n_lines >= _GROUP_LINES:
            yield group
            group, n_lines = [], 0
    yield group


def _groups_as_they_arrive(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """From a pipe, whatever has come so far, so that a program may wait for each answer."""
    arrived: Queue[Block | Exception | None] = Queue(2000)

    def read() -> None:
        try:
            for block in blocks:
                arrived.put(block)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        waiting = [arrived.get() for _ in range(max(1, arrived.qsize()))]
        yield [block for block in waiting if isinstance(block, Block)]
        if isinstance(waiting[-1], Exception):
            raise waiting[-1]
        if waiting[-1] is None:
            return


def run_tagging(model: ChainModel, path: str, replace: bool, file_format: str, encoding: str) -> None:
    trained_on, source, selection = model.file_columns(), display_name(path), None
    with open_text(path, encoding) as file:
        is_live = not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        blocks = read_blocks(file, source, is_conllu(file_format), **({"lookahead": 1} if is_live else {}))
        for group in (_groups_as_they_arrive if is_live else _groups)(blocks):
            sequences = [block for block in group if block.fields]
            if sequences and not selection:
                selection = trained_on.adapted_to(sequences[0].dialect, source)
                if replace and selection.label is None:
                    raise DataError(f"{source} has no label column for --replace to write into")
            labels = iter(model.predict([selection.tokens(block) for block in sequences]) if selection else ())
            into = selection.label if selection and replace else None
            text = "".join([with_labels(block, next(labels) if block.fields else [], into) for block in group])
            sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
            sys.stdout.flush()
