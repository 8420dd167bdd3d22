"""Training and tagging on a Dask cluster. To train, give `fit` a `client`."""

try:
    import distributed  # noqa: F401
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "a cluster needs Dask: install crfkit with the extra [dask]", name="distributed"
    ) from None

from crfkit.dask.tagging import map_partitions

__all__ = ["map_partitions"]
