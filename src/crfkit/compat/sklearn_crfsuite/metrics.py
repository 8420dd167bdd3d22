"""scikit-learn's metrics over the tokens of all sequences. Keywords pass through."""

from collections.abc import Callable
from typing import Any

from sklearn import metrics

from crfkit.compat.sklearn_crfsuite.utils import flatten


def _flat(metric: Callable[..., Any], y_true: Any, y_pred: Any, **keywords: Any) -> Any:
    return metric(flatten(y_true), flatten(y_pred), **keywords)


def flat_accuracy_score(y_true: Any, y_pred: Any) -> float:
    return _flat(metrics.accuracy_score, y_true, y_pred)


def flat_precision_score(y_true: Any, y_pred: Any, **keywords: Any) -> Any:
    return _flat(metrics.precision_score, y_true, y_pred, **keywords)


def flat_recall_score(y_true: Any, y_pred: Any, **keywords: Any) -> Any:
    return _flat(metrics.recall_score, y_true, y_pred, **keywords)


def flat_f1_score(y_true: Any, y_pred: Any, **keywords: Any) -> Any:
    return _flat(metrics.f1_score, y_true, y_pred, **keywords)


def flat_fbeta_score(y_true: Any, y_pred: Any, beta: float, **keywords: Any) -> Any:
    return _flat(metrics.fbeta_score, y_true, y_pred, beta=beta, **keywords)


def flat_classification_report(y_true: Any, y_pred: Any, labels: Any = None, **keywords: Any) -> Any:
    return _flat(metrics.classification_report, y_true, y_pred, labels=labels, **keywords)


def sequence_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """The share of sequences with every label right."""
    right = [list(truth) == list(found) for truth, found in zip(y_true, y_pred, strict=True)]
    return sum(right) / max(len(right), 1)
