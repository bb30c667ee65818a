"""Stretches of genome to keep or to leave out, from BED files: 0-based and half-open."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.tables.cells import is_number
from coalscope.core.tables.layouts import CHROMOSOME, Bare
from coalscope.core.tables.reading import TableSource, read_table
from coalscope.genome.chromosomes import chromosome_key

_ALIASES = {
    "chromosome": CHROMOSOME,
    "start": ("start", "chromstart", "startbp"),
    "end": ("end", "chromend", "endbp"),
}
_BED = Bare(
    {"chromosome": 0, "start": 1, "end": 2},
    lambda cells: len(cells) >= 3 and is_number(cells[1]) and is_number(cells[2]),
)


@dataclass(frozen=True)
class Intervals:
    """Stretches of genome, which may overlap."""

    bounds: Mapping[str, tuple[FloatArray, FloatArray]]  # sorted BED starts, and sorted ends

    def holds(self, key: str, positions: np.ndarray) -> BoolArray:
        """Which 1-based positions on a chromosome lie inside."""
        starts, ends = self.bounds.get(key, (np.empty(0), np.empty(0)))
        return starts.searchsorted(positions) > ends.searchsorted(positions)


def read_bed(source: TableSource) -> Intervals:
    cause, remedy = "not a BED file.", "Its first columns must be chromosome, start and end."
    table = read_table(source, _ALIASES, [{*_ALIASES}], [_BED], cause, remedy, is_ragged=True)
    starts, ends = table.positions("start", "end")
    for role, values in (("start", starts), ("end", ends)):
        if ends.max() < 1000:
            table.refuse_thousands_points(role)
        whole = (values >= 0) & (values == np.round(values))
        table.require(role, whole, "is not a position in bases.", "Mend the row.")
    table.require("end", ends >= starts, "is before the start.", "Mend the row.")
    keys = np.array([chromosome_key(name) for name in table.names("chromosome")])
    order = np.argsort(keys, kind="stable")
    names, firsts = np.unique(keys[order], return_index=True)
    rows = np.split(order, firsts[1:])
    return Intervals({str(n): (np.sort(starts[i]), np.sort(ends[i])) for n, i in zip(names, rows)})
