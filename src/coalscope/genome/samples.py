"""The sampled individuals, and the tables that give their populations and locations."""

import itertools as it
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, listing
from coalscope.core.tables.cells import heading, plain_name
from coalscope.core.tables.layouts import Bare, Layout, is_comment
from coalscope.core.tables.reading import Sheet, Table, TableSource, read_table

log = logging.getLogger(__name__)


def _in_degrees(hemisphere: str, *names: str) -> list[str]:
    """Headings of a coordinate in degrees: `Latitude (°N)`, `lat_dd`, `decimalLatitude`."""
    units = "", hemisphere, "dd", "deg", "degrees", "decimal", "decimaldegrees", "wgs84"
    return [*(name + unit for unit in units for name in names), f"decimal{names[0]}"]


_ALIASES = {
    "id": (
        *("id", "sample", "iid", "sampleid", "samplename", "individual", "ind", "indiv"),
        *("individualid", "indid", "indv", "catalognumber", "materialsampleid", "occurrenceid"),
    ),
    "population": (
        "population",
        "pop",
        "popid",
        "populationid",
        "populationcode",
        "populationname",
    ),
    "latitude": _in_degrees("n", "latitude", "lat"),
    "longitude": _in_degrees("e", "longitude", "lon", "long", "lng"),
    "x": ("xkm", "eastingkm", "xm", "eastingm", "easting", "utmeasting", "x"),
    "y": ("ykm", "northingkm", "ym", "northingm", "northing", "utmnorthing", "y"),
}
_AGES = {
    "age_generations": ("agegenerations", "ageingenerations", "agegen", "generationsago"),
    "age_years": ("ageyears", "ageinyears", "yearsago", "yearsbp", "agebp", "ageyearsbp", "ybp"),
}
# Words in a heading. A collection's date may be anything from a week ago to two centuries.
_AGE_WORDS = {"age", "ages", "generation", "generations", "kya", "ybp", "calbp", "bce", "c14"}
_DATE_WORDS = {"date", "dates", "year", "years", "yr", "time", "bp", "period", "collected"}
_OLDEST = 1e6
_FEW_YEARS = 10  # dates that span no more only raise a warning
EVERYONE = "all"  # the one population, where the user names none
_NAMES = Bare({"id": 0}, lambda cells: len(cells) == 1)
_POPMAPS = (
    Bare({"id": 0, "population": 1}, lambda cells: len(cells) == 2),
    Bare({"id": 0, "population": 1, "group": 2}, lambda cells: len(cells) == 3),  # from Stacks
)
_FARTHEST_KM = 20_000  # half way round the Earth
_IN_KM = "For coordinates in kilometres, name the columns x_km and y_km."
_UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_is_marked = re.compile(r"(?i)[°º:NSW]|^\s*E|E\s*$").search
_PART = r"(\d+(?:[.,]\d+)?)"
_ANGLE = re.compile(
    rf"([-+NSEW]?) ?{_PART} ?(?:[°O:] ?(?:{_PART} ?(?:['\u2019\u2032:] ?(?:{_PART} ?)?)?)?)?"
    r"['\"\u2019\u201d\u2032]* ?([NSEW]?)"
)


@dataclass(frozen=True, kw_only=True)
class Samples:
    ids: list[str]
    populations: list[str] | None = None  # one for each sample
    coordinates: FloatArray | None = None  # [sample, (latitude, longitude) or (x, y)]
    geographic: bool = False  # whether the coordinates are degrees
    unlocated: Sequence[str] = ()  # listed without coordinates, and so not among `ids`
    ages: FloatArray | None = None  # before the present
    ages_in_years: bool = False  # or else in generations

    def members(self, chosen: Sequence[str] | None = None) -> dict[str, list[str]]:
        """Sample names by population, in the order chosen, or else of first appearance."""
        groups: dict[str, list[str]] = {}
        for sample, population in zip(self.ids, self.populations or []):
            groups.setdefault(population, []).append(sample)
        if not chosen:
            return groups
        if unknown := [name for name in chosen if name not in groups]:
            cause = f"the sample table has no population {listing(unknown)}."
            raise InputError(cause, f"Choose from {listing(groups)}.")
        if len(set(chosen)) < len(chosen):
            raise InputError(f"a population is chosen twice in {listing(chosen)}.")
        return {name: groups[name] for name in chosen}


