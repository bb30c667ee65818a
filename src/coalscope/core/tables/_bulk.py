"""Columns of a very large table, read from its bytes with no string made for each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel

if TYPE_CHECKING:
    from coalscope.core.tables.reading import Layout


@dataclass(frozen=True)
class Cells(Sequence[str]):
    text: bytes
    bounds: IntArray  # [cell, 2]: the separators before and after it

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return Cells(self.text, self.bounds[row])
        before, after = self.bounds[row].tolist()
        return self.text[before + 1 : after].decode()

    def __iter__(self) -> Iterator[str]:
        return (self.text[before + 1 : after].decode() for before, after in self.bounds.tolist())

    def floats(self) -> FloatArray:
        """As `float` gives them, or its ValueError."""
        values = np.empty(len(self))
        is_plain = _decimals(np.frombuffer(self.text, np.uint8), self.bounds, values)
        return values if is_plain else np.fromiter(map(float, self), float)

    def hashes(self) -> IntArray:
        values = np.empty(len(self), np.uint64)
        _hashes(np.frombuffer(self.text, np.uint8), self.bounds, values)
        return values.view(np.int64)


def columns(text: str, rows: int, separator: str, layout: "Layout") -> dict[str, Cells] | None:
    """By role; None unless each line is whole, and begins with data."""
    data, marks = text.encode(), np.empty((rows, layout.width + 1), np.int64)
    if not _separators(np.frombuffer(data, np.uint8), ord(separator), marks):
        return None
    is_headed = layout.header and f"\n{layout.header[0]}{separator}" in f"\n{text}"
    if is_headed or (marks[:, 1] - marks[:, 0] == 1).any():
        return None
    return {role: Cells(data, marks[:, i : i + 2].copy()) for role, i in layout.columns.items()}


@kernel
def _separators(data: IntArray, separator: int, marks: IntArray) -> bool:
    at, last = -1, marks.shape[1] - 1
    for row in range(len(marks)):
        marks[row, 0] = at
        for column in range(1, last + 1):
            at += 1
            while at < len(data) and data[at] != separator and data[at] != 10:
                at += 1
            if at == len(data) or (data[at] == 10) != (column == last):
                return False
            marks[row, column] = at
    return True


@kernel
def _decimals(data: IntArray, bounds: IntArray, out: FloatArray) -> bool:
    """Whether all are 1 to 15 digits, perhaps with a point. One division then rounds rightly."""
    for row in range(len(bounds)):
        whole, digits, scale = 0, 0, 0
        for at in range(bounds[row, 0] + 1, bounds[row, 1]):
            if 48 <= data[at] <= 57:
                whole, digits, scale = 10 * whole + data[at] - 48, digits + 1, 10 * scale
            elif data[at] == 46 and not scale:
                scale = 1
            else:
                return False
        if not 0 < digits <= 15:
            return False
        out[row] = whole / max(scale, 1)
    return True


@kernel
def _hashes(data: IntArray, bounds: IntArray, out: IntArray) -> None:
    for row in range(len(bounds)):
        z = np.uint64(0x9E3779B97F4A7C15)
        for at in range(bounds[row, 0] + 1, bounds[row, 1]):
            z = (z ^ np.uint64(data[at])) * np.uint64(0xBF58476D1CE4E5B9)
            z ^= z >> np.uint64(29)
        out[row] = z
