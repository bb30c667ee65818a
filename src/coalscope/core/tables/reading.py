"""Tables as people save them: any common separator or a workbook, with titles and empty rows.

A `Sheet` turns a file into rows of text. A reader finds its `Layout` among the first rows, and
then takes the columns that it wants as one `Table`, or as a stream of them. The `csv` module does
the parsing, and Arrow where there are enough rows to repay its loading.
"""

import csv
import itertools as it
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, type_name
from coalscope.core.storage import FilePath
from coalscope.core.tables.cells import (
    as_text,
    float_or_nan,
    heading,
    plain_name,
    split_columns,
    unit_of,
    unspaced,
)
from coalscope.core.tables.files import WORKBOOKS, read_lines, read_workbook
from coalscope.core.tables.layouts import (
    HEAD,
    Aliases,
    Bare,
    Layout,
    Row,
    is_comment,
    separator_of,
    with_header,
    without_header,
)

TableSource = FilePath | Any  # a path or a data frame
LONGEST_LINE = 250_000_000  # a joint spectrum is one line
ALL_LINES = range(2**62)

_CHUNK = 2048  # rows; small enough to stay in the processor's cache
_BLOCK = 2**19  # lines given to Arrow at once
FEWEST_FOR_ARROW = 50_000  # lines, unless it is loaded already
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(".,", ",.")


class Codes(dict[str, int]):
    """Maps names to numbers, or to -1 if unknown. It remembers each new spelling of a name."""

    def __init__(self, known: Mapping[str, int], spellings: Callable[[str], list[str]]) -> None:
        self._known, self._spellings = known, spellings

    def __missing__(self, written: str) -> int:
        names = self._spellings(plain_name(written))
        self[written] = next((self._known[name] for name in names if name in self._known), -1)
        return self[written]


@dataclass(frozen=True)
class Frame:
    """As much of a data frame as a `Sheet` needs; `pandas.DataFrame(x.columns)` is a real one."""

    columns: Mapping[str, np.ndarray]

    def itertuples(self, index: bool = False) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.tolist() for column in self.columns.values()))


