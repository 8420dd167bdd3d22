import re
import runpy
import shlex
from pathlib import Path

import pytest
from samples import column_text, entities

from crfkit import ChainCRF
from crfkit.networks import BayesianNetwork, Factor, MarkovNetwork, write_evidence

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands(page):
    return re.findall(r"(?m)^crfkit (.*)", blocks(page, "sh").replace("\\\n", ""))


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_python_examples_run(page, python, tmp_path, monkeypatch):
    """In this process, whose kernels are loaded, unless they would change it or start others."""
    (script := tmp_path / "example.py").write_text(source := blocks(page, "python"), "utf-8")
    if re.search(r"install\(\)|Client\(", source):
        python(script)
    else:
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        runpy.run_path(str(script), run_name="__main__")


@pytest.fixture
def named_files(tmp_path):
    """The files that the pages' commands read."""
    for seed, name in enumerate(("train", "more", "dev", "test", "a", "b")):
        (tmp_path / f"{name}.txt").write_text(column_text(*entities(20, seed)), "utf-8")
    (tmp_path / "new.txt").write_text(column_text(entities(3)[0]), "utf-8")
    ChainCRF().fit(*entities()).save(tmp_path / "model.crfkit")

    parents = {"smoke": [], "tub": [], "lung": ["smoke"], "xray": ["lung", "tub"], "dysp": ["lung", "tub"]}
    tables = {name: [[0.3, 0.7]] * 2 ** len(own) if own else [0.3, 0.7] for name, own in parents.items()}
    BayesianNetwork(parents, {name: ["yes", "no"] for name in parents}, tables).save(tmp_path / "asia.bif")
    grid = MarkovNetwork([Factor({k: 2, (k + 1) % 4: 2}, [[3, 1], [1, 3]]) for k in range(4)])
    grid.save(tmp_path / "grid.uai")
    write_evidence(tmp_path / "grid.uai.evid", grid, {0: 1})


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_commands_run(page, crfkit, named_files):
    """Those with `--scheduler` name a cluster that is not ours. `test_dask` runs them on one that is."""
    for command in commands(page):
        if "--scheduler" not in command:
            crfkit(*shlex.split(command.partition(" > ")[0], comments=True))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        assert (path := page.parent / (target or page.name)).is_file()
        assert not anchor or anchor in anchors_of(path)
