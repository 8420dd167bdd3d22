"""Small seeded corpora."""

import random
from itertools import combinations

from crfkit import Graph, Tree

NAMES = {"PER": ["Ada", "Grace Hopper", "Alan", "Émilie du Châtelet"], "LOC": ["Oslo", "New York", "Lima", "東京"]}
FILLERS = ["met", "in", "left", "the", "saw", "#", ",", "NA"]


def entities(n=40, seed=0):
    """Tokens (word, tag) with IOB2 labels."""
    rng, X, y = random.Random(seed), [], []
    for _ in range(n):
        rows = []
        for _ in range(rng.randint(1, 5)):
            if rng.random() < 0.5:
                kind = rng.choice(list(NAMES))
                rows += [(word, "N", f"{'BI'[k > 0]}-{kind}") for k, word in enumerate(rng.choice(NAMES[kind]).split())]
            else:
                rows.append((rng.choice(FILLERS), "X", "O"))
        X.append([row[:2] for row in rows])
        y.append([row[2] for row in rows])
    return X, y


def column_text(X, y=None, separator=" "):
    rows = (
        X if y is None else [[(*t, label) for t, label in zip(*pair, strict=True)] for pair in zip(X, y, strict=True)]
    )
    return "".join("".join(separator.join(row) + "\n" for row in sequence) + "\n" for sequence in rows)


def noisy_dicts(labels="abc", n=30, max_length=6, seed=0, signed=True):
    """Dicts that hint at their labels, with frequent, rare, twin and real-valued attributes."""
    rng, X, y = random.Random(seed), [], []
    for _ in range(n):
        ids = [rng.randrange(len(labels)) for _ in range(rng.randint(1, max_length))]
        items = []
        for label in ids:
            rare = rng.randrange(4 * n)
            hint = label if rng.random() < 0.8 else rng.randrange(len(labels))
            size = rng.uniform(-1 if signed else 0.1, 2)
            items.append(
                {
                    "bias": 1.0,
                    "hint": str(hint),
                    "rare": str(rare),
                    "twin": str(rare),
                    "size": size,
                    "odd": rare % 2 == 1,
                }
            )
        X.append(items)
        y.append([labels[label] for label in ids])
    return X, y


def with_trees(items, labels, rng):
    order = rng.sample(range(len(items)), len(items))
    parents = {node: rng.choice([-1, *order[:k] * 3]) for k, node in enumerate(order)}
    features = [{"length": rng.random(), "side": rng.choice("lr")} for _ in items]
    return Tree(items, [parents[node] for node in range(len(items))], features, rng.choices("xy", k=len(items))), labels


def with_graphs(items, labels, rng):
    edges = [tuple(rng.sample(pair, 2)) for pair in combinations(range(len(items)), 2) if rng.random() < 0.7]
    features = [{"weight": rng.random() * items[0]["size"]} if rng.random() < 0.5 else {} for _ in edges]
    return Graph(items, edges, features, rng.choices("xy", k=len(edges))), labels


def with_columns(items, labels, rng):
    return items, [(label, int(item["odd"])) for item, label in zip(items, labels, strict=True)]


def same_hint(item):
    return item["hint"]


def segment_size(items, start, end):
    return {"total": sum(item["size"] for item in items[start:end])} if items[start]["odd"] else {}
