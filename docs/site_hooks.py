"""Adds the repository's top pages and examples to the site, makes links follow them, and tidies the API reference."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import crfkit

ROOT = Path(__file__).parents[1]
TOP_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md", "CHANGELOG.md": "CHANGELOG.md"}


class ParametersOnce(griffe.Extension):
    """The signature has the defaults, and an estimator's parameters get no entries as attributes too."""

    def on_class(self, *, cls, **_):
        # Where several share a description, Griffe would give them all the first one's default.
        for section in cls.docstring.parsed if cls.docstring else ():
            for parameter in section.value if section.kind == "parameters" else ():
                parameter.default = None
        if cls.path.startswith("crfkit.estimators."):
            for name, member in list(cls.members.items()):
                if member.is_attribute and "property" not in member.labels and not name.endswith("_"):
                    cls.del_member(name)


def on_files(files, config):
    examples = [f"examples/{path.name}" for path in sorted(ROOT.glob("examples/*.py"))]
    for source in [*TOP_PAGES, *examples]:
        files.append(File.generated(config, TOP_PAGES.get(source, source), abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown, **_):
    # The package imports its names on first use, so they cannot be read from its source.
    markdown = markdown.replace("members: __all__", f"members: {crfkit.__all__}")
    return re.sub(r"\]\((docs/|\.\./(?=examples/))", "](", markdown)
