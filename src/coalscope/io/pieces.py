"""Genotypes cut into pieces that can be read independently."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coalscope.genome import Region
from coalscope.io import trees
from coalscope.io.sites import SiteReader
from coalscope.io.vcf import VcfReader


@dataclass(frozen=True)
class Piece:
    source: Any
    number: int  # the source's place among all, from 0
    region: Region | None

    def open(self, samples: Sequence[str] | None, **options: Any) -> SiteReader:
        kind = trees.TreeReader if trees.is_trees(self.source) else VcfReader
        return kind(self.source, samples, self.region, **options)


def plan(sources: Sequence[Any], region: Region | None) -> list[Piece]:
    """Pieces in order, which between them hold each record once, and never split a position."""
    return [Piece(source, i, region) for i, source in enumerate(sources)]
