"""Many rows at once, parsed by Arrow with no Python string made for each cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import compute, csv

from coalscope.core.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Column(Sequence[str]):
    cells: Any

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, row: Any) -> Any:
        return self.cells[row].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells.to_pylist())

    def floats(self) -> FloatArray:
        """The cells as numbers. Raises ValueError if any cell is not a plain number."""
        return self.cells.cast(pa.float64()).to_numpy().copy()

    def distinct(self) -> tuple[list[str], IntArray]:
        """As `Table.distinct`."""
        encoded = self.cells.combine_chunks().dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def columns(
    text: str, separator: str, width: int, roles: Mapping[str, int], first_heading: str
) -> dict[str, Column] | None:
    """Parse the text into columns. None if a row is incomplete, or repeats the header."""
    names = [*map(str, range(width))]
    try:
        table = csv.read_csv(
            pa.py_buffer(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    first = compute.utf8_trim_whitespace(table[0])
    if compute.any(compute.is_in(first, pa.array(["", first_heading]))).as_py():
        return None
    return {role: Column(table[i]) for role, i in roles.items()}
