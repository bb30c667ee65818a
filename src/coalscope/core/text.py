"""Numbers and tables as text, for a terminal or a page."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def number(value: float) -> str:
    """Four significant figures, without an exponent for ordinary sizes and times."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"


def printable(text: str) -> str:
    """Escape control characters, so that a name in a file cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """Rows in columns; the first row is usually a header."""
    cells = [
        [number(cell) if isinstance(cell, float) else printable(str(cell)) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def power_of_ten(value: float, digits: int | None = None) -> str:
    """Scientific notation as a journal prints it. Without `digits`, as short as it can be."""
    factor, exponent = f"{value:.{(digits or 3) - 1}e}".split("e")
    factor = factor if digits else f"{float(factor):g}"
    power = f"10{str(int(exponent)).translate(_RAISED)}"
    return power if factor == "1" else f"{factor}\N{MULTIPLICATION SIGN}{power}"


def rounded(value: float, digits: int = 3) -> str:
    """A number for a reader: some significant figures, with thousands set apart."""
    if not math.isfinite(value) or not value:
        text = f"{value:g}".replace("inf", "∞")
    elif 1e-3 <= abs(value := float(f"{value:.{digits}g}")) < 1e9:
        text = f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    else:
        text = power_of_ten(value, digits)
    return text.replace("-", "\N{MINUS SIGN}")


def joined(items: Iterable[str]) -> str:
    """A, B and C."""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def as_printed(self: object) -> str:
    """The `__repr__` of an object whose fields would fill many screens at Python's prompt."""
    return str(self)


class Facts:
    """A mixin for a dataclass that prints as a few named values, such as the files it wrote."""

    def summary(self) -> dict[str, Any]:
        """What --json prints."""
        return {name: x if isinstance(x, int) else str(x) for name, x in vars(self).items()}

    def __str__(self) -> str:
        return aligned(self.summary().items())


def name_list(names: Sequence[str] | None) -> list[str]:
    """Names from a list, or from "A,B" as the command line takes them."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",")]
    return [] if names is None else list(names)


def counted(count: int, one: str, many: str = "") -> str:
    """1 locus, or 1,200 loci."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"
