"""The label bias experiment of Lafferty, McCallum and Pereira (2001), section 5.1.

A machine spells "rib" through the states 1, 2, 3 or "rob" through 4, 5, 3. Each state gives its own letter with the
probability 29/32, and each of the other three with 1/32. Only the middle letter tells the words apart.

A MEMM must choose a branch at the first letter. Each branch then has one way on, which gets all of the probability
whatever the letter is. A CRF normalises whole paths, so the middle letter can outvote the first.
"""

import numpy as np

from crfkit import HMM, MEMM, ChainCRF

LETTERS = "ribo"
STATES = {"1": "r", "2": "i", "3": "b", "4": "r", "5": "o"}
NEXT = {"1": "2", "2": "3", "3": "3", "4": "5", "5": "3"}


def words(n: int, seed: int) -> tuple[list, list]:
    machine = HMM.from_parameters(
        start=[0.5, 0, 0, 0.5, 0],
        transitions=[[NEXT[state] == following for following in STATES] for state in STATES],
        emissions=[[29 / 32 if letter == own else 1 / 32 for letter in LETTERS] for own in STATES.values()],
        labels=list(STATES),
    )
    X, y = machine.generate(3, n, random_state=seed)
    return [[{"letter": LETTERS[number]} for number in word.ravel()] for word in X], y


def error_rates() -> dict[str, float]:
    """The share of 500 test words that each model gets wrong, after training on 2,000."""
    train, (X, y) = words(2000, seed=0), words(500, seed=1)
    models = {"MEMM": MEMM(c2=1e-4), "CRF": ChainCRF(c2=1e-4)}
    return {
        name: float(np.mean(np.any(np.array(model.fit(*train).predict(X)) != y, axis=1)))
        for name, model in models.items()
    }


if __name__ == "__main__":
    for name, rate in error_rates().items():
        print(f"{name:<5} gets {rate:.1%} of the words wrong")
