"""The layouts in which callers write segments."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from coalscope.core.errors import InputError, choose, listing
from coalscope.core.tables.cells import is_number, is_whole_number
from coalscope.core.tables.layouts import CHROMOSOME, Aliases, Bare, Layout, Row
from coalscope.core.tables.reading import Sheet, Table

_ENDS = {
    "sample 1": ("id1", "sample1", "iid1", "ind1"),
    "sample 2": ("id2", "sample2", "iid2", "ind2"),
}
_CHROMOSOME = {"chromosome": CHROMOSOME}
# What a column of a file without a header looks like.
_CELLS: dict[str, Callable[[str], object]] = {
    "s": bool,  # any text
    "n": lambda cell: is_number(cell) or cell.lower().lstrip("-") == "nan",
    "i": is_whole_number,
    "h": ("0", "1", "2", "0.0", "1.0", "2.0").__contains__,  # a haplotype; 0 if calls were merged
    "z": ("0", "1", "0.0", "1.0").__contains__,  # a flag, or a haplotype counted from zero
    "u": lambda cell: cell.upper() in ("CM", "MB"),  # a unit
    "t": ("IBD1", "IBD2").__contains__,  # a type of segment
}


@dataclass(frozen=True, kw_only=True)
class Format:
    """Roles are `sample 1`, `sample 2`, `chromosome`, `start` and `end` in bases, and `length`."""

    patterns: tuple[str, ...] = ()  # one letter of `_CELLS` for each column
    columns: Mapping[str, int] = field(default_factory=dict)
    headings: Aliases | None = None
    needs: tuple[set[str], ...] = ()
    affix: str = ""  # what the caller adds to a sample's name
    always_affixed: bool = False
    cm_per_unit: float = 1.0

    def matches(self, cells: list[str]) -> bool:
        return any(
            len(x) == len(cells) and all(_CELLS[k](c) for k, c in zip(x, cells))
            for x in self.patterns
        )

    def layout(self, sheet: Sheet) -> Layout | None:
        if self.headings:
            return sheet.header(self.headings, *self.needs)
        return sheet.headerless(Bare(self.columns, self.matches))

    def names(self, written: str) -> list[str]:
        """What a name in the file may stand for, the likeliest first."""
        names = [written, re.sub(self.affix, "", written, count=1)]
        return names[::-1] if self.always_affixed else names


def _columns(
    first: int, second: int, chromosome: int | None, start: int, **more: int
) -> dict[str, int]:
    found = {"sample 1": first, "sample 2": second, "start": start, "end": start + 1, **more}
    return found if chromosome is None else found | {"chromosome": chromosome}


FORMATS = {
    "ancibd": Format(
        headings=_ENDS
        | {"chromosome": ["ch"], "length": ["lengthm"], "start": ["startbp"], "end": ["endbp"]},
        needs=({*_ENDS, "chromosome", "length"},),
        cm_per_unit=100,
    ),
    # Its start and end count markers, not bases.
    "phasedibd": Format(
        headings=_ENDS | _CHROMOSOME | {"start cM": ["startcm"], "end cM": ["endcm"]},
        needs=({*_ENDS, "chromosome", "start cM", "end cM"},),
    ),
    "plain": Format(
        headings={
            **_ENDS,
            **_CHROMOSOME,
            "population 1": ("pop1", "population1"),
            "population 2": ("pop2", "population2"),
            "length": ("lengthcm", "cm"),
            "start": ("start", "startbp"),
            "end": ("end", "endbp"),
        },
        needs=(
            {*_ENDS, "length"},
            {"population 1", "population 2", "length"},
            {*_ENDS, "chromosome", "start", "end"},
        ),
    ),
    "hap-ibd": Format(patterns=("shshsiin",), columns=_columns(0, 2, 4, 5, length=7)),
    "beagle4": Format(patterns=("shshsiin",), columns=_columns(0, 2, 4, 5)),  # the last is a LOD
    "refined-ibd": Format(patterns=("shshsiinn",), columns=_columns(0, 2, 4, 5, length=8)),
    "germline": Format(
        patterns=("sssssiissinuizz",),
        columns=_columns(1, 3, 4, 5, length=10),
        affix=r"\.[01]$",
    ),
    "germline2": Format(
        patterns=("ssiini", "ssiinii"), columns=_columns(0, 1, None, 2, length=4), affix=r"\.[01]$"
    ),
    "ilash": Format(
        patterns=("sssssiissnn",),
        columns=_columns(1, 3, 4, 5, length=9),
        affix="_[01]$",
        always_affixed=True,
    ),
    "rapid": Format(patterns=("ssszziinii",), columns=_columns(1, 2, 0, 5, length=7)),
    "ibis": Format(
        patterns=("sssiitnnninn",), columns=_columns(0, 1, 2, 3, length=8, type=5), affix="^[^:]*:"
    ),
}


# Callers that compare samples, and those that compare each pair of their haplotypes.
BY_SAMPLE = {"ancibd", "ibis"}
BY_HAPLOTYPE = {*FORMATS} - BY_SAMPLE - {"plain"}


def find_layout(sheet: Sheet, format: str) -> tuple[str, Layout]:
    """The name of the file's format, and its layout. "auto" recognises the format, or asks."""
    asked = choose("format", format, ["auto", *FORMATS])
    for name in FORMATS if asked == "auto" else [asked]:
        if layout := FORMATS[name].layout(sheet):
            break
    else:
        cause = "not segments in a known layout." if asked == "auto" else f"not in {name}'s layout."
        remedy = f"--format takes {listing(FORMATS)}. Plain columns are id1, id2 and length_cm."
        raise InputError(cause, remedy, file=sheet.name)
    rows = [row for row in sheet.head if FORMATS[name].matches(row.cells)]
    if asked == "auto" and name == "hap-ibd":
        _check_last_column(sheet, rows, layout)
    if name == "germline" and any(row.cells[11].upper() == "MB" for row in rows):
        layout = replace(layout, columns={k: i for k, i in layout.columns.items() if k != "length"})
    return name, layout


def _check_last_column(sheet: Sheet, rows: list[Row], layout: Layout) -> None:
    """Beagle 4.1 writes hap-ibd's first seven columns, and then a LOD score."""
    columns = {role: [row.cells[i] for row in rows] for role, i in layout.columns.items()}
    table = Table(sheet, [row.line for row in rows], columns)
    spans = np.subtract(*table.positions("end", "start"))
    last = table.numbers("length", is_small=True)
    # Chance gives a few rows any order, and rates differ among chromosomes.
    ranks = np.array([np.argsort(np.argsort(x, kind="stable")) for x in (spans, last)], float)
    if len(rows) >= 10 and np.corrcoef(ranks)[0, 1] < 0.5:
        raise InputError(
            "the last column does not follow the span in bases, so it may be Beagle's LOD score.",
            "Give --format hap-ibd if it is the length in cM; else --format beagle4, with --map.",
            file=sheet.name,
        )
