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
MACHINE = HMM.from_parameters(
    start=[0.5, 0, 0, 0.5, 0],
    transitions=[[NEXT[state] == following for following in STATES] for state in STATES],
    emissions=[[29 / 32 if letter == own else 1 / 32 for letter in LETTERS] for own in STATES.values()],
    labels=list(STATES),
)


def as_dicts(words: list) -> list:
    return [[{"letter": LETTERS[number]} for number in word.ravel()] for word in words]


def error_rates() -> dict[str, float]:
    """The share of 5,000 test words that each gets wrong, after training on 2,000."""
    (X, y), (X_test, y_test) = MACHINE.generate(3, 2000, random_state=0), MACHINE.generate(3, 5000, random_state=1)
    models = {"MEMM": MEMM(c2=1e-4), "CRF": ChainCRF(c2=1e-4)}
    found = {name: model.fit(as_dicts(X), y).predict(as_dicts(X_test)) for name, model in models.items()}
    found["The machine itself"] = MACHINE.predict(X_test)
    return {name: float(np.any(np.array(labels) != y_test, axis=1).mean()) for name, labels in found.items()}


if __name__ == "__main__":
    for name, rate in error_rates().items():
        print(f"{name} gets {rate:.1%} of the words wrong")
