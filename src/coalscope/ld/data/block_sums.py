"""What the tasks of `ld stats` sum in each block of the genome, and how their sums add up.

A fit resamples at most a few hundred units, so no more than MOST_BLOCKS blocks are kept. Beyond
that, blocks double in width until there are few enough, and the first of each chromosome, which
is all of a short scaffold, goes by its name into one of POOLS blocks. A wider block is a union of
narrower ones, so the outcome does not depend on how the work was divided.

Wide blocks would hide how the rate of recombination varies within them. So each block's decay of
LD, which is only a few numbers, is kept in the same way for up to MOST_DECAYS blocks.
"""

import itertools as it
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2s
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from coalscope.core import parts
from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genotypes import accounts
from coalscope.ld.data.chromosome_spans import Extent, chain
from coalscope.ld.models import basis

S = TypeVar("S", bound="BlockSums")

MOST_BLOCKS, MOST_DECAYS, POOLS = 1000, 16_000, 400
POOLED = "(pooled)"  # in place of a chromosome's name
BY_BLOCK = (
    *("sites", "bases", "pairs", "spacing", "sums", "spectrum"),
    *("heterozygosity", "between_people", "within_people"),
)
Arrays = dict[str, Any]  # the arrays named in BY_BLOCK
BlockName = tuple[str, int]  # a chromosome, and a map position in block widths


class Unfinished(msgspec.Struct, frozen=True, kw_only=True):
    """What a task or a part notes for the steps that need the whole run."""

    extents: list[Extent] = []  # runs of sites on one chromosome
    stretches: list[tuple[Extent, int]] = []  # 0.2.0's extents, each with its number of blocks
    calls: list[list[int]]  # [population, (haploid, diploid)]
    mapped: list[str]  # the chromosomes that needed a map
    masked: list[str] | None  # the data's chromosomes that the mask names; None without a mask
    map_is_for_one: bool  # whether it names no chromosome and is not uniform
    map_names: list[str]


class Decays(msgspec.Struct, frozen=True, kw_only=True):
    """How LD falls with distance in each block."""

    blocks: list[BlockName]
    doublings: int
    sums: np.ndarray  # [block, bin, (DD, pi2)], as `within_populations` gives them


def within_populations(sums: FloatArray, populations: int) -> FloatArray:
    """From [..., statistic] to the totals [..., (DD, pi2)] of each population's own."""
    names, kinds = basis.names(populations)[0], (("DD", 2), ("pi2", 4))
    own = [[names.index(kind + f"_{a}" * n) for a in range(populations)] for kind, n in kinds]
    return sums[..., own].sum(axis=-1)


class BlockSums(accounts.Accounts, frozen=True, kw_only=True):
    """Raw sums for each block. A pair of sites belongs to the block of its left site."""

    blocks: list[BlockName]
    sites: np.ndarray  # [block]
    bases: np.ndarray  # [block]: the span of its sites
    pairs: np.ndarray  # [block, bin]
    spacing: np.ndarray  # [block, population, fine bin, 2]: see `_sites.add_spacing`
    sums: np.ndarray  # [block, bin, statistic]
    heterozygosity: np.ndarray  # [block, statistic]
    between_people: np.ndarray  # the same, from pairs of alleles in two people
    within_people: np.ndarray  # [block, population]
    spectrum: np.ndarray  # [block, copies in each population...], with either allele counted
    unshared: np.ndarray | None = None  # only in some earlier files: see `Stats.shared_bases`
    doublings: int = 0  # of the blocks' width
    narrower: Decays | None = None  # only where its blocks are narrower than these
    unfinished: Unfinished | None = None

    def arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in BY_BLOCK}

    def decays(self) -> Decays:
        """In the narrowest blocks that were kept."""
        if self.narrower:
            return self.narrower
        sums = within_populations(self.sums, self.within_people.shape[1])
        return Decays(blocks=self.blocks, doublings=self.doublings, sums=sums)


class Table:
    """Arrays with a row for each block, which grow and are pooled as blocks come."""

    def __init__(self, like: Arrays, most: int) -> None:
        self.arrays: Arrays = {name: x[:0] for name, x in like.items()}
        self._most, self._doublings, self._rows = most, 0, dict[BlockName, int]()

    @property
    def _room(self) -> int:
        return self._most - len(self._rows)

    def rows(self, blocks: Iterable[BlockName], doublings: int = 0) -> IntArray:
        """The rows of blocks that have been doubled so often. This may replace the arrays."""
        blocks = [_wider(x, max(self._doublings - doublings, 0)) for x in blocks]
        while (
            len(new := {x: 0 for x in blocks if x not in self._rows}) > self._room
            or self._doublings < doublings
        ):
            old, names = self.arrays, list(self._rows)
            blocks = [_wider(x, self._doublings >= doublings) for x in blocks]
            self.arrays, self._rows = {name: x[:0] for name, x in old.items()}, {}
            self._doublings += 1
            self.add(names, old, self._doublings - 1)
        self._rows |= {x: i for i, x in enumerate(new, len(self._rows))}
        if len(self._rows) > len(self.arrays["sums"]):
            for name, x in self.arrays.items():
                shape = min(2 * len(self._rows), self._most), *x.shape[1:]
                self.arrays[name] = np.zeros(shape, x.dtype)
                self.arrays[name][: len(x)] = x
        return np.array([self._rows[x] for x in blocks], np.int64)

    def add(self, blocks: Sequence[BlockName], arrays: Arrays, doublings: int) -> None:
        rows = self.rows(blocks, doublings)
        for name, sums in self.arrays.items():
            add_rows(sums, rows, arrays[name][: len(rows)])

    def fields(self) -> dict[str, Any]:
        """The pools come first, and then the rest in the genome's order."""
        blocks = sorted(self._rows, key=lambda x: x[1] if x[0] == POOLED else POOLS)
        rows = [self._rows[x] for x in blocks]
        arrays = {name: x[rows] for name, x in self.arrays.items()}
        return {"blocks": blocks, "doublings": self._doublings, **arrays}


