"""Genetic maps, and the files that hold them."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.tables.cells import float_or_nan, is_number, is_whole_number
from coalscope.core.tables.layouts import CHROMOSOME, Bare
from coalscope.core.tables.reading import Frame, Table, TableSource, read_table
from coalscope.genome.chromosomes import chromosome_in, chromosome_key

log = logging.getLogger(__name__)

LONGEST_FLAT_BP, _LONGEST_FLAT_END_BP = 100_000, 1000

_MAP_ALIASES = {
    "chromosome": CHROMOSOME,
    "position": ("positionbp", "position", "pos", "bp", "pposition", "physicalpos", "posbp"),
    "cM": ("mapcm", "cm", "geneticmapcm", "gposition", "geneticpos", "positioncm", "poscm"),
    "start": ("start", "begin", "startbp", "chromstart", "left"),
    "end": ("end", "endbp", "chromend", "right"),
    "rate": ("cmpermb", "ratecmmb", "cmmb", "recombrate", "recombinationrate", "rate", "r"),
}
_NEEDS = {"position", "cM"}, {"start", "end", "rate"}
_HIGHEST_USUAL_RATE, _HIGHEST_RATE = 4e-6, 1e-5  # per base, over a whole map; yeast has 3e-6
_HIGHEST_MORGANS_PER_MB = 0.3  # a little above the honeybee's, which is the highest in animals


def _is_interval(cells: list[str]) -> bool:
    """A start, an end and a rate per base."""
    has_ends = len(cells) == 3 and all(map(is_whole_number, cells[:2]))
    return has_ends and 0 <= float_or_nan(cells[2].replace(",", ".")) < 1e-3


_BARE = (
    Bare({"start": 0, "end": 1, "rate": 2}, _is_interval),  # pyrho's
    Bare({"chromosome": 0, "start": 1, "end": 2, "rate": 3}, lambda x: _is_interval(x[1:])),
    Bare(  # PLINK's .map and .bim
        {"chromosome": 0, "cM": 2, "position": 3},
        lambda cells: len(cells) in (4, 6) and all(map(is_number, cells[2:4])),
    ),
    Bare({"position": 0, "cM": 1}, lambda cells: len(cells) == 2 and all(map(is_number, cells))),
)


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
        """Whether the map is flat at these positions for lack of information, as if padded."""
        return self._gaps.searchsorted(positions_bp) % 2 == 1

    def morgans(self, positions_bp: np.ndarray) -> FloatArray:
        """Genetic positions, or NaN beyond the map's ends and on a map that is all flat.

        Using the position of the nearest end would put unlinked sites at distance zero.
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

    def _all(self) -> list[ChromosomeMap]:
        return [self.unnamed] if self.unnamed else [*self.named.values()]

    def mean_rate(self) -> float:
        """Morgans per base."""
        bases = sum(float(np.ptp(x.positions_bp)) for x in self._all())
        return sum(x.length_cm for x in self._all()) / 100 / max(bases, 1)

    def resolution_bp(self) -> float | None:
        """The shortest windows whose neighbours typically differ in rate by 30%, if any do.

        The spacing of the points would not serve, since a coarse map is often interpolated.
        """
        maps = sorted(self._all(), key=lambda x: -x.length_cm)[:30]
        for width in 1000 * 2.0 ** np.arange(13):
            a, b = np.hstack([_neighbours(x, width) for x in maps])
            if ((a - b) ** 2 / np.maximum(a + b, 1e-300)).sum() > 0.15**2 * (a + b).sum():
                return float(width)
        return None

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


def _neighbours(chromosome: ChromosomeMap, width: float) -> FloatArray:
    """The cM [(left, right), place] in two windows side by side, at up to 2,000 places."""
    first, last = chromosome.positions_bp[[0, -1]]
    starts = np.linspace(first, last - 2 * width, min(int((last - first) / width / 2), 2000))
    ends = starts + width * np.arange(3)[:, None]
    return np.diff(np.interp(ends, chromosome.positions_bp, chromosome.positions_cm), axis=0)


