"""What the tasks of `ld stats` count, and how their counts are put together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coalscope.io.counts import MOST_CARRIERS
from coalscope.io.pieces import Extent, chain
from coalscope.parts import all_dropped

MIXED_PLOIDY = (
    "is haploid among diploids, or diploid among haploids.",
    "Use --phased, or leave out the sex chromosomes with --keep.",
)

Arrays = dict[str, np.ndarray]  # those of `Stats` that have a row for each block, by name
BlockName = tuple[str, int]


@dataclass(frozen=True)
class Stretch:
    """The sums over consecutive sites of one chromosome."""

    extent: Extent
    blocks: list[int]
    arrays: Arrays


@dataclass(frozen=True, kw_only=True)
class Tally:
    stretches: list[Stretch]
    dropped: dict[str, int]
    calls: np.ndarray  # [population, (haploid, diploid)]
    carriers: np.ndarray  # see `Counts.carriers`
    matches: np.ndarray
    file_is_filtered: bool
    mapped: set[str]  # the chromosomes that needed a map
    masked: set[str]  # and those that the mask names

    @classmethod
    def empty(cls, populations: int) -> Self:
        return cls(
            stretches=[],
            dropped={},
            calls=np.zeros((populations, 2), np.int64),
            carriers=np.zeros(MOST_CARRIERS + 1, np.int64),
            matches=np.zeros((populations, 2), np.int64),
            file_is_filtered=False,
            mapped=set(),
            masked=set(),
        )

    @classmethod
    def total(cls, tallies: Sequence["Tally"]) -> Self:
        return cls(
            stretches=[stretch for x in tallies for stretch in x.stretches],
            dropped=all_dropped(x.dropped for x in tallies),
            calls=np.sum([x.calls for x in tallies], axis=0),
            carriers=np.sum([x.carriers for x in tallies], axis=0),
            matches=np.sum([x.matches for x in tallies], axis=0),
            file_is_filtered=any(x.file_is_filtered for x in tallies),
            mapped={key for x in tallies for key in x.mapped},
            masked={key for x in tallies for key in x.masked},
        )

    def chromosomes(self) -> tuple[list[BlockName], Arrays, list[Extent]]:
        """The blocks and the chromosomes, each made whole where it was cut between tasks."""
        labels, whole = chain(x.extent for x in self.stretches)
        names = [[(label, i) for i in x.blocks] for label, x in zip(labels, self.stretches)]
        rows, arrays = pooled(names, [x.arrays for x in self.stretches])
        for i in range(1, len(labels)):
            if labels[i - 1] == labels[i]:  # a task counts its first site as one base
                gap = self.stretches[i].extent.first - self.stretches[i - 1].extent.last
                arrays["bases"][rows[names[i][0]]] += gap - 1
        return list(rows), arrays, list(whole.values())


def pooled(
    names: Sequence[Sequence[BlockName]], tables: Sequence[Arrays]
) -> tuple[dict[BlockName, int], Arrays]:
    """Each block's row, and the tables added up block by block."""
    rows = {name: i for i, name in enumerate(dict.fromkeys(x for some in names for x in some))}
    sums = {key: np.zeros((len(rows), *x.shape[1:]), x.dtype) for key, x in tables[0].items()}
    for some, table in zip(names, tables):
        where = np.array([rows[name] for name in some], int)
        for key, values in table.items():
            sums[key][where] += values
    return rows, sums
