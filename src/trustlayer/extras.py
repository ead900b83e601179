"""Say how to install an optional dependency that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtra(ModuleNotFoundError):
    """An optional dependency is not installed."""


@contextmanager
def requires(extra: str) -> Iterator[None]:
    """Put this around the imports of packages that `extra` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"this needs the {extra} extra. In trustlayer's folder, run: pip install '.[{extra}]'",
            name=error.name,
        ) from error
