"""The tasks of `history.stats`: each reads whole chromosomes once, for long- and short-range LD."""

import copy
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes import accounts
from coalscope.genotypes.dataset import Batches, Dataset, Reading
from coalscope.genotypes.partitions import Chromosomes, Partition
from coalscope.genotypes.sites import Sites
from coalscope.history.long_range.sums import Adder, Sums
from coalscope.ld.data import block_sums
from coalscope.ld.data.block_sums import BlockSums
from coalscope.ld.data.tasks import SumPairs, Task, on_map


class GenomeSums(accounts.Accounts, frozen=True, kw_only=True):
    sums: list[Sums]  # by population
    chromosomes: list[tuple[str, int]]  # each one that had sites, with how many were placed

    @classmethod
    def added(cls, many: Sequence["GenomeSums"]) -> "GenomeSums":
        return GenomeSums(
            sums=[*map(Sums.added, zip(*(x.sums for x in many)))],
            chromosomes=[y for x in many for y in x.chromosomes],
            **accounts.add(many),
        )


class Summed(msgspec.Struct, frozen=True):
    far: GenomeSums
    near: BlockSums | None

    @classmethod
    def added(cls, many: Sequence[Self]) -> Self:
        near = [x.near for x in many if x.near is not None]
        return cls(GenomeSums.added([x.far for x in many]), block_sums.add(near) if near else None)


@dataclass(frozen=True)
class SumChromosomes:
    """The function that each task calls. The partitions of `near` are the pieces' bodies."""

    data: Dataset
    pieces: Sequence[Chromosomes]
    near: SumPairs | None

    def tasks(self) -> list[Task]:
        return [Task(i, repr(piece)) for i, piece in enumerate(self.pieces)]

    def __call__(self, task: Task) -> Summed:
        piece, walk = self.pieces[task.number], _Walk(self.data)
        if piece.lead:
            lead = self.data.read(piece.lead)
            for sites in (x for x in lead if x.chromosome == piece.first):
                walk.add(sites, lead, piece.lead)
        batches = self.data.batches(piece.body)
        reading = Reading(self.data, batches._replace(constants=[]))
        if piece.lead:
            reading.dropped += lead.dropped

        def passing() -> Iterator[Sites]:
            for sites in batches.sites:
                if sites.chromosome != piece.next:
                    walk.add(sites, reading, piece.body)
                yield sites

        near = self._near(task, batches, passing())
        far = GenomeSums(
            sums=[x.result() for x in walk.adders],
            chromosomes=[*walk.chromosomes.items()],
            **reading.accounts(),
        )
        return Summed(far, near)

    def nothing(self) -> Summed:
        """The sums over no sites."""
        sums = [Sums.nothing(len(x)) for x in self.data.members.values()]
        far = GenomeSums(sums=sums, chromosomes=[], **self.data.nothing_read())
        return Summed(far, self.near.nothing() if self.near else None)

    def _near(self, task: Task, batches: Batches, sites: Iterable[Sites]) -> BlockSums | None:
        """Short-range LD of the sites as they pass. It may use fewer of the samples."""
        if self.near is None:
            deque(sites, 0)
            return None
        reader = copy.copy(batches.reader)
        column = dict(zip(self.data.samples, reader.columns))
        reader.columns = np.array([column[name] for name in self.near.data.samples])
        held = {repr(batches.partition): batches._replace(reader=reader, sites=sites)}
        return replace(self.near, data=replace(self.near.data, held=held))(task)


class _Walk:
    """The state of one task, as it goes along the genome."""

    def __init__(self, data: Dataset) -> None:
        self._data, self.chromosomes = data, Counter[str]()
        self._orders: list[IntArray] = [np.argsort(x) for x in data.members.values()]
        self.adders = [Adder(len(x)) for x in self._orders]

    def add(self, sites: Sites, reading: Reading, partition: Partition) -> None:
        if not len((sites := reading.chosen(sites)).positions):
            return
        name = self._data.loci[partition.number] or chromosome_key(sites.chromosome)
        if name not in self.chromosomes:
            for adder in self.adders:
                adder.begin_chromosome(name)
        self.chromosomes[name] += 0
        morgans: FloatArray = np.zeros(len(sites.positions))
        if genetic_map := self._data.genetic_map:
            is_first = len(self.chromosomes) == 1
            sites, morgans, *_ = on_map(sites, genetic_map, reading.dropped, is_first=is_first)
        self.chromosomes[name] += len(morgans)
        for adder, columns, order in zip(self.adders, reading.columns, self._orders):
            if len(morgans):
                adder.add(sites.alleles, columns[order], morgans)
