"""Chromosomes: their names, their regions, and tables of their lengths."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from coalscope.core.arrays import BoolArray
from coalscope.core.errors import InputError
from coalscope.core.tables.cells import is_number
from coalscope.core.tables.layouts import CHROMOSOME, Bare
from coalscope.core.tables.reading import TableSource, read_table

_NAMED = r"chr(?:om(?:osomes?)?)?+_?([a-z]*\d[0-9a-z]*|[ivx]+|mt|un|[a-z])(?![a-z])"

_NUMBERED = re.compile(r"(?:chr(?:om(?:osome)?)?_?)?0*([0-9]+)(?:\.0)?")
LONGEST_CHROMOSOME_CM = 10_000

_ALIASES = {
    "chromosome": (*CHROMOSOME, "name"),
    "length": ("lengthcm", "cm", "geneticlength", "lengthbp", "bp", "length", "size"),
}
_LENGTHS = Bare({"chromosome": 0, "length": 1}, lambda x: len(x) in (2, 5) and is_number(x[1]))


def chromosome_key(name: str) -> str:
    """The form in which names are compared: `chr1`, `Chr01`, `1` and `1.0` are one chromosome."""
    found = _NUMBERED.fullmatch(key := name.lower())
    return found[1] if found else key.removeprefix("chr")


def chromosome_in(path: str) -> str | None:
    """The chromosome that a file's name holds, as in plink.chr20.map or Oreochromis_chr1.map."""
    name = Path(path).name.lower()
    # One that begins a word is the likeliest.
    found = re.search(f"(?<![a-z]){_NAMED}", name) or re.search(_NAMED, name)
    return chromosome_key(found[1]) if found else None


@dataclass(frozen=True)
class Region:
    """Part of one chromosome, 1-based and inclusive."""

    chromosome: str
    first: int = 0
    last: int = 2**62

    def holds(self, chromosome: str, positions: np.ndarray) -> BoolArray:
        is_here = chromosome_key(chromosome) == chromosome_key(self.chromosome)
        return is_here & (positions >= self.first) & (positions <= self.last)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read CHROM or CHROM:FROM-TO."""
        chromosome, colon, span = text.strip().rpartition(":")
        if not colon:
            return cls(span)
        found = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", span.replace(",", ""))
        if not found or int(found[1]) > int(found[2]):
            remedy = "Write CHROM or CHROM:FROM-TO, as in chr20:1000000-2000000."
            raise InputError(f"cannot read the region '{text}'.", remedy)
        return cls(chromosome, int(found[1]), int(found[2]))


def read_chromosome_lengths(source: TableSource, rate: float | None = None) -> dict[str, float]:
    """Lengths in cM, by `chromosome_key`. With a `rate`, they may be in bases, as in a .fai."""
    cause, remedy = "found no chromosome lengths.", "Name two columns chrom and length_cm."
    table = read_table(source, _ALIASES, [{*_ALIASES}], [_LENGTHS], cause, remedy)
    lengths = table.numbers("length")
    unit = table.unit("length") or ("bp" if lengths.max() > LONGEST_CHROMOSOME_CM else "cm")
    if unit == "bp":
        lengths = 100 * (rate or np.nan) * lengths
    plausible = (lengths > 0) & (lengths <= LONGEST_CHROMOSOME_CM)
    cause = f"is not between 0 and {LONGEST_CHROMOSOME_CM:,} cM."
    table.require("length", plausible, cause, "Give cM, or --rate for lengths in bases.")
    keys = [chromosome_key(name) for name in table.names("chromosome", sums=("sum", "genome"))]
    table.require_once("chromosome", keys, "chromosome")
    return dict(zip(keys, lengths.tolist()))
