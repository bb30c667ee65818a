"""Frequency spectra as dadi, ANGSD and fastsimcoal write them, or as a plain table."""

import itertools as it
import logging
import math
import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coalscope.core import storage
from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError, choose
from coalscope.core.tables.cells import is_number
from coalscope.core.tables.reading import Bare, Layout, Row, Sheet, Table
from coalscope.core.text import printable
from coalscope.genome.spectrum import Spectrum

log = logging.getLogger(__name__)

FORMATS = ("auto", "dadi", "angsd", "fastsimcoal", "plain")
ROWS = ("blocks", "replicates", "loci")
LARGEST_SAMPLE = 10_000

_COLUMNS = {
    "class": ("derivedcount", "minorcount", "derived", "minor", "class", "allelecount"),
    "count": ("sites", "snps", "nsites", "count"),
}
_TWO_COLUMNS = Bare({"class": 0, "count": 1}, lambda x: len(x) == 2 and all(map(is_number, x)))


def read_spectrum(
    source: Any,
    *,
    format: str = "auto",
    sample_size: int | None = None,
    folded: bool | None = None,
    rows: str | None = None,
) -> Spectrum:
    """A spectrum from a file, a data frame, an array of classes 1..n-1, or dadi's masked array.

    With `folded`, an unfolded one is folded; with `folded=False`, an empty upper half is chance.
    `rows` says what several rows of counts are: "blocks", which are added, "replicates", which are
    averaged, or unlinked "loci", which are added and kept apart too. An array's are loci.
    """
    name, rows = None, rows and choose("kind of row", rows, ROWS)
    if isinstance(source, Spectrum):
        spectrum = source
    elif isinstance(source, str | PathLike) or hasattr(source, "itertuples"):
        with Sheet(source) as sheet:
            name, format = sheet.name, choose("format", format, FORMATS)
            spectrum = _from_sheet(sheet, format, sample_size, bool(folded), rows)
    else:
        spectrum = _from_array(source, sample_size, rows)
    if sample_size not in (None, spectrum.sample_size):
        cause = f"the spectrum is of {spectrum.sample_size} genomes, not {sample_size}."
        raise InputError(cause, "--sample-size counts genomes: two for each diploid.", file=name)
    if folded is False and spectrum.folded:
        if not spectrum.is_guess:
            raise InputError(
                "the spectrum is folded, so it cannot be fitted as unfolded.", file=name
            )
        upper = (0, spectrum.sample_size - 1 - len(spectrum.counts))
        loci = spectrum.by_locus
        spectrum = replace(
            spectrum,
            counts=np.pad(spectrum.counts, upper),
            by_locus=None if loci is None else np.pad(loci, [(0, 0), upper]),
            masked=np.pad(spectrum.masked, upper),
            folded=False,
        )
    spectrum = spectrum.fold() if folded else spectrum
    remark = f"Read the {spectrum.describe()}."
    if spectrum.folded and spectrum.is_guess and not folded:
        remark += " It is taken as folded since its upper half is empty; else give --unfolded."
    log.info(remark)
    return spectrum


def _from_array(source: Any, sample_size: int | None, rows_are: str | None) -> Spectrum:
    try:
        counts = np.array(np.ma.getdata(source), float)
    except (TypeError, ValueError):
        counts = np.array(np.nan)
    if counts.ndim not in (1, 2):
        remedy = "Give one population's counts, or a row for each locus. Genotypes go to `stats`."
        what = f"an array of {counts.ndim} dimensions" if counts.ndim else type(source).__name__
        raise InputError(f"expected a spectrum, not {what}.", remedy)
    if not ((counts >= 0) & (counts < 1e15)).all():
        raise InputError("a spectrum must be rows of counts, none negative or missing.")
    if np.ma.isMaskedArray(source):
        if counts.ndim > 1:
            raise InputError("this is a joint spectrum.", "Give the spectrum of one population.")
        return _whole(counts, getattr(source, "folded", None), np.ma.getmaskarray(source), None)
    counts = _combined(np.atleast_2d(counts), rows_are or "loci", None)
    total, m = counts.sum(axis=0), counts.shape[1]
    if sample_size is None and m > 2 and total[0] == total[-1] == 0 < total[1]:
        cause = f"these {m} counts may be classes 1..{m}, or 0..{m - 1} as tskit gives them."
        remedy = f"Give sample_size={m + 1} for the first, or {m - 1} for the second."
        raise InputError(cause, remedy)
    if sample_size in (None, m + 1):
        return _whole(np.pad(counts, [(0, 0), (1, 1)]), False, None, None)
    return _bare_row(counts, sample_size or 0, None)


