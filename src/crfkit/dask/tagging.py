"""A model's queries over the partitions of a Dask bag."""

from dataclasses import replace
from typing import Any

import dask


def _ask(X: Any, model: Any, query: str, options: dict[str, Any]) -> list[Any]:
    return getattr(model, query)(list(X), **options)


def map_partitions(model: Any, X: Any, query: str = "predict", **options: Any) -> Any:
    """A lazy bag with the answer for each example of the bag `X`.

    `model` is a loaded model or a fitted estimator, and `query` one of its methods, such as "predict_marginals".
    """
    if not hasattr(X, "map_partitions") or hasattr(X, "columns"):
        raise TypeError(f"X must be a Dask bag of examples, not {type(X).__name__}")
    fitted = getattr(model, "_fitted", model)
    if not callable(getattr(fitted, query, None)):
        raise ValueError(f"the model has no query called {query!r}")
    # One task holds the model, so that each worker unpacks it once. Dask's threads are the only ones.
    shared = dask.delayed(replace(fitted, n_jobs=1), traverse=False)
    return X.map_partitions(_ask, shared, query, options)
