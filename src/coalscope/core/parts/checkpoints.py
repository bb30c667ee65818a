"""The finished tasks of a long run, kept on disk so that it can resume."""

import contextlib
import logging
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from coalscope.core import storage
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath

log = logging.getLogger(__name__)

AFTER_SECONDS = 2.0  # a shorter run writes none
_WORTH_KEEPING = 60.0  # seconds of work, in a run that ends on bad input
_SUFFIX = ".coalscope-checkpoint"


class Checkpoints:
    """The results of finished tasks, in files named by a hash (`key`) of all their inputs."""

    def __init__(self, folder: FilePath | None, key: str) -> None:
        self._folder, self._key, self._began = folder, key[:32], time.monotonic()
        self.count, self._unsaved = 0, list[tuple[Path, bytes]]()

    def _next_path(self) -> Path:
        return Path(self._folder or "", f"{self._key}-{self.count}{_SUFFIX}")

    def resume(self, total: int | None, kind: Any) -> Iterator[Any]:
        """The results, up to the first file that is absent or fails its checksum."""
        with contextlib.suppress(FileNotFoundError, zlib.error, msgspec.DecodeError):
            while self._folder:
                content = zlib.decompress(self._next_path().read_bytes())
                yield decoded(content, kind)
                self.count += 1
        if self.count:
            done = f"{self.count} of {total}" if total else self.count
            log.info("Resuming: %s tasks are done, in %s.", done, self._folder)

    def append(self, result: Any) -> None:
        if not self._folder:
            return
        self._unsaved.append((self._next_path(), msgspec.msgpack.encode(result, enc_hook=plain)))
        self.count += 1
        while self._unsaved and time.monotonic() - self._began >= AFTER_SECONDS:
            path, content = self._unsaved.pop(0)
            path.parent.mkdir(parents=True, exist_ok=True)
            with storage.replacing(path, None) as file:
                file.write(zlib.compress(content, level=0))


@contextlib.contextmanager
def until_saved(output: FilePath, within: FilePath | None) -> Iterator[Path]:
    """Yield the folder for one output's checkpoints, and remove it once that output is written."""
    folder = Path(within or Path(output).parent) / f"{Path(output).name}.resume"
    is_new, began = not folder.exists(), time.monotonic()
    try:
        yield folder
    except BaseException as error:
        if isinstance(error, InputError) and is_new and time.monotonic() - began < _WORTH_KEEPING:
            clear(folder)
        if folder.is_dir():
            log.info("Finished work is kept in %s: the same command resumes from it.", folder)
        raise
    clear(folder)


def clear(folder: FilePath) -> None:
    """Remove the checkpoints, and the folder if it holds nothing else."""
    for path in Path(folder).glob(f"*{_SUFFIX}"):
        path.unlink()
    with contextlib.suppress(OSError):
        Path(folder).rmdir()


def plain(array: Any) -> Any:
    """An array or one of numpy's numbers, in a form that msgpack holds."""
    if isinstance(array, np.generic):
        return array.item()
    if array.dtype == object:
        return array.tolist()
    return array.dtype.str, array.shape, array.ravel().view(np.uint8).data


def decoded(content: Any, kind: Any) -> Any:
    """One result, from its bytes."""
    return msgspec.msgpack.decode(content, type=kind, dec_hook=_array)


def _array(_: type, stored: Any) -> np.ndarray:
    dtype, shape, content = stored
    return np.frombuffer(content, dtype).reshape(shape).copy()
