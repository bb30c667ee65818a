"""Where an output came from: the version, the command, the seed and the inputs."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

import coalscope
from coalscope.core.arrays import builtins
from coalscope.core.errors import check_range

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


def record(
    function: str,
    inputs: Iterable[object],
    options: Mapping[str, Any],
    seed: int | None = None,
    *,
    hashes: Mapping[Path, str | None] = {},
) -> Provenance:
    """Describe a call. Those of its `inputs` that are files are named and hashed.

    `hashes` holds any that are known, or None for those not wanted.
    """
    paths = [Path(path) for path in inputs if isinstance(path, str | os.PathLike)]
    options = {name: x for name, x in options.items() if name not in ("jobs", "scheduler")}
    return Provenance(
        version=coalscope.__version__,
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
    """A simulation's seed as it is reported: the one given, or else a random one."""
    seed = secrets.randbits(32) if seed is None else int(seed)
    check_range("the seed", seed, 0, 2**63 - 1)
    return seed