def read_populations(source: TableSource, *, with_ages: bool = False) -> Samples:
    """Samples with their populations; without a header, the first two columns are those.

    A list of names with no other column is one population.
    """
    aliases = _ALIASES | _AGES if with_ages else _ALIASES
    cause, remedy = "found no samples and populations.", "Name two columns id and population."
    bare = [*_POPMAPS, _NAMES]
    table = read_table(source, aliases, [{"id", "population"}], bare, cause, remedy)
    has_header = not table.headings and heading(table.columns["id"][0]) in _ALIASES["id"]
    if "population" not in table:
        ids = _ids(table)[has_header:]
        if not ids or any(len(x.cells) > 1 for x in table.sheet.head if not is_comment(x.cells[0])):
            raise InputError(cause, remedy, file=table.sheet.name)
        return Samples(ids=ids, populations=[EVERYONE] * len(ids))
    if has_header or ("group" in table and not _is_stacks_popmap(table)):
        cause = "found no populations: no heading names them, and this is not a Stacks popmap."
        raise InputError(cause, remedy, file=table.sheet.name)
    if not table.headings and len({*table.text("id")}) < len({*table.text("population")}) / 2:
        cause = "the first column seems to hold the populations, and the second the samples."
        raise InputError(cause, "Add the header `population id`.", file=table.sheet.name)
    return Samples(ids=_ids(table), populations=_populations(table), ages=_ages(table, []))


def read_samples(source: TableSource) -> Samples:
    """Samples, with their populations and ages where the table has them."""
    cause, remedy = "found no samples.", "List them under the heading id."
    table = read_table(source, _ALIASES | _AGES, [{"id"}], [_NAMES, *_POPMAPS], cause, remedy)
    populations = _populations(table) if "population" in table else None
    return Samples(ids=_ids(table), populations=populations, ages=_ages(table, []))


def _is_stacks_popmap(table: Table) -> bool:
    """Whether three columns are Stacks' sample, population and group, and not PLINK's.

    In a Stacks popmap each population lies in one group. In PLINK's, the second column names
    samples.
    """
    populations, groups = table.text("population"), table.text("group")
    return len(set(zip(populations, groups))) == len(set(populations)) < len(populations)


def read_locations(source: TableSource) -> Samples:
    """Samples with their coordinates, and with their populations where every one has one."""
    needs = [{"id", "latitude", "longitude"}, {"id", "x", "y"}]
    remedy = "Name the columns id, latitude and longitude; or id, x_km and y_km."
    with Sheet(source) as sheet:
        if not (layout := sheet.header(_ALIASES | _AGES, *needs)):
            raise InputError("found no samples with coordinates.", remedy, file=sheet.name)
        doubtful = _like_ages(layout)
        table = sheet.read(replace(layout, columns={**layout.columns, **doubtful}))
    geographic = "latitude" in table and "longitude" in table
    table, unlocated = _located(table, ("latitude", "longitude") if geographic else ("x", "y"))
    has_populations = all(map(plain_name, table.columns.get("population", [""])))
    coordinates = _on_globe(table) if geographic else _on_plane(table)
    return Samples(
        ids=_ids(table),
        populations=_populations(table) if has_populations else None,
        coordinates=coordinates,
        unlocated=unlocated,
        geographic=geographic,
        ages=_ages(table, list(doubtful)),
        ages_in_years="age_generations" not in table and "age_years" in table,
    )


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+(?:14)?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _like_ages(layout: Layout) -> dict[str, int]:
    """The columns whose headings suggest a time, unless one column is known to hold the ages."""
    if _AGES.keys() & layout.columns.keys():
        return {}
    columns = enumerate(layout.header, layout.width - len(layout.header))
    found = {x: i for i, x in columns if _words(x) & (_AGE_WORDS | _DATE_WORDS)}
    return {x: i for x, i in found.items() if i not in layout.columns.values()}


def _ages(table: Table, doubtful: list[str]) -> FloatArray | None:
    """The samples' ages. A `doubtful` column could hold ages in any unit, or calendar dates."""
    for role in (role for role in _AGES if role in table):
        is_known = [cell.strip().lower() not in _UNKNOWN for cell in table.columns[role]]
        if not all(is_known):
            raise table.error(is_known.index(False), f"no {role}.", "Write 0 for a modern sample.")
        ages, remedy = table.numbers(role), "Give the time before the present."
        table.require(
            role, (ages >= 0) & (ages <= _OLDEST), f"is outside 0..{_OLDEST:.0f}.", remedy
        )
        return ages
    remedy = (
        "If the samples lived at different times, give how long ago in a column age_generations "
        "or age_years. If not, remove the column or add age_generations with 0 for all."
    )
    for name in doubtful:
        cells = {cell.strip().lower() for cell in table.columns[name]} - _UNKNOWN
        if len(cells) < 2:
            continue
        years = [int(x) for cell in cells for x in re.findall(r"\b(?:19|20)\d\d\b", cell)[:1]]
        is_date = not _words(name) & _AGE_WORDS and len(years) == len(cells)
        if not (is_date and np.ptp(years) <= _FEW_YEARS):
            raise InputError(
                f"column '{name}' may hold the samples' ages.", remedy, file=table.sheet.name
            )
        log.warning(
            "The samples are taken as of one generation, though '%s' varies. %s", name, remedy
        )
    return None