class Tables:
    """The table of all the sums, and that of the decays."""

    def __init__(self, like: Arrays) -> None:
        self.sums = Table(like, MOST_BLOCKS)
        self.decays = Table({"sums": np.zeros((0, like["sums"].shape[1], 2))}, MOST_DECAYS)

    def add(self, more: BlockSums, labels: Mapping[str, str]) -> None:
        """`labels` gives new names to any of the chromosomes."""
        decays = more.decays()
        pairs = (self.sums, more, more.arrays()), (self.decays, decays, {"sums": decays.sums})
        for table, x, arrays in pairs:
            table.add([(labels.get(name, name), at) for name, at in x.blocks], arrays, x.doublings)

    def fields(self) -> dict[str, Any]:
        """Those of `BlockSums`."""
        fields, decays = self.sums.fields(), Decays(**self.decays.fields())
        return fields | {"narrower": decays if decays.doublings < fields["doublings"] else None}


def add_rows(sums: np.ndarray, rows: IntArray, more: np.ndarray) -> None:
    if len(set(rows.tolist())) == len(rows):  # several times faster
        sums[rows] += more
    else:
        np.add.at(sums, rows, more)


def _wider(block: BlockName, doublings: int) -> BlockName:
    chromosome, place = block
    if not doublings or chromosome == POOLED:
        return block
    if place >> doublings > 0:
        return chromosome, place >> doublings
    return POOLED, int.from_bytes(blake2s(chromosome.encode(), digest_size=4).digest()) % POOLS


def holding(sums: BlockSums | Decays, blocks: Iterable[BlockName]) -> BoolArray:
    """Which of these sums' blocks hold any of the `blocks`, which have not been doubled."""
    wanted = {_wider(x, sums.doublings) for x in blocks}
    return np.array([x in wanted for x in sums.blocks], bool)


def add(many: Sequence[BlockSums]) -> BlockSums:
    """The sums of tasks, parts or runs, which come in the genome's order."""
    tables = Tables(many[0].arrays())
    for x in many:
        tables.add(x, {})
    notes = [x.unfinished for x in many if x.unfinished]
    unshared = [x.unshared for x in many if x.unshared is not None]
    return BlockSums(
        **tables.fields(),
        unshared=np.sum(unshared, axis=0) if unshared else None,
        **accounts.add(many),
        unfinished=_add_notes(notes) if notes else None,
    )


def _add_notes(notes: list[Unfinished]) -> Unfinished:
    masked = sorted({key for x in notes for key in x.masked or ()})
    return replace(
        notes[0],
        extents=[extent for x in notes for extent in x.extents],
        calls=np.sum([x.calls for x in notes], axis=0).tolist(),
        mapped=sorted({key for x in notes for key in x.mapped}),
        masked=None if notes[0].masked is None else masked,
    )


def upgraded(part: S) -> S:
    """A part from 0.2.0, with its blocks named as they are now."""
    if not (part.unfinished and (stretches := part.unfinished.stretches)):
        return part
    names = [extent.name for extent, count in stretches for _ in range(count)]
    blocks = [(name, place) for name, (_, place) in zip(names, part.blocks)]
    firsts = it.accumulate((count for _, count in stretches), initial=0)
    extents = [replace(x, block=blocks[i][1]) for (x, _), i in zip(stretches, firsts)]
    notes = replace(part.unfinished, extents=extents, stretches=[])
    return replace(part, blocks=blocks, unfinished=notes)


def finished(sums: S, extents: Sequence[Extent]) -> tuple[S, list[parts.Span]]:
    """The blocks and the chromosomes, each made whole where it was cut between tasks."""
    labels, whole = chain(extents)
    bases, rows = sums.bases.copy(), {name: i for i, name in enumerate(sums.blocks)}
    for (before, label), (x, same) in it.pairwise(zip(extents, labels)):
        if label == same:  # a task counts its first site as one base
            bases[rows[_wider((x.name, x.block), sums.doublings)]] += x.first - before.last - 1
    tables = Tables(sums.arrays())
    tables.add(replace(sums, bases=bases), {x.name: label for x, label in zip(extents, labels)})
    spans = [parts.Span(x.key, x.first, x.last) for x in whole.values()]
    return replace(sums, **tables.fields(), unfinished=None), spans
