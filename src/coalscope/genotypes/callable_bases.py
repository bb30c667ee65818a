"""The callable length: how many bases would have given a usable site, had they varied."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genome.maps import GeneticMap
from coalscope.genotypes.quality.findings import SiteRule
from coalscope.genotypes.sites import Constant
from coalscope.genotypes.sources import SiteChoice

ALL = -1  # in place of a population: the bases that are called in every one
_END = 2.0**45  # beyond any chromosome's end
_FEW_SITES = 10  # a stretch that should have fewer may have none by chance


class CallableBases(msgspec.Struct, frozen=True):
    """The callable bases, from an all-sites VCF or a gVCF, or else from --keep."""

    counted: list[float] = []  # in each population, and then in ALL
    # A chromosome, the ends of what is kept of it, and its bases. Runs may repeat one another's.
    kept: list[tuple[str, float, float, float]] = []

    def length(self, population: int, chromosomes: Collection[str], sites: int) -> float | None:
        """The data have so many `sites`, on these `chromosomes`.

        A chromosome of --keep without any site is either absent from the data or too short to
        vary. It counts only if it is that short, and the data have such short ones, as RAD loci.
        """
        if self.counted:
            return self.counted[population]
        bases = np.array([x[3] for x in self.kept])
        is_seen = np.array([x[0] in chromosomes for x in self.kept], bool)
        if not bases[is_seen].any():
            return None
        is_short = bases * sites / bases[is_seen].sum() < _FEW_SITES
        return float(bases[is_seen | (is_short & (is_seen & is_short).any())].sum())


def add(many: Sequence[CallableBases]) -> CallableBases:
    """Add up several runs. A total is unknown if it is unknown in any of them."""
    counted, kept = [x.counted for x in many], [x.kept for x in many]
    return CallableBases(
        np.sum(counted, axis=0).tolist() if all(counted) else [],
        sorted(set().union(*kept)) if all(kept) else [],
    )


@dataclass(frozen=True)
class Territory:
    """The bases that the options and the quality check allow, and that any map places."""

    choice: SiteChoice
    rule: SiteRule
    genetic_map: GeneticMap | None = None

    def kept(self) -> list[tuple[str, float, float, float]]:
        """As in `CallableBases`."""
        region, found = self.choice.region, []
        for key, (starts, ends) in self.choice.keep.bounds.items() if self.choice.keep else ():
            first, last = starts[0] + 1, ends[-1]
            if region:
                first, last = max(first, region.first), min(last, region.last)
            if first <= last and (not region or key == chromosome_key(region.chromosome)):
                before, within = np.interp([first - 1, last], *self.running_total(key))
                found.append((key, float(first), float(last), float(within - before)))
        return sorted(found)

    def running_total(self, key: str) -> tuple[FloatArray, FloatArray]:
        """Positions on a chromosome, and the bases up to each, which are linear between them."""
        beds = [
            x.bounds[key] for x in (self.choice.keep, self.choice.mask) if x and key in x.bounds
        ]
        changes: list[Any] = [
            [0, _END],
            *beds,
            *([a - 1, b] for a, b in self.rule.stretches.get(key, ())),
        ]
        if self.genetic_map and self.genetic_map.has(key):
            points = self.genetic_map.of(key, is_first=True).positions_bp
            changes += [points, [max(points[0] - 1, 0)]]
        edges = np.unique(np.concatenate([*map(np.ravel, changes)]))
        allowed = self._allows(key, np.ceil((edges[:-1] + edges[1:]) / 2))
        return edges, np.append(0, np.cumsum(np.diff(edges) * allowed))

    def _allows(self, key: str, positions: FloatArray) -> BoolArray:
        found = ~self.rule.in_stretch(key, positions) & (key not in self.rule.chromosomes)
        if self.choice.keep:
            found &= self.choice.keep.holds(key, positions)
        if self.choice.mask:
            found &= ~self.choice.mask.holds(key, positions)
        if self.genetic_map is None:
            return found
        if not self.genetic_map.has(key):
            return found & False
        own = self.genetic_map.of(key, is_first=True)
        return found & ~np.isnan(own.morgans(positions)) & ~own.in_gap(positions)


class Meter:
    """Counts the bases at which two alleles or more were called, in each population and in all."""

    def __init__(self, territory: Territory, columns: Sequence[IntArray]) -> None:
        self.counted = np.zeros(len(columns) + 1)
        self._territory, self._columns = territory, columns
        self._key = ""
        self._total: tuple[FloatArray, FloatArray]

    def add(self, stretches: Constant) -> None:
        if (key := chromosome_key(stretches.chromosome)) != self._key:
            self._key, self._total = key, self._territory.running_total(key)
        before, within = np.interp([stretches.first - 1, stretches.last], *self._total)
        is_called = [stretches.called[:, x].sum(axis=1) >= 2 for x in self._columns]
        self.counted += np.array([*is_called, np.all(is_called, axis=0)]) @ (within - before)
