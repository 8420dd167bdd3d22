"""Seeded corpora of any size and shape, which nothing was tuned to."""

from typing import Any

import numpy as np

from benchmarks.corpora import window_features

N_WORDS = 20_000
N_DENSE = 50


def tagged_text(n_labels: int, n_tokens: int, length: int, seed: int = 0) -> tuple[list[Any], list[list[str]]]:
    """Tokens (word, tag) from a hidden Markov model. Words follow Zipf's law, and both columns often mislead."""
    model, random = np.random.default_rng(n_labels), np.random.default_rng(seed)
    follows = model.dirichlet(np.full(n_labels, min(1, 4 / n_labels)), n_labels).cumsum(axis=1)
    labels = [0]
    for draw in random.random(n_tokens).tolist():
        labels.append(min(int(follows[labels[-1]].searchsorted(draw)), n_labels - 1))
    states = np.array(labels[1:])
    shown, hinted = (
        np.where(random.random(n_tokens) < p, random.integers(n_labels, size=n_tokens), states) for p in (0.2, 0.5)
    )
    ranks = (N_WORDS / n_labels + 1) ** random.random(n_tokens)
    tokens = [
        (f"w{word}", f"t{tag % 40}")
        for word, tag in zip((ranks.astype(int) * n_labels + shown).tolist(), hinted.tolist(), strict=True)
    ]
    names = [f"L{state}" for state in states.tolist()]
    return tuple([column[at : at + length] for at in range(0, n_tokens, length)] for column in (tokens, names))


def as_features(X: list[Any], y: list[list[str]], form: str) -> list[Any]:
    """Dicts: "sparse" has the template's attributes, "dense" has noisy numbers, and "mixed" has both."""
    found = [window_features(tokens) if form != "dense" else [{} for _ in tokens] for tokens in X]
    if form != "sparse":
        random, keys = np.random.default_rng(1), [f"x{k}" for k in range(N_DENSE)]
        means = {
            label: np.random.default_rng(int(label[1:])).normal(0, 0.2, N_DENSE)
            for label in {each for labels in y for each in labels}
        }
        for items, labels in zip(found, y, strict=True):
            for item, label in zip(items, labels, strict=True):
                item.update(zip(keys, (means[label] + random.normal(size=N_DENSE)).tolist(), strict=True))
    return found
