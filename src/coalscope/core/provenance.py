"""Where an output came from: the version, the command, the seed and the inputs."""

import hashlib
import os
import secrets
from collections.abc import Collection, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from coalscope.core.arrays import builtins
from coalscope.core.errors import check_range
from coalscope.core.version import VERSION

IN_MEMORY = "<in memory>"

command_line: ContextVar[str | None] = ContextVar("command_line", default=None)


class Source(msgspec.Struct, frozen=True):
    name: str
    sha256: str | None  # a pipe cannot be read twice, so it has none


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    command: str
    created: str
    options: dict[str, Any]
    inputs: list[Source]
    seed: int | None = None
    earlier: list[str] = []  # the commands that made the files of a merge


@dataclass(frozen=True)
class Call:
    """The arguments of a public function, as the provenance of its output will hold them."""

    function: str
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        function: str,
        arguments: Mapping[str, Any],
        *,
        by_name: Collection[str] = (),
        without: Collection[str] = (),
    ) -> Self:
        """`arguments` is `locals()`, in the function's first line. Its `**options` are unpacked.

        The arguments in `by_name` may be files or objects, and only their names are kept.
        """
        every = {**arguments, **arguments.get("options", {})}
        kept = {name: x for name, x in every.items() if name not in ("options", *without)}
        return cls(function, kept | {name: given(every[name]) for name in by_name})

    def record(
        self, inputs: Iterable[object] = (), seed: int | None = None, **resolved: Any
    ) -> Provenance:
        """Make the record. `resolved` replaces arguments by the values that were actually used."""
        return record(self.function, inputs, self.options | resolved, seed)


def given(argument: object) -> str | None:
    """How provenance records a name, a file or an object, or a list of them."""
    if isinstance(argument, list | tuple):
        return ",".join(str(given(item)) for item in argument)
    if isinstance(argument, str | os.PathLike):
        return str(argument)
    return None if argument is None else IN_MEMORY


def record(
    function: str,
    inputs: Iterable[object],
    options: Mapping[str, Any],
    seed: int | None = None,
    *,
    hashes: Mapping[Path, str | None] = {},
) -> Provenance:
    """Describe a call. Those of its `inputs` that are files are named and hashed.

    `hashes` holds the hashes that are already known, and None for files that should not be hashed.
    """
    paths = [Path(path) for path in inputs if isinstance(path, str | os.PathLike)]
    options = {name: x for name, x in options.items() if name not in ("jobs", "scheduler")}
    return Provenance(
        version=VERSION,
        command=command_line.get() or f"coalscope.{function}()",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        options=builtins(options),
        inputs=[Source(str(x), hashes[x] if x in hashes else sha256(x)) for x in paths],
        seed=None if seed is None else int(seed),
    )


def sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def data_hash(*arrays: ArrayLike) -> str:
    """A fingerprint of the numbers that a fit saw, to tell whether two results share their data."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, dtype="<f8").tobytes())
    return digest.hexdigest()


def checked_seed(seed: int | None) -> int:
    """The seed that a simulation uses and reports: the one given, or else a random one."""
    seed = secrets.randbits(32) if seed is None else int(seed)
    check_range("the seed", seed, 0, 2**63 - 1)
    return seed
