"""Training and tagging on a Dask cluster. To train, give `fit` a `client`."""

from crfkit.runtime.extras import require_extra

require_extra("dask", "a cluster", "dask", "distributed")

from crfkit.dask.tagging import map_partitions  # noqa: E402

__all__ = ["map_partitions"]
