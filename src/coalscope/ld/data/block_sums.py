"""What the tasks of `ld stats` sum in each block of the genome, and how their sums add up."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from coalscope.core import parts
from coalscope.ld.data.chromosome_spans import Extent, chain

S = TypeVar("S", bound="BlockSums")

BY_BLOCK = (
    *("sites", "bases", "pairs", "spacing", "sums", "spectrum"),
    *("heterozygosity", "between_people", "within_people"),
)
Arrays = dict[str, Any]  # the arrays named in BY_BLOCK
BlockName = tuple[str, int]  # a chromosome, and a map position in block widths


class Unfinished(msgspec.Struct, frozen=True, kw_only=True):
    """What a task or a part notes for the steps that need the whole run."""

    stretches: list[tuple[Extent, int]]  # runs of sites on one chromosome, and their blocks' number
    calls: list[list[int]]  # [population, (haploid, diploid)]
    mapped: list[str]  # the chromosomes that needed a map
    masked: list[str] | None  # the data's chromosomes that the mask names; None without a mask
    map_is_for_one: bool  # whether it names no chromosome and is not uniform
    map_names: list[str]


class BlockSums(parts.Mergeable, frozen=True, kw_only=True):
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
    dropped: dict[str, int]  # records, by reason
    kinship: np.ndarray
    unfinished: Unfinished | None = None

    def arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in BY_BLOCK}


def add(many: Sequence[BlockSums]) -> BlockSums:
    """The sums of tasks, parts or runs, which come in the genome's order."""
    notes = [x.unfinished for x in many if x.unfinished]
    arrays: Arrays = {name: np.concatenate([getattr(x, name) for x in many]) for name in BY_BLOCK}
    return BlockSums(
        blocks=[block for x in many for block in x.blocks],
        **arrays,
        dropped=parts.all_dropped(x.dropped for x in many),
        kinship=np.sum([x.kinship for x in many], axis=0),
        unfinished=_add_notes(notes) if notes else None,
    )


def _add_notes(notes: list[Unfinished]) -> Unfinished:
    masked = sorted({key for x in notes for key in x.masked or ()})
    return replace(
        notes[0],
        stretches=[stretch for x in notes for stretch in x.stretches],
        calls=np.sum([x.calls for x in notes], axis=0).tolist(),
        mapped=sorted({key for x in notes for key in x.mapped}),
        masked=None if notes[0].masked is None else masked,
    )


def finished(sums: S, notes: Unfinished) -> tuple[S, list[parts.Span]]:
    """The blocks and the chromosomes, each made whole where it was cut between tasks."""
    extents, counts = zip(*notes.stretches)
    labels, whole = chain(extents)
    bases = sums.bases.copy()
    for i, row in enumerate(np.cumsum(counts[:-1]), 1):
        if labels[i - 1] == labels[i]:  # a task counts its first site as one base
            bases[row] += extents[i].first - extents[i - 1].last - 1
    blocks = list(zip(np.repeat(labels, counts).tolist(), (i for _, i in sums.blocks)))
    spans = [parts.Span(x.key, x.first, x.last) for x in whole.values()]
    return pooled(replace(sums, blocks=blocks, bases=bases, unfinished=None)), spans


def pooled(sums: S) -> S:
    """Each block once, with the rows that share its name added up."""
    rows: dict[BlockName, int] = {}
    where = np.array([rows.setdefault(name, len(rows)) for name in sums.blocks], int)
    if len(rows) == len(where):
        return sums
    order = where.argsort(kind="stable")
    firsts = where[order].searchsorted(range(len(rows)))
    arrays = {name: np.add.reduceat(x[order], firsts) for name, x in sums.arrays().items()}
    return replace(sums, blocks=list(rows), **arrays)
