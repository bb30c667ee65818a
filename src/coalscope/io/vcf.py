"""Biallelic single-base sites from a VCF or BCF file, in batches, through htslib."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coalscope.arrays import BoolArray, IntArray
from coalscope.errors import InputError, listing
from coalscope.genome import Region, chromosome_key
from coalscope.storage import FilePath, existing

_BATCH_CALLS = 1 << 18  # small enough for a batch to stay in the processor's cache
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


@dataclass(frozen=True)
class Sites:
    """Consecutive sites on one chromosome."""

    chromosome: str
    positions: IntArray
    alleles: IntArray  # [site, 2 x sample]: 0 or 1, -1 if missing, -2 after a haploid call
    unphased: BoolArray  # whether the site has a heterozygous call without phase

    def where(self, keep: BoolArray) -> Self:
        if keep.all():
            return self
        arrays = {name: getattr(self, name)[keep] for name in ("positions", "alleles", "unphased")}
        return replace(self, **arrays)


@functools.lru_cache(4096)
def _single_bases(*alleles: str) -> int:
    """Bit i is set if allele i is one base, and one more bit marks the end of the alleles."""
    is_base = [allele.upper() in ("A", "C", "G", "T") for allele in alleles[:62]]
    return sum(bit << i for i, bit in enumerate([*is_base, True]))


class VcfReader:
    """The chosen samples of one file. `dropped` counts the records left out, by reason."""

    def __init__(self, path: FilePath, samples: Sequence[str], region: Region | None) -> None:
        self.path, self.region = path, region
        self.dropped: Counter[str] = Counter()
        self._vcf = _open(path)
        present = set(self._vcf.samples)
        if absent := [name for name in samples if name not in present]:
            cause = f"no sample named {listing(absent)}; it has {listing(self._vcf.samples, 4)}."
            raise InputError(cause, "Mend the sample table, or choose --populations.", file=path)
        if len(samples) < len(present):
            self._vcf.set_samples(list(samples))
        index = {name: i for i, name in enumerate(self._vcf.samples)}
        self.columns = np.array([index[name] for name in samples])  # htslib keeps the file's order

    def __iter__(self) -> Iterator[Sites]:
        with closing(self._vcf):
            for chromosome, records in self._batches():
                if len((sites := self._sites(chromosome, records)).positions):
                    yield sites

    def _batches(self) -> Iterator[tuple[str, list[Any]]]:
        """Records that pass their filters, cut between chromosomes and never within a position."""
        size = max(_BATCH_CALLS // len(self.columns), 64)
        first, last = (self.region.first, self.region.last) if self.region else (0, 2**62)
        chromosome, previous, wanted, done = "", 0, False, set[str]()
        batch: list[Any] = []
        for variant in self._variants():
            position = variant.POS
            if chromosome != variant.CHROM:
                if not variant.CHROM:  # htslib makes a record of an empty line
                    continue
                if batch:
                    yield chromosome, batch
                chromosome, previous, batch = variant.CHROM, 0, []
                if (key := chromosome_key(chromosome)) in done:
                    raise self._unsorted(chromosome, position)
                done.add(key)
                wanted = self.region is None or key == chromosome_key(self.region.chromosome)
            if position < previous:
                raise self._unsorted(chromosome, position)
            if len(batch) >= size and position > previous:
                yield chromosome, batch
                batch = []
            previous = position
            if not (wanted and first <= position <= last):
                continue
            if variant.FILTER is not None:
                self.dropped["failed a filter"] += 1
                continue
            # Undocumented, and a third faster than `genotype.array()`: BCF's raw codes.
            codes = variant.format("GT", int)
            batch.append((position, _single_bases(variant.REF, *variant.ALT), codes))
        if batch:
            yield chromosome, batch

    def _variants(self) -> Iterator[Any]:
        variant = None
        try:
            for variant in self._vcf:
                yield variant
        except Exception as error:  # cyvcf2 raises nothing more specific
            where = f"record after {variant.CHROM}:{variant.POS}" if variant else "first record"
            cause = f"the {where} is malformed or cut short."
            raise InputError(cause, "Check it with `bcftools view`.", file=self.path) from error

    def _unsorted(self, chromosome: str, position: int) -> InputError:
        cause = f"the record at {chromosome}:{position} is out of order."
        return InputError(cause, "Sort the file with `bcftools sort`.", file=self.path)

    def _sites(self, chromosome: str, records: list[Any]) -> Sites:
        from coalscope.io import _vcf_kernels as kernels

        positions, bases = (np.array([record[i] for record in records]) for i in (0, 1))
        pairs = [
            gt if gt is not None and gt.shape[1] == 2 else self._paired(chromosome, position, gt)
            for position, _, gt in records
        ]
        codes = np.concatenate(pairs).reshape(len(records), -1)
        alleles, facts = np.empty(codes.shape, np.int8), np.empty((len(codes), 4), np.int64)
        kernels.classify(codes, alleles, facts)
        low, high, shown, unphased = facts.T
        if (undefined := (bases >> np.clip(high + 1, 0, 62)) == 0).any():
            cause = f"a call at {chromosome}:{positions[undefined][0]} names an allele not in ALT."
            raise InputError(cause, "Mend or remove the record.", file=self.path)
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

    def _paired(self, chromosome: str, position: int, codes: IntArray | None) -> IntArray:
        """Two codes for each sample, from a record that has some other number."""
        if codes is None:
            cause = f"the record at {chromosome}:{position} has no GT field."
            raise InputError(cause, "Use a file of called genotypes.", file=self.path)
        if (codes[:, 2:] >= 0).any():
            cause = f"a call at {chromosome}:{position} has more than two alleles."
            raise InputError(cause, "Only haploids and diploids can be used.", file=self.path)
        return np.pad(codes, ((0, 0), (0, 1)), constant_values=-4)[:, :2]


def _open(path: FilePath) -> Any:
    from cyvcf2 import VCF
    from cyvcf2.cyvcf2 import set_htslib_log_level

    if (file := existing(path)).is_file():
        with file.open("rb") as raw:
            start = raw.read(16)
            raw.seek(max(file.stat().st_size - len(_BGZF_END), 0))
            # Cut between two blocks, such a file would read as a whole and shorter one.
            if start[:4] == _BGZF_END[:4] and start[12:14] == b"BC" and raw.read() != _BGZF_END:
                raise InputError("the file is cut short.", "Copy or make it again.", file=path)
    set_htslib_log_level(0)
    try:
        return VCF(str(file.absolute()))
    except Exception as error:
        remedy = "Check it with `bcftools view --header-only`."
        raise InputError("not a VCF or BCF file with a valid header.", remedy, file=path) from error
