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
DIGITS = 9  # of a share, so that the parts of a run merge to exactly that of the whole
_END = 2.0**45  # beyond any chromosome's end
_FEW_SITES = 10  # a stretch that should have fewer may have none by chance


class CallableBases(msgspec.Struct, frozen=True):
    """The callable bases, from an all-sites VCF or a gVCF, or else from --keep."""

    counted: list[float] = []  # in each population, and then in ALL
    # A chromosome, the ends of what is kept of it, and its bases. Runs may repeat one another's.
    kept: list[tuple[str, float, float, float]] = []
    in_two_people: list[float] = []  # as `counted`, which needs only two alleles
    shares: list[list[float]] = []  # see `missing_bases.shares`; empty in an early release's file
    variation: list[float] = []  # seen in those bases, in any unit: it weights the shares of runs

    def share(self, population: int, *, of_two_people: bool) -> float | None:
        """The share of the callable length at which two alleles, or two people, were called.

        None in a file that holds no such measurement.
        """
        if not self.counted:
            return self.shares[of_two_people][population] if self.shares else None
        if of_two_people and self.in_two_people and self.in_two_people[population]:
            return self.in_two_people[population] / self.counted[population]
        return 1.0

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

    def total(lists: list[list[float]]) -> list[float]:
        return np.sum(lists, axis=0).tolist() if all(lists) else []

    kept, variation, shares = [x.kept for x in many], total([x.variation for x in many]), []
    if variation:
        weights = np.array([x.variation for x in many])[:, None] + 1e-9
        whole = (weights / [x.shares for x in many]).sum(axis=0)
        shares = (weights.sum(axis=0) / whole).round(DIGITS).tolist()
    return CallableBases(
        counted=total([x.counted for x in many]),
        kept=sorted(set().union(*kept)) if all(kept) else [],
        in_two_people=total([x.in_two_people for x in many]),
        shares=shares,
        variation=variation,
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
        allowed = self.allows(key, np.ceil((edges[:-1] + edges[1:]) / 2))
        return edges, np.append(0, np.cumsum(np.diff(edges) * allowed))

    def allows(self, key: str, positions: FloatArray) -> BoolArray:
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
    """Counts the bases with two alleles called, and two people, in each population and in all."""

    def __init__(self, territory: Territory, columns: Sequence[IntArray]) -> None:
        self._counted = np.zeros((2, len(columns) + 1))
        self._territory, self._columns = territory, columns
        self._key = ""
        self._total: tuple[FloatArray, FloatArray]

    def add(self, stretches: Constant) -> None:
        if (key := chromosome_key(stretches.chromosome)) != self._key:
            self._key, self._total = key, self._territory.running_total(key)
        before, within = np.interp([stretches.first - 1, stretches.last], *self._total)
        for counted, calls in zip(self._counted, (stretches.called, stretches.called > 0)):
            is_called = [calls[:, x].sum(axis=1) >= 2 for x in self._columns]
            counted += np.array([*is_called, np.all(is_called, axis=0)]) @ (within - before)

    def result(self) -> CallableBases:
        alleles, people = self._counted.tolist()
        return CallableBases(counted=alleles, in_two_people=people)