def _located(table: Table, roles: tuple[str, str]) -> tuple[Table, list[str]]:
    """The rows that have a coordinate, and the names of the samples that have none."""
    cells = zip(*(table.columns[role] for role in roles))
    is_known = [not {a.strip().lower(), b.strip().lower()} <= _UNKNOWN for a, b in cells]
    if all(is_known) or not any(is_known):
        return table, []
    unlocated = [name for name, known in zip(_ids(table), is_known) if not known]
    log.warning("Left out samples without coordinates: %s.", listing(unlocated, 6))
    columns = {role: [*it.compress(x, is_known)] for role, x in table.columns.items()}
    return replace(table, lines=[*it.compress(table.lines, is_known)], columns=columns), unlocated


def other_unit(xy: FloatArray) -> str | None:
    """The other unit that these coordinates could be in, besides kilometres: degrees or metres.

    GIS exports often label longitude and latitude X and Y, and people swap them. Whole numbers that
    span more than 90 are not taken for degrees, since nobody rounds such a sample so coarsely.
    """
    if np.abs(xy).max() > _FARTHEST_KM:
        return "metres"
    is_whole = (xy == xy.round()).all()
    for east, north in (xy.T, xy.T[::-1]):
        is_on_globe = np.abs(north).max() <= 90 and east.min() >= -180 and east.max() <= 360
        if is_on_globe and not (is_whole and np.ptp(north) > 90):
            return "degrees"
    return None


def _on_plane(table: Table) -> FloatArray:
    """Coordinates in km.

    By default x and y are km and eastings are metres; doubtful ones are refused.
    """
    xy = np.column_stack([table.numbers("x"), table.numbers("y")])
    for role, column in zip("xy", xy.T):
        table.require(role, np.abs(column) <= 1e9, "is too large.", "Give kilometres.")
    names, could_be, units = [table.headings[role] for role in "xy"], other_unit(xy), []
    for role, name in zip("xy", names):
        if name == role:
            doubt, usual = could_be, "km"
        else:
            doubt, usual = None if could_be == "metres" else could_be or "kilometres", "m"
        if doubt and not table.unit(role):
            raise InputError(
                f"{' and '.join(names)}, near {xy[0, 0]:.7g} and {xy[0, 1]:.7g}, may be {doubt}.",
                "Name the columns longitude and latitude, x_km and y_km, or x_m and y_m.",
                file=table.sheet.name,
            )
        units.append(table.unit(role) or usual)
    return xy / [1000 if unit == "m" else 1 for unit in units]


def _on_globe(table: Table) -> FloatArray:
    north, east = _degrees(table, "latitude", "NS"), _degrees(table, "longitude", "EW")
    could_swap = np.abs(north).max() <= 360 and np.abs(east).max() <= 90
    remedy = "Latitude and longitude may be swapped. " * bool(could_swap) + _IN_KM
    table.require("latitude", np.abs(north) <= 90, "is outside -90..90.", remedy)
    table.require("longitude", (east >= -180) & (east <= 360), "is outside -180..360.", _IN_KM)
    from_zero = np.hypot(north, east)
    if from_zero.any() and from_zero[from_zero > 0].min() > 4:  # the nearest land is 5° away
        cause = "and longitude 0, far from the other samples, may stand for an unknown place."
        table.require("latitude", from_zero > 0, cause, "Remove the row; or write 0.001.")
    return np.column_stack([north, east])


def _degrees(table: Table, role: str, hemispheres: str) -> FloatArray:
    """Decimal degrees; or as in a field book, 3.5 W or 55°15'30"N."""
    if not any(map(_is_marked, table.columns[role])):
        return table.numbers(role, is_small=True)
    angles = np.array([_angle(cell, hemispheres) for cell in table.text(role)])
    remedy = (
        f"Write decimal degrees, or degrees, minutes and seconds with {' or '.join(hemispheres)}."
    )
    table.require(role, np.isfinite(angles), "is not a number.", remedy)
    return angles


def _angle(cell: str, hemispheres: str) -> float:
    if not (found := _ANGLE.fullmatch(cell.upper().replace("\u2212", "-"))):
        return np.nan
    sign = found[1] + found[5]
    degrees, *finer = (float((part or "0").replace(",", ".")) for part in found.groups()[1:4])
    if sign not in ("", "+", "-", *hemispheres) or max(finer) >= 60:
        return np.nan
    return (degrees + finer[0] / 60 + finer[1] / 3600) * (-1 if sign in ("-", "S", "W") else 1)


def _populations(table: Table) -> list[str]:
    """Each sample's population. A typing slip in a name must not split a population in two."""
    names, spelled = table.text("population"), dict[str, str]()
    for row, name in enumerate(names):
        first = spelled.setdefault(" ".join(name.casefold().rstrip(".").split()), name)
        if first != name:
            cause = f"population {name} may be {first} of line {table.lines[names.index(first)]}."
            raise table.error(row, cause, "Spell them alike if they are one; else rename one.")
    return names


def _ids(table: Table) -> list[str]:
    table.require_once("id", ids := table.names("id"), "sample")
    return ids
