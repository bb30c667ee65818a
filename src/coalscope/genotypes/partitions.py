"""Genotypes cut into partitions that can be read independently.

Partitions are ranges of offsets that meet exactly, so no record is lost even from a faulty file.
"""

import itertools as it
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coalscope.genome.chromosomes import Region, chromosome_key
from coalscope.genotypes.sites import SiteReader, Sites
from coalscope.genotypes.source import Place, Source

MOST_PARTITIONS = 2048  # of one source, unless more are asked for

_CUTS_FOR_CHROMOSOMES = 400  # the records between two of them may be read twice
_END = Place(2**62)
_CALLS_PER_RECORD = 20  # the cost of a record itself, beside that of its calls


@dataclass(frozen=True)
class Partition:
    """A range of one source. Its `repr` identifies it, wherever the inputs are stored."""

    source: Source = field(repr=False)
    number: int  # the source's place among all, from 0
    region: Region | None
    share: range | None = None  # of the source's offsets; None is all of it
    thinning: int = 1  # it holds only one run of `run` records in so many
    run: int = 0

    @property
    def is_whole(self) -> bool:
        return self.share is None and self.thinning == 1

    def open(
        self, samples: Sequence[str] | None, outgroup: Sequence[str] | None = None, **options: Any
    ) -> SiteReader:
        """`options` are those of `SiteReader`."""
        reader = SiteReader(self.source, samples, self.region, outgroup, self.share, **options)
        reader.thinning, reader.batch_size = self.thinning, self.run or reader.batch_size
        return reader


def plan(
    sources: Sequence[Source], region: Region | None, fewest: int = 1, shortest: float = 1
) -> list[Partition]:
    """Partitions in order, which between them hold each record once, and never split a position.

    There are `fewest` or more, where the sources allow. No more than that are made if they would
    hold under `shortest` records each.
    """
    sizes = [x.estimated_records + 1 for x in sources]
    total = sum(sizes)
    return [
        Partition(source, number, region, share)
        for number, (source, size) in enumerate(zip(sources, sizes))
        for share in _shares(source, region, math.ceil(fewest * size / total), shortest)
    ]


@dataclass(frozen=True)
class Chromosomes:
    """Whole chromosomes in a row. The first begins in `lead`, and the `next` one in `body`."""

    body: Partition
    lead: Partition | None = None
    first: str | None = None
    next: str | None = None

    def sites(self, samples: Sequence[str], **options: Any) -> Iterator[Sites]:
        """`options` are those of `SiteReader`."""
        if self.lead:
            yield from (x for x in self.lead.open(samples, **options) if x.chromosome == self.first)
        yield from (x for x in self.body.open(samples, **options) if x.chromosome != self.next)


def by_chromosome(sources: Sequence[Source], region: Region | None) -> list[Chromosomes]:
    """For work that needs each chromosome whole. Between them they hold each site once."""
    found = []
    for number, source in enumerate(sources):
        part = partial(Partition, source, number, region)
        if region or source.is_sequential or not (stretch := _stretch(source, None)):
            shares = [x for x in _shares(source, region, 1) if x is not None]
            found.append(
                Chromosomes(part(range(shares[0].start, shares[-1].stop) if shares else None))
            )
            continue
        cuts = _cuts(source, stretch, _CUTS_FOR_CHROMOSOMES)
        changes = [
            i for i in range(1, len(cuts) - 1) if cuts[i].chromosome != cuts[i - 1].chromosome
        ]
        for i, j in it.pairwise([0, *changes, len(cuts) - 1]):
            lead = part(range(cuts[i - 1].offset, cuts[i].offset)) if i else None
            body = part(range(cuts[i].offset, cuts[j].offset))
            found.append(Chromosomes(body, lead, cuts[i].chromosome, cuts[j].chromosome))
    return found


def spread(
    sources: Sequence[Source], region: Region | None, records: int = 20_000, places: int = 64
) -> list[Partition]:
    """A sample of about so many records, in evenly spaced runs; or all, if there are no more.

    A source that can be read only from its start gives one partition, whose batches are its runs.
    """
    sizes = [_records_in(source, region) for source in sources]
    if (total := sum(sizes)) <= records:
        return [Partition(source, number, region) for number, source in enumerate(sources)]
    run, found = math.ceil(records / places), list[Partition]()
    counts = np.diff(np.round(np.cumsum([0, *sizes]) * places / total)).astype(int).tolist()
    for number, (source, size, count) in enumerate(zip(sources, sizes, counts)):
        if count and (source.is_sequential or not (stretch := _stretch(source, region))):
            found.append(
                Partition(source, number, region, None, math.ceil(size / count / run), run)
            )
        elif count and stretch:
            shares = _runs(source, stretch, count, min(run * count / size, 1))
            found += [Partition(source, number, region, share) for share in shares]
    return found