class Sheet:
    """One pass over a table's rows, with a look at the first of them. Use it in a `with`.

    Any number of leading lines that begin with `preamble` are passed over.
    """

    def __init__(self, source: TableSource, preamble: str = "") -> None:
        self.name = str(source) if isinstance(source, str | PathLike) else "data frame"
        self.separator, self._line = "", 0  # only text has a separator
        self._file = read_lines(source, LONGEST_LINE)
        if not isinstance(source, str | PathLike):
            self._rows = _numbered(_frame_rows(source))
        elif Path(source).suffix.lower() in WORKBOOKS:
            self._rows = _numbered(read_workbook(source))
        else:
            while (line := next(self._file, "")).startswith(preamble) and preamble:
                self._line += 1
            first = [line, *it.islice(self._file, 10 * HEAD)]
            self.separator, self._lines = separator_of(first), it.chain(first, self._file)
            self._rows = self._parsed(self._lines)
        filled = (Row(line, _trimmed(cells)) for line, cells in self._rows)
        self.head = list(it.islice((row for row in filled if row.cells), HEAD))
        if not self.head:
            raise InputError("the file is empty.", "Check the step that wrote it.", file=self.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _parsed(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """The rows in the next lines of the file."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        before = self._line
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                self._line = before + reader.line_num
                yield self._line, cells
        except csv.Error as error:
            cause, remedy = f"not a table ({error}).", "Look for a stray quotation mark."
            line = before + reader.line_num
            raise InputError(cause, remedy, file=self.name, line=line) from error

    def rows(self) -> Iterator[Row]:
        """Every row but the empty ones and the comments."""
        for line, cells in it.chain(self.head, self._rows):
            if (cells := _trimmed(cells)) and not is_comment(cells[0]):
                yield Row(line, cells)

    def header(self, aliases: Aliases, *needs: set[str]) -> Layout | None:
        """The layout below the first row that has a heading for each role in one of `needs`."""
        return with_header(self.head, aliases, needs, self.name, is_text=bool(self.separator))

    def headerless(self, bare: Bare) -> Layout | None:
        """The `bare` layout, if the first rows are in it."""
        if (layout := without_header(self.head, bare, self.name)) or self.separator != "\t":
            return layout
        # Some programs, such as GERMLINE, mix tabs and spaces.
        words = [Row(line, " ".join(cells).split()) for line, cells in self.head]
        if layout := without_header(words, bare, self.name):
            self.head, self.separator = words, " "
            self._rows = self._parsed(self._lines)
        return layout

    def read(self, layout: Layout) -> "Table":
        if not (tables := list(self.chunks(layout, as_lists=True))):
            raise InputError("the table has no rows.", "Check the file.", file=self.name)
        columns = {x: [*it.chain(*(y.columns[x] for y in tables))] for x in layout.columns}
        return Table(self, [*it.chain(*(x.lines for x in tables))], columns, layout.headings)

    def chunks(
        self, layout: Layout, lines: range = ALL_LINES, *, as_lists: bool = False
    ) -> Iterator["Table"]:
        """The rows, or those of them whose line numbers are in `lines`.

        With `as_lists`, Arrow is not used, since making Python strings would undo its gain.
        """
        rows = self.head if self.separator else it.chain(self.head, self._rows)
        wanted = range(max(lines.start, layout.first_line), lines.stop)
        yield from self._tables((row for row in rows if row[0] in wanted), layout)
        while self.separator and (skipped := self._block(lines.start)):
            self._line += len(skipped)
        while self.separator and (block := self._block(lines.stop)):
            is_ready = "pyarrow" in sys.modules and len(block) >= _CHUNK
            by_arrow = (is_ready or len(block) >= FEWEST_FOR_ARROW) and not as_lists
            if table := self._plain(block, layout, by_arrow):
                self._line += len(block)
                yield table
            else:
                yield from self._tables(self._parsed(block), layout)

    def _block(self, stop: int) -> list[str]:
        """Some of the lines before `stop`, and any more that it takes to close a quotation."""
        block = list(it.islice(self._lines, min(max(stop - 1 - self._line, 0), _BLOCK)))
        quotes = "".join(block).count('"')
        while quotes % 2 and (line := next(self._lines, "")):
            block.append(line)
            quotes += line.count('"')
        return block

    def _plain(self, block: list[str], layout: Layout, by_arrow: bool) -> "Table | None":
        """Parse all the lines at once. None if any row needs the care of `_table`.

        Those are rows with comments, quotation marks, padding, or too few or too many cells.
        """
        text, first = "".join(block), layout.header[0] if layout.header else ""
        text = text.replace("\t", " ") if self.separator == " " else text
        if any(mark in text for mark in ('"', "#", "`", f"{self.separator} ")):
            return None
        if self.separator == " " and " \n" in text:
            return None
        parse: Any = split_columns
        if by_arrow:
            from coalscope.core.tables.large import columns as parse
        columns = parse(text, self.separator, layout.width, layout.columns, first)
        lines = range(self._line + 1, self._line + 1 + len(block))
        return Table(self, lines, columns, layout.headings) if columns else None

    def _tables(self, rows: Iterator[tuple[int, list[str]]], layout: Layout) -> Iterator["Table"]:
        for row in rows:
            if table := self._table(it.chain([row], it.islice(rows, _CHUNK)), layout):
                yield table

    def _table(self, rows: Iterable[tuple[int, list[str]]], layout: Layout) -> "Table | None":
        """Make a table of the rows, without empty rows, comments and repeats of the header."""
        width, first = layout.width, layout.header[0] if layout.header else None
        lines, kept = [], []
        for line, cells in rows:
            start = cells[0].strip() if len(cells) == width else ""
            if start[:1] in "#`" or start == first:
                cells = _trimmed(cells)
                if not cells or is_comment(cells[0]) or cells == layout.header:
                    continue
                if len(cells) > width and not layout.is_ragged:
                    cause = f"{len(cells)} values where {width} were expected."
                    remedy = "Put quotation marks around a name that holds the separator."
                    raise InputError(cause, remedy, file=self.name, line=line)
                cells = (cells + [""] * width)[:width]
            lines.append(line)
            kept += cells
        columns = {role: kept[i::width] for role, i in layout.columns.items()}
        return Table(self, lines, columns, layout.headings) if lines else None


@dataclass(frozen=True)
class Table:
    """Columns of text by role, each row with its line for messages."""

    sheet: Sheet
    lines: Sequence[int]
    columns: Mapping[str, Sequence[str]]
    headings: Mapping[str, str] = field(default_factory=dict)  # by role; none without a header

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def unit(self, role: str) -> str:
        """The unit that a column's heading names, such as "cm", or ""."""
        return unit_of(self.headings.get(role, ""))

    def error(self, row: int, cause: str, remedy: str = "") -> InputError:
        return InputError(cause, remedy, file=self.sheet.name, line=self.lines[row])

    def require(self, role: str, holds: Any, cause: str, remedy: str = "") -> None:
        """Refuse the first row where `holds` is false, quoting its `role` before the cause."""
        if not np.all(holds):
            row = int(np.argmin(holds))
            raise self.error(row, f"{role} {self.columns[role][row].strip()} {cause}", remedy)

    def require_once(self, role: str, keys: Iterable[object], noun: str) -> None:
        """Refuse a row whose key is that of an earlier one."""
        rows: dict[object, int] = {}
        for row, key in enumerate(keys):
            if (first := rows.setdefault(key, row)) != row:
                name, line = self.columns[role][row].strip(), self.lines[first]
                cause = f"{noun} {name} is listed twice; it is also on line {line}."
                raise self.error(row, cause, "Keep one of the two rows.")

    def text(self, role: str) -> list[str]:
        cells = [plain_name(cell) for cell in self.columns[role]]
        if "" in cells:
            raise self.error(cells.index(""), f"no {role}.", "Fill it in, or remove the row.")
        return cells

    def names(self, role: str, sums: Sequence[str] = ()) -> list[str]:
        """As `text`, for the column that names the rows. Refuses a spreadsheet's row of totals."""
        cells = self.text(role)
        found = {cell for cell in set(cells) if heading(cell) in ("total", "grandtotal", *sums)}
        self.require(role, [x not in found for x in cells], "names a sum.", "Remove the row.")
        return cells

    def distinct(self, role: str) -> tuple[list[str], IntArray]:
        """A column's different cells, in the order that they come, and which one each row has.

        Blanks around a cell are then removed, so the list may hold a value twice.
        """
        cells: Any = self.columns[role]
        if isinstance(cells, list):
            found = dict(zip(dict.fromkeys(cells), it.count()))
            rows = np.fromiter(map(found.__getitem__, cells), np.int32, len(cells))
        else:
            found, rows = cells.distinct()
        return [*map(str.strip, found)], rows

    def mapped(self, function: Callable[..., Any], *roles: str) -> np.ndarray:
        """A function of each row's cells in these columns. Equal rows share one call."""
        cells, numbers = zip(*map(self.distinct, roles))
        rows = numbers[0]
        if len(roles) > 1:
            shape = [*map(len, cells)]
            seen, rows = np.unique(np.ravel_multi_index(numbers, shape), return_inverse=True)
            picks = (x.tolist() for x in np.unravel_index(seen, shape))
            cells = tuple([own[i] for i in pick] for own, pick in zip(cells, picks))
        return np.array([*map(function, *cells)])[rows]

    def codes(self, role: str, known: Codes, cause: str, remedy: str) -> IntArray:
        """Each cell's number in `known`; a cell that has none is refused with `cause`."""
        codes = self.mapped(known.__getitem__, role).astype(np.int32)
        if codes.min() < 0:
            self.text(role)  # an empty cell has its own message
            self.require(role, codes >= 0, cause, remedy)
        return codes

    def numbers(self, role: str, *, is_small: bool = False) -> FloatArray:
        """In a column that `is_small`, under 1,000, a comma can only mark decimals."""
        try:
            values = _floats(self.columns[role])
        except ValueError:
            values = self._marked_numbers(role, is_small=is_small)
        return self._finite(role, values)

    def positions(self, *roles: str) -> list[FloatArray]:
        """Read columns of positions.

        These have no decimals, so beside 5.500.000, 100.000 is 100,000.
        """
        try:
            found = [_floats(self.columns[role]) for role in roles]
        except ValueError:
            found = [self._marked_numbers(role, is_whole=True) for role in roles]
        return [*map(self._finite, roles, found)]

    def refuse_thousands_points(self, role: str) -> None:
        """Refuse a column in which every point could separate thousands, as in 1.200."""
        cells = self.text(role)
        if all(_GROUPED.fullmatch(x.translate(_SWAP_MARKS)) for x in cells if "." in x):
            cause = "has a point that may mark decimals or thousands."
            self.require(role, ["." not in x for x in cells], cause, "Use no thousands separators.")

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


def read_table(
    source: TableSource,
    aliases: Aliases,
    needs: Sequence[set[str]],
    bare: Sequence[Bare],
    cause: str,
    remedy: str,
    *,
    is_ragged: bool = False,
) -> Table:
    """A whole table: under a header that fills the roles in one of `needs`, or in a `bare` layout.

    If it is neither, it is refused with `cause` and `remedy`.
    """
    with Sheet(source) as sheet:
        layouts = it.chain([sheet.header(aliases, *needs)], map(sheet.headerless, bare))
        if not (layout := next(filter(None, layouts), None)):
            raise InputError(cause, remedy, file=sheet.name)
        return sheet.read(replace(layout, is_ragged=is_ragged))


def _floats(cells: Any) -> FloatArray:
    return np.fromiter(map(float, cells), float) if isinstance(cells, list) else cells.floats()


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _frame_rows(frame: Any) -> Iterator[Iterable[Any]]:
    if not hasattr(frame, "itertuples"):
        raise InputError(f"expected a path or a data frame, not {type_name(type(frame))}.")
    frame = frame.reset_index() if not isinstance(frame, Frame) and frame.index.name else frame
    has_names = list(frame.columns) != list(range(len(frame.columns)))  # else pandas numbered them
    return it.chain([frame.columns if has_names else []], frame.itertuples(index=False))


def _numbered(rows: Iterable[Iterable[Any]]) -> Iterator[tuple[int, list[str]]]:
    for line, values in enumerate(rows, 1):
        yield line, [as_text(value) for value in values]
