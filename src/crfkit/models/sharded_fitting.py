"""Fitting from shards, on disk or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from crfkit.features.parts import Files, sources_of_objects
from crfkit.formats.text import FilePath
from crfkit.models.drafts import Drafter, Job
from crfkit.models.fitting import Fit, Fitting, fit_draft
from crfkit.models.sharded_drafts import draft_sharded
from crfkit.runtime.executor import Threads
from crfkit.runtime.stores import DiskStore, Store
from crfkit.training.registry import obstacle_to_shards


@contextmanager
def opened_store(client: Any, folder: FilePath | None, threads: Threads) -> Iterator[Store]:
    if client is None:
        with DiskStore(folder, threads) as store:
            yield store
        return
    if folder is not None:
        raise ValueError("a cluster's workers keep their own shards, so give no folder for them")
    from crfkit.dask.store import DaskStore

    yield DaskStore(client)


def _sources(X: Any, y: Any, sample_weight: Any, kind: str, store: Any) -> list[Any]:
    if isinstance(X, Files):
        if y is not None or sample_weight is not None:
            raise ValueError("Files hold their own labels and weights, so give no y or sample_weight")
        return X.sources(kind, store.call(Files.sizes, X), store.call(Files.sample, X), store.n_sources)
    if hasattr(X, "npartitions") and hasattr(store, "sources_of"):
        return store.sources_of(X, y, sample_weight)
    return sources_of_objects(X, y, sample_weight, store.n_sources)


def fit_sharded(
    drafter: Drafter, kind: str, job: Job, data: tuple[Any, Any, Any], fitting: Fitting, store: Store
) -> Fit:
    """`data` is X, y and the examples' weights."""
    if reason := obstacle_to_shards(fitting.trainer):
        raise ValueError(reason)
    return fit_draft(draft_sharded(drafter, job, store, _sources(*data, kind, store)), job, fitting)
