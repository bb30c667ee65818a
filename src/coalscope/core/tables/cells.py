"""One cell of a table, as a heading, a name or a number."""

import math
import re
import unicodedata
from typing import Any

import numpy as np

_SPACED = re.compile(r"-?[1-9]\d{0,2}([ '\u2019]\d{3})+([.,]\d*)?")
_WHOLE = re.compile(r"\d+(\.0*)?|\d(\.\d+)?[eE]\+?\d+|[1-9]\d{0,2}([,.]\d{3})+")


def heading(cell: str) -> str:
    """A column's name without case, spaces or punctuation: `Length (cM)` is `lengthcm`."""
    return re.sub(r"[\W_]", "", cell.lower())


def plain_name(cell: str) -> str:
    """A name without the differences that cannot be seen, such as no-break spaces."""
    return unicodedata.normalize("NFKC", cell).strip()


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?", unspaced(cell)))


def is_whole_number(cell: str) -> bool:
    """As a program writes it, as pandas and R write it again, or with thousands set apart."""
    return bool(_WHOLE.fullmatch(unspaced(cell)))


def unspaced(cell: str) -> str:
    """A number without the spaces or apostrophes between its thousands."""
    cell = plain_name(cell).replace("\u2212", "-")
    return re.sub(r"[^-\d.,]", "", cell) if _SPACED.fullmatch(cell) else cell


def float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def as_text(value: Any) -> str:
    """A workbook's or a data frame's cell. A gap is None, NaN or pandas' NA, and 12.0 is 12."""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    text = str(value)
    return "" if value is None or (text == "<NA>" and not isinstance(value, str)) else text
