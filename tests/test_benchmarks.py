import re

from benchmarks.__main__ import SUITES
from benchmarks.page import PAGE, with_tables


def test_every_table_of_the_page_has_a_suite_that_rewrites_it():
    page = PAGE.read_text("utf-8")
    assert sorted(re.findall(r"<!-- (?!end )(\S+) -->", page)) == sorted(SUITES)
    for name in SUITES:
        page = with_tables(page, name, rf"\1 new {name}")
    assert all(rf"\1 new {name}" in page for name in SUITES)
    assert re.findall(r"(?m)^\| (\w+).*\n\|---", page) == ["Where", "Folder", "Suite"]
