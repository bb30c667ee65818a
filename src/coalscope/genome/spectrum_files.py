"""Reading and writing frequency spectra. If the sample size is in doubt, the user is asked."""

import itertools as it
import logging
import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from coalscope.core import storage
from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, choose, type_name
from coalscope.core.tables.cells import is_number
from coalscope.core.tables.layouts import Bare, Row
from coalscope.core.tables.reading import Sheet, Table
from coalscope.core.text import joined, printable
from coalscope.genome import spectrum_layouts as layouts
from coalscope.genome import spectrum_shapes as shapes
from coalscope.genome.spectrum import Spectrum
from coalscope.genome.spectrum_layouts import LARGEST_SAMPLE as LARGEST_SAMPLE
from coalscope.genome.spectrum_layouts import Written, check_size

log = logging.getLogger(__name__)

_STATED = {  # dadi's comes last, since its first line may be no more than some numbers
    "winsfs": layouts.winsfs,
    "stairway-plot": layouts.stairway_plot,
    "fastsimcoal": layouts.fastsimcoal,
    "dadi": layouts.dadi,
}
FORMATS = ("auto", *_STATED, "angsd", "plain")
ROWS = ("blocks", "replicates", "loci")

_COLUMNS = {
    "class": (
        *("derivedcount", "minorcount", "derived", "minor", "class", "allelecount"),
        *("mac", "dac", "minorallelecount", "derivedallelecount"),
    ),
    "count": ("sites", "snps", "nsites", "count"),
    "masked": ("masked",),
}
_FOLDED = re.compile(r"minor|(?<![a-z])(ma[cf]s?(?![a-z])|(?<!not )fold)")
_UNFOLDED = re.compile(r"derived|unfold|not fold|(?<![a-z])da[cf]s?(?![a-z])")
_TWO_COLUMNS = Bare({"class": 0, "count": 1}, lambda x: len(x) == 2 and all(map(is_number, x)))


class NoSpectrumError(InputError):
    """The file is no spectrum at all. A caller that takes other inputs too can say so."""


