"""Genotypes cut into pieces that can be read independently, and chromosomes put together again."""

import itertools as it
import logging
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from coalscope import parallel, parts
from coalscope.arrays import FloatArray
from coalscope.errors import InputError
from coalscope.genome import Region, chromosome_key
from coalscope.io import slices, trees
from coalscope.io.fasta import is_fasta
from coalscope.io.genotypes import open_sites
from coalscope.io.sites import SiteReader, Sites
from coalscope.io.vcf import VcfReader

log = logging.getLogger(__name__)

_TREE_CALLS = 50_000_000  # genotypes in a piece of a tree sequence
_FINGERPRINT = 1000  # positions kept from each end of a chromosome, to notice the same data twice


@dataclass(frozen=True)
class Piece:
    """Its `repr` tells it from any other piece of the same inputs, wherever they are stored."""

    source: Any = field(repr=False)
    number: int  # the source's place among all, from 0
    region: Region | None
    share: slices.Slice | range | None = None  # of a file's bytes or of a tree sequence's sites
    folder: Path = field(default_factory=Path.cwd, repr=False)

    def located(self) -> Any:
        return parts.located(self.source, self.folder)

    def open(
        self, samples: Sequence[str] | None, outgroup: Sequence[str] | None = None
    ) -> SiteReader:
        arguments = self.located(), samples, self.region, outgroup
        if isinstance(self.share, range):
            return trees.TreeReader(*arguments, self.share)
        return VcfReader(*arguments, self.share) if self.share else open_sites(*arguments)


def is_pipe(source: Any) -> bool:
    return isinstance(source, str | PathLike) and not Path(source).is_file()


def workers(
    sources: Sequence[Any], jobs: int | None, scheduler: Any
) -> AbstractContextManager[None]:
    """`parallel.workers`, except that only this process can read a pipe."""
    return parallel.workers(1) if any(map(is_pipe, sources)) else parallel.workers(jobs, scheduler)


def plan(sources: Sequence[Any], region: Region | None, parts: int = 1) -> list[Piece]:
    """Pieces in order, which between them hold each record once, and never split a position.

    Where the sources allow, there are enough to share among so many `parts`.
    """
    sizes = [Path(x).stat().st_size + 1 if isinstance(x, str | PathLike) else 1 for x in sources]
    pieces = [
        Piece(source, number, region, share)
        for number, (source, size) in enumerate(zip(sources, sizes))
        for share in _shares(source, region, math.ceil(parts * size / sum(sizes)))
    ]
    if len(pieces) < parts:
        log.info(
            "The input can be cut in only %d, so some of the %d parts are empty. "
            "A BCF file needs an index to be cut, and a pipe or an alignment cannot be.",
            len(pieces),
            parts,
        )
    return pieces


def _shares(source: Any, region: Region | None, fewest: int) -> Sequence[Any]:
    if trees.is_trees(source):
        sequence = trees.load(source)
        sites = sequence.num_sites
        count = max(fewest, min(sites * sequence.num_samples // _TREE_CALLS, 64))
        return [*it.starmap(range, it.pairwise(sites * i // count for i in range(count + 1)))]
    if is_pipe(source) or is_fasta(source):
        return [None]
    return slices.cut(Path(source), region, fewest) or [None]


class Extent(msgspec.Struct, frozen=True):
    """Where some consecutive sites of one chromosome lie."""

    key: str
    source: str
    number: int  # as in `Piece`
    head: bytes  # the first and the last positions, as doubles
    tail: bytes

    @classmethod
    def of(cls, source: str, number: int, sites: Sites) -> Self:
        ends = sites.positions[:_FINGERPRINT], sites.positions[-_FINGERPRINT:]
        head, tail = (x.astype("<f8").tobytes() for x in ends)
        return cls(chromosome_key(sites.chromosome), source, number, head, tail)

    @property
    def first(self) -> float:
        return float(np.frombuffer(self.head, "<f8")[0])

    @property
    def last(self) -> float:
        return float(np.frombuffer(self.tail, "<f8")[-1])

    def leads_to(self, other: "Extent") -> bool:
        return self.key == other.key and self.last < other.first

    def __add__(self, other: "Extent") -> "Extent":
        head, tail, size = self.head + other.head, self.tail + other.tail, 8 * _FINGERPRINT
        return Extent(self.key, other.source, other.number, head[:size], tail[-size:])


def chain(extents: Iterable[Extent]) -> tuple[list[str], dict[str, Extent]]:
    """A label for each extent's chromosome, and each label's whole extent.

    An extent that takes up where the one before it ended is on the same chromosome. Otherwise a
    name that another file has used is an unlinked replicate, labelled KEY#2 and so on.
    """
    labels: list[str] = []
    whole: dict[str, Extent] = {}
    by_key: dict[str, list[str]] = {}
    for extent in extents:
        if labels and whole[labels[-1]].leads_to(extent):
            whole[labels[-1]] += extent
            labels.append(labels[-1])
            continue
        earlier = by_key.setdefault(extent.key, [])
        if earlier and whole[earlier[-1]].number == extent.number:
            cause = f"the record at {extent.key}:{extent.first:.0f} is out of order."
            raise InputError(cause, "Sort the file with `bcftools sort`.", file=extent.source)
        labels.append(f"{extent.key}#{len(earlier) + 1}" if earlier else extent.key)
        earlier.append(labels[-1])
        whole[labels[-1]] = extent
    for replicates in (x for x in by_key.values() if len(x) > 1):
        _check_distinct([whole[label] for label in replicates])
    if count := len(whole) - len(by_key):
        log.info("Took %d more chromosomes of the same name as unlinked replicates.", count)
    return labels, whole


def _check_distinct(replicates: Sequence[Extent]) -> None:
    heads = [np.frombuffer(x.head, "<f8") for x in replicates]
    ends = [np.unique(np.frombuffer(x.head + x.tail, "<f8")) for x in replicates]

    def repeats(head: FloatArray, known: FloatArray) -> bool:
        within = known[known.searchsorted(head[0]) : known.searchsorted(head[-1], "right")]
        shared = np.count_nonzero(head[head.searchsorted(within)] == within)
        return bool(shared > max(len(within) / 2, min(len(head), 5) - 1))

    for i, later in enumerate(replicates):
        for j in range(max(i - 50, 0), i):
            if repeats(heads[i], ends[j]) or repeats(heads[j], ends[i]):
                cause = f"chromosome {later.key} has the same sites in {replicates[j].source}."
                raise InputError(cause, "Give each stretch of genome once.", file=later.source)
