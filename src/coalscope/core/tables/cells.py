"""One cell of a table, as a heading, a unit, a name or a number."""

import math
import re
import string
import unicodedata
from collections.abc import Mapping
from typing import Any

_BLANKS = string.whitespace + "\0\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"
_SPACED = re.compile(r"-?[1-9]\d{0,2}([ '\u2019]\d{3})+([.,]\d*)?")
_WHOLE = re.compile(r"\d+(\.0*)?|\d(\.\d+)?[eE]\+?\d+|[1-9]\d{0,2}([,.]\d{3})+")
UNIT_ENDING = re.compile(r"(?:bp|[ck]?m|deg|cmmb)$")  # of a heading that names its unit
_UNITS = {
    "": r"|units?|none|na|n|id|name|text|counts?|number|sites|copies|fraction",
    "bp": r"bp|bases?|basepairs?",
    "cm": r"cm|centimorgans?",
    "cmmb": r"cm(per)?mb",
    "km": r"km|kilomet(er|re)s?",
    "deg": r"dd|(dec|decimal)?deg(rees?)?(n|north|e|east)?",
    "m": r"m|morgans?|met(er|re)s?",
    "other": r"[kmg]bp?|(kilo|mega)bases?|mi|miles?|ft|rad|radians?|percent|deg(rees?)?[sw]\w*",
}


def heading(cell: str) -> str:
    """A column's name without case, spaces or punctuation: `Length (cM)` is `lengthcm`."""
    return re.sub(r"[\W_]", "", cell.lower())


def unit_in(cell: str) -> str | None:
    """The unit that a cell names, which may be "". None if the cell cannot be in a row of units."""
    word = heading(cell.replace("°", "deg").replace("%", "percent"))
    otherwise = "other" if re.fullmatch(r"\(.*\)|\[.*\]", plain_name(cell)) else None
    return next((x for x, form in _UNITS.items() if re.fullmatch(form, word)), otherwise)


def unit_of(name: str) -> str:
    """The unit with which a `heading` ends, or ""."""
    return "".join(UNIT_ENDING.findall(name))


def plain_name(cell: str) -> str:
    """A name without the differences that cannot be seen, such as no-break spaces."""
    return unicodedata.normalize("NFKC", cell).strip(_BLANKS)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?", unspaced(cell)))


def is_whole_number(cell: str) -> bool:
    """Accepts 12, 12.0 and 1e+05, as pandas and R write them, and thousands separators."""
    return bool(_WHOLE.fullmatch(unspaced(cell)))


def unspaced(cell: str) -> str:
    """A number without the spaces or apostrophes between its thousands."""
    cell = plain_name(cell).replace("\u2212", "-")
    return re.sub(r"[^-\d.,]", "", cell) if _SPACED.fullmatch(cell) else cell


def float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def as_text(value: Any) -> str:
    """A cell of a workbook or a data frame as text.

    None, NaN and NA become "", and 12.0 becomes 12.
    """
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    text = str(value)
    return "" if value is None or (text == "<NA>" and not isinstance(value, str)) else text


def split_columns(
    text: str, separator: str, width: int, roles: Mapping[str, int], first_heading: str
) -> dict[str, list[str]] | None:
    """As `large.columns`, in plain Python. For few rows that is faster than importing Arrow."""
    cells, step = text.replace("\n", f"{separator}\n{separator}").split(separator), width + 1
    rows = text.count("\n")
    if len(cells) != rows * step + 1 or cells.pop() or cells[width::step].count("\n") != rows:
        return None
    if not {"", first_heading}.isdisjoint(map(str.strip, cells[::step])):
        return None
    return {role: cells[i::step] for role, i in roles.items()}
