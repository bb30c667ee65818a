"""Numbers and tables as text for a terminal."""

from collections.abc import Iterable, Sequence


def number(value: float) -> str:
    """Four significant figures, without an exponent for ordinary sizes and times."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"


def printable(text: str) -> str:
    """Text whose control characters are spelled out, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def aligned(rows: Iterable[Sequence[object]]) -> str:
    """Rows in columns; the first row is usually a header."""
    cells = [
        [number(cell) if isinstance(cell, float) else printable(str(cell)) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
