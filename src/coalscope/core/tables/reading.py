"""Tables as people save them: any common separator or a workbook, with titles and empty rows.

A `Sheet` turns a file into rows of text. A reader finds its `Layout` among the first rows, and
then takes the columns that it wants as one `Table`, or as a stream of them.
"""

import bisect
import csv
import itertools as it
import re
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath
from coalscope.core.tables.cells import (
    as_text,
    float_or_nan,
    heading,
    is_number,
    plain_name,
    unspaced,
)
from coalscope.core.tables.files import WORKBOOKS, read_lines, read_workbook
from coalscope.core.tables.units import ENDING, suits, unit_in

TableSource = FilePath | Any  # a path or a data frame
Aliases = Mapping[str, Sequence[str]]  # for each role, its headings as `heading` spells them

_is_comment = re.compile(r"```|#(?!N/A$|[A-Z/0]+[!?]$)").match  # not a spreadsheet's #N/A or #REF!
CHROMOSOME = ("chrom", "chr", "chromosome", "contig", "scaffold")

LONGEST_LINE = 250_000_000  # a joint spectrum is one line

_HEAD = 100  # lines searched for the separator and the header
_CHUNK = 2048  # rows; small enough to stay in the processor's cache
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(".,", ",.")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    first_line: int
    width: int
    columns: Mapping[str, int]  # by role
    header: Sequence[str] = field(default_factory=list)
    is_ragged: bool = False
    is_bulk: bool = False  # so many rows that compiled code repays its loading

    def allowing_more_columns(self) -> Self:
        return replace(self, is_ragged=True)


@dataclass(frozen=True)
class Frame:
    """As much of a data frame as a `Sheet` needs; `pandas.DataFrame(x.columns)` is a real one."""

    columns: Mapping[str, np.ndarray]

    def itertuples(self, index: bool = False) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.tolist() for column in self.columns.values()))