def _records_in(source: Source, region: Region | None) -> float:
    if region is None:
        return source.estimated_records
    if not source.is_sequential and (stretch := _stretch(source, region)):
        return source.estimated_records * stretch.fraction
    return sum(len(x.positions) for x in SiteReader(source, None, region))


class _Stretch(NamedTuple):
    """Some of a source's offsets, from a place before a record."""

    start: Place
    stop: Place
    whole: range

    @property
    def width(self) -> int:
        return min(self.stop.offset, self.whole.stop) - self.start.offset

    @property
    def fraction(self) -> float:
        return self.width / len(self.whole)


def _stretch(source: Source, region: Region | None) -> _Stretch | None:
    """A stretch of a sorted source that just holds the region. None if the source cannot be cut."""
    if not (whole := source.offsets()):
        return None
    (first,) = source.places([whole.start], lambda places: next(places, _END))
    stretch = _Stretch(first._replace(offset=whole.start), _END, whole)
    for _ in range(2 if region else 0):
        if not (held := _holding(_cuts(source, stretch, 64), region)):
            return stretch._replace(stop=stretch.start)
        stretch = _Stretch(held[0][0], held[-1][1], whole)
    return stretch


def _runs(source: Source, stretch: _Stretch, count: int, fraction: float) -> list[range]:
    """`count` ranges, each in the middle of its share of the stretch and that `fraction` of it."""
    ends = (i + 0.5 + side * fraction / 2 for i in range(count) for side in (-1, 1))
    near = (stretch.start.offset + int(stretch.width * x / count) for x in ends)
    cuts = [x.offset for x in source.places(near, _first_cut)]
    return [x for x in map(range, cuts[::2], cuts[1::2]) if x]


def _shares(
    source: Source, region: Region | None, fewest: int, shortest: float = 1
) -> Sequence[range | None]:
    region = region if source.is_sorted else None
    is_whole = fewest == 1 and not region and _worth(source, 1, shortest) == 1
    if is_whole or not (stretch := _stretch(source, region)):
        return [None]
    cuts = _cuts(source, stretch, _worth(source, stretch.fraction, shortest))
    if fewest > 1 and len(cuts) <= 4 * fewest:  # a multiple of `fewest` is shared equally
        cuts = _cuts(source, stretch, math.ceil((len(cuts) - 1) / fewest) * fewest)
    # An empty partition still has its samples checked.
    return [range(a.offset, b.offset) for a, b in _holding(cuts, region)] or [range(0)]


def _worth(source: Source, fraction: float, shortest: float) -> int:
    """How many tasks to cut this fraction of a source into. Under four are run as one."""
    if source.is_sequential or not source.estimated_records:
        return 1
    least = max(source.partition_calls / (len(source.samples) + _CALLS_PER_RECORD), shortest)
    count = min(int(fraction * source.estimated_records / least), MOST_PARTITIONS)
    return count if count >= 4 else 1


def _cuts(source: Source, stretch: _Stretch, count: int) -> list[Place]:
    """The ends of up to `count` nearly equal pieces of the stretch."""
    start, stop, _ = stretch
    near = (start.offset + stretch.width * i // count for i in range(1, count))
    found = {x for x in source.places(near, _first_cut) if start.offset < x.offset < stop.offset}
    return [start, *sorted(found), stop]


def _first_cut(places: Iterator[Place]) -> Place:
    """Cut only between two records that are in order, so that no cut hides unsorted records."""
    for before, after in it.pairwise(places):
        is_new = chromosome_key(before.chromosome) != chromosome_key(after.chromosome)
        if is_new or (before.chromosome == after.chromosome and before.position < after.position):
            return after
    return _END


def _holding(cuts: list[Place], region: Region | None) -> list[tuple[Place, Place]]:
    """The stretches of a sorted source that may hold some of a region."""
    if region is None:
        return list(it.pairwise(cuts))
    on_it = {x for x in cuts if chromosome_key(x.chromosome) == chromosome_key(region.chromosome)}

    def may_hold(start: Place, stop: Place) -> bool:
        if start not in on_it and stop not in on_it:
            return not on_it and start.chromosome != stop.chromosome
        first, after = (x.position if x in on_it else y for x, y in ((start, 0), (stop, math.inf)))
        return first <= region.last and after > region.first

    return [pair for pair in it.pairwise(cuts) if may_hold(*pair)]
