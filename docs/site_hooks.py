"""MkDocs hooks that add the repository's top pages and examples to the site, and make links follow them."""

import re
from pathlib import Path

from mkdocs.structure.files import File

import crfkit

ROOT = Path(__file__).parents[1]
TOP_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md", "CHANGELOG.md": "CHANGELOG.md"}


def on_files(files, config):
    examples = [f"examples/{path.name}" for path in sorted(ROOT.glob("examples/*.py"))]
    for source in [*TOP_PAGES, *examples]:
        files.append(File.generated(config, TOP_PAGES.get(source, source), abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown, **_):
    # The package imports its names on first use, so they cannot be read from its source.
    markdown = markdown.replace("members: __all__", f"members: {crfkit.__all__}")
    return re.sub(r"\]\((docs/|\.\./(?=examples/))", "](", markdown)
