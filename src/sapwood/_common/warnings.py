"""Warnings about the user's data."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_COLLECTED: ContextVar[list[Warning] | None] = ContextVar("collected_warnings", default=None)


class DataWarning(UserWarning):
    """A column, an index or a class is probably not what was intended. The message names it."""

    __module__ = "sapwood"


def emit_warning(warning: Warning) -> None:
    """Issue `warning` at the first caller outside the package, unless it is being collected."""
    if (collected := _COLLECTED.get()) is None:
        warnings.warn(warning, stacklevel=2, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
    else:
        collected.append(warning)


@contextmanager
def collect_warnings() -> Iterator[list[Warning]]:
    """Hold back this thread's warnings, so that a Dask worker can send them to the client."""
    collected: list[Warning] = []
    with _COLLECTED.set(collected):
        yield collected