def read_maps(sources: Sequence[TableSource]) -> GeneticMap:
    """Maps of points with their cM, or of intervals with their rates, from one file or several."""
    named: dict[str, ChromosomeMap] = {}
    for source in sources:
        table = _map_table(source)
        keys = _chromosome_keys(table, is_alone=len(sources) == 1)
        has_points = "position" in table and "cM" in table
        maps = _from_points(table, keys) if has_points else _from_rates(table, keys)
        _check_flat(table, maps)
        if has_points and not table.unit("cM"):
            refuse_morgans(list(maps.values()), table.sheet.name)
        if has_points and not table.unit("position"):
            _refuse_kilobases(list(maps.values()), table.sheet.name)
        for key, found in maps.items():
            if named.setdefault(key, found) is not found:
                cause = f"chromosome {key} is in an earlier map too."
                raise InputError(cause, "Give each chromosome once.", file=table.sheet.name)
    return GeneticMap({}, named[""]) if "" in named else GeneticMap(named)


def _map_table(source: TableSource) -> Table:
    source = _points(source) if hasattr(source, "get_cumulative_mass") else source
    cause = "not a genetic map in a known layout."
    remedy = "Name the columns Position(bp) and Map(cM), or use PLINK's: chrom id cM bp."
    return read_table(source, _MAP_ALIASES, _NEEDS, _BARE, cause, remedy)


def _points(rates: Any) -> Frame:
    """Those of an `msprime.RateMap`, without the ends where it has no rate."""
    bp = np.union1d(rates.left[rates.non_missing], rates.right[rates.non_missing])
    return Frame({"position": bp.round(), "cM": 100 * rates.get_cumulative_mass(bp)})


def _chromosome_keys(table: Table, *, is_alone: bool) -> np.ndarray:
    """Each row's chromosome key, or "" for a single map that names no chromosome."""
    if "chromosome" in table:
        names = table.names("chromosome")
        # ReLERNN may write a name as Python's bytes: b'2L'.
        keys = {name: chromosome_key(re.sub("^b'(.+)'$", r"\1", name)) for name in set(names)}
        return np.array([keys[name] for name in names])
    if (key := "" if is_alone else chromosome_in(table.sheet.name)) is None:
        remedy = "Add a chromosome column, or put chr1, chr2 and so on in the files' names."
        raise InputError("this map names no chromosome.", remedy, file=table.sheet.name)
    return np.full(len(table.lines), key)


def refuse_morgans(maps: list[ChromosomeMap], file: str) -> None:
    """Refuse a map whose lengths and rate would be usual in Morgans, which PLINK also allows."""
    cm, mb = np.transpose([(x.length_cm, np.ptp(x.positions_bp) / 1e6) for x in maps])
    if cm.max() < 10 and cm.sum() < _HIGHEST_MORGANS_PER_MB * mb.sum():
        raise InputError(
            f"the map rises {cm.sum() / mb.sum():.2g} a megabase, so it may be in Morgans.",
            "Multiply it by 100; or if it is in cM, name the columns chr, id, cM and bp.",
            file=file,
        )


def _refuse_kilobases(maps: list[ChromosomeMap], file: str) -> None:
    """Refuse a map of whole chromosomes whose positions are too small for bases."""
    cm, bases = np.transpose([(x.length_cm, np.ptp(x.positions_bp)) for x in maps])
    if cm.max() >= 10 and cm.sum() / 100 > _HIGHEST_USUAL_RATE * bases.sum():
        raise InputError(
            f"the map has {cm.sum():,.0f} cM in {bases.sum():,.0f} bases, so its positions may be "
            "in kb or Mb.",
            "Convert them to bases; or if they are bases, name the columns chr, id, cM and bp.",
            file=file,
        )


