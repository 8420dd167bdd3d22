"""The Dask cluster that `--scheduler` names."""

from importlib import import_module
from typing import Any

_SECONDS_TO_CONNECT = 10


def connect(address: str) -> Any:
    """A client, to be used as a context."""
    import_module("crfkit.dask")  # which says what to install
    from distributed import Client

    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except OSError:
        raise ConnectionError(f"no Dask scheduler answers at {address}") from None