class Sheet:
    """One pass over a table's rows, with a look at the first of them. Use it in a `with`."""

    def __init__(self, source: TableSource) -> None:
        self.separator, self._line = "", 0
        self._lines: Iterator[str] = iter(())
        self._put_back: deque[str] = deque()
        if not isinstance(source, str | PathLike):
            if not hasattr(source, "itertuples"):
                raise InputError(f"expected a path or a data frame, not {type(source).__name__}.")
            self.name = "data frame"
            has_named_index = not isinstance(source, Frame) and source.index.name
            frame = source.reset_index() if has_named_index else source
            has_names = list(frame.columns) != list(range(len(frame.columns)))
            header = [frame.columns if has_names else []]  # pandas numbers columns that have none
            self._rows = _numbered(it.chain(header, frame.itertuples(index=False)))
        elif Path(source).suffix.lower() in WORKBOOKS:
            self.name, self._rows = str(source), _numbered(read_workbook(source))
        else:
            self.name, self._rows = str(source), self._split(source)
        filled = (Row(*row) for row in self._rows if "".join(row[1]).strip())
        self.head = [Row(line, _trimmed(cells)) for line, cells in it.islice(filled, _HEAD)]
        if not self.head:
            raise InputError("the file is empty.", "Check the step that wrote it.", file=self.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()

    def _split(self, path: FilePath) -> Generator[tuple[int, list[str]]]:
        with closing(read_lines(path, LONGEST_LINE)) as remaining:
            first = list(it.islice(remaining, 10 * _HEAD))
            self.separator, self._lines = _separator(first), it.chain(first, remaining)
            reader = csv.reader(
                self._feed(), delimiter=self.separator, skipinitialspace=True, strict=True
            )
            try:
                for cells in reader:
                    yield self._line, cells
            except csv.Error as error:
                cause, remedy = f"not a table ({error}).", "Look for a stray quotation mark."
                raise InputError(cause, remedy, file=path, line=self._line) from error

    def _feed(self) -> Iterator[str]:
        while line := self._put_back.popleft() if self._put_back else next(self._lines, ""):
            self._line += 1
            yield line.replace("\t", " ").strip() if self.separator == " " else line

    def split_on_blanks_if(self, fits: Callable[[list[str]], bool]) -> None:
        """For a layout that mixes tabs and spaces: split on both, if the last row then fits."""
        if self.separator == "\t" and fits(" ".join(self.head[-1].cells).split()):
            self.head = [Row(line, " ".join(cells).split()) for line, cells in self.head]
            self._lines = ("\t".join(line.split()) + "\n" for line in self._lines)

    def rows(self) -> Iterator[Row]:
        """Every row but the empty ones and the comments."""
        for line, cells in it.chain(self.head, self._rows):
            if (cells := _trimmed(cells)) and not _is_comment(cells[0]):
                yield Row(line, cells)

    def header(self, aliases: Aliases, *needs: set[str]) -> Layout | None:
        """The layout under the first row whose headings fill all the roles in one of `needs`."""
        every = {name for known in aliases.values() for name in known}
        stems = {ENDING.sub("", name) for name in every}  # which a row of units may complete
        for i, (line, cells) in enumerate(self.head):
            cells = cells[0].split() if len(cells) == 1 and self.separator else cells
            below = [row.cells for row in self.head[i + 1 :]]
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
                raise InputError(cause, "Rename or remove one.", file=self.name, line=line)
            # R's write.table numbers the rows, and gives that column no heading.
            shift = bool(below) and all(len(c) == len(cells) + 1 and c[0].isdigit() for c in below)
            columns = {role: names.index(name) + shift for role, name in chosen.items()}
            if below and None not in (unit_in(under.get(j, "")) for j in columns.values()):
                line = self._checked_units(self.head[i + 1], columns, aliases)
            return Layout(line + 1, len(cells) + shift, columns, cells)
        return None

    def _checked_units(self, row: Row, columns: Mapping[str, int], aliases: Aliases) -> int:
        """The line of a row of units, once they are known to be those in which values are read."""
        for role, j in columns.items():
            if j < len(row.cells) and not suits(unit_in(row.cells[j]), aliases[role]):
                cause = f"{role} cannot be given in '{row.cells[j]}'."
                remedy = "Convert it: positions are in bp, maps in cM, and places in km or degrees."
                raise InputError(cause, remedy, file=self.name, line=row.line)
        return row.line

    def headerless(
        self, columns: Mapping[str, int], is_data: Callable[[list[str]], bool]
    ) -> Layout | None:
        """The layout from the first row that looks like data, if most of the rest do too."""
        rows = [row for row in self.head if not _is_comment(row.cells[0])]
        for i, (_, cells) in enumerate(rows):
            if is_data(cells):
                alike = sum(is_data(row.cells) for row in rows[i:])
                # What resembles a row is no title: let it fail as data, and not be lost.
                first = next((j for j in range(i) if _resembles(rows[j].cells, cells)), i)
                line = rows[first].line
                return Layout(line, len(cells), columns) if 2 * alike >= len(rows[first:]) else None
        return None

    def chunks(self, layout: Layout, lines: range | None = None) -> Iterator["Table"]:
        """The rows, or those of them whose line numbers are in `lines`."""
        lines = range(2**62) if lines is None else lines
        for table in self._chunks(layout, lines.start):
            own = slice(*(bisect.bisect_left(table.lines, x) for x in (lines.start, lines.stop)))
            if own.stop - own.start == len(table.lines):
                yield table
            elif own.start < own.stop:
                yield Table(self, table.lines[own], {k: x[own] for k, x in table.columns.items()})
            if own.stop < len(table.lines):
                return

    def _chunks(self, layout: Layout, first_line: int) -> Iterator["Table"]:
        rows: Sequence[tuple[int, list[str]]] = [
            x for x in self.head if x.line >= layout.first_line
        ]
        while True:
            if table := self._table(rows, layout):
                yield table
            while lines := list(it.islice(self._lines, _CHUNK * (8 if layout.is_bulk else 1))):
                # A quoted cell may run over several lines.
                if self._line + len(lines) < first_line and '"' not in "".join(lines):
                    self._line += len(lines)
                elif table := self._tidy(lines, layout):
                    yield table
                else:
                    break
            self._put_back.extend(lines)
            if not (rows := list(it.islice(self._rows, len(lines) or _CHUNK))):
                return

    def _tidy(self, lines: list[str], layout: Layout) -> "Table | None":
        """Lines that are all plain data can be split in one call, three times as fast."""
        separator, text = self.separator, "".join(lines)
        text = text.replace("\t", " ") if separator == " " else text
        if '"' in text or "#" in text or (separator == " " and "  " in text):
            return None
        columns: Mapping[str, Sequence[str]] | None
        if layout.is_bulk:
            from coalscope.core.tables import _bulk

            columns = _bulk.columns(text, len(lines), separator, layout)
        else:
            columns = _columns(text, len(lines), separator, layout)
        if columns is None:
            return None
        self._line += len(lines)
        return Table(self, range(self._line + 1 - len(lines), self._line + 1), columns)

    def read(self, layout: Layout) -> "Table":
        tables = list(self.chunks(layout))
        if not tables:
            raise InputError("the table has no rows.", "Check the file.", file=self.name)
        columns = {role: [*it.chain(*(t.columns[role] for t in tables))] for role in layout.columns}
        return Table(self, [*it.chain(*(table.lines for table in tables))], columns)

    def _table(self, rows: Sequence[tuple[int, list[str]]], layout: Layout) -> "Table | None":
        width, suspect = layout.width, {"", "#", "`"}
        first = layout.header[0] if layout.header else None
        lines, kept = [], []
        for line, cells in rows:
            if len(cells) != width or cells[0][:1] in suspect or cells[0] == first:
                cells = _trimmed(cells)
                if not cells or _is_comment(cells[0]) or cells == layout.header:
                    continue
                if len(cells) > width and not layout.is_ragged:
                    cause = f"{len(cells)} values where {width} were expected."
                    remedy = "Put quotation marks around a name that holds the separator."
                    raise InputError(cause, remedy, file=self.name, line=line)
                cells += [""] * (width - len(cells))
            lines.append(line)
            kept.append(cells)
        columns = {role: [cells[i] for cells in kept] for role, i in layout.columns.items()}
        return Table(self, lines, columns) if kept else None


@dataclass(frozen=True)
class Table:
    """Columns of text by role, each row with its line for messages."""

    sheet: Sheet
    lines: Sequence[int]
    columns: Mapping[str, Sequence[str]]

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def error(self, row: int, cause: str, remedy: str = "") -> InputError:
        return InputError(cause, remedy, file=self.sheet.name, line=self.lines[row])

    def require(self, role: str, holds: Any, cause: str, remedy: str = "") -> None:
        """Refuse the first row where `holds` is false, quoting its `role` before the cause."""
        if not np.all(holds):
            row = int(np.argmin(holds))
            raise self.error(row, f"{role} {self.columns[role][row].strip()} {cause}", remedy)

    def text(self, role: str) -> list[str]:
        cells = [plain_name(cell) for cell in self.columns[role]]
        if "" in cells:
            raise self.error(cells.index(""), f"no {role}.", "Fill it in, or remove the row.")
        return cells

    def names(self, role: str) -> list[str]:
        """`text`, for the column that names the rows, where a spreadsheet puts its last line."""
        cells = self.text(role)
        sums = {cell for cell in set(cells) if heading(cell) in ("total", "grandtotal")}
        self.require(role, [x not in sums for x in cells], "names a sum.", "Remove the row.")
        return cells

    def codes(self, role: str, known: Mapping[str, int], cause: str, remedy: str) -> IntArray:
        """Each cell's number in `known`; a cell that has none is refused with `cause`."""
        try:
            return np.fromiter(map(known.__getitem__, self.columns[role]), np.int32)
        except KeyError:
            codes = np.array([_lookup(known, cell) for cell in self.text(role)], np.int32)
        self.require(role, codes >= 0, cause, remedy)
        return codes

    def hashes(self, role: str) -> IntArray:
        """64 bits for each cell, which tell it from every other text."""
        cells: Any = self.columns[role]
        return (
            cells.hashes() if hasattr(cells, "hashes") else np.fromiter(map(hash, cells), np.int64)
        )

    def numbers(self, role: str, *, is_small: bool = False) -> FloatArray:
        """In a column that `is_small`, under 1,000, a comma can only mark decimals."""
        try:
            values = _floats(self.columns[role])
        except ValueError:
            values = self._marked_numbers(role, is_small=is_small)
        return self._finite(role, values)

    def positions(self, *roles: str) -> list[FloatArray]:
        """Columns of bases, which have no decimals: beside 5.500.000, 100.000 is not 100."""
        try:
            found = [_floats(self.columns[role]) for role in roles]
        except ValueError:
            found = [self._marked_numbers(role, is_whole=True) for role in roles]
        return [*map(self._finite, roles, found)]

    def _finite(self, role: str, values: FloatArray) -> FloatArray:
        self.require(role, np.isfinite(values), "is not a number.", "Mend or remove the row.")
        return values

    def _marked_numbers(
        self, role: str, *, is_small: bool = False, is_whole: bool = False
    ) -> FloatArray:
        cells = [unspaced(cell) for cell in self.text(role)]
        for form in (cells, [cell.translate(_SWAP_MARKS) for cell in cells]):
            marked = [cell for cell in form if "," in cell]
            is_certain = is_whole or any(cell.count(",") > 1 or "." in cell for cell in marked)
            if marked and is_certain and all(map(_GROUPED.fullmatch, marked)):
                return np.array([float_or_nan(cell.replace(",", "")) for cell in form])
        commas = np.array(["," in cell for cell in cells])
        could_group = all(map(_GROUPED.fullmatch, it.compress(cells, commas)))
        is_unclear = could_group and not is_small and self.sheet.separator != ";"
        if is_unclear or any("." in cell for cell in cells):
            cause = "has a comma that may mark decimals or thousands."
            self.require(role, ~commas, cause, "Use decimal points and no thousands separators.")
        return np.array([float_or_nan(cell.replace(",", ".")) for cell in cells])


def _columns(text: str, rows: int, separator: str, layout: Layout) -> dict[str, list[str]] | None:
    """By role; None unless each line is whole, and begins with data."""
    cells, stride = (
        text.replace("\n", f"{separator}\n{separator}").split(separator)[:-1],
        layout.width + 1,
    )
    is_even = len(cells) == stride * rows and set(cells[layout.width :: stride]) == {"\n"}
    if not is_even or not {"", *layout.header[:1]}.isdisjoint(cells[::stride]):
        return None
    return {role: cells[i::stride] for role, i in layout.columns.items()}


def _floats(cells: Any) -> FloatArray:
    return cells.floats() if hasattr(cells, "floats") else np.fromiter(map(float, cells), float)


def _resembles(cells: list[str], data: list[str]) -> bool:
    numbers, usual = (sum(map(is_number, x)) for x in (cells, data))
    return numbers >= (1 if len(cells) == len(data) else max(usual - 1, 2))


def _lookup(known: Mapping[str, int], key: str) -> int:
    try:
        return known[key]
    except KeyError:
        return -1


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: list[str]) -> str:
    """The separator in most lines, unless blanks divide those lines more evenly."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")][:_HEAD]

    def evenness(split: Callable[[str], list[str]], lines: list[str]) -> int:
        widths = Counter(len(split(line.strip())) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    for separator in "\t;,|":
        holding = [line for line in lines if separator in line]
        if holding and 2 * len(holding) >= len(lines):
            inside = [line for line in holding if separator in line.strip(separator + " \n")]
            by_separator = evenness(partial(str.split, sep=separator), inside)
            is_blank = evenness(str.split, inside or holding) > by_separator
            return " " if is_blank else separator
    return " "


def _numbered(rows: Iterable[Iterable[Any]]) -> Generator[tuple[int, list[str]]]:
    for line, values in enumerate(rows, 1):
        yield line, [as_text(value) for value in values]
