"""sklearn-crfsuite's interface. `docs/migrating.md` lists the differences."""

from crfkit.compat.sklearn_crfsuite import metrics, scorers, utils
from crfkit.compat.sklearn_crfsuite.estimator import CRF

__all__ = ["CRF", "metrics", "scorers", "utils"]
