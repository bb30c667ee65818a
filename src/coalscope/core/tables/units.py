"""A row of units under a table's header."""

import re
from collections.abc import Iterable

from coalscope.core.tables.cells import heading, plain_name

ENDING = re.compile(r"(?:bp|[ck]?m|deg)$")  # of a heading that names its unit
_SPELLINGS = {
    "": r"|units?|none|na|n|id|name|text|counts?|number|sites|copies|fraction",
    "bp": r"bp|bases?|basepairs?",
    "cm": r"cm|centimorgans?",
    "km": r"km|kilomet(er|re)s?",
    "deg": r"dd|(dec|decimal)?deg(rees?)?(n|north|e|east)?",
    "m": r"m|morgans?|met(er|re)s?",
    "other": r"[kmg]bp?|(kilo|mega)bases?|mi|miles?|ft|rad|radians?|percent|deg(rees?)?[sw]\w*",
}


def unit_in(cell: str) -> str | None:
    """The unit that a cell names, which may be ""; or None if it is no cell of such a row."""
    word = heading(cell.replace("°", "deg").replace("%", "percent"))
    otherwise = "other" if re.fullmatch(r"\(.*\)|\[.*\]", plain_name(cell)) else None
    return next((x for x, form in _SPELLINGS.items() if re.fullmatch(form, word)), otherwise)


def suits(unit: str | None, headings: Iterable[str]) -> bool:
    """Whether a column that may have any of these headings, such as `lengthcm`, takes this unit."""
    return not unit or any([unit] == ENDING.findall(x) for x in headings)
