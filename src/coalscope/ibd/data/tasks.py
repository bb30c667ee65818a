"""The tasks of `ibd stats`: each reads a file of segments, or some of its lines."""

import itertools as it
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from coalscope.core import parallel, parts
from coalscope.core.errors import InputError
from coalscope.core.tables.files import estimated_lines
from coalscope.genotypes.formats import trees
from coalscope.ibd.data.segments import Calls, Reader

FEWEST_LINES = 500_000  # in a task of its own: about a second of work
_MOST_LINES = 5_000_000  # so that even on one core there is something to resume from
_MOST_SHARES = 8  # of one file, since each must pass over the lines before its own
_END = 2**62


@dataclass(frozen=True)
class Share:
    """Lines of one source. The last share reads on to the end, whatever was estimated."""

    number: int  # the source's place among all, from 1
    first: int
    stop: int
    is_last: bool = True

    def split(self, count: int) -> list["Share"]:
        cuts = sorted({self.first + (self.stop - self.first) * i // count for i in range(count)})
        early = [Share(self.number, *pair, is_last=False) for pair in it.pairwise(cuts)]
        return [*early, replace(self, first=cuts[-1])]


@dataclass(frozen=True)
class Found:
    """Segments between two samples that are long enough."""

    calls: dict[str, np.ndarray]
    by_population: set[bool]
    dropped: dict[str, int]


def _read_share(reader: Reader, sources: Sequence[Any], folder: Path, share: Share) -> Found:
    source = parts.located(sources[share.number - 1], folder)
    lines = range(share.first, _END if share.is_last else share.stop)
    kept, kinds, dropped = [], set(), Counter[str]()
    for by_population, calls in reader.read(source, share.number, lines):
        keep = np.ones(len(calls.ends), bool)
        for reason, goes in {
            "without coordinates": ~reader.is_located(calls),
            "within one sample": np.equal(*calls.ends.T) & (not by_population),
            "too short": calls.length_cm < reader.shortest_cm,
        }.items():
            dropped[reason] += int(np.count_nonzero(keep & goes))
            keep &= ~goes
        kept.append(calls.where(keep))
        kinds.add(by_population)
    calls, kept = Calls.joined(kept), []
    if reader.genetic_map is not None:
        has_bases = ~np.isnan(calls.span_bp[:, 0])
        for i, rows in enumerate(calls.rows_by_chromosome(len(reader.genome))):
            if len(based := rows[has_bases[rows]]):
                calls.start_cm[based] = reader.on_map(i, calls.span_bp[based, 0])
    return Found(calls._asdict(), kinds, dict(dropped))


def read(run: parts.Run, reader: Reader, sources: Sequence[Any]) -> Found:
    """This run's segments, in the order of the sources however they were shared out."""
    lines = [estimated_lines(Path(x)) if _can_be_cut(x) else 1 for x in sources]
    shares = run.share(
        [
            share
            for number, count in enumerate(lines, 1)
            for share in Share(number, 0, count).split(math.ceil(run.count * count / sum(lines)))
        ]
    )
    work, tasks = sum(x.stop - x.first for x in shares), []
    cores = parallel.capacity() if work >= 2 * FEWEST_LINES else 1
    for share in shares:
        size = share.stop - share.first
        count = min(round(cores * size / work), size // FEWEST_LINES)
        tasks += share.split(min(max(count, size // _MOST_LINES + 1), _MOST_SHARES))
    read_share = partial(_read_share, reader, sources, Path.cwd())
    return total(run.map(read_share, tasks, Found, "Reading segments"))


def total(found: Sequence[Found]) -> Found:
    """Takes the arrays out of `found` as it goes, so as not to hold everything twice."""
    kinds = {kind for x in found for kind in x.by_population}
    if len(kinds) > 1:
        raise InputError("some segments are by sample, and others by population.", "Use one.")
    if len(found) == 1:
        return found[0]
    calls = {
        name: np.concatenate([empty, *(x.calls.pop(name) for x in found)])
        for name, empty in Calls.none()._asdict().items()
    }
    return Found(calls, kinds, parts.all_dropped(x.dropped for x in found))


def _can_be_cut(source: Any) -> bool:
    return (
        isinstance(source, str | PathLike) and Path(source).is_file() and not trees.is_trees(source)
    )
