"""The steps that every format's stream of records goes through before its calls are looked at."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from coalscope.core.arrays import BoolArray
from coalscope.core.errors import InputError
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.source import Records, Request, Source

T = TypeVar("T")


def bundled(batches: Iterable[T], sites: int, size: Callable[[T], int]) -> Iterator[list[T]]:
    """Group small scaffolds into runs of about so many `sites`, to be processed together."""
    waiting, count = [], 0
    for batch in filter(size, batches):
        waiting.append(batch)
        if (count := count + size(batch)) >= sites:
            yield waiting
            waiting, count = [], 0
    if waiting:
        yield waiting


def placed(batches: Iterable[Records], source: Source) -> Iterator[Records]:
    """Put records that have no place at position 0, and refuse a source that has no others."""

    def marked(records: Records) -> Records:
        if not source.is_from_plink:
            return records
        has_place = records.chromosomes != "0"
        return records._replace(
            positions=records.positions * has_place, ends=records.ends * has_place
        )

    is_checked = False
    for records in map(marked, batches):
        if not is_checked and np.count_nonzero(records.positions == 0) > 1:
            every = map(marked, source.records(Request(source.samples[:1])))
            if not (is_checked := any(x.positions.any() for x in every)):
                raise InputError(
                    "no site has a place in the genome: every position, or chromosome, is 0.",
                    "Export the sites with their positions on a reference, or with each locus as "
                    "a chromosome. In dartR, give gl2vcf `snp.pos` and `snp.chr`.",
                    file=source.name,
                )
        yield records


def runs(chromosomes: np.ndarray) -> list[tuple[str, slice]]:
    """Each chromosome with its rows."""
    ends = [*(np.flatnonzero(chromosomes[1:] != chromosomes[:-1]) + 1).tolist(), len(chromosomes)]
    return [(chromosomes[a], slice(a, b)) for a, b in zip([0, *ends], ends) if b]


def is_repeat(chromosomes: np.ndarray, positions: np.ndarray) -> BoolArray:
    """For each record but the first, whether it lies where the one before it does."""
    same = np.diff(positions) == 0
    same[same] = chromosomes[1:][same] == chromosomes[:-1][same]
    return same


def is_shared(chromosomes: np.ndarray, positions: np.ndarray) -> BoolArray:
    """For each record, whether another lies where it does."""
    same = np.concatenate([[False], is_repeat(chromosomes, positions), [False]])
    return (same[:-1] | same[1:])[: len(positions)]


def in_order(batches: Iterable[Records], source: str) -> Iterator[Records]:
    """Pass the records on, checking that they are sorted."""
    chromosome, last, done = None, 0, set[str]()
    for records in batches:
        for name, rows in runs(records.chromosomes):
            positions = records.positions[rows]
            if not name:
                cause = f"a record at position {positions[0]} names no chromosome."
                raise InputError(cause, "Mend or remove it.", file=source)
            if name != chromosome and chromosome_key(name) in done:
                raise out_of_order(name, positions[0], source)
            if name == chromosome and positions[0] < last:
                raise out_of_order(name, positions[0], source)
            if (falls := positions[1:] < positions[:-1]).any():
                raise out_of_order(name, positions[falls.argmax() + 1], source)
            chromosome, last = name, positions[-1]
            done.add(chromosome_key(name))
        yield records


def in_batches(found: Iterable[Records], size: int) -> Iterator[Records]:
    """`size` records at a time, and any more that lie at the last one's position."""
    rest: list[Records] = []
    for many in bundled(found, size, lambda x: len(x.positions)):
        records, start = Records.joined(rest + many), 0
        cuts = np.flatnonzero(~is_repeat(records.chromosomes, records.positions)) + 1
        while (i := cuts.searchsorted(start + size)) < len(cuts):
            yield records.taking(slice(start, start := cuts[i]))
        rest = [records.taking(slice(start, None))]
    yield from rest


def out_of_order(chromosome: str, position: float, source: str) -> InputError:
    cause = f"the record at {chromosome}:{position:.0f} is out of order."
    return InputError(cause, "Sort the file with `bcftools sort`.", file=source)
