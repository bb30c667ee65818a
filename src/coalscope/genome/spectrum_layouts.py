"""The layouts of spectra that state their own sample sizes.

Those are dadi's, winsfs's, fastsimcoal's, and a blueprint of Stairway Plot.
"""

import itertools as it
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError
from coalscope.core.tables.cells import is_number
from coalscope.core.tables.layouts import Row
from coalscope.core.tables.reading import Sheet, Table

LARGEST_SAMPLE = 10_000

_is_size = re.compile(r"\d{1,9}").fullmatch
_is_class = re.compile(r"d\d{1,9}_\d{1,9}").fullmatch  # as fastsimcoal labels one
_is_not_finite = re.compile(r"(?i)-?(nan|inf)").fullmatch


@dataclass(frozen=True)
class Written:
    """A spectrum as its file has it: classes 0..n, with an axis for each population."""

    counts: FloatArray  # [row, class, ...]; several rows may be blocks, loci or replicates
    folded: bool | None = None  # None where nothing says
    masked: BoolArray | None = None  # [class, ...]
    names: Sequence[str] = ()


def spectrum_rows(sheet: Sheet) -> list[Row]:
    """The rows, unindented; or none if no row of numbers comes early, as in a genome."""
    if not any(_has_counts(row) for row in sheet.head):
        return []
    return [Row(line, [*it.dropwhile(lambda x: not x, cells)]) for line, cells in sheet.rows()]


def _has_counts(row: Row) -> bool:
    cells = [cell for cell in row.cells if cell and not _is_class(cell)]
    return bool(cells) and all(is_number(cell) or _is_not_finite(cell) for cell in cells)


def check_size(n: int, name: str | None) -> None:
    if not 2 <= n <= LARGEST_SAMPLE:
        cause = f"a sample of {n:,} genomes is outside 2..{LARGEST_SAMPLE:,}."
        raise InputError(cause, "Check the file, or project the spectrum down.", file=name)


def counts_in(table: Table, role: str) -> FloatArray:
    counts = table.numbers(role)
    table.require(role, (counts >= 0) & (counts < 1e15), "is out of range.", "Mend the entry.")
    return counts


def row_table(sheet: Sheet, row: Row, width: int) -> Table:
    """A row's cells as the column `count`."""
    if len(row.cells) != width:
        cause = f"{len(row.cells)} entries where {width} were expected."
        raise InputError(cause, "Check that the file is whole.", file=sheet.name, line=row.line)
    return Table(sheet, [row.line] * width, {"count": row.cells})


def _shaped(
    sheet: Sheet, rows: list[Row], shape: list[int], masked: BoolArray | None = None
) -> FloatArray:
    """[row, class, ...]. A monomorphic or masked class need not be a finite number."""
    if len(shape) == 1:  # before a million entries are read
        check_size(shape[0] - 1, sheet.name)
    if not rows or 0 in shape:
        raise InputError("found no counts.", "Check that the file is whole.", file=sheet.name)
    tables = [row_table(sheet, row, math.prod(shape)) for row in rows]
    for row, i in it.product(rows, [0, -1, *np.flatnonzero([] if masked is None else masked)]):
        if _is_not_finite(row.cells[i]):
            row.cells[i] = "0"
    return np.array([counts_in(table, "count").reshape(shape) for table in tables])


def dadi(sheet: Sheet, rows: list[Row]) -> Written | None:
    """The shape, the folding and any names; the counts; a mask."""
    for i, (line, cells) in enumerate(rows[:-1]):
        shape = [int(cell) for cell in it.takewhile(_is_size, cells)]
        stated, *names = cells[len(shape) :] or [""]
        folded = {"folded": True, "unfolded": False}.get(stated.lower())
        # Files from early versions of dadi give the shape alone.
        is_early = not stated and math.prod(shape) == len(rows[i + 1].cells) > len(shape) + 1
        if shape and (folded is not None or is_early):
            if len(rows) > i + 3:
                cause = "more than counts and a mask follow this line."
                raise InputError(cause, "Give one spectrum.", file=sheet.name, line=line)
            masked = _shaped(sheet, rows[i + 2 :], shape)[0] > 0 if rows[i + 2 :] else None
            return Written(_shaped(sheet, [rows[i + 1]], shape, masked), folded, masked, names)
    return None


def winsfs(sheet: Sheet, rows: list[Row]) -> Written | None:
    """A line such as #SHAPE=<5/7>, and then the counts."""
    for line, cells in sheet.head:
        if found := re.match(r"(?i)#\s*SHAPE=<(\d{1,9}(?:/\d{1,9})*)>", cells[0]):
            shape = [int(size) for size in found[1].split("/")]
            return Written(_shaped(sheet, [row for row in rows if row.line > line], shape))
    return None


def fastsimcoal(sheet: Sheet, rows: list[Row]) -> Written | None:
    """Counts under a header of classes, or under the number of demes and their sample sizes."""
    # easySFS names a file _MSFS whether or not it is folded.
    kind = re.search("_(?:joint)?([MD])AFpop|_DSFS", Path(sheet.name).name)
    folded = kind[1] == "M" if kind else None
    for i, (_, cells) in enumerate(rows[:-1]):
        below = rows[i + 1 :]
        if "no. of demes" in " ".join(cells).lower() and all(map(_is_size, below[0].cells)):
            shape = [int(size) + 1 for size in below[0].cells[1:]] or [0]
            return Written(_shaped(sheet, below[1:], shape), folded)
        if all(map(_is_class, cells)) and not _is_class(below[0].cells[0]):
            return Written(_shaped(sheet, below, [len(cells)]), folded)
        if all(map(_is_class, cells)):  # two populations, with a labelled row for each class
            unlabelled = [Row(row.line, row.cells[1:]) for row in below]
            counts = _shaped(sheet, unlabelled, [1, len(cells)])[:, 0]
            across, down = (int(x[1 : x.index("_")]) for x in (cells[0], below[0].cells[0]))
            return Written((counts.T if across < down else counts)[None], folded)
    return None


def stairway_plot(sheet: Sheet, rows: list[Row]) -> Written | None:
    """A blueprint's lines are `key: value # remark`. Its spectrum begins with the singletons."""
    settings = {}
    for line, cells in sheet.head:
        key, _, value = " ".join(cells).partition("#")[0].partition(":")
        settings[key.strip().lower()] = Row(line, value.split())
    if not {"nseq", "sfs"} <= settings.keys():
        return None

    def setting(key: str, form: str, default: str = "") -> str:
        line, cells = settings.get(key, (None, [default]))
        if not re.fullmatch(form, value := " ".join(cells).lower()):
            raise InputError(f"cannot read {key}.", "Mend it.", file=sheet.name, line=line)
        return value

    n, folded = int(setting("nseq", r"\d{1,9}")), setting("whether_folded", "true|false") == "true"
    check_size(n, sheet.name)
    row = settings["sfs"]  # which may be padded with zeros
    width = min(max(len(row.cells), n // 2 if folded else n - 1), n)
    counts = np.pad(counts_in(row_table(sheet, row, width), "count"), (1, n - width))
    low, high = (
        int(setting(f"{end}_size_of_sfs_bin_used_for_estimation", r"\d{1,9}", str(default)))
        for end, default in (("smallest", 1), ("largest", n))
    )
    return Written(counts[None], folded, (np.arange(n + 1) < low) | (np.arange(n + 1) > high))
