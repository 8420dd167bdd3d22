"""Training and tagging on a Dask cluster."""
