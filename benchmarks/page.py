"""Puts each suite's tables into docs/benchmarks.md, between `<!-- NAME -->` and `<!-- end -->`."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def with_tables(page: str, suite: str, tables: str) -> str:
    block = re.compile(rf"(<!-- {re.escape(suite)} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, count = block.subn(lambda found: f"{found[1]}{tables.strip()}\n\n{found[2]}", page)
    if count != 1:
        raise ValueError(f"{PAGE.name} has {count} places for the suite {suite}")
    return page


def record(suite: str, run: Callable[[], None]) -> None:
    """A suite that lacks its peer prints no table, and its old one stays."""
    with redirect_stdout(io.StringIO()) as output:
        run()
    print(output.getvalue(), flush=True)
    if "\n|---|" in output.getvalue():
        PAGE.write_text(with_tables(PAGE.read_text("utf-8"), suite, output.getvalue()), "utf-8")
