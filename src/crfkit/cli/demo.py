"""`crfkit demo`."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import as_file, files
from typing import Any

import numpy as np

from crfkit.cli.evaluate import show_evaluation
from crfkit.cli.messages import say
from crfkit.cli.recipe import Recipe
from crfkit.cli.training_data import Source, read_training_data
from crfkit.display.terminal import console, tagged_text
from crfkit.formats.examples import ReadOptions
from crfkit.labels.spans import TagSet, parse_tags
from crfkit.metrics.evaluation import evaluate
from crfkit.metrics.folds import make_folds

_N_EXAMPLES = 8


def _pieces(words: list[str], labels: list[Any], tags: TagSet) -> Iterator[tuple[str, str | None]]:
    spans, done = (tags.spans(np.array([tags.labels.index(label) for label in labels]), np.array([0, len(words)])), 0)
    for start, end, kind in zip(*spans, strict=True):
        yield from ((word, None) for word in words[done:start])
        yield " ".join(words[start:end]), tags.type_names[kind]
        done = end
    yield from ((word, None) for word in words[done:])


def run_demo() -> None:
    with as_file(files("crfkit.cli") / "ingredients.txt") as path:
        data = read_training_data(Source([str(path)], ReadOptions()))
    train, test = map(data.corpus.subset, make_folds(len(data.corpus), [0], 5, 0)[0][0])
    say(f"Training on {len(train)} recipe ingredient lines, and testing on {len(test)} others.")
    model = Recipe().fit(replace(data, corpus=train)).model
    predicted, tags, out = model.predict(test.X), parse_tags(model.labels), console()
    assert tags
    show_evaluation(evaluate(test.y, predicted))
    out.print("The corpus is tiny and model-labelled: these scores show the report, and prove nothing.\n")
    for words, labels in zip(test.X[:_N_EXAMPLES], predicted, strict=False):
        out.print(tagged_text(_pieces(words, labels, tags), tags.type_names))
    out.print("\nNext, with your own file:  crfkit train DATA -o MODEL")
