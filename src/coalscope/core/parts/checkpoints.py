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
    """A file for each task, named by a `key` that must change with anything that could matter."""

    def __init__(self, folder: FilePath | None, key: str) -> None:
        self._folder, self._key, self._began = folder, key[:32], time.monotonic()

    def _path(self, index: int) -> Path:
        return Path(self._folder or "", f"{self._key}-{index}{_SUFFIX}")

    def found(self, count: int, kind: Any) -> Iterator[tuple[int, Any]]:
        """Each finished task's index and result. A file that fails its checksum counts as none."""
        done = 0
        for index in range(count if self._folder else 0):
            with contextlib.suppress(FileNotFoundError, zlib.error, msgspec.DecodeError):
                content = zlib.decompress(self._path(index).read_bytes())
                yield index, msgspec.msgpack.decode(content, type=kind, dec_hook=_array)
                done += 1
        if done:
            log.info("Resuming: %d of %d tasks are done, in %s.", done, count, self._folder)

    def add(self, index: int, result: Any) -> None:
        if self._folder and time.monotonic() - self._began >= AFTER_SECONDS:
            Path(self._folder).mkdir(parents=True, exist_ok=True)
            with storage.replacing(self._path(index), None) as file:
                file.write(zlib.compress(msgspec.msgpack.encode(result, enc_hook=plain), level=0))


@contextlib.contextmanager
def until_saved(output: FilePath, within: FilePath | None) -> Iterator[Path]:
    """The folder for one output's checkpoints, which goes once that output has been written."""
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


def _array(_: type, stored: Any) -> np.ndarray:
    dtype, shape, content = stored
    return np.frombuffer(content, dtype).reshape(shape).copy()