def is_named_spectrum(path: storage.FilePath) -> bool:
    """Whether a file's ending, or coalscope's own first line, says that it holds a spectrum."""
    has_ending = Path(path).suffix.lower() in (".fs", ".sfs", ".obs")
    return has_ending or storage.kind_of(path) == storage.SPECTRUM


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
    `rows` says what several rows of counts are: "replicates", which are averaged; or "blocks" of a
    genome or unlinked "loci", which are added and kept apart too. An array's are loci.
    `sample_size` settles which classes a bare row or array holds.
    """
    name, rows = None, rows and choose("kind of row", rows, ROWS)
    if isinstance(source, Spectrum):
        spectrum = source
    elif isinstance(source, str | PathLike) or hasattr(source, "itertuples"):
        with Sheet(source) as sheet:
            name, format = sheet.name, choose("format", format, FORMATS)
            written = _from_sheet(sheet, format, sample_size, bool(folded))
        spectrum = _one_population(written, rows, name)
    else:
        spectrum = _one_population(_from_array(source, sample_size, folded), rows or "loci")
    if sample_size not in (None, spectrum.sample_size):
        cause = f"the spectrum is of {spectrum.sample_size} genomes, not {sample_size}."
        raise InputError(cause, "--sample-size counts genomes: two for each diploid.", file=name)
    if folded is False and spectrum.folded:
        spectrum = _unfolded(spectrum, name)
    spectrum = spectrum.fold() if folded else spectrum
    remark = f"Read the {spectrum.describe()}."
    if spectrum.folded and spectrum.is_guess and not folded:
        remark += " It is taken as folded since its upper half is empty; else give --unfolded."
    log.info(remark)
    return spectrum


def read_joint_spectrum(source: Any) -> tuple[FloatArray, list[str]]:
    """Counts with an axis for each population, folded or not, and any names that come with them.

    The source is a file, an array, or a spectrum of one population.
    """
    name = None
    if isinstance(source, Spectrum):
        found = replace(_from_masked_array(source.padded()), folded=source.folded)
    elif isinstance(source, str | PathLike):
        with Sheet(source) as sheet:
            name, found = sheet.name, _from_sheet(sheet, "auto", None, False)
    else:
        found = _from_masked_array(source)
    counts = _combined(found.counts, None, name)[0]
    hidden = np.zeros(counts.shape, bool) if found.masked is None else found.masked
    # Folding masks the half of the table that it empties; any other mask hides real sites.
    is_half_empty = hidden.mean() > 1 / 3 and not counts[hidden][1:-1].any()
    counts = np.where(hidden, 0, counts)
    if is_half_empty if found.folded is None else found.folded:
        copies = np.indices(counts.shape).sum(axis=0)
        hidden = hidden & (2 * copies <= copies.max())
    if hidden.ravel()[1:-1].any() or not (counts >= 0).all():
        cause = "a spectrum with masked or negative cells cannot be projected."
        raise InputError(cause, "Give the whole spectrum.", file=name)
    if min(counts.shape, default=0) < 2:
        raise InputError("a spectrum needs a sample from every population.", file=name)
    return counts, list(found.names)


def _from_masked_array(source: Any) -> Written:
    """Classes 0..n, as in dadi's and moments' own spectra."""
    counts, masked = np.array(np.ma.getdata(source), float), np.ma.getmaskarray(source)
    folded, names = getattr(source, "folded", None), getattr(source, "pop_ids", None) or []
    return Written(np.where(masked & ~np.isfinite(counts), 0, counts)[None], folded, masked, names)


def _from_array(source: Any, sample_size: int | None, folded: bool | None) -> Written:
    is_masked = np.ma.isMaskedArray(source)
    try:
        counts = _from_masked_array(source).counts[0] if is_masked else np.array(source, float)
    except (TypeError, ValueError):
        counts = np.array(np.nan)
    if counts.ndim not in (1, 2):
        remedy = "Give one population's counts, or a row for each locus. Genotypes go to `stats`."
        what = f"an array of {counts.ndim} dimensions" if counts.ndim else type_name(type(source))
        raise InputError(f"expected a spectrum, not {what}.", remedy)
    if not (counts.size and ((counts >= 0) & (counts < 1e15)).all()):
        raise InputError("a spectrum must be rows of counts, none negative or missing.")
    if is_masked:
        return _from_masked_array(source)
    counts = np.atleast_2d(counts)
    total, m = counts.sum(axis=0), counts.shape[1]
    if sample_size is None:
        if (
            folded
            or shapes.begins_at_zero(total)
            or (folded is None and shapes.is_folded_half(total))
        ):
            raise _two_readings(m, "sample_size=")
        if folded is None:  # the shape of a few sites, or of one genealogy, cannot settle it
            log.warning(
                f"The array is taken as the unfolded classes 1..{m} of {m + 1} genomes. Give "
                "sample_size= to confirm that, or to read it as a folded spectrum."
            )
    if sample_size is None or sample_size == m + 1:
        return Written(np.pad(counts, [(0, 0), (1, 1)]), folded=False)
    return _bare_rows(counts, sample_size, None)


def _from_sheet(sheet: Sheet, format: str, sample_size: int | None, folded: bool) -> Written:
    if format in ("auto", "plain") and (table := _class_table(sheet)):
        return _from_classes(table, sample_size, folded)
    rows = layouts.spectrum_rows(sheet)
    for name, read in _STATED.items():
        if format in ("auto", name) and (written := read(sheet, rows)):
            return written
    rows = [*it.dropwhile(lambda row: not all(map(is_number, row.cells)), rows)]
    if not rows or format in ("dadi", "winsfs", "stairway-plot"):
        remedy = "Use dadi's layout, ANGSD's, or two columns: derived count and sites."
        raise NoSpectrumError("found no spectrum.", remedy, file=sheet.name)
    tables = (layouts.row_table(sheet, row, len(rows[0].cells)) for row in rows)
    counts = np.array([_plain_counts(table, "count") for table in tables])
    counts = counts.T if counts.shape[1] == 1 else counts
    total = counts.sum(axis=0)
    # Older versions of realSFS write a folded spectrum as classes 0..n/2. Its samples are diploid.
    may_be_half = format == "angsd" and (len(total) % 2 == 0 or shapes.may_halve(total[1:]))
    is_named = format in ("angsd", "fastsimcoal") and not (folded or may_be_half)
    is_whole = is_named or (
        format != "plain" and shapes.begins_at_zero(total) and shapes.ends_at_n(total)
    )
    if sample_size is None and not is_whole:
        raise _two_readings(len(total), "--sample-size ", sheet.name, rows[0])
    return _bare_rows(counts, sample_size or len(total) - 1, sheet.name)


def _plain_counts(table: Table, role: str) -> FloatArray:
    """Counts that a spreadsheet may have written, where 1.200 can be 1,200."""
    counts = layouts.counts_in(table, role)
    if counts.max() < 1000 and not all(x.endswith(".000") for x in table.text(role) if x != "0"):
        table.refuse_thousands_points(role)
    return counts


def _two_readings(
    m: int, option: str, name: str | None = None, row: Row | None = None
) -> InputError:
    return InputError(
        f"these {m} counts may be classes 1..{m} or 0..{m - 1}, and may be folded.",
        f"Give {option}{m + 1} for the first, or {m - 1} for the second. If they are the "
        f"folded half, give {2 * m} or {2 * m - 2}, or one more for an odd number of genomes.",
        file=name,
        line=row.line if row else None,
    )


def _bare_rows(counts: FloatArray, n: int, name: str | None) -> Written:
    """Read rows without a header: classes 0..n or 1..n-1, or if folded, 0..n/2 or 1..n/2."""
    check_size(n, name)
    m, half = counts.shape[1], n // 2
    readings = {half + 1: (0, True), half: (1, True), n - 1: (1, None), n + 1: (0, None)}
    if m == half + 1 and shapes.begins_at_zero(counts.sum(axis=0)):  # n - 1 is the same, if n is 4
        readings[m] = 0, True
    if m not in readings:
        remedy = f"Give {n - 1} or {n + 1}; or if folded, {half} or {half + 1}."
        raise InputError(f"{m} counts do not fit a sample of {n} genomes.", remedy, file=name)
    first, folded = readings[m]
    return Written(np.pad(counts, [(0, 0), (first, n + 1 - first - m)]), folded)


def _class_table(sheet: Sheet) -> Table | None:
    layout = sheet.header(_COLUMNS, {"class", "count"})
    if not layout and sum(_TWO_COLUMNS.fits(row.cells) for row in sheet.head) > 1:
        layout = sheet.headerless(_TWO_COLUMNS)  # a lone pair of numbers gives sample sizes
    return sheet.read(layout) if layout else None


def _stated_folding(table: Table) -> bool | None:
    """What the header says, or else the nearest title or comment above it."""
    for row in reversed([row for row in table.sheet.head if row.line < table.lines[0]]):
        words = " ".join(row.cells).lower()
        if (says_folded := bool(_FOLDED.search(words))) != bool(_UNFOLDED.search(words)):
            return says_folded
    return None


def _from_classes(table: Table, sample_size: int | None, to_fold: bool) -> Written:
    classes, sites = _plain_counts(table, "class"), _plain_counts(table, "count")
    table.require("class", classes == classes.round(), "is not a count of alleles.", "Mend it.")
    table.require_once("class", classes.tolist(), "class")
    folded = _stated_folding(table)
    n = sample_size or _size_of_table(table, classes, sites, folded, to_fold)
    check_size(n, table.sheet.name)
    is_possible = (classes <= n) & ((classes <= n // 2) | (sites == 0) | (not folded))
    cause = f"is too high for {'a folded spectrum of ' * bool(folded)}{n} genomes."
    table.require("class", is_possible, cause, "Check the header, and --sample-size.")
    counts, masked = np.zeros(n + 1), np.zeros(n + 1, bool)
    counts[classes.astype(int)] = sites
    if "masked" in table:
        masked[classes.astype(int)] = [x.lower() in ("true", "1") for x in table.text("masked")]
    return Written(counts[None], folded, masked)


def _size_of_table(
    table: Table, classes: FloatArray, sites: FloatArray, folded: bool | None, to_fold: bool
) -> int:
    """The sample size, where the table leaves no doubt of it."""
    top, has_zero = int(classes.max()), 0 in classes
    n, counts = top + (not has_zero), sites[np.argsort(classes)][int(has_zero) :]
    check_size(n, table.sheet.name)
    if len(counts) < top:
        cause = "classes without sites are left out, so the sample size cannot be told."
    elif folded and shapes.ends_at_half(counts):
        return 2 * top
    elif folded or (to_fold and folded is None):
        cause = "the sample size cannot be told from a table that may be folded."
    elif "masked" in table:  # coalscope wrote it
        return n
    elif (n % 2 and folded is None) or (not has_zero and shapes.may_end_with_fixed_sites(counts)):
        cause = f"the last row may be class n - 1 or n, so there may be {top + 1} genomes or {top}."
    else:
        if n % 2 and not has_zero:
            log.warning(
                f"The last row is taken as class n - 1 of {n} genomes, which is an odd number. If "
                f"it holds the fixed sites of {top} genomes, give --sample-size {top}."
            )
        return n
    raise InputError(cause, "Give --sample-size.", file=table.sheet.name)


def _combined(counts: FloatArray, rows_are: str | None, name: str | None) -> FloatArray:
    """A row for each locus, or one for all."""
    if len(counts) == 1 or rows_are == "loci":
        return counts
    if rows_are is None:
        cause = f"the {len(counts)} rows may be blocks of the genome, unlinked loci or replicates."
        raise InputError(cause, "Give --rows blocks, --rows loci or --rows replicates.", file=name)
    return counts.sum(axis=0, keepdims=True) / (1 if rows_are == "blocks" else len(counts))


def _one_population(written: Written, rows_are: str | None, name: str | None = None) -> Spectrum:
    """One population's spectrum. By default, one whose upper half is empty is taken as folded."""
    if written.counts.ndim > 2:
        sizes = joined(str(size - 1) for size in written.counts.shape[1:])
        remedy = "Give the spectrum of one population. `ld fit --sfs-file` takes a joint one."
        raise InputError(f"this is a joint spectrum of {sizes} genomes.", remedy, file=name)
    loci = _combined(written.counts, rows_are, name)
    counts, n = loci.sum(axis=0), loci.shape[1] - 1
    check_size(n, name)
    masked = np.zeros(n + 1, bool) if written.masked is None else written.masked
    has_upper_half = bool(np.where(masked, 0, counts)[n // 2 + 1 : n].any())
    if written.folded and has_upper_half:
        cause = "the spectrum is marked as folded, but has sites in its upper half."
        raise InputError(cause, "Mark it as unfolded, and use --folded to fold it.", file=name)
    folded = not has_upper_half if written.folded is None else written.folded
    classes = slice(1, n // 2 + 1 if folded else n)
    return Spectrum(
        sample_size=n,
        counts=counts[classes],
        masked=masked[classes],
        folded=folded,
        is_guess=written.folded is None,
        by_locus=loci[loci[:, classes].any(axis=1), classes] if len(loci) > 1 else None,
        by_block=written.counts[:, classes] if rows_are == "blocks" else None,
    )


def _unfolded(spectrum: Spectrum, name: str | None) -> Spectrum:
    """Pad a folded spectrum with its empty upper half."""
    if not spectrum.is_guess:
        raise InputError("the spectrum is folded, so it cannot be fitted as unfolded.", file=name)
    upper = 0, spectrum.sample_size - 1 - len(spectrum.counts)
    whole = spectrum.with_counts(lambda x: np.pad(x, [(0, 0)] * (x.ndim - 1) + [upper]))
    return replace(whole, masked=np.pad(spectrum.masked, upper), folded=False)


@checked
def write_dadi(
    spectrum: Spectrum, path: storage.FilePath, comment: str = "", population: str | None = None
) -> None:
    """Write a spectrum in dadi's layout, which moments and `fit` read too.

    Args:
        spectrum: The spectrum, folded or not. Its masked classes stay masked.
        path: The file to write. Only a spectrum that coalscope wrote is ever replaced.
        comment: Text for the first line.
        population: A name for the spectrum's axis.

    Examples:
        >>> sfs.write_spectrum(sfs.Spectrum.of([50, 20, 10], 4), "four.fs")
        >>> coalscope.load("four.fs").sample_size
        4
    """
    names = [population] if population else []
    write_joint(spectrum.padded(), spectrum.folded, names, path, comment)


def write_joint(
    counts: np.ma.MaskedArray, folded: bool, names: list[str], path: storage.FilePath, comment: str
) -> None:
    with storage.replacing(path, storage.SPECTRUM) as file:
        file.write(dadi_text(counts, folded, names, comment).encode())


def dadi_text(counts: np.ma.MaskedArray, folded: bool, names: list[str], comment: str) -> str:
    """dadi's layout, with an axis for each population."""
    quoted = ['"' + printable(name).replace('"', "'") + '"' for name in names]
    lines = [
        ["# coalscope-spectrum", printable(comment)],
        [*map(str, counts.shape), "folded" if folded else "unfolded", *quoted],
        [f"{count:.15g}" for count in counts.data.ravel().tolist()],
        np.where(np.ma.getmaskarray(counts), "1", "0").ravel().tolist(),
    ]
    return "".join(f"{' '.join(words)}\n" for words in lines)
