"""The tasks of `ibd stats`: each reads a file of segments, or some of its lines."""

import itertools as it
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coalscope.core import parts
from coalscope.core.errors import InputError
from coalscope.core.tables.files import WORKBOOKS, read_lines
from coalscope.core.tables.reading import ALL_LINES, LONGEST_LINE
from coalscope.genotypes.formats import holds_genealogies
from coalscope.ibd.data.segments import Calls, Reader


class Share(NamedTuple):
    number: int  # the source's place among all, from 1
    lines: range = ALL_LINES


@dataclass(frozen=True)
class Found:
    """Segments between two samples that are long enough."""

    calls: dict[str, np.ndarray]
    by_population: set[bool]
    dropped: dict[str, int]
    formats: list[str]


def _read_share(reader: Reader, sources: Sequence[Any], folder: Path, share: Share) -> Found:
    source = parts.located(sources[share.number - 1], folder)
    kept, kinds, formats, dropped = [], set(), set(), Counter[str]()
    for calls, format, by_population in reader.read(source, share.number, share.lines):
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
        formats.add(format)
    calls, kept = Calls.joined(kept), []
    if reader.genetic_map is not None:
        has_bases = ~np.isnan(calls.span_bp[:, 0])
        for i, rows in enumerate(calls.rows_by_chromosome(len(reader.genome))):
            if len(based := rows[has_bases[rows]]):
                calls.start_cm[based] = reader.on_map(i, calls.span_bp[based, 0])
    return Found(calls._asdict(), kinds, dict(dropped), sorted(formats))


def read(run: parts.Run, reader: Reader, sources: Sequence[Any]) -> Found:
    """This run's segments, in the order of the sources however they were shared out."""
    shares = run.share([*_shares(reader, sources, run.count)])
    read_share = partial(_read_share, reader, sources, Path.cwd())
    return total(run.map(read_share, shares, Found, "Reading segments"))


def _shares(reader: Reader, sources: Sequence[Any], part_count: int) -> Iterator[Share]:
    """A file is cut only if it is more than one part's share of the bytes."""
    sizes = [Path(x).stat().st_size if _is_text(x) else 0 for x in sources]
    for number, (source, size) in enumerate(zip(sources, sizes), 1):
        count = math.ceil(part_count * size / max(sum(sizes), 1))
        if count > 1 and not reader.is_read_whole(source):
            lines = sum(1 for _ in read_lines(source, LONGEST_LINE))
            cuts = (1 + lines * i // count for i in range(count + 1))
            yield from (Share(number, range(*pair)) for pair in it.pairwise(cuts))
        else:
            yield Share(number)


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
    formats = sorted({name for x in found for name in x.formats})
    return Found(calls, kinds, parts.all_dropped(x.dropped for x in found), formats)


def _is_text(source: Any) -> bool:
    is_path = isinstance(source, str | PathLike) and not holds_genealogies(source)
    return is_path and Path(source).is_file() and Path(source).suffix.lower() not in WORKBOOKS
