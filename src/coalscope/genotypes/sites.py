"""Biallelic sites in batches, as every source of genotypes gives them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.genome.chromosomes import Region, chromosome_key
from coalscope.genotypes.source import POLYPLOID, THIRD, UNKNOWN, Records, Request, Source

T = TypeVar("T")

BATCH_CALLS = 1 << 18  # small enough for a batch to stay in the processor's cache


@dataclass(frozen=True)
class Sites:
    """Consecutive sites on one chromosome."""

    chromosome: str
    positions: np.ndarray
    alleles: IntArray  # [site, 2 x sample]: 0 or 1, -1 if missing, -2 after a haploid call
    unphased: BoolArray  # whether the site has a heterozygous call without phase
    ancestral: IntArray | None = None  # 0, 1, UNKNOWN or THIRD, where it was asked for

    def where(self, keep: BoolArray) -> "Sites":
        return self if keep.all() else self.taking(keep, self.chromosome)

    def taking(self, rows: BoolArray | slice, chromosome: str) -> "Sites":
        arrays = self.positions[rows], self.alleles[rows], self.unphased[rows]
        return Sites(chromosome, *arrays, None if self.ancestral is None else self.ancestral[rows])


def bundled(batches: Iterable[T], sites: int, size: Callable[[T], int]) -> Iterator[list[T]]:
    """Small scaffolds are worked on many at a time: in runs of so many `sites`, none empty."""
    waiting, count = [], 0
    for batch in filter(size, batches):
        waiting.append(batch)
        if (count := count + size(batch)) >= sites:
            yield waiting
            waiting, count = [], 0
    if waiting:
        yield waiting


class SiteReader:
    """The chosen samples of one source. `dropped` counts the records left out, by reason.

    With an `outgroup`, sites come with their ancestral allele: the one that those samples share, or
    if it names none, the one that the source itself states. Batches are the same from any format.
    """

    def __init__(
        self,
        source: Source,
        samples: Sequence[str] | None,
        region: Region | None = None,
        outgroup: Sequence[str] | None = None,
        offsets: range | None = None,
    ) -> None:
        self.name, self.dropped = source.name, Counter[str]()
        self._source, self._region, self._outgroup, self._offsets = (
            source,
            region,
            outgroup,
            offsets,
        )
        present, outside = (
            _present(source, [*(samples or ()), *(outgroup or ())]),
            {*(outgroup or ())},
        )
        samples = [name for name in present if name not in outside] if samples is None else samples
        wanted = set(samples)
        self.kept = [name for name in present if name in wanted]  # batches keep the source's order
        if not self.kept:
            raise InputError(
                "all its samples are the outgroup.", "Mend --outgroup.", file=self.name
            )
        self._loaded = [name for name in present if name in wanted or name in outside]
        self._is_kept = np.repeat([name in wanted for name in self._loaded], 2)
        self.has_others = len(self._loaded) < len(present)
        index = {name: i for i, name in enumerate(self.kept)}
        self.columns = np.array([index[name] for name in samples], int)
        self.batch_size = max(BATCH_CALLS // len(self._loaded), 64)

    def __iter__(self) -> Iterator[Sites]:
        is_stated = self._outgroup is not None and not self._outgroup
        request = Request(self._loaded, self._offsets, self.batch_size, is_stated)
        found = _in_order(self._source.records(request), self.name)
        for records in _batches(map(self._wanted, found), self.batch_size):
            yield from self._biallelic(records)

    def _wanted(self, records: Records) -> Records:
        inside = np.ones(len(records.positions), bool)
        for name, rows in _runs(records.chromosomes) if self._region else ():
            inside[rows] = self._region is None or self._region.holds(name, records.positions[rows])
        self.dropped["failed a filter"] += int((inside & ~records.passed).sum())
        inside &= records.passed
        return records if inside.all() else records.taking(inside)

    def _biallelic(self, records: Records) -> Iterator[Sites]:
        """The usable sites among records, one batch for each chromosome."""
        from coalscope.genotypes import _site_kernels as kernels

        codes, stated, bases = records.codes, records.stated, records.bases
        if self._outgroup:
            stated = _shared_allele((codes[:, ~self._is_kept] >> 1) - 1)
            codes = codes.compress(self._is_kept, axis=1)
        alleles, facts = np.empty(codes.shape, np.int8), np.empty((len(codes), 4), np.int64)
        kernels.classify(codes, alleles, facts)
        low, high, shown, unphased = facts.T
        if (undefined := (bases >> high + 1) == 0).any():
            raise self._unusable_call(records.taking(undefined.argmax()))
        two = shown == kernels.TWO
        keep = two & ((bases >> np.clip(low, 0, 63)) & (bases >> np.clip(high, 0, 63)) & 1 == 1)
        constant, ancestral = shown == kernels.FEWER, None
        if self._outgroup is not None:
            cases = [stated == UNKNOWN, stated == low, stated == high]
            ancestral = np.select(cases, [UNKNOWN, 0, 1], THIRD)
            fixed = constant & (ancestral == THIRD) & (high >= 0)
            self.dropped["fixed for a derived allele"] += int(fixed.sum())
            constant &= ~fixed
        self.dropped["not variable"] += int(constant.sum())
        self.dropped["not single bases"] += int((two & ~keep).sum())
        # Two sites at one position are one site with three alleles.
        same = np.pad(_is_repeat(records.chromosomes[keep], records.positions[keep]), 1)
        repeated = (same[:-1] | same[1:])[: keep.sum()]
        self.dropped["over two alleles"] += int((shown == kernels.MORE).sum() + repeated.sum())
        keep[keep] = ~repeated
        found = Sites("", records.positions, alleles, unphased == 1, ancestral).where(keep)
        return (found.taking(rows, name) for name, rows in _runs(records.chromosomes[keep]))

    def _unusable_call(self, record: Records) -> InputError:
        call = f"a call at {record.chromosomes}:{record.positions:.0f}"
        if POLYPLOID in record.codes:
            remedy = "Only haploids and diploids can be used."
            return InputError(f"{call} has more than two alleles.", remedy, file=self.name)
        remedy = "Mend or remove the record."
        return InputError(f"{call} names an allele not in ALT.", remedy, file=self.name)


def _present(source: Source, asked: list[str]) -> list[str]:
    """A source's samples, once they are known to include those asked for."""
    if not (present := source.samples):
        raise InputError("it has no samples.", "Use a file of genotypes.", file=source.name)
    if len(known := set(present)) < len(present):
        twice = listing(name for name, times in Counter(present).items() if times > 1)
        remedy = "Give each sample its own name, as with `bcftools reheader --samples`."
        raise InputError(f"it has more than one sample named {twice}.", remedy, file=source.name)
    absent = [name for name in dict.fromkeys(asked) if name not in known]
    if absent and not source.is_alignment:
        cause = f"no sample named {listing(absent)}; it has {listing(present, 4)}."
        raise InputError(cause, "Mend the sample table, or choose --populations.", file=source.name)
    return present + absent