def _from_sheet(
    sheet: Sheet, format: str, sample_size: int | None, folded: bool, rows_are: str | None
) -> Spectrum:
    if format in ("auto", "plain") and (layout := _table_layout(sheet)):
        return _two_columns(sheet.read(layout), sample_size, folded)
    rows = _rows(sheet)
    if format in ("auto", "dadi") and (spectrum := _dadi(sheet, rows)):
        return spectrum
    first = next((i for i, row in enumerate(rows) if all(map(is_number, row.cells))), None)
    if first is None or format == "dadi":
        remedy = "Use dadi's layout, ANGSD's, or two columns: derived count and sites."
        raise InputError("found no spectrum.", remedy, file=sheet.name)
    header, rows = rows[first - 1].cells if first else [], rows[first:]
    counts = np.array([_row_counts(sheet, row, len(rows[0].cells)) for row in rows])
    counts = _combined(counts.T if counts.shape[1] == 1 else counts, rows_are, sheet.name)
    total, m = counts.sum(axis=0), counts.shape[1]
    if format == "fastsimcoal" or header[:1] == ["d0_0"]:
        kind = re.search("_([MD])AFpop", Path(sheet.name).name)
        return _whole(counts, kind[1] == "M" if kind else None, None, sheet.name)
    has_decimals = any("." in cell for row in rows for cell in row.cells)
    like_angsd = has_decimals or total[0] == 0 or total[0] > 10 * total[1:].sum()
    if sample_size is None and not (format == "angsd" or (format == "auto" and like_angsd)):
        cause = f"these {m} counts may be classes 1..{m} or 0..{m - 1}."
        remedy = f"Give --sample-size: {m + 1} for the first, or {m - 1} for the second."
        raise InputError(cause, remedy, file=sheet.name, line=rows[0].line)
    return _bare_row(counts, sample_size or m - 1, sheet.name)


def _rows(sheet: Sheet) -> list[Row]:
    """No rows from a file that opens with no row of numbers, which may be a whole genome."""
    has_numbers = any(all(map(is_number, row.cells)) for row in sheet.head)
    return list(sheet.rows()) if has_numbers else []


def _counts(table: Table, role: str) -> FloatArray:
    counts = table.numbers(role)
    table.require(role, (counts >= 0) & (counts < 1e15), "is out of range.", "Mend the entry.")
    dotted = np.array(["." in cell for cell in table.text(role)])
    could_group = [bool(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell)) for cell in table.text(role)]
    if (dotted == could_group).all() and counts[~dotted].any():
        cause = "has a point that may mark decimals or thousands."
        table.require(role, ~dotted, cause, "Use no thousands separators.")
    return counts


def _row_counts(sheet: Sheet, row: Row, width: int) -> FloatArray:
    if len(row.cells) != width:
        cause = f"{len(row.cells)} entries where {width} were expected."
        raise InputError(cause, "Check that the file is whole.", file=sheet.name, line=row.line)
    return _counts(Table(sheet, [row.line] * width, {"count": row.cells}), "count")


def _combined(counts: FloatArray, rows_are: str | None, name: str | None) -> FloatArray:
    """A row for each locus, or one for all."""
    if len(counts) == 1 or rows_are == "loci":
        return counts
    if rows_are is None:
        cause = f"the {len(counts)} rows may be blocks of the genome, unlinked loci or replicates."
        raise InputError(cause, "Give --rows blocks, --rows loci or --rows replicates.", file=name)
    return counts.sum(axis=0, keepdims=True) / (1 if rows_are == "blocks" else len(counts))


