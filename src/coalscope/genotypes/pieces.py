"""Genotypes cut into pieces that can be read independently."""

import itertools as it
import logging
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from coalscope.core import parallel, parts
from coalscope.genome.chromosomes import Region
from coalscope.genotypes.formats import slices, trees
from coalscope.genotypes.formats.fasta import is_fasta
from coalscope.genotypes.formats.vcf import VcfReader
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.sources import open_sites

log = logging.getLogger(__name__)

_TREE_CALLS = 50_000_000  # genotypes in a piece of a tree sequence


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
