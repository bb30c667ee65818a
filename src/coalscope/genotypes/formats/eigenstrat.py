"""EIGENSTRAT's calls: as text, packed by variant (GENO), or packed by sample (TGENO)."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError
from coalscope.core.tables.layouts import Bare
from coalscope.core.tables.reading import Table, read_table
from coalscope.genome.samples import Samples
from coalscope.genotypes.formats.matrices import Calls, Matrix, bare

_IND = Bare({"id": 0, "population": 2}, lambda x: len(x) >= 3 and x[1].upper() in ("M", "F", "U"))
_IGNORED = "Ignore"  # the label of a sample that EIGENSOFT leaves out
_SHORTEST = 48  # the fewest bytes in a packed file's header or row

# By a call's value, which counts copies of the first allele, or is 3 or 9 if it is missing.
_CODES = np.array([(4, 4), (2, 4), (2, 2), *[(0, 0)] * 7], np.int8).view(np.int16).ravel()


class Eigenstrat(Matrix):
    """Its genetic positions are not used: `convertf` makes them up where it is given none."""

    endings = ".snp", ".ind"
    layouts = (
        bare("id", "chromosome", "Morgans", "position", "reference", "others"),
        bare("id", "chromosome", "Morgans", "position"),
    )

    @cached_property
    def _people(self) -> tuple[list[str], list[str]]:
        cause, remedy = "not a table of samples.", "Its columns should be: name, sex and group."
        path = self._beside(self.endings[1])
        table: Table = read_table(path, {}, [], [_IND], cause, remedy, is_ragged=True)
        return table.text("id"), table.text("population")

    @cached_property
    def samples(self) -> list[str]:
        return self._people[0]

    def populations(self) -> Samples | None:
        if not (kept := [x for x in zip(*self._people) if x[1] != _IGNORED]):
            return None
        return Samples(ids=[x for x, _ in kept], populations=[x for _, x in kept])

    @cached_property
    def _line_starts(self) -> IntArray:
        """The offset of each variant's line in a text file."""
        starts, at = [], 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if digits := line.removeprefix(codecs.BOM_UTF8).strip():
                    if len(digits) != len(self.samples) or digits.translate(None, b"0129"):
                        cause = f"not {len(self.samples):,} of the digits 0, 1, 2 and 9."
                        remedy = "Each line should have one for each sample, with no separator."
                        raise InputError(cause, remedy, file=self.name, line=number)
                    starts.append(at + line.index(digits[:1]))
                at += len(line)
        if len(starts) != self.estimated_records:
            raise self._mismatch(f"it has {len(starts):,} lines")
        return np.array(starts)

    def _packed(self, count: int, length: int, *, is_by_sample: bool) -> IntArray:
        """[row, byte], for so many rows of `length` calls, four to a byte."""
        width, size = max(-(-length // 4), _SHORTEST), self.path.stat().st_size
        header = _SHORTEST if is_by_sample else width
        with self.path.open("rb") as file:
            stated = file.read(_SHORTEST).decode(errors="replace").split()[1:3]
        if stated != [str(len(self.samples)), str(self.estimated_records)]:
            raise self._mismatch(f"its header says {' and '.join(stated)}")
        if size != header + count * width:
            raise self._mismatch(f"it has {size:,} bytes, not {header + count * width:,}")
        return np.memmap(self.path, np.uint8, "r", header, (count, width))

    @contextmanager
    def _calls(self, columns: IntArray) -> Iterator[Calls]:
        with self.path.open("rb") as file:
            start, sizes = file.read(5), (len(self.samples), self.estimated_records)
        if start == b"TGENO":
            matrix = self._packed(*sizes, is_by_sample=True)
            yield lambda x: _coded(_unpacked(matrix[columns[:, None], x // 4], x).T)
        elif start.startswith(b"GENO"):
            matrix = self._packed(*sizes[::-1], is_by_sample=False)
            yield lambda x: _coded(_unpacked(matrix[x].take(columns // 4, axis=1), columns))
        else:
            starts, text = self._line_starts, np.memmap(self.path, np.uint8, "r")
            lines = np.lib.stride_tricks.sliding_window_view(text, sizes[0])
            yield lambda x: _coded(lines[starts[x]].take(columns, axis=1) - ord("0"))


def _unpacked(packed: IntArray, places: IntArray) -> IntArray:
    """From the bytes that hold the calls at these places along a row. The first is the highest."""
    return packed >> (6 - 2 * (places % 4)).astype(np.uint8) & 3


def _coded(values: IntArray) -> IntArray:
    return np.ascontiguousarray(_CODES.take(values)).view(np.int8)
