"""The features that raw tokens get when there is no template. `benchmarks/defaults.py` weighs each group."""

from collections.abc import Iterable

from crfkit.features.template import Template

# A rule is a list of parts, each a readable name and a macro.
Rules = list[list[tuple[str, str]]]


def feature_groups(columns: Iterable[int]) -> dict[str, Rules]:
    """The first of `columns` holds the words; the others hold tags, such as parts of speech."""
    words, *others = columns

    def view(name: str, offset: int, *transforms: str) -> tuple[str, str]:
        return f"{name}[{offset}]", f"%x[{offset},{'|'.join([str(words), 'normal', *transforms])}]"

    def lower(offset: int) -> tuple[str, str]:
        return view("lower", offset, "lower")

    def shape(offset: int) -> tuple[str, str]:
        return view("shape", offset, "shape")

    def affix(kind: str, size: int, offset: int = 0) -> tuple[str, str]:
        return view(f"{kind}{size}", offset, "lower", f"{kind}({size})")

    groups: dict[str, Rules] = {
        "word": [[view("word", 0)], [lower(0)], [view("stem", 0, "lower", r'extract("\w+")')]],
        "neighbours": [[lower(offset)] for offset in (-2, -1, 1, 2)],
        "word pairs": [[lower(-1), lower(0)], [lower(0), lower(1)]],
        "affixes": [[affix(kind, size)] for kind in ("prefix", "suffix") for size in (1, 2, 3, 4)],
        "neighbours' suffixes": [[affix("suffix", size, offset)] for offset in (-1, 1) for size in (2, 3)],
        "shapes": [[shape(-1)], [shape(0)], [shape(1)], [shape(-1), shape(0)], [shape(0), shape(1)]],
        "tags": [],
        "tags with words": [],
    }
    groups["shapes"].append([shape(0), view("length", 0, "length")])
    for column in others:
        tag = {offset: (f"column{column}[{offset}]", f"%x[{offset},{column}]") for offset in range(-2, 3)}
        groups["tags"] += [[tag[at + k] for k in range(size)] for size in (1, 2, 3) for at in range(-2, 4 - size)]
        groups["tags"].append([tag[-1], tag[1]])
        groups["tags with words"] += [[lower(at), tag[tag_at]] for at, tag_at in ((0, -1), (0, 1), (-1, 0), (1, 0))]
    return groups


def template_of(groups: Iterable[Rules]) -> Template:
    rules = [rule for group in groups for rule in group]
    lines = [f"U:{'/'.join(name for name, _ in rule)}={'/'.join(macro for _, macro in rule)}" for rule in rules]
    return Template("\n".join(["U:bias", *lines, "B"]), source="the built-in features")


def default_template(columns: Iterable[int]) -> Template:
    return template_of(feature_groups(columns).values())


def atomic_template(columns: Iterable[int]) -> Template:
    """The rules that test one thing, from which induction makes its own conjunctions."""
    return template_of([rule for rule in group if len(rule) == 1] for group in feature_groups(columns).values())
