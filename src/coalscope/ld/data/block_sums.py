"""What the tasks of `ld stats` count, and how their counts are put together."""

import itertools as it
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coalscope.core.parts import all_dropped
from coalscope.genotypes.counts import MOST_CARRIERS
from coalscope.genotypes.quality.kinship import Members, added, no_sums
from coalscope.ld.data.chromosome_spans import Extent, chain

UNMAPPED, FLAT = "on a chromosome that the map lacks", "where the map is flat"
MIXED_PLOIDY = (
    "is haploid among diploids, or diploid among haploids.",
    "Leave out sex chromosomes and organelles with --mask. With phased calls, --phased takes both.",
)

Arrays = dict[str, np.ndarray]  # those of `Stats` that have a row for each block, by name
BlockName = tuple[str, int]


@dataclass(frozen=True, kw_only=True)
class Tally:
    stretches: list[tuple[Extent, int]]  # runs of sites on one chromosome, and their blocks' number
    blocks: list[int]  # map positions, in block widths
    arrays: Arrays
    dropped: dict[str, int]
    calls: np.ndarray  # [population, (haploid, diploid)]
    carriers: np.ndarray  # see `Counts.carriers`
    matches: np.ndarray
    kinship: np.ndarray
    file_is_filtered: bool
    mapped: set[str]  # the chromosomes that needed a map
    masked: set[str]  # and those that the mask names

    @classmethod
    def empty(cls, members: Members, no_blocks: Arrays) -> Self:
        populations = len(members)
        return cls(
            stretches=[],
            blocks=[],
            arrays=no_blocks,
            dropped={},
            calls=np.zeros((populations, 2), np.int64),
            carriers=np.zeros(MOST_CARRIERS + 1, np.int64),
            matches=np.zeros((populations, 2), np.int64),
            kinship=no_sums(members),
            file_is_filtered=False,
            mapped=set(),
            masked=set(),
        )

    @classmethod
    def total(cls, tallies: Sequence["Tally"]) -> Self:
        return cls(
            stretches=[stretch for x in tallies for stretch in x.stretches],
            blocks=[block for x in tallies for block in x.blocks],
            arrays=stacked([x.arrays for x in tallies]),
            dropped=all_dropped(x.dropped for x in tallies),
            calls=np.sum([x.calls for x in tallies], axis=0),
            carriers=np.sum([x.carriers for x in tallies], axis=0),
            matches=np.sum([x.matches for x in tallies], axis=0),
            kinship=added(x.kinship for x in tallies),
            file_is_filtered=any(x.file_is_filtered for x in tallies),
            mapped={key for x in tallies for key in x.mapped},
            masked={key for x in tallies for key in x.masked},
        )

    def names(self, labels: Iterable[str]) -> list[BlockName]:
        """The blocks' names, given a label for each stretch."""
        each = (label for label, (_, count) in zip(labels, self.stretches) for _ in range(count))
        return list(zip(each, self.blocks))

    def chromosomes(self) -> tuple[list[BlockName], Arrays, list[Extent]]:
        """The blocks and the chromosomes, each made whole where it was cut between tasks."""
        extents, counts = zip(*self.stretches)
        labels, whole = chain(extents)
        bases = self.arrays["bases"].copy()
        for i, row in enumerate(it.accumulate(counts[:-1]), 1):
            if labels[i - 1] == labels[i]:  # a task counts its first site as one base
                bases[row] += extents[i].first - extents[i - 1].last - 1
        return *pooled(self.names(labels), self.arrays | {"bases": bases}), list(whole.values())


def stacked(tables: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def pooled(names: Sequence[BlockName], arrays: Arrays) -> tuple[list[BlockName], Arrays]:
    """Each block once, with the rows that share its name added up."""
    rows: dict[BlockName, int] = {}
    where = np.array([rows.setdefault(name, len(rows)) for name in names], int)
    firsts = np.unique(where, return_index=True)[1]
    again = np.setdiff1d(range(len(names)), firsts)
    if len(again):
        added, arrays = arrays, {name: x[firsts] for name, x in arrays.items()}
        for name, sums in arrays.items():
            np.add.at(sums, where[again], added[name][again])
    return list(rows), arrays
