"""Where a table's columns are, as its first rows show: its separator, and its header if any."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from coalscope.core.errors import InputError
from coalscope.core.tables.cells import UNIT_ENDING, heading, is_number, unit_in, unit_of

Aliases = Mapping[str, Sequence[str]]  # for each role, its headings as `heading` spells them

is_comment = re.compile(r"```|#(?!N/A$|[A-Z/0]+[!?]$)").match  # not a spreadsheet's #N/A or #REF!
CHROMOSOME = ("chrom", "chr", "chromosome", "contig", "scaffold", "lg", "linkagegroup")

_names_other_unit = re.compile(  # kb, Mb or Morgans, but not cM/Mb
    r"(?i)(?!.*cm)(.*[\W_])?([kmg]bp?|(kilo|mega)bases?|morgans?)\W*|.*(?-i:\(M\)|_M)"
).fullmatch
_CONVERT = "Convert it: positions are in bp, maps in cM, and places in km or degrees."

HEAD = 100  # lines searched for the separator and the header


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    first_line: int
    width: int
    columns: Mapping[str, int]  # by role
    header: Sequence[str] = field(default_factory=list)
    headings: Mapping[str, str] = field(default_factory=dict)  # by role, as in its aliases
    is_ragged: bool = False  # whether a row may have more columns


class Bare(NamedTuple):
    """A layout without a header: its columns by role, and a test of whether a row is in it."""

    columns: Mapping[str, int]
    fits: Callable[[list[str]], bool]


def separator_of(lines: list[str]) -> str:
    """The separator in most lines, unless blanks divide those lines more evenly."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")][:HEAD]

    def evenness(split: Callable[[str], list[str]], lines: list[str]) -> int:
        widths = Counter(len(split(line.strip())) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    for separator in "\t;,|":
        holding = [line for line in lines if separator in line]
        if holding and 2 * len(holding) >= len(lines):
            inside = [line for line in holding if separator in line.strip(separator + " \n")]
            by_separator = evenness(partial(str.split, sep=separator), inside)
            by_blanks = evenness(str.split, inside or holding)
            # Bars are commoner within names, as in gi|12|ref or DArT's 1001|F|0-12, than between.
            are_in_names = separator == "|" and not any(" |" in line for line in holding)
            is_blank = by_blanks > by_separator or (are_in_names and by_blanks == len(holding))
            return " " if is_blank else separator
    return " "


def with_header(
    head: list[Row], aliases: Aliases, needs: Sequence[set[str]], file: str, *, is_text: bool
) -> Layout | None:
    """See `Sheet.header`. In a text file, blanks may divide a header that has no separator."""
    every = {name for known in aliases.values() for name in known}
    stems = {UNIT_ENDING.sub("", name) for name in every}  # which a row of units may complete
    for i, (line, cells) in enumerate(head):
        cells = cells[0].split() if len(cells) == 1 and is_text else cells
        below = [row.cells for row in head[i + 1 :]]
        if below and len(cells) > len(below[0]) == len(joined := _headings_in(cells)):
            cells = joined
        under = dict(enumerate(below[0] if below else []))
        names = [heading(cell) for cell in cells]
        for j in (j for j, name in enumerate(names) if name in stems):
            if (completed := names[j] + (unit_in(under.get(j, "")) or "")) in every:
                names[j] = completed
        found = {role: [a for a in known if a in names] for role, known in aliases.items()}
        chosen = {role: matches[0] for role, matches in found.items() if matches}
        if not any(need <= set(chosen) for need in needs):
            continue
        if twice := [name for name in chosen.values() if names.count(name) > 1]:
            cause = f"two columns are named '{twice[0]}'."
            raise InputError(cause, "Rename or remove one.", file=file, line=line)
        shift = bool(below) and all(_has_row_name(row, len(cells)) for row in below)
        columns = {role: names.index(name) + shift for role, name in chosen.items()}
        layout = Layout(line + 1, len(cells) + shift, columns, cells, chosen)
        if below and None not in (unit_in(under.get(j, "")) for j in columns.values()):
            return _under_units(head[i + 1], layout, aliases, file)
        return layout
    return None


def _has_row_name(cells: list[str], headings: int) -> bool:
    """R's write.table starts each row with its number or its id, and gives those no heading."""
    return len(cells) == headings + 1 and (cells[0].isdigit() or cells[0] in cells[1:])


def _headings_in(cells: list[str]) -> list[str]:
    """Headings that blanks divide, each with any unit in brackets after it: `Length (cM)`."""
    return re.split(r"\s+(?![(\[])", " ".join(cells))


def _under_units(row: Row, layout: Layout, aliases: Aliases, file: str) -> Layout:
    """Check that a row of units agrees with the headings, and return the layout below it."""
    for role, j in layout.columns.items():
        unit = unit_in(row.cells[j]) if j < len(row.cells) else ""
        named = unit_of(layout.headings[role])
        if unit and unit not in ([named] if named else map(unit_of, aliases[role])):
            cause = f"{role} cannot be given in '{row.cells[j]}'."
            raise InputError(cause, _CONVERT, file=file, line=row.line)
    return replace(layout, first_line=row.line + 1)


def without_header(head: list[Row], bare: Bare, file: str) -> Layout | None:
    """From the first row that fits, if most later rows do too."""
    rows = [row for row in head if not is_comment(row.cells[0])]
    for i, (_, cells) in enumerate(rows):
        if bare.fits(cells):
            alike = sum(bare.fits(row.cells) for row in rows[i:])
            # A line that resembles the data is no title: it is read, and refused if it is bad.
            first = next((j for j in range(i) if _resembles(rows[j].cells, cells)), i)
            layout = Layout(rows[first].line, len(cells), bare.columns)
            if 2 * alike < len(rows[first:]):
                return None
            _check_unknown_header([x for x in head if x.line < layout.first_line], layout, file)
            return layout
    return None


def _check_unknown_header(above: list[Row], layout: Layout, file: str) -> None:
    """A row of unknown headings is skipped as a title. Refuse it if it names a unit such as kb."""
    for line, cells in above[-1:]:
        cells = cells if len(cells) == layout.width else _headings_in(cells)
        if len(cells) == layout.width and not any(map(is_number, cells)):
            for j in (j for j in layout.columns.values() if _names_other_unit(cells[j])):
                cause = f"the column '{cells[j]}' is in a unit that cannot be read."
                raise InputError(cause, _CONVERT, file=file, line=line)


def _resembles(cells: list[str], data: list[str]) -> bool:
    numbers, usual = (sum(map(is_number, x)) for x in (cells, data))
    return numbers >= (1 if len(cells) == len(data) else max(usual - 1, 2))
