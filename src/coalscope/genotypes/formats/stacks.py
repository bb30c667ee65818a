"""What Stacks writes: loci that have no reference, and loci on a reference's minus strand."""

import itertools as it
import re
from collections.abc import Iterable, Iterator

from coalscope.genotypes import streams
from coalscope.genotypes.source import Records

UNPLACED = "un"  # the chromosome of all loci that were assembled without a reference

# An ID is the locus, and perhaps the site's column in it and the strand: 12_34, 12:34 or 12:34:-.
_ID = re.compile(r"(\d+)(?:[:_]\d+(:[+-])?)?")


def locus(chromosome: str, id: str) -> str:
    """A record's chromosome; or without a reference, its locus."""
    return found[1] if chromosome == UNPLACED and (found := _ID.fullmatch(id)) else chromosome


def needs_sorting(chromosome: str, id: str, *, is_named: bool) -> bool:
    """Whether records need sorting, judged by the first one and by Stacks' name in the header."""
    found = _ID.fullmatch(id)
    return chromosome != UNPLACED and bool(found and (found[2] or is_named))


def sorted_records(batches: Iterable[Records]) -> Iterator[Records]:
    """Stacks gives each locus from its cut site on, so backwards on the minus strand."""
    runs = ((name, x.taking(rows)) for x in batches for name, rows in streams.runs(x.chromosomes))
    for _, own in it.groupby(runs, lambda run: run[0]):
        records = Records.joined([x for _, x in own])
        yield records.taking(records.positions.argsort(kind="stable"))
