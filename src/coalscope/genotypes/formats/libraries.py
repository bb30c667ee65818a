"""Other projects' readers, with one clear error where they are absent or fail."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath


def extra(module: str, file: FilePath) -> Any:
    """A library that is installed only with the `zarr` extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = "Install it with `pip install 'coalscope[zarr]'`."
        raise InputError(f"reading this needs {module}.", remedy, file=file) from error


@contextmanager
def reading(file: FilePath, kind: str) -> Iterator[None]:
    """Turn any of a library's many errors for a damaged file into one `InputError`."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = f"not {kind}, or one that is damaged ({str(error).strip():.200})."
        raise InputError(cause, "Copy or make it again.", file=file) from error
