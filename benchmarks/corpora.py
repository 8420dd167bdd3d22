"""The public corpora, from the folder that CRFKIT_DATA names, and the features that the benchmarks give them."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from crfkit import FactorGraph, Graph, Template, read_corpus
from crfkit.networks import read_evidence, read_network

Labelled = tuple[list[Any], list[list[str]]]

# (offset, column) pairs: the word and the tag from -2 to 2, two word pairs, and every pair and triple of tags.
WINDOWS = [
    *([(offset, 0)] for offset in range(-2, 3)),
    [(-1, 0), (0, 0)],
    [(0, 0), (1, 0)],
    *([(start + k, 1) for k in range(size)] for size in (1, 2, 3) for start in range(-2, 4 - size)),
]
TEMPLATE = Template(
    "\n".join(f"U{number:02}:" + "/".join(f"%x[{o},{c}]" for o, c in window) for number, window in enumerate(WINDOWS))
    + "\nUbias\nB\n"
)


def data_path(name: str) -> Path:
    return Path(os.environ["CRFKIT_DATA"], name)


def window_features(tokens: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """What TEMPLATE gives, written out the way a CRFsuite user would, and quick for its kind."""
    padded = [("_B-2",) * 2, ("_B-1",) * 2, *tokens, ("_B+1",) * 2, ("_B+2",) * 2]
    items = []
    for t in range(len(tokens)):
        (w0, p0), (w1, p1), (w2, p2), (w3, p3), (w4, p4) = padded[t : t + 5]
        items.append({
            "U00": w0, "U01": w1, "U02": w2, "U03": w3, "U04": w4, "U05": f"{w1}/{w2}", "U06": f"{w2}/{w3}",
            "U07": p0, "U08": p1, "U09": p2, "U10": p3, "U11": p4,
            "U12": f"{p0}/{p1}", "U13": f"{p1}/{p2}", "U14": f"{p2}/{p3}", "U15": f"{p3}/{p4}",
            "U16": f"{p0}/{p1}/{p2}", "U17": f"{p1}/{p2}/{p3}", "U18": f"{p2}/{p3}/{p4}", "Ubias": 1.0,
        })  # fmt: skip
    return items


def _read(name: str, **options: Any) -> Labelled:
    corpus = read_corpus(data_path(name), **options)
    return corpus.X, corpus.y


def conll(part: str = "train", columns: tuple[int, ...] = (0, 1)) -> Labelled:
    return _read(f"conll2000/{part}.txt", columns=columns)


def sec(part: str = "train") -> Labelled:
    return _read(f"sec_filings/FIN{5 if part == 'train' else 3}.txt", columns=(0, 1))


def wikigold() -> Labelled:
    return _read("wikigold/wikigold.conll.txt")


def ewt(part: str = "train", label: str = "XPOS") -> Labelled:
    return _read(f"ud_english_ewt/en_ewt-ud-{'dev' if part == 'train' else 'test'}.conllu", label_column=label)


def ewt_with_suffixes(part: str = "train") -> Labelled:
    """The tags are the labels here, so the last three letters take their place as the second column."""
    X, y = ewt(part)
    return [[(word, word[-3:].lower()) for word in words] for words in X], y


def ocr(part: str = "train") -> Labelled:
    """Each letter is a dict of its lit pixels."""
    return _read(f"ocr_letters/{part}_struct.txt")


def usaddress(part: str = "train") -> Labelled:
    return _read(f"usaddress/{'' if part == 'train' else 'test_'}labeled.xml")


def cora() -> Labelled:
    return _read("cora_references/tagged_references.txt")


def documents(*names: str) -> Labelled:
    """Each example is a list of sentences."""
    parts = [read_corpus(data_path(name), columns=(0,)).documents() for name in names]
    return tuple([document for part in parts for document in part[side]] for side in range(2))


def wikigold_documents() -> Labelled:
    return documents("wikigold/wikigold.conll.txt")


def sec_documents(part: str = "train") -> Labelled:
    return documents(f"sec_filings/FIN{5 if part == 'train' else 3}.txt")


def sentences(data: Labelled) -> Labelled:
    return tuple([sentence for document in side for sentence in document] for side in data)


def ewt_trees(part: str = "train") -> Labelled:
    corpus = read_corpus(data_path(f"ud_english_ewt/en_ewt-ud-{'dev' if part == 'train' else 'test'}.conllu"))
    return corpus.trees(), corpus.y


def conll_pos_and_np(part: str = "train") -> Labelled:
    """Words, labelled with their part of speech and their noun-phrase chunk."""
    X, y = _read(f"conll2000/{part}.txt", label_column=(1, 2))
    return X, [[(pos, chunk if chunk.endswith("-NP") else "O") for pos, chunk in labels] for labels in y]


def noisy_letters(part: str, count: int, seed: int) -> Labelled:
    """Letters as 16 x 8 grids with Gaussian noise. A pixel's features are its value and a bias."""
    random, letters = np.random.default_rng(seed), [letter for word in ocr(part)[0] for letter in word]
    clean = np.array([[int(str(k + 1) in letters[n]) for k in range(128)] for n in random.choice(len(letters), count)])
    noisy = clean + random.normal(0, 0.6, clean.shape)
    return [Graph.grid(np.dstack([image.reshape(16, 8), np.ones((16, 8))])) for image in noisy], clean.tolist()


def seven_segments() -> Labelled:
    """Which bars of a seven-segment display each of scikit-learn's handwritten digits lights."""
    from sklearn.datasets import load_digits

    lit = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
    images, digits = load_digits(return_X_y=True)
    X = [Graph.multilabel(np.append(image / 16, 1), 7) for image in images]
    return X, [[int(bar in lit[digit]) for bar in "abcdefg"] for digit in digits]


def uai_problem(name: str) -> tuple[FactorGraph, dict[int, int], list[list[float]]]:
    """The graph, its evidence, and the reference marginals."""
    path = data_path(f"uai2014/{name}.uai")
    net, answer = read_network(path), iter(data_path(f"uai2014/{name}.uai.MAR").read_text().split()[2:])
    reference = [[float(next(answer)) for _ in range(int(size))] for size in answer]
    return net.to_factor_graph(), read_evidence(f"{path}.evid", net), reference


TASKS = {"CoNLL-2000": conll, "EWT XPOS": ewt_with_suffixes, "SEC filings": sec, "OCR letters": ocr}


def as_dicts(task: str, part: str = "train") -> Labelled:
    X, y = TASKS[task](part)
    return X if TASKS[task] is ocr else list(map(window_features, X)), y
