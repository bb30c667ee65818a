"""Scatter and gather: a `stats` run cut into parts, and stats files merged into one."""

import hashlib
import itertools as it
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, cast

import msgspec
import numpy as np

import coalscope
from coalscope import checkpoints, parallel, provenance
from coalscope.errors import InputError, listing
from coalscope.storage import FilePath, StatsFile

T = TypeVar("T")
R = TypeVar("R")
M = TypeVar("M", bound="Mergeable")

MOST_PARTS = 10_000
_HASHED_APART = 50 << 20  # bytes in a file whose hash is a task of its own
_MOST_FOR_A_REGION = 1 << 30
_SAMPLES, _SAMPLE_BYTES = 256, 2**16  # what is read of a large input, to recognise it


class Part(msgspec.Struct, frozen=True):
    index: int  # from 1
    count: int
    run: str  # a fingerprint of the inputs and options, which all the parts share

    def __str__(self) -> str:
        return f"part {self.index} of {self.count}"


class Span(NamedTuple):
    """The stretch of a chromosome from the first position used to the last."""

    chromosome: str
    first: float = 0
    last: float = 2**62


class Mergeable(StatsFile, frozen=True, kw_only=True):
    """Stats that can be one part of a run, and that add up across the genome."""

    part: Part | None = None

    def settings(self) -> dict[str, Any]:
        """What must agree between files, each under a plural name such as "samples"."""
        raise NotImplementedError

    def spans(self) -> list[Span]:
        """What a whole run covers. Runs that overlap are not merged."""
        raise NotImplementedError

    @classmethod
    def joined(cls, runs: Sequence[Self], record: provenance.Provenance) -> Self:
        """One file from whole runs, which come in the order of their spans."""
        raise NotImplementedError

    @classmethod
    def gathered(cls, parts: Sequence[Self], record: provenance.Provenance) -> Self:
        """The result of one run from all its parts in order, some of which may be empty.

        Checks that need all the data, such as that there are any, belong here.
        """
        return cls.joined(parts, record)

    def whole(self) -> Self:
        """These stats, once they are known not to be a mere part. Every fit asks."""
        if self.part is not None:
            remedy = f"Join all {self.part.count} with `coalscope merge` first."
            raise InputError(f"these stats are only {self.part}.", remedy)
        return self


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
        return _digest(coalscope.__version__, self._function, inputs, self._options)

    @property
    def part(self) -> Part | None:
        if self.count == 1:
            return None
        return Part(self.index, self.count, _digest(self._fingerprint, self._plan))

    def record(self) -> provenance.Provenance:
        return provenance.record(self._function, self._files, self._options, hashes=self._hashes)

    def share(self, tasks: Sequence[T]) -> Sequence[T]:
        """This part's tasks: a stretch of the list, perhaps an empty one.

        Parts merge only if each was given the same list, as the tasks' `repr` shows it.
        """
        self._plan = [*map(repr, tasks)]
        first, last = (-(-i * len(tasks) // self.count) for i in (self.index - 1, self.index))
        return tasks[first:last]

    def map(self, function: Callable[[T], R], tasks: Sequence[T], kind: Any, label: str) -> list[R]:
        """`parallel.map`, less the tasks that an interrupted run finished.

        `kind` is the results' type: any that msgspec decodes, with arrays as plain `np.ndarray`.
        """
        kept = self._checkpoints(label, tasks)
        results = kept.found(len(tasks), kind) if kept else {}
        large = [x for x in self._files if x not in self._hashes and _size(x) > _HASHED_APART]
        left, here = [i for i in range(len(tasks)) if i not in results], Path.cwd()

        def work(task: Any) -> Any:
            is_file, item = task
            return provenance.sha256(located(item, here)) if is_file else function(item)

        def finished(i: int, result: Any) -> None:
            if kept and i >= len(large):
                kept.add(left[i - len(large)], result)

        every = [*((True, x) for x in large), *((False, tasks[i]) for i in left)]
        fresh = parallel.map(work, every, label=label, finished=finished)
        self._hashes |= zip(large, fresh)
        results |= zip(left, fresh[len(large) :])
        return [results[i] for i in range(len(tasks))]

    def _checkpoints(self, label: str, tasks: Sequence[Any]) -> checkpoints.Checkpoints | None:
        if self._folder is None or len(tasks) < 2 or not all(map(Path.is_file, self._files)):
            return None
        # A fingerprint reads only some of a large file, but any edit changes its times.
        times = [(x.st_mtime_ns, x.st_ctime_ns) for x in map(Path.stat, self._files)]
        key = _digest(self._fingerprint, times, label, [*map(repr, tasks)])
        return checkpoints.Checkpoints(self._folder, key)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def located(source: Any, folder: Path) -> Any:
    """An input that was named in `folder`, by a name that holds in a worker elsewhere."""
    is_elsewhere = isinstance(source, str | os.PathLike) and Path.cwd() != folder
    return folder / source if is_elsewhere else source


def _parsed(part: str | tuple[int, int]) -> tuple[int, int]:
    text = "/".join(map(str, part)) if isinstance(part, tuple) else str(part)
    found = re.fullmatch(r"\s*([0-9]{1,9})/([0-9]{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_PARTS:
        remedy = f"Write I/N, as in 3/20, with I from 1 to N, and N at most {MOST_PARTS:,}."
        raise InputError(f"cannot use the part '{text}'.", remedy)
    return int(found[1]), int(found[2])


def _digest(*things: Any) -> str:
    content = msgspec.msgpack.encode(things, enc_hook=_content, order="sorted")
    return hashlib.sha256(content).hexdigest()


def _content(thing: Any) -> Any:
    """What stands for an input. A copy of a file, on another machine, gives the same."""
    if hasattr(thing, "to_csv"):
        return thing.to_csv()
    if hasattr(thing, "num_trees"):
        return thing.edges_left, thing.edges_parent, thing.sites_position, thing.mutations_node
    if not isinstance(thing, Path):
        return checkpoints.plain(thing)
    if not thing.is_file():
        return None
    size, digest = thing.stat().st_size, hashlib.sha256()
    with thing.open("rb") as file:
        for offset in np.linspace(0, size, min(size // _SAMPLE_BYTES + 2, _SAMPLES)).astype(int):
            file.seek(max(offset - _SAMPLE_BYTES // 2, 0))
            digest.update(file.read(_SAMPLE_BYTES))
    return size, digest.digest()


def merge(named: Sequence[tuple[str, M]]) -> M:
    """One file from the parts of a run, from runs on different stretches of genome, or both.

    Each comes with a name for messages. Their order does not matter.
    """
    _check_settings(named)
    runs = [(name, stats) for name, stats in named if stats.part is None]
    groups: dict[tuple[str, int], list[tuple[str, M]]] = {}
    for name, stats in named:
        if stats.part is not None:
            groups.setdefault((stats.part.run, stats.part.count), []).append((name, stats))
    runs += [
        (group[0][0], _gather(group, [x[0][0] for x in groups.values()]))
        for group in groups.values()
    ]
    if len(runs) == 1:
        return runs[0][1]
    _check_overlap(runs)
    ordered = sorted((stats for _, stats in runs), key=lambda x: sorted(map(_order, x.spans())))
    return type(ordered[0]).joined(ordered, _record(ordered))


def _check_settings(named: Sequence[tuple[str, Mergeable]]) -> None:
    (first_name, first), remedy = named[0], "Make every file with the same samples and options."
    for name, stats in named[1:]:
        if stats.method != first.method:
            cause = f"these are {stats.method} stats, and those of {first_name} are {first.method}."
            raise InputError(cause, "Merge each method's files on their own.", file=name)
        for (what, ours), theirs in zip(first.settings().items(), stats.settings().values()):
            if _digest(ours) != _digest(theirs):
                raise InputError(
                    f"its {what} differ from those of {first_name}.", remedy, file=name
                )


def _gather(group: list[tuple[str, M]], leaders: list[str]) -> M:
    """`leaders` names one file from each of the runs that came in parts."""
    found: dict[int, tuple[str, M]] = {}
    for name, stats in group:
        part = cast(Part, stats.part)
        if part.index in found:
            cause = f"this is {part}, and so is {found[part.index][0]}."
            raise InputError(cause, "Give each part once.", file=name)
        found[part.index] = name, stats
    if missing := [i for i in range(1, part.count + 1) if i not in found]:
        names = listing(f"{i}/{part.count}" for i in missing)
        cause = f"part {names} is missing." if len(missing) == 1 else f"parts {names} are missing."
        remedy = f"Run `stats` with --part {missing[0]}/{part.count}, and give every part."
        if others := [name for name in leaders if name != group[0][0]]:
            cause += f" Other inputs, options or another N made {listing(others)}."
        raise InputError(cause, remedy, file=group[0][0])
    parts = [found[i][1] for i in sorted(found)]
    whole = type(parts[0]).gathered(parts, _record(parts))
    return msgspec.structs.replace(whole, part=None)


def _order(span: Span) -> tuple[Any, ...]:
    return len(span.chromosome), *span


def _check_overlap(runs: Sequence[tuple[str, Mergeable]]) -> None:
    spans = sorted((span, i) for i, (_, stats) in enumerate(runs) for span in stats.spans())
    for chromosome, group in it.groupby(spans, lambda x: x[0].chromosome):
        reach: dict[int, float] = {}  # by run: its own replicates of a chromosome may overlap
        for span, i in group:
            reach = {j: last for j, last in reach.items() if last >= span.first}
            if others := reach.keys() - {i}:
                cause = f"this overlaps {runs[min(others)][0]} on chromosome {chromosome}."
                raise InputError(cause, "Give each stretch of genome once.", file=runs[i][0])
            reach[i] = max(reach.get(i, 0), span.last)


def _record(files: Sequence[Any]) -> provenance.Provenance:
    """The merged file names the original inputs in their order, and the commands that read them."""
    records = [stats.provenance for stats in files]
    hashes: dict[str, list[str | None]] = {}  # each part hashes only its share of the inputs
    for source in dict.fromkeys(source for record in records for source in record.inputs):
        hashes.setdefault(source.name, []).extend(filter(None, [source.sha256]))
    return msgspec.structs.replace(
        provenance.record("merge", [], records[0].options),
        inputs=[provenance.Source(name, x) for name in hashes for x in hashes[name] or [None]],
        earlier=[x for record in records for x in (*record.earlier, record.command)],
    )


def all_dropped(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """The records that several tasks or runs left out, by reason."""
    return dict(sorted(sum(map(Counter, counts), Counter[str]()).items()))
