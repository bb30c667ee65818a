"""Biallelic sites in batches, as every source of genotypes gives them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.genome.chromosomes import Region

T = TypeVar("T")

BATCH_CALLS = 1 << 18  # small enough for a batch to stay in the processor's cache
UNKNOWN, THIRD = -1, -2  # an ancestral allele that is not known, or is not one of the site's two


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
    if it names none, the one that the source itself states.
    """

    can_reopen = True

    def __init__(
        self,
        name: str,
        present: Sequence[str],
        samples: Sequence[str] | None,
        region: Region | None,
        outgroup: Sequence[str] | None = None,
    ) -> None:
        self.name, self.region, self.outgroup = name, region, outgroup
        self.dropped: Counter[str] = Counter()
        if not present:
            raise InputError("it has no samples.", "Use a file of genotypes.", file=name)
        outside = set(outgroup or ())
        samples = [name for name in present if name not in outside] if samples is None else samples
        wanted = set(samples)
        if absent := (wanted | outside).difference(present):
            names = listing(name for name in (*samples, *(outgroup or ())) if name in absent)
            cause = f"no sample named {names}; it has {listing(present, 4)}."
            raise InputError(cause, "Mend the sample table, or choose --populations.", file=name)
        self.kept = [name for name in present if name in wanted]  # batches keep the source's order
        if not self.kept:
            raise InputError("all its samples are the outgroup.", "Mend --outgroup.", file=name)
        self.loaded = [name for name in present if name in wanted or name in outside]
        self._is_kept = np.repeat([name in wanted for name in self.loaded], 2)
        self.has_others = len(self.loaded) < len(present)
        index = {name: i for i, name in enumerate(self.kept)}
        self.columns = np.array([index[name] for name in samples], int)
        self.batch_size = max(BATCH_CALLS // len(self.loaded), 64)

    def __iter__(self) -> Iterator[Sites]:
        return (sites for sites in self._read() if len(sites.positions))

    def _read(self) -> Iterator[Sites]:
        raise NotImplementedError

    def _biallelic(
        self,
        runs: Sequence[tuple[str, int]],
        positions: Any,
        bases: IntArray,
        codes: IntArray,
        stated: IntArray | None = None,
    ) -> Iterator[Sites]:
        """The usable sites among records with BCF's codes [record, 2 x loaded sample].

        The records come in `runs`, each a chromosome and a number of them, which make a batch each.
        Bit i of `bases` is set if allele i is one base, and one more bit marks the alleles' end.
        `stated` is the number of the allele that the source calls ancestral, or UNKNOWN or THIRD.
        """
        from coalscope.genotypes import _site_kernels as kernels

        if self.outgroup:
            stated = _shared_allele((codes[:, ~self._is_kept] >> 1) - 1)
            codes = codes.compress(self._is_kept, axis=1)
        alleles, facts = np.empty(codes.shape, np.int8), np.empty((len(codes), 4), np.int64)
        kernels.classify(codes, alleles, facts)
        low, high, shown, unphased = facts.T
        run = np.repeat(range(len(runs)), [count for _, count in runs])
        if (undefined := (bases >> np.clip(high + 1, 0, 62)) == 0).any():
            i = undefined.argmax()
            cause = f"a call at {runs[run[i]][0]}:{positions[i]} names an allele not in ALT."
            raise InputError(cause, "Mend or remove the record.", file=self.name)
        two = shown == kernels.TWO
        keep = two & ((bases >> np.clip(low, 0, 63)) & (bases >> np.clip(high, 0, 63)) & 1 == 1)
        constant, ancestral = shown == kernels.FEWER, None
        if self.outgroup is not None and stated is not None:
            cases = [stated == UNKNOWN, stated == low, stated == high]
            ancestral = np.select(cases, [UNKNOWN, 0, 1], THIRD)
            fixed = constant & (ancestral == THIRD) & (high >= 0)
            self.dropped["fixed for a derived allele"] += int(fixed.sum())
            constant &= ~fixed
        self.dropped["not variable"] += int(constant.sum())
        self.dropped["not single bases"] += int((two & ~keep).sum())
        # Two sites at one position are one site with three alleles.
        same = np.zeros(keep.sum() + 1, bool)
        same[1:-1] = (np.diff(positions[keep]) == 0) & (np.diff(run[keep]) == 0)
        repeated = same[:-1] | same[1:]
        self.dropped["over two alleles"] += int((shown == kernels.MORE).sum() + repeated.sum())
        keep[keep] = ~repeated
        found = Sites("", positions, alleles, unphased == 1, ancestral).where(keep)
        bounds = run[keep].searchsorted(range(len(runs) + 1)).tolist()
        for (chromosome, _), first, last in zip(runs, bounds, bounds[1:]):
            yield found.taking(slice(first, last), chromosome)


def out_of_order(chromosome: str, position: float, source: str) -> InputError:
    cause = f"the record at {chromosome}:{position:.0f} is out of order."
    return InputError(cause, "Sort the file with `bcftools sort`.", file=source)


def _shared_allele(alleles: IntArray) -> IntArray:
    """For each row, the allele that all its calls show, or else UNKNOWN."""
    highest = alleles.max(axis=1)
    agree = ((alleles == highest[:, None]) | (alleles < 0)).all(axis=1)
    return np.where(agree & (highest >= 0), highest, UNKNOWN)