def _dadi(sheet: Sheet, rows: list[Row]) -> Spectrum | None:
    if (found := _dadi_table(sheet, rows)) is None:
        return None
    if found.counts.ndim > 1:
        remedy = "Give one spectrum of one population."
        raise InputError("this is a joint spectrum.", remedy, file=sheet.name)
    return _whole(found.counts, found.folded, found.masked, sheet.name)


class _Dadi(NamedTuple):
    counts: FloatArray
    masked: BoolArray
    folded: bool | None
    names: list[str]


def _dadi_table(sheet: Sheet, rows: list[Row]) -> _Dadi | None:
    for i, (line, cells) in enumerate(rows[:-1]):
        shape = [int(cell) for cell in it.takewhile(re.compile(r"\d{1,9}").fullmatch, cells)]
        stated, *names = cells[len(shape) :] or [""]
        folded = {"folded": True, "unfolded": False}.get(stated.lower())
        # Files from early versions of dadi give the shape alone.
        is_early = not stated and math.prod(shape) == len(rows[i + 1].cells) > len(shape) + 1
        if shape and (folded is not None or is_early):
            if len(shape) == 1:  # before a million entries are read
                _check_size(shape[0] - 1, sheet.name)
            if len(rows) > i + 3:
                cause = "more than counts and a mask follow this line."
                raise InputError(cause, "Give one spectrum.", file=sheet.name, line=line)
            counts, *mask = (
                _row_counts(sheet, x, math.prod(shape)).reshape(shape) for x in rows[i + 1 :]
            )
            return _Dadi(counts, mask[0] > 0 if mask else counts < 0, folded, names)
    return None


def read_joint_spectrum(source: Any) -> tuple[FloatArray, list[str]]:
    """Counts with an axis for each population, folded or not, and any names that come with them.

    The source is a file in dadi's layout, an array, or any spectrum of one population.
    """
    name, found = None, None
    if isinstance(source, str | PathLike):
        with Sheet(source) as sheet:
            name, found = sheet.name, _dadi_table(sheet, _rows(sheet))
    elif not isinstance(source, Spectrum):
        counts = np.array(np.ma.getdata(source), float)
        found = _Dadi(
            counts, np.ma.getmaskarray(source), None, getattr(source, "pop_ids", []) or []
        )
    if found is None:
        one = read_spectrum(source)
        padding = 1, one.sample_size - len(one.counts)
        found = _Dadi(np.pad(one.counts, padding), np.pad(one.masked, padding), one.folded, [])
    # Folding masks the half of the table that it empties; any other mask hides real sites.
    masked, counts = found.masked.ravel()[1:-1], np.where(found.masked, 0, found.counts)
    is_folded = found.folded or getattr(source, "folded", False)
    if (masked & masked[::-1] if is_folded else masked).any() or not (counts >= 0).all():
        cause = "a spectrum with masked or negative cells cannot be projected."
        raise InputError(cause, "Give the whole spectrum.", file=name)
    if min(counts.shape, default=0) < 2:
        raise InputError("a spectrum needs a sample from every population.", file=name)
    return counts, list(found.names)


def _table_layout(sheet: Sheet) -> Layout | None:
    if layout := sheet.header(_COLUMNS, {"class", "count"}):
        return layout
    layout = sheet.headerless(_TWO_COLUMNS)
    above = [row.cells for row in sheet.head if layout and row.line < layout.first_line]
    return replace(layout, header=above[-1]) if layout and above else layout


