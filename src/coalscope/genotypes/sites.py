"""Biallelic sites in batches, as every source of genotypes gives them."""

import itertools as it
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.genome.chromosomes import Region
from coalscope.genotypes import streams
from coalscope.genotypes.source import (
    DEPTH,
    DETAILS,
    FAILED,
    NO_READS,
    PHASE_SET,
    POLYPLOID,
    READS,
    THIRD,
    UNKNOWN,
    Records,
    Request,
    Source,
)

BATCH_CALLS = 1 << 18  # small enough for a batch to stay in the processor's cache
DOUBTS = {NO_READS: "without reads", FAILED: "failed their own filter"}
WITHOUT_CALLS = "without calls"

_MOST_READS = np.iinfo(np.int16).max


@dataclass(frozen=True)
class Sites:
    """Consecutive sites on one chromosome. What was not asked for, or is not known, is None."""

    chromosome: str
    positions: np.ndarray
    alleles: IntArray  # [site, 2 x sample]: 0 or 1, -1 if missing, -2 after a haploid call
    unphased: BoolArray  # whether the site has a heterozygous call without phase
    ancestral: IntArray | None = None  # 0, 1, UNKNOWN or THIRD
    depth: IntArray | None = None  # [site, sample]: DP, or else the sum of AD; -1 if unknown
    allele_depths: IntArray | None = None  # [site, sample, allele 0 or 1]; -1 if unknown
    phase_sets: IntArray | None = None  # [site, sample]: PS, or 0 for a call that names none

    def where(self, keep: BoolArray) -> "Sites":
        return self if keep.all() else self.taking(keep, self.chromosome)

    def taking(self, rows: BoolArray | slice, chromosome: str) -> "Sites":
        _, *arrays = vars(self).values()
        taken: Any = [None if x is None else x[rows] for x in arrays]
        return Sites(chromosome, *taken)


class Constant(NamedTuple):
    """Stretches of one chromosome that were called, and where the samples show a single allele."""

    chromosome: str
    first: np.ndarray  # 1-based and inclusive
    last: np.ndarray
    called: IntArray  # [stretch, sample]: how many of its alleles were called


class _Alleles(NamedTuple):
    """What the chosen samples show at each record."""

    low: IntArray  # the numbers of the lowest allele and the highest; -1 if none is called
    high: IntArray
    kinds: IntArray  # how many alleles; 1 stands for none too, and 3 for any more
    unphased: IntArray