def _runs(chromosomes: np.ndarray) -> list[tuple[str, slice]]:
    """Each chromosome with its rows."""
    ends = [*(np.flatnonzero(chromosomes[1:] != chromosomes[:-1]) + 1).tolist(), len(chromosomes)]
    return [(chromosomes[a], slice(a, b)) for a, b in zip([0, *ends], ends) if b]


def _is_repeat(chromosomes: np.ndarray, positions: np.ndarray) -> BoolArray:
    """For each record but the first, whether it lies where the one before it does."""
    same = np.diff(positions) == 0
    same[same] = chromosomes[1:][same] == chromosomes[:-1][same]
    return same


def _in_order(batches: Iterable[Records], source: str) -> Iterator[Records]:
    chromosome, last, done = None, 0, set[str]()
    for records in batches:
        for name, rows in _runs(records.chromosomes):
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


def _batches(found: Iterable[Records], size: int) -> Iterator[Records]:
    """`size` records at a time, and any more that lie at the last one's position."""
    rest: list[Records] = []
    for many in bundled(found, size, lambda x: len(x.positions)):
        records, start = Records.joined(rest + many), 0
        cuts = np.flatnonzero(~_is_repeat(records.chromosomes, records.positions)) + 1
        while (i := cuts.searchsorted(start + size)) < len(cuts):
            yield records.taking(slice(start, start := cuts[i]))
        rest = [records.taking(slice(start, None))]
    yield from rest


def out_of_order(chromosome: str, position: float, source: str) -> InputError:
    cause = f"the record at {chromosome}:{position:.0f} is out of order."
    return InputError(cause, "Sort the file with `bcftools sort`.", file=source)


def _shared_allele(alleles: IntArray) -> IntArray:
    """For each row, the allele that all its calls show, or else UNKNOWN."""
    highest = alleles.max(axis=1)
    agree = ((alleles == highest[:, None]) | (alleles < 0)).all(axis=1)
    return np.where(agree & (highest >= 0), highest, UNKNOWN)
