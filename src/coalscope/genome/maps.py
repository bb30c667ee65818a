"""Genetic maps, and tables of chromosome lengths."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.tables.cells import is_number
from coalscope.core.tables.reading import CHROMOSOME, Frame, Sheet, Table, TableSource
from coalscope.genome.chromosomes import ChromosomeMap, GeneticMap, chromosome_in, chromosome_key

log = logging.getLogger(__name__)

LONGEST_CHROMOSOME_CM = 10_000

_MAP_ALIASES = {
    "chromosome": CHROMOSOME,
    "position": ("positionbp", "position", "pos", "bp", "pposition", "physicalpos", "posbp"),
    "cM": ("mapcm", "cm", "geneticmapcm", "gposition", "geneticpos", "positioncm", "poscm"),
}
_PLINK = {"chromosome": 0, "cM": 2, "position": 3}


def read_maps(sources: Sequence[TableSource]) -> GeneticMap:
    """Maps in the PLINK, HapMap, SHAPEIT, IMPUTE or moments layout, from one file or several."""
    named: dict[str, ChromosomeMap] = {}
    for source in sources:
        table, is_named = _map_table(source)
        if "chromosome" in table:
            spelling = {name: chromosome_key(name) for name in set(table.names("chromosome"))}
            keys = np.array([spelling[name] for name in table.text("chromosome")])
        elif len(sources) == 1:
            keys = np.full(len(table.lines), "")
        elif in_name := chromosome_in(table.sheet.name):
            keys = np.full(len(table.lines), in_name)
        else:
            remedy = "Add a chromosome column, or put chr1, chr2 and so on in the files' names."
            raise InputError("this map names no chromosome.", remedy, file=table.sheet.name)
        maps = _chromosome_maps(table, keys)
        if not is_named:
            _check_unit(table, list(maps.values()))
        for key, found in maps.items():
            if named.setdefault(key, found) is not found:
                cause = f"chromosome {key} is in an earlier map too."
                raise InputError(cause, "Give each chromosome once.", file=table.sheet.name)
    return GeneticMap({}, named[""]) if "" in named else GeneticMap(named)


def _map_table(source: TableSource) -> tuple[Table, bool]:
    """The table, and whether it has a header."""
    with Sheet(_points(source) if hasattr(source, "get_cumulative_mass") else source) as sheet:
        layout = (
            sheet.header(_MAP_ALIASES, {"position", "cM"})
            or sheet.headerless(_PLINK, lambda c: len(c) in (4, 6) and all(map(is_number, c[2:4])))
            or sheet.headerless(
                {"position": 0, "cM": 1}, lambda c: len(c) == 2 and all(map(is_number, c))
            )
        )
        if layout is None:
            remedy = "Name the columns Position(bp) and Map(cM), or use PLINK's: chrom id cM bp."
            raise InputError("not a genetic map in a known layout.", remedy, file=sheet.name)
        return sheet.read(layout), bool(layout.header)


def _points(rates: Any) -> Frame:
    """Those of an `msprime.RateMap`, without the ends where it has no rate."""
    bp = np.union1d(rates.left[rates.non_missing], rates.right[rates.non_missing])
    return Frame({"position": bp.round(), "cM": 100 * rates.get_cumulative_mass(bp)})


def _check_unit(table: Table, maps: list[ChromosomeMap]) -> None:
    """PLINK allows Morgans too. No genome has 10 Mb and more at so low a rate, under 10 cM."""
    cm, mb = np.transpose([(x.length_cm, np.ptp(x.positions_bp) / 1e6) for x in maps])
    if mb.max() >= 10 and cm.max() < 10 and cm.sum() < 0.06 * mb.sum():
        raise InputError(
            f"the map rises {cm.sum() / mb.sum():.2g} a megabase, so it may be in Morgans.",
            "Multiply it by 100; or if it is in cM, name the columns chr, id, cM and bp.",
            file=table.sheet.name,
        )


def _chromosome_maps(table: Table, keys: np.ndarray) -> dict[str, ChromosomeMap]:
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
    maps = {str(keys[rows[0]]): ChromosomeMap(bp[rows], cm[rows]) for rows in groups}
    if np.ptp(bp) == 0 and len(bp) > 1:
        raise InputError("the map's position never changes.", check_columns, file=table.sheet.name)
    if all(found.length_cm == 0 for found in maps.values()):
        remedy = "Use a map whose cM column is filled in, or give a uniform --rate."
        raise InputError("the map's cM never changes.", remedy, file=table.sheet.name)
    if flat := [key for key, x in maps.items() if x.length_cm == 0 and np.ptp(x.positions_bp)]:
        log.warning("The map's cM never changes on %s, so it counts as unmapped.", listing(flat))
    return maps


def genetic_map(maps: Sequence[TableSource], rate: float | None) -> GeneticMap | None:
    """From map files, or from a uniform rate per base and generation."""
    if rate is None:
        return read_maps(maps) if maps else None
    if maps:
        raise InputError("give either --map or --rate, not both.")
    check_range("--rate, which is per base and generation,", rate, 1e-15, 1e-3)
    return GeneticMap({}, ChromosomeMap.uniform(rate))


def read_chromosome_lengths(source: TableSource, rate: float | None = None) -> dict[str, float]:
    """Lengths in cM, by `chromosome_key`. With a `rate`, they may be in bases, as in a .fai."""
    aliases = {
        "chromosome": (*CHROMOSOME, "name"),
        "length": ("lengthcm", "cm", "geneticlength", "lengthbp", "bp", "length", "size"),
    }
    with Sheet(source) as sheet:
        layout = sheet.header(aliases, {"chromosome", "length"}) or sheet.headerless(
            {"chromosome": 0, "length": 1}, lambda c: len(c) in (2, 5) and is_number(c[1])
        )
        if layout is None:
            remedy = "Name two columns chrom and length_cm."
            raise InputError("found no chromosome lengths.", remedy, file=sheet.name)
        table = sheet.read(layout)
    lengths = table.numbers("length")
    if rate and lengths.max() > LONGEST_CHROMOSOME_CM:
        lengths = 100 * rate * lengths
    plausible = (lengths > 0) & (lengths <= LONGEST_CHROMOSOME_CM)
    cause = f"is not between 0 and {LONGEST_CHROMOSOME_CM:,} cM."
    table.require("length", plausible, cause, "Give cM, or --rate for lengths in bases.")
    keys = [chromosome_key(name) for name in table.names("chromosome")]
    rows = {key: row for row, key in reversed(list(enumerate(keys)))}
    is_first = [rows[key] == row for row, key in enumerate(keys)]
    table.require("chromosome", is_first, "is listed twice.", "Keep one of the two rows.")
    table.require(
        "chromosome", [x not in ("sum", "genome") for x in keys], "names a sum.", "Remove the row."
    )
    return dict(zip(keys, lengths.tolist()))
