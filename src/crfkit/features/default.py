"""The features that raw tokens get when there is no template."""

from collections.abc import Iterable

from crfkit.features.template import Template


def default_template(columns: Iterable[int]) -> Template:
    """The first of `columns` holds the words; the others hold tags, such as parts of speech."""
    words, *others = columns

    def word(offset: int, *transforms: str) -> tuple[str, str]:
        name = transforms[-1].replace("(", "").replace(")", "") if transforms else "word"
        return f"{name}[{offset}]", f"%x[{offset},{'|'.join([str(words), 'normal', *transforms])}]"

    def lower(offset: int) -> tuple[str, str]:
        return word(offset, "lower")

    def shape(offset: int) -> tuple[str, str]:
        return word(offset, "shape")

    rules = [[word(0)]]
    rules += [[lower(offset)] for offset in range(-2, 3)]
    rules += [[lower(-1), lower(0)], [lower(0), lower(1)]]
    rules += [[word(0, "lower", f"suffix({count})")] for count in range(1, 5)]
    rules += [[word(0, "lower", f"prefix({count})")] for count in range(1, 4)]
    rules += [[shape(offset)] for offset in range(-1, 2)]
    rules += [[shape(-1), shape(0)], [shape(0), shape(1)]]
    for column in others:
        tag = {offset: (f"column{column}[{offset}]", f"%x[{offset},{column}]") for offset in range(-2, 3)}
        rules += [[tag[at + k] for k in range(size)] for size in (1, 2, 3) for at in range(-2, 4 - size)]
    lines = [f"U:{'/'.join(name for name, _ in rule)}={'/'.join(macro for _, macro in rule)}" for rule in rules]
    return Template("\n".join(["U:bias", *lines, "B"]), source="the built-in features")
