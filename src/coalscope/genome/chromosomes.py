"""Chromosome names, regions and genetic maps."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError, listing

_NAMED = r"chr(?:om(?:osomes?)?)?+_?([a-z]*\d[0-9a-z]*|[ivx]+|mt|un|[a-z])(?![a-z])"

LONGEST_FLAT_BP, _LONGEST_FLAT_END_BP = 100_000, 1000


def chromosome_key(name: str) -> str:
    """The form in which names are compared: `chr1`, `Chr1`, `1` and `1.0` are one chromosome."""
    key = name.lower().removeprefix("chr")
    return key[:-2] if key.endswith(".0") and key[:-2].isdecimal() else key


def chromosome_in(path: str) -> str | None:
    """The chromosome that a file's name holds, as in plink.chr20.map or Oreochromis_chr1.map."""
    name = Path(path).name.lower()
    # One that begins a word is the likeliest.
    found = re.search(f"(?<![a-z]){_NAMED}", name) or re.search(_NAMED, name)
    return found[1] if found else None


@dataclass(frozen=True)
class Intervals:
    """Stretches of genome, which may overlap."""

    bounds: Mapping[str, tuple[FloatArray, FloatArray]]  # sorted BED starts, and sorted ends

    def holds(self, key: str, positions: np.ndarray) -> BoolArray:
        """Which 1-based positions on a chromosome lie inside."""
        starts, ends = self.bounds.get(key, (np.empty(0), np.empty(0)))
        return starts.searchsorted(positions) > ends.searchsorted(positions)


@dataclass(frozen=True)
class Region:
    """Part of one chromosome, 1-based and inclusive."""

    chromosome: str
    first: int = 0
    last: int = 2**62

    def holds(self, chromosome: str, positions: np.ndarray) -> BoolArray:
        is_here = chromosome_key(chromosome) == chromosome_key(self.chromosome)
        return is_here & (positions >= self.first) & (positions <= self.last)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read CHROM or CHROM:FROM-TO."""
        chromosome, colon, span = text.strip().rpartition(":")
        if not colon:
            return cls(span)
        found = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", span.replace(",", ""))
        if not found or int(found[1]) > int(found[2]):
            remedy = "Write CHROM or CHROM:FROM-TO, as in chr20:1000000-2000000."
            raise InputError(f"cannot read the region '{text}'.", remedy)
        return cls(chromosome, int(found[1]), int(found[2]))


@dataclass(frozen=True)
class ChromosomeMap:
    """Genetic positions along one chromosome, linear between the points."""

    positions_bp: FloatArray
    positions_cm: FloatArray

    @classmethod
    def uniform(cls, rate_per_base: float) -> Self:
        ends = np.array([0.0, 2.0**40])
        return cls(ends, 100 * rate_per_base * ends)

    @property
    def length_cm(self) -> float:
        return float(self.positions_cm[-1] - self.positions_cm[0])

    @cached_property
    def is_uniform(self) -> bool:
        line = np.interp(self.positions_bp, self.positions_bp[[0, -1]], self.positions_cm[[0, -1]])
        return bool(np.allclose(line, self.positions_cm, rtol=0, atol=1e-6 * self.length_cm))

    @cached_property
    def _gaps(self) -> FloatArray:
        """The start and the end, in turn, of each flat run that is too long to trust."""
        changes = np.diff(np.diff(self.positions_cm) == 0, prepend=False, append=False)
        runs = np.flatnonzero(changes).reshape(-1, 2)
        ends = self.positions_bp[runs]
        is_outer = (runs[:, 0] == 0) | (runs[:, 1] == len(self.positions_bp) - 1)
        longest = np.where(is_outer, _LONGEST_FLAT_END_BP, LONGEST_FLAT_BP)
        return (ends[ends[:, 1] - ends[:, 0] > longest] - [0.5, 0]).ravel()

    def in_gap(self, positions_bp: np.ndarray) -> BoolArray:
        """Where constant cM stands for no information, as in a partial map that was padded."""
        return self._gaps.searchsorted(positions_bp) % 2 == 1

    def morgans(self, positions_bp: np.ndarray) -> FloatArray:
        """NaN beyond the map's ends: clamping would put unlinked sites at distance zero.

        So would a map that is flat throughout.
        """
        if self.length_cm == 0:
            return np.full(len(positions_bp), np.nan)
        cm = np.interp(positions_bp, self.positions_bp, self.positions_cm, np.nan, np.nan)
        return cm / 100


@dataclass(frozen=True)
class GeneticMap:
    """Maps by `chromosome_key`, or a single map whose file names no chromosome."""

    named: Mapping[str, ChromosomeMap]
    unnamed: ChromosomeMap | None = None

    def has(self, chromosome: str) -> bool:
        return self.unnamed is not None or chromosome_key(chromosome) in self.named

    def of(self, chromosome: str, *, is_first: bool) -> ChromosomeMap:
        """The map for a chromosome. An unnamed map serves only one, unless its rate is uniform."""
        if self.unnamed is None:
            if not self.has(chromosome):
                raise InputError(
                    f"the map has no chromosome {chromosome}; it has {listing(self.named)}.",
                    "Add its map with another --map, or choose a chromosome with --region.",
                )
            return self.named[chromosome_key(chromosome)]
        if not (is_first or self.unnamed.is_uniform):
            raise InputError(
                f"the map names no chromosome, and the data have a second one, {chromosome}.",
                "Use a map with a chromosome column, or choose a chromosome with --region.",
            )
        return self.unnamed
