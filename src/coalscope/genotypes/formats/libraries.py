"""Other projects' readers, with one clear error where they fail."""

from collections.abc import Iterator
from contextlib import contextmanager

from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath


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