def _from_points(table: Table, keys: np.ndarray) -> dict[str, ChromosomeMap]:
    (bp,), cm = table.positions("position"), table.numbers("cM", is_small=True)
    check_columns = "Check the order of the columns, or name them Position(bp) and Map(cM)."
    table.require("position", bp == np.round(bp), "is not a whole number of bases.", check_columns)
    order: IntArray = np.lexsort((cm, bp, keys))
    continues = keys[order][1:] == keys[order][:-1]
    rising = np.ones(len(order), bool)
    rising[order[1:]] = ~continues | (np.diff(cm[order]) >= 0)
    remedy = (
        "The map must be cumulative; after a liftover, remove the points that are out of order."
    )
    table.require("cM", rising, "is less than at the position before it.", remedy)
    groups = np.split(order, np.flatnonzero(~continues) + 1)
    if np.ptp(bp) == 0 and len(bp) > 1:
        raise InputError("the map's position never changes.", check_columns, file=table.sheet.name)
    return {str(keys[rows[0]]): ChromosomeMap(bp[rows], cm[rows]) for rows in groups}


def _from_rates(table: Table, keys: np.ndarray) -> dict[str, ChromosomeMap]:
    """A stretch between two intervals, as ReLERNN leaves, gets its chromosome's mean rate."""
    (starts, ends), rates = table.positions("start", "end"), table.numbers("rate", is_small=True)
    table.require("end", ends > starts, "is not after the start.", "Mend the row.")
    table.require("rate", rates >= 0, "is negative.", "Mend the row.")
    if table.headings.get("rate", "").endswith("mb"):
        rates = rates * 1e-8
    elif (mean := np.average(rates, weights=ends - starts)) > _HIGHEST_RATE:
        cause = f"the mean rate, {mean:.3g}, is too high for one per base and generation."
        remedy = "If it is in cM/Mb, name the column cMperMb. If it is rho, divide it by 4N."
        raise InputError(cause, remedy, file=table.sheet.name)
    order = np.lexsort((starts, keys))
    continues, gaps = keys[order][1:] == keys[order][:-1], np.zeros(len(order))
    gaps[order[1:]] = continues * (starts[order][1:] - ends[order][:-1])
    table.require("start", gaps >= 0, "lies within another interval.", "Give each stretch once.")
    if unknown := gaps[gaps > 1].sum():
        log.warning("The map has no rate for %s bases, which get the mean.", f"{unknown:,.0f}")
    maps = {}
    for rows in np.split(order, np.flatnonzero(~continues) + 1):
        bases = ends[rows] - starts[rows]
        steps = [gaps[rows] * np.average(rates[rows], weights=bases), bases * rates[rows]]
        bp, firsts = np.unique(np.ravel([starts[rows], ends[rows]], "F"), return_index=True)
        maps[str(keys[rows[0]])] = ChromosomeMap(bp, 100 * np.ravel(steps, "F").cumsum()[firsts])
    return maps


def _check_flat(table: Table, maps: Mapping[str, ChromosomeMap]) -> None:
    if all(found.length_cm == 0 for found in maps.values()):
        remedy = "Use a map whose cM column is filled in, or give a uniform --rate."
        raise InputError("the map's cM never changes.", remedy, file=table.sheet.name)
    if flat := [key for key, x in maps.items() if x.length_cm == 0 and np.ptp(x.positions_bp)]:
        log.warning("The map's cM never changes on %s, so it counts as unmapped.", listing(flat))


def genetic_map(maps: Sequence[TableSource], rate: float | None) -> GeneticMap | None:
    """From map files, or from a uniform rate per base and generation."""
    if rate is None:
        return read_maps(maps) if maps else None
    if maps:
        raise InputError("give either --map or --rate, not both.")
    check_range("--rate, which is per base and generation,", rate, 1e-15, 1e-3)
    return GeneticMap({}, ChromosomeMap.uniform(rate))
