"""One call of `stats`: its share of the tasks, and the fingerprint that identifies the run."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from coalscope.core import parallel, provenance
from coalscope.core.errors import InputError
from coalscope.core.parts import checkpoints
from coalscope.core.storage import FilePath
from coalscope.core.version import VERSION

T = TypeVar("T")
R = TypeVar("R")

MOST_PARTS = 10_000
_HASHED_APART = 50 << 20  # bytes in a file whose hash is a task of its own
_FASTEST_BYTES_PER_SECOND = 30e6  # so that a large input starts its workers at once
_MOST_FOR_A_REGION = 1 << 30
_SAMPLES, _SAMPLE_BYTES = 256, 2**16  # what is read of a large input, to recognise it


class Part(msgspec.Struct, frozen=True):
    index: int  # from 1
    count: int
    run: str  # a fingerprint of the inputs and options, which all the parts share

    def __str__(self) -> str:
        return f"part {self.index} of {self.count}"


class Run:
    """One call of a `stats` function: its share of the tasks, and their checkpoints.

    `inputs` and `options` must between them hold everything that the result depends on.
    """

    def __init__(
        self,
        function: str,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        *,
        part: str | tuple[int, int] | None = None,
        checkpoints: FilePath | None = None,
    ) -> None:
        self._function, self._inputs, self._options = function, inputs, options
        self._folder, self._plan = checkpoints, list[str]()
        self._files = [Path(x) for x in inputs if isinstance(x, str | os.PathLike)]
        self.index, self.count = (1, 1) if part is None else _parsed(part)
        # Each part hashes its share of the files. A large one is not read whole for a region.
        mine = set(self._files[self.index - 1 :: self.count])
        self._hashes: dict[Path, str | None] = {
            x: None
            for x in self._files
            if x not in mine or (options.get("region") and _size(x) > _MOST_FOR_A_REGION)
        }

    @cached_property
    def _fingerprint(self) -> str:
        inputs = [Path(x) if isinstance(x, str | os.PathLike) else x for x in self._inputs]
        inputs = [list(x.items()) if isinstance(x, Mapping) else x for x in inputs]  # any keys
        return digest(VERSION, self._function, inputs, self._options)

    @property
    def part(self) -> Part | None:
        if self.count == 1:
            return None
        return Part(self.index, self.count, digest(self._fingerprint, self._plan))

    def record(self) -> provenance.Provenance:
        return provenance.record(self._function, self._files, self._options, hashes=self._hashes)

    def share(self, tasks: Sequence[T]) -> Sequence[T]:
        """This part's tasks: a stretch of the list, perhaps an empty one.

        Parts merge only if each was given the same list, as the tasks' `repr` shows it.
        """
        self._plan = [*map(repr, tasks)]
        first, last = (-(-i * len(tasks) // self.count) for i in (self.index - 1, self.index))
        return tasks[first:last]

    def map(
        self,
        function: Callable[[T], R],
        tasks: Sequence[T],
        kind: Any,
        label: str,
        *,
        add: Callable[[list[R]], R] | None = None,
        threads: bool = False,
    ) -> list[R]:
        """`parallel.map`, less the tasks that an interrupted run finished.

        `kind` is the results' type: any that msgspec decodes, with arrays as plain `np.ndarray`.
        With `add`, results are added up in order as they come, and the list holds only their sum.
        """
        kept, results, here = self._checkpoints(label, tasks), list[R](), Path.cwd()
        large = [x for x in self._files if x not in self._hashes and _size(x) > _HASHED_APART]

        def work(task: tuple[bool, Any]) -> Any:
            is_file, item = task
            return provenance.sha256(located(item, here)) if is_file else function(item)

        def gather(result: R) -> None:
            results.append(result)
            if add:
                results[:] = [add(results)]

        def keep(i: int, result: Any) -> None:
            if i < len(large):
                self._hashes[large[i]] = result
            else:
                kept.append(result)
                gather(result)

        for result in kept.resume(len(tasks), kind):
            gather(result)
        every = [*((True, x) for x in large), *((False, x) for x in tasks[kept.count :])]
        size = 0 if self._options.get("region") else sum(map(_size, self._files)) / self.count
        seconds = size / _FASTEST_BYTES_PER_SECOND
        parallel.map(work, every, label=label, threads=threads, seconds=seconds, keep=keep)
        return results

    def _checkpoints(self, label: str, tasks: Sequence[Any]) -> checkpoints.Checkpoints:
        if self._folder is None or len(tasks) < 2 or not all(map(Path.is_file, self._files)):
            return checkpoints.Checkpoints(None, "")
        # A fingerprint reads only some of a large file, but any edit changes its times.
        times = [(x.st_mtime_ns, x.st_ctime_ns) for x in map(Path.stat, self._files)]
        key = digest(self._fingerprint, times, label, [*map(repr, tasks)])
        return checkpoints.Checkpoints(self._folder, key)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def located(source: Any, folder: Path) -> Any:
    """The path of an input that was given relative to `folder`, for a worker in another folder."""
    is_elsewhere = isinstance(source, str | os.PathLike) and Path.cwd() != folder
    return folder / source if is_elsewhere else source


def _parsed(part: str | tuple[int, int]) -> tuple[int, int]:
    text = "/".join(map(str, part)) if isinstance(part, tuple) else str(part)
    found = re.fullmatch(r"\s*([0-9]{1,9})/([0-9]{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_PARTS:
        remedy = f"Write I/N, as in 3/20, with I from 1 to N, and N at most {MOST_PARTS:,}."
        raise InputError(f"cannot use the part '{text}'.", remedy)
    return int(found[1]), int(found[2])


def digest(*things: Any) -> str:
    content = msgspec.msgpack.encode(things, enc_hook=_content, order="sorted")
    return hashlib.sha256(content).hexdigest()


def _content(thing: Any) -> Any:
    """The content by which an input is hashed. A copy of a file hashes the same."""
    if hasattr(thing, "to_csv"):
        return thing.to_csv()
    if hasattr(thing, "num_trees"):
        return thing.edges_left, thing.edges_parent, thing.sites_position, thing.mutations_node
    if not isinstance(thing, Path):
        return checkpoints.plain(thing)
    if not thing.is_file():
        return None
    size, sampled = thing.stat().st_size, hashlib.sha256()
    with thing.open("rb") as file:
        for offset in np.linspace(0, size, min(size // _SAMPLE_BYTES + 2, _SAMPLES)).astype(int):
            file.seek(max(offset - _SAMPLE_BYTES // 2, 0))
            sampled.update(file.read(_SAMPLE_BYTES))
    return size, sampled.digest()
