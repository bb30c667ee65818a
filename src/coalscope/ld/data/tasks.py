"""The tasks of `ld stats`: each reads one partition of the genotypes, and sums it by block."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genome.maps import GeneticMap
from coalscope.genotypes.counts import Counts
from coalscope.genotypes.dataset import Dataset, Reading
from coalscope.genotypes.partitions import Partition
from coalscope.genotypes.sites import Sites
from coalscope.genotypes.streams import bundled
from coalscope.ld.data.block_sums import BlockSums, Unfinished
from coalscope.ld.data.checks import BEYOND, FLAT, MIXED_PLOIDY, UNMAPPED
from coalscope.ld.data.chromosome_spans import Extent
from coalscope.ld.data.layout import Layout, Placed

_SITES, _BATCHES = 3000, 4  # summed at a time, if that is no more than so many of the reader's
_PARTNER_BATCH = 128  # the fewest sites read at a time beyond a partition's end
_SLACK = 1e-14  # under a uniform rate many pairs lie exactly on an edge: rounding must not decide


class Task(NamedTuple):
    number: int  # of its partition
    where: str  # tells it from a task of another plan


@dataclass(frozen=True)
class SumPairs:
    """The function that each task calls."""

    data: Dataset
    layout: Layout
    genetic_map: GeneticMap
    partitions: Sequence[Partition]

    def tasks(self) -> list[Task]:
        return [Task(i, repr(partition)) for i, partition in enumerate(self.partitions)]

    def __call__(self, task: Task) -> BlockSums:
        walk = _Walk(self)
        accounts = walk.add_sites(self.partitions[task.number])
        walk.add_partners(self.partitions[task.number + 1 :])
        return walk.result(accounts)

    def nothing(self) -> BlockSums:
        """The sums over no sites."""
        return _Walk(self).result(self.data.nothing_read())


class _Chosen(NamedTuple):
    """The sites of a batch that are to be used, with their places on the map."""

    sites: Sites
    r: FloatArray
    slack: float
    stretch: int = 0


def on_map(
    sites: Sites, genetic_map: GeneticMap, dropped: Counter[str], *, is_first: bool
) -> _Chosen:
    """Those of some sites that the map places. `dropped` counts the others."""
    if not genetic_map.has(sites.chromosome):
        dropped[UNMAPPED] += len(sites.positions)
        return _Chosen(sites, np.empty(0), 0)
    own = genetic_map.of(sites.chromosome, is_first=is_first)
    r = own.morgans(sites.positions)
    if math.isnan(r[0] + r[-1]):
        dropped[BEYOND] += int((beyond := np.isnan(r)).sum())
        sites, r = sites.where(~beyond), r[~beyond]
    if not own.is_uniform and (flat := own.in_gap(sites.positions)).any():
        dropped[FLAT] += int(flat.sum())
        sites, r = sites.where(~flat), r[~flat]
    return _Chosen(sites, r, _SLACK * own.is_uniform)


def _placed(batches: Sequence[_Chosen]) -> Placed:
    sites, r, slack, stretch = zip(*batches)
    counts = [*map(len, r)]
    return Placed(
        stretch=np.repeat(stretch, counts),
        positions=np.concatenate([x.positions for x in sites]),
        r=np.concatenate(r),
        slack=np.repeat(slack, counts),
        alleles=np.concatenate([x.alleles for x in sites]),
    )


class _Walk:
    """The state of one task, as it goes along the genome."""

    def __init__(self, job: SumPairs) -> None:
        from coalscope.ld.data.scanner import Scanner

        self._data, self._layout, self._map = job.data, job.layout, job.genetic_map
        self._names: list[str] = []
        self._scanner = Scanner(job.layout, self._names)
        self._calls = np.zeros((len(job.layout.people), 2), np.int64)
        self._ploidies = np.full(len(job.layout.people), 1 if job.layout.phased else 2)
        self._mapped, self._masked = set[str](), set[str]()
        self._extents: list[Extent] = []  # of the stretches that the scanner has been given
        self._is_open = False  # whether the last of those may go on
        self._place: tuple[str, float] = ("", 0)  # of the last site read, chosen or not

    def result(self, accounts: dict[str, Any]) -> BlockSums:
        self._scanner.finish()
        notes = Unfinished(
            extents=self._extents,
            calls=self._calls.tolist(),
            mapped=sorted(self._mapped),
            masked=sorted(self._masked) if self._data.choice.mask else None,
            map_is_for_one=self._map.unnamed is not None and not self._map.unnamed.is_uniform,
            map_names=list(self._map.named),
        )
        return BlockSums(**self._scanner.tables.fields(), **accounts, unfinished=notes)

    def add_sites(self, partition: Partition) -> dict[str, Any]:
        """Sum the sites, and return the counts of what was read and left out."""
        reading = self._data.read(partition)
        own, size = self._own(reading, partition.number), reading.reader.batch_size
        for batches in bundled(
            own, min(_BATCHES * size, max(size // 2, _SITES)), lambda x: len(x.r)
        ):
            sites = _placed(batches)
            counts = Counts(sites.alleles, reading.columns)
            self._check_calls(batches, counts, reading.reader.name)
            self._scanner.add(sites, counts, self._ploidies)
        return reading.accounts()

    def add_partners(self, later: Sequence[Partition]) -> None:
        """Read on past the task's end, for as long as sites can pair with its own."""
        if not self._is_open:
            return
        region, stretch = self._data.choice.region, len(self._extents) - 1
        own = self._map.of(self._place[0], is_first=True)
        size = _PARTNER_BATCH + self._scanner.waiting // 4
        for reading in (self._data.read(replace(x, region=None), size) for x in later):
            for sites in reading:
                if not self._follows(sites):
                    return
                at, last = sites.positions, sites.positions[-1:]
                inside = sites.where(region.holds(sites.chromosome, at)) if region else sites
                if len((chosen := self._chosen(inside, reading)).r):
                    placed = _placed([chosen._replace(stretch=stretch)])
                    self._scanner.add_partners(placed, Counts(placed.alleles, reading.columns))
                is_past = region is not None and last[0] > region.last
                if is_past or not self._scanner.reaches(own.morgans(last)[0]):
                    return

    def _own(self, reading: Reading, source: int) -> Iterator[_Chosen]:
        """The sites to sum, once their stretch is noted."""
        for sites in reading:
            self._is_open &= self._follows(sites)
            if len((chosen := self._chosen(sites, reading)).r):
                block = math.floor(chosen.r[0] / self._layout.block_width)
                extent = Extent.of(reading.reader.name, source, chosen.sites, block)
                if self._is_open:
                    self._extents[-1] += extent
                else:
                    self._extents.append(extent)
                    self._names.append(extent.name)
                self._is_open = True
                yield chosen._replace(stretch=len(self._extents) - 1)

    def _follows(self, sites: Sites) -> bool:
        """Whether these sites go on from the last, even if from another file."""
        (before, last), key = self._place, chromosome_key(sites.chromosome)
        self._place = key, sites.positions[-1]
        return key == before and bool(sites.positions[0] > last)

    def _chosen(self, sites: Sites, reading: Reading) -> _Chosen:
        choice, key = self._data.choice, chromosome_key(sites.chromosome)
        if choice.mask and key in choice.mask.bounds:
            self._masked.add(key)
        sites, dropped = reading.chosen(sites), reading.dropped
        if not len(sites.positions):  # a chromosome that is left out needs no map
            return _Chosen(sites, np.empty(0), 0)
        self._mapped.add(key)
        return on_map(sites, self._map, dropped, is_first=len(self._mapped) == 1)

    def _check_calls(self, batches: list[_Chosen], counts: Counts, source: str) -> None:
        """A population's first calls decide whether it is haploid; the rest must agree."""
        haploid, diploid = np.sum(counts.haploids, axis=0), np.sum(counts.diploids, axis=0)
        seen, is_new = self._calls, ~self._calls.any(axis=1)
        seen += np.sum([haploid, diploid], axis=1, dtype=np.int64).T
        if self._layout.phased:
            unfit = np.concatenate([x.sites.unphased for x in batches])
            problem = "is unphased.", "Leave out --phased."
        else:
            self._ploidies[is_new & (seen[:, 0] > seen[:, 1])] = 1
            unfit = np.where(self._ploidies == 2, haploid, diploid).sum(axis=1) > 0
            problem = MIXED_PLOIDY
        if unfit.any():
            places = [f"{x.sites.chromosome}:{at:.0f}" for x in batches for at in x.sites.positions]
            cause = f"a call at {places[unfit.argmax()]} {problem[0]}"
            raise InputError(cause, problem[1], file=source)
