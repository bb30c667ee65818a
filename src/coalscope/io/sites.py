"""Biallelic sites in batches, as every source of genotypes gives them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coalscope.arrays import BoolArray, IntArray
from coalscope.errors import InputError, listing
from coalscope.genome import Region

BATCH_CALLS = 1 << 18  # small enough for a batch to stay in the processor's cache


@dataclass(frozen=True)
class Sites:
    """Consecutive sites on one chromosome."""

    chromosome: str
    positions: np.ndarray
    alleles: IntArray  # [site, 2 x sample]: 0 or 1, -1 if missing, -2 after a haploid call
    unphased: BoolArray  # whether the site has a heterozygous call without phase

    def where(self, keep: BoolArray) -> Self:
        if keep.all():
            return self
        arrays = {name: getattr(self, name)[keep] for name in ("positions", "alleles", "unphased")}
        return replace(self, **arrays)


class SiteReader:
    """The chosen samples of one source. `dropped` counts the records left out, by reason."""

    can_reopen = True

    def __init__(
        self,
        name: str,
        present: Sequence[str],
        samples: Sequence[str] | None,
        region: Region | None,
    ) -> None:
        self.name, self.region = name, region
        self.dropped: Counter[str] = Counter()
        wanted = set(present if samples is None else samples)
        if absent := wanted.difference(present):
            names = listing(name for name in samples or () if name in absent)
            cause = f"no sample named {names}; it has {listing(present, 4)}."
            raise InputError(cause, "Mend the sample table, or choose --populations.", file=name)
        self.kept = [name for name in present if name in wanted]  # batches keep the source's order
        self.has_others = len(self.kept) < len(present)
        index = {name: i for i, name in enumerate(self.kept)}
        self.columns = np.array([index[name] for name in samples or present], int)
        self.batch_size = max(BATCH_CALLS // max(len(self.kept), 1), 64)

    def __iter__(self) -> Iterator[Sites]:
        return (sites for sites in self._read() if len(sites.positions))

    def _read(self) -> Iterator[Sites]:
        raise NotImplementedError

    def _biallelic(
        self, chromosome: str, positions: Any, bases: IntArray, codes: IntArray
    ) -> Sites:
        """The usable sites among records with BCF's codes [record, 2 x sample].

        Bit i of `bases` is set if allele i is one base, and one more bit marks the alleles' end.
        """
        from coalscope.io import _site_kernels as kernels

        alleles, facts = np.empty(codes.shape, np.int8), np.empty((len(codes), 4), np.int64)
        kernels.classify(codes, alleles, facts)
        low, high, shown, unphased = facts.T
        if (undefined := (bases >> np.clip(high + 1, 0, 62)) == 0).any():
            cause = f"a call at {chromosome}:{positions[undefined][0]} names an allele not in ALT."
            raise InputError(cause, "Mend or remove the record.", file=self.name)
        two = shown == kernels.TWO
        keep = two & ((bases >> np.clip(low, 0, 63)) & (bases >> np.clip(high, 0, 63)) & 1 == 1)
        self.dropped["not variable"] += int((shown == kernels.FEWER).sum())
        self.dropped["not single bases"] += int((two & ~keep).sum())
        # Two sites at one position are one site with three alleles.
        same = np.diff(positions[keep], prepend=-1, append=-1) == 0
        repeated = same[:-1] | same[1:]
        self.dropped["over two alleles"] += int((shown == kernels.MORE).sum() + repeated.sum())
        keep[keep] = ~repeated
        return Sites(chromosome, positions, alleles, unphased == 1).where(keep)
