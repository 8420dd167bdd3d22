"""The dependencies that are installed only on request."""

from importlib.util import find_spec


class MissingExtra(ModuleNotFoundError):
    """Its message says what to install."""


def require_extra(extra: str, user: str, *packages: str) -> None:
    if missing := [package for package in packages if not find_spec(package)]:
        raise MissingExtra(f"{user} needs {' and '.join(missing)}: pip install 'crfkit[{extra}]'", name=missing[0])