class SiteReader:
    """The chosen samples of one source, in batches that are the same from any format.

    With an `outgroup`, sites come with their ancestral allele: the one that those samples share, or
    if it names none, the one that the source itself states. With `screen`, a call is missing if it
    has no reads or has failed its own filter. `on_constant` hears of the bases that were called but
    do not vary. `dropped` counts the records left out, by reason, and `calls_dropped` the calls.
    With `every_record`, all that passed their filters are given, with their highest allele as 1.
    """

    def __init__(
        self,
        source: Source,
        samples: Sequence[str] | None,
        region: Region | None = None,
        outgroup: Sequence[str] | None = None,
        offsets: range | None = None,
        *,
        screen: bool = True,
        depths: bool = False,
        phase_sets: bool = False,
        on_constant: Callable[[Constant], None] | None = None,
        every_record: bool = False,
    ) -> None:
        self.name, self.dropped, self.calls_dropped = source.name, Counter[str](), Counter[str]()
        self._source, self._region, self._outgroup = source, region, outgroup
        present = _present(source, [*(samples or ()), *(outgroup or ())])
        outside = set(outgroup or ())
        samples = [name for name in present if name not in outside] if samples is None else samples
        wanted = set(samples)
        self.kept = [name for name in present if name in wanted]  # batches keep the source's order
        if not self.kept:
            raise InputError(
                "all its samples are the outgroup.", "Mend --outgroup.", file=self.name
            )
        loaded = [name for name in present if name in wanted or name in outside]
        self._is_kept = np.array([name in wanted for name in loaded])
        index = {name: i for i, name in enumerate(self.kept)}
        self.columns = np.array([index[name] for name in samples], int)
        self.batch_size = max(BATCH_CALLS // len(loaded), 64)
        self.thinning = 1  # only one batch in so many is given
        self._fields = source.fields & {*["DP", "AD"] * depths, *["PS"] * phase_sets}
        self._on_constant, self._every_record = on_constant, every_record
        self._request = Request(
            loaded,
            offsets,
            ancestral=outgroup is not None and not outgroup,
            doubts=screen and bool(source.fields - {"PS"}),
            details=bool(self._fields),
        )

    def __iter__(self) -> Iterator[Sites]:
        found = self._source.records(self._request._replace(batch_size=self.batch_size))
        found = streams.in_order(streams.placed(found, self._source), self.name)
        batches = streams.in_batches(map(self._wanted, found), self.batch_size)
        for records in it.islice(batches, 0, None, self.thinning):
            yield from self._sites(self._of_kept(self._without_doubts(records)))

    def _wanted(self, records: Records) -> Records:
        inside = np.ones(len(records.positions), bool)
        if region := self._region:
            # A block of reference calls may begin before the region, and reach into it.
            nearest = records.ends.clip(max=np.maximum(records.positions, region.first))
            for name, rows in streams.runs(records.chromosomes):
                inside[rows] = region.holds(name, nearest[rows])
            records = records._replace(positions=nearest, ends=records.ends.clip(max=region.last))
        self.dropped += Counter({"failed a filter": int((inside & ~records.passed).sum())})
        inside &= records.passed
        return records if inside.all() else records.taking(inside)

    def _without_doubts(self, records: Records) -> Records:
        if records.doubts is None:
            return records
        calls = records.codes.reshape(-1, 2).copy()
        doubted = np.flatnonzero(records.doubts)
        doubted = doubted[(calls[doubted] > 1).any(axis=1)]  # the rest were missing already
        reasons = np.bincount(records.doubts.ravel()[doubted], minlength=len(DOUBTS) + 1)
        self.calls_dropped += Counter({why: int(reasons[i]) for i, why in DOUBTS.items()})
        calls[doubted] = calls[doubted].clip(max=0)
        return records._replace(codes=calls.reshape(records.codes.shape), doubts=None)

    def _of_kept(self, records: Records) -> Records:
        """Remove the outgroup's samples. The allele that they share becomes the ancestral one."""
        if not self._outgroup:
            return records
        is_kept, details = self._is_kept.repeat(2), records.details
        return records._replace(
            codes=records.codes.compress(is_kept, axis=1),
            stated=_shared_allele((records.codes[:, ~is_kept] >> 1) - 1),
            details=None if details is None else details[:, self._is_kept],
        )

    def _sites(self, records: Records) -> Iterator[Sites]:
        """The usable sites among records, one batch for each chromosome."""
        from coalscope.genotypes import _site_kernels

        alleles, facts = np.empty_like(records.codes), np.empty((len(records.codes), 4), np.int64)
        _site_kernels.classify(records.codes, alleles, facts)
        shown, ancestral = _Alleles(*facts.T), None
        undefined = (records.bases >> shown.high + 1) == 0
        if undefined.any() and not self._every_record:
            raise self._unusable_call(records.taking(undefined.argmax()))
        if self._outgroup is not None:
            cases = [records.stated == x for x in (UNKNOWN, shown.low, shown.high)]
            ancestral = np.select(cases, [UNKNOWN, 0, 1], THIRD)
        if self._on_constant:
            for stretches in _constant(records, shown, alleles):
                self._on_constant(stretches)
        keep = self._are_usable(records, shown, ancestral) | self._every_record
        details = self._details(records.details, shown) if records.details is not None else ()
        found = Sites("", records.positions, alleles, shown.unphased == 1, ancestral, *details)
        found = found.where(keep)
        return (found.taking(rows, name) for name, rows in streams.runs(records.chromosomes[keep]))

    def _are_usable(
        self, records: Records, shown: _Alleles, ancestral: IntArray | None
    ) -> BoolArray:
        """Which records are biallelic sites. The others are counted in `dropped`."""
        keep = (shown.kinds == 2) & _is_base(records, shown.low) & _is_base(records, shown.high)
        fixed = (shown.kinds == 1) & (ancestral == THIRD) & (shown.high >= 0)
        # Two sites at one position are one site with three alleles; but position 0 is no position.
        repeated = np.zeros_like(keep)
        repeated[keep] = streams.is_shared(records.chromosomes[keep], records.positions[keep])
        unplaced = keep & (records.positions == 0)
        unplaced[unplaced] = repeated[unplaced] | (records.chromosomes[unplaced] == "0")
        reasons = {
            "fixed for a derived allele": fixed,
            "not variable": (shown.kinds == 1) & ~fixed & (shown.high >= 0),
            WITHOUT_CALLS: shown.high < 0,
            "not single bases": (shown.kinds == 2) & ~keep,
            "over two alleles": (shown.kinds == 3) | (repeated & ~unplaced),
            "without a position": unplaced,
        }
        self.dropped.update({why: n for why, x in reasons.items() if (n := int(x.sum()))})
        return keep & ~repeated & ~unplaced

    def _details(self, details: IntArray, shown: _Alleles) -> tuple[IntArray | None, ...]:
        """The last three fields of `Sites`."""
        depth = own = None
        if self._fields - {"PS"}:
            reads = details[..., READS:]
            summed = np.where(reads[..., 0] < 0, -1, reads.clip(0).sum(axis=2))
            depth = np.where(details[..., DEPTH] < 0, summed, details[..., DEPTH])
            depth = depth.clip(-1, _MOST_READS).astype(np.int16)
        if "AD" in self._fields:
            slots = READS + np.column_stack([shown.low, shown.high])[:, None]
            own = np.take_along_axis(details, slots.clip(max=DETAILS - 1), axis=2)
            own = np.where(slots < DETAILS, own, -1).clip(-1, _MOST_READS).astype(np.int16)
        return depth, own, details[..., PHASE_SET].clip(0) if "PS" in self._fields else None

    def _unusable_call(self, record: Records) -> InputError:
        place = f"{record.chromosomes}:{record.positions:.0f}"
        if POLYPLOID not in record.codes:
            cause = f"a call at {place} names an allele not in ALT."
            return InputError(cause, "Mend or remove the record.", file=self.name)
        return InputError(
            f"sample {self.kept[record.codes.argmax() // 2]} has more than two alleles at {place}, "
            "so it is a polyploid or a pool.",
            "Only haploid and diploid individuals can be used. Leave the others out of --samples.",
            file=self.name,
        )


def _is_base(records: Records, allele: IntArray) -> BoolArray:
    return (allele >= 0) & (records.bases >> allele.clip(0, 63) & 1 == 1)


def _constant(records: Records, shown: _Alleles, alleles: IntArray) -> Iterator[Constant]:
    """The called stretches that do not vary.

    Each ends before the next record, or any variable one.
    """
    for name, rows in streams.runs(records.chromosomes):
        first, is_constant = records.positions[rows], shown.kinds[rows] == 1
        last = np.minimum(records.ends[rows], np.append(first[1:] - 1, records.ends[rows][-1]))
        keep = is_constant & _is_base(records.taking(rows), shown.high[rows]) & (last >= first)
        keep &= ~np.isin(first, first[~is_constant])
        if keep.any():
            called = (alleles[rows][keep] >= 0).view(np.int8)
            yield Constant(name, first[keep], last[keep], called[:, ::2] + called[:, 1::2])


def _present(source: Source, asked: list[str]) -> list[str]:
    """A source's samples, after checking that they include those that were asked for."""
    if not (present := source.samples):
        raise InputError("it has no samples.", "Use a file of genotypes.", file=source.name)
    if len(known := set(present)) < len(present):
        twice = listing(name for name, times in Counter(present).items() if times > 1)
        remedy = "Give each its own name; in a VCF, with `bcftools reheader --samples`."
        raise InputError(f"it has more than one sample named {twice}.", remedy, file=source.name)
    absent = [name for name in dict.fromkeys(asked) if name not in known]
    if absent and not source.is_alignment:
        cause = f"no sample named {listing(absent)}; it has {listing(present, 4)}."
        raise InputError(cause, "Mend the sample table, or choose --populations.", file=source.name)
    return present + absent


def _shared_allele(alleles: IntArray) -> IntArray:
    """For each row, the allele that all its calls show, or else UNKNOWN."""
    highest = alleles.max(axis=1)
    agree = ((alleles == highest[:, None]) | (alleles < 0)).all(axis=1)
    return np.where(agree & (highest >= 0), highest, UNKNOWN)