def _two_columns(table: Table, sample_size: int | None, folded: bool) -> Spectrum:
    name, words = table.sheet.name, " ".join(table.header).lower()
    classes, sites = _counts(table, "class"), _counts(table, "count")
    says_minor, says_derived = "minor" in words, "derived" in words
    if sample_size is None and (says_minor or (folded and not says_derived)):
        cause = "the sample size cannot be told from a table that may be folded."
        raise InputError(cause, "Give --sample-size.", file=name)
    top = int(classes.max())
    n = sample_size or top + (0 not in classes)
    _check_size(n, name)
    valid = (classes == np.round(classes)) & (classes <= (n // 2 if says_minor else n))
    table.require("class", valid, f"is not a count of alleles among {n} genomes.", "Mend the row.")
    table.require_once("class", classes.tolist(), "class")
    if sample_size is None and len(classes) < top:
        cause = "classes without sites are left out, so the sample size cannot be told."
        raise InputError(cause, "Give --sample-size.", file=name)
    counts = np.zeros(n + 1)
    counts[classes.astype(int)] = sites
    return _whole(counts, True if says_minor else False if says_derived else None, None, name)


def _bare_row(counts: FloatArray, n: int, name: str | None) -> Spectrum:
    _check_size(n, name)
    if (m := counts.shape[1]) == n + 1:
        return _whole(counts, None, None, name)
    if m not in (n - 1, n // 2):
        cause = f"{m} counts do not fit a sample of {n} genomes."
        raise InputError(cause, f"Give {n - 1}, {n + 1}, or {n // 2} when folded.", file=name)
    return _whole(np.pad(counts, [(0, 0), (1, n - m)]), None, None, name)


def _whole(
    counts: FloatArray, folded: bool | None, masked: BoolArray | None, name: str | None
) -> Spectrum:
    """From classes 0..n, perhaps with a row for each locus.

    Where nothing says whether it is folded, an empty upper half does.
    """
    loci = np.atleast_2d(counts)
    counts, n = loci.sum(axis=0), loci.shape[1] - 1
    _check_size(n, name)
    masked = np.zeros(n + 1, bool) if masked is None else masked
    has_upper_half = bool(np.where(masked, 0, counts)[n // 2 + 1 : n].any())
    if folded and has_upper_half:
        cause = "the spectrum is marked as folded, but has sites in its upper half."
        raise InputError(cause, "Mark it as unfolded, and use --folded to fold it.", file=name)
    is_guess, folded = folded is None, not has_upper_half if folded is None else folded
    classes = slice(1, n // 2 + 1 if folded else n)
    return Spectrum(
        sample_size=n,
        counts=counts[classes],
        masked=masked[classes],
        folded=folded,
        is_guess=is_guess,
        by_locus=loci[loci[:, classes].any(axis=1), classes] if len(loci) > 1 else None,
    )


def _check_size(n: int, name: str | None) -> None:
    if not 2 <= n <= LARGEST_SAMPLE:
        cause = f"a sample of {n:,} genomes is outside 2..{LARGEST_SAMPLE:,}."
        raise InputError(cause, "Check the file, or project the spectrum down.", file=name)


def write_dadi(
    spectrum: Spectrum, path: storage.FilePath, comment: str = "", population: str | None = None
) -> None:
    """Write a spectrum in dadi's layout, which moments and `fit` read too.

    `comment` goes on the first line, and `population` names the axis. Only a spectrum that
    coalscope wrote is ever replaced.
    """
    padding = 1, spectrum.sample_size - len(spectrum.counts)
    mask = np.pad(spectrum.masked, padding, constant_values=True)
    counts = np.ma.MaskedArray(np.pad(spectrum.counts, padding), mask)
    write_joint(counts, spectrum.folded, [population] if population else [], path, comment)


def write_joint(
    counts: np.ma.MaskedArray, folded: bool, names: list[str], path: storage.FilePath, comment: str
) -> None:
    """dadi's layout, with an axis for each population."""
    quoted = ['"' + printable(name).replace('"', "'") + '"' for name in names]
    lines = [
        ["# coalscope-spectrum", printable(comment)],
        [*map(str, counts.shape), "folded" if folded else "unfolded", *quoted],
        [f"{count:.15g}" for count in counts.data.ravel().tolist()],
        np.where(np.ma.getmaskarray(counts), "1", "0").ravel().tolist(),
    ]
    with storage.replacing(path, storage.SPECTRUM) as file:
        file.writelines(f"{' '.join(words)}\n".encode() for words in lines)
