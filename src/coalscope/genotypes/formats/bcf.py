"""BCF, through htslib. With an index it can be cut, and its offsets then count bases."""

import bisect
import itertools as it
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError
from coalscope.core.tables.cells import plain_name
from coalscope.genotypes.formats import vcf
from coalscope.genotypes.source import (
    HAPLOID,
    LAST_ALLELE,
    POLYPLOID,
    UNKNOWN,
    Chooser,
    Place,
    Records,
    Request,
    Source,
)

_SCAFFOLD_BP = 100_000  # a shorter contig is taken to have records from end to end
_LAST_CODE, _OVER_TWO = 2 * LAST_ALLELE + 3, 2**30
_STALE = "its index is of another file.", "Index it again with `bcftools index --force`."


class _Contig(NamedTuple):
    name: str
    first: int  # the position at the first of its offsets
    offsets: range


class Bcf(Source):
    @contextmanager
    def _open(self) -> Iterator[Any]:
        from cyvcf2 import VCF
        from cyvcf2.cyvcf2 import set_htslib_log_level

        set_htslib_log_level(0)
        try:
            with closing(VCF(str(self.path))) as file:
                yield file
        except Exception as error:
            if type(error) not in (Exception, OSError, UnicodeDecodeError):  # cyvcf2's kinds
                raise
            cause = "its header or a record is malformed or cut short."
            raise InputError(cause, "Check it with `bcftools view`.", file=self.name) from error

    @cached_property
    def samples(self) -> list[str]:
        with self._open() as file:
            return [*map(plain_name, file.samples)]

    @cached_property
    def is_sorted(self) -> bool:  # type: ignore[override]
        """Whether it has an index, and one that leads to its first record."""
        if not self.path.with_name(self.path.name + ".csi").is_file():
            return False
        with self._open() as file:
            first = next(file, None)
            return first is not None and str(first) == str(_seek(file, first.CHROM, 0))

    @cached_property
    def estimated_records(self) -> int:
        with self._open() as file:
            return file.num_records if self.is_sorted else 0

    @cached_property
    def _contigs(self) -> list[_Contig]:
        """Those with records, in the header's order."""
        found, end = [], 0
        with self._open() as file:
            lengths = file.seqlens if "length=" in file.raw_header else it.repeat(0)
            for name, length in zip(file.seqnames, lengths):
                if record := _seek(file, name, 0):
                    first, start = record.POS, end
                    last = length if 0 < length < _SCAFFOLD_BP else _last_position(file, name)
                    end += max(last - first, 0) + 1
                    found.append(_Contig(name, first, range(start, end)))
        return found

    def offsets(self) -> range | None:
        return range(self._contigs[-1].offsets.stop) if self.is_sorted else None

    def places(self, offsets: Iterable[int], choose: Chooser) -> Iterator[Place]:
        with self._open() as file:
            for offset in offsets:
                found = self._between(file, range(offset, 2**62))
                yield choose(
                    Place(min(c.offsets.start + x.POS - c.first, c.offsets[-1]), x.CHROM, x.POS)
                    for c, x in found
                )

    def _between(self, file: Any, offsets: range) -> Iterator[tuple[_Contig, Any]]:
        """The index only finds where to begin: htslib's regions end at damage without a word."""
        record, names = None, {x.name for x in self._contigs}
        for contig in self._contigs:
            own, shift = contig.offsets, contig.first - contig.offsets.start
            if max(own.start, offsets.start) >= min(own.stop, offsets.stop):
                continue
            if record is None or contig.name != record.CHROM:
                record = _seek(file, contig.name, max(own.start, offsets.start) + shift)
            stop = offsets.stop + shift if offsets.stop < own.stop else 2**62
            while record and contig.name == record.CHROM and stop > record.POS:
                yield contig, record
                record = next(file, None)
            if record and record.CHROM not in names:
                raise InputError(*_STALE, file=self.name)

    def cohort_counts(self, records: int) -> IntArray:
        with self._open() as file:
            tags = [x.INFO.get(key) for x in it.islice(file, records) for key in ("AC", "AN")]
        return np.array([x if isinstance(x, int) else -1 for x in tags], int).reshape(-1, 2)

    def records(self, request: Request) -> Iterator[Records]:
        chosen = self.columns_of(request.samples)
        with self._open() as file:
            if len(chosen) < len(self.samples):
                file.set_samples(np.array(file.samples)[chosen].tolist())
            offsets = request.offsets
            found = file if offsets is None else (x for _, x in self._between(file, offsets))
            while rows := [self._row(x, request) for x in it.islice(found, request.batch_size)]:
                names, positions, calls, *rest = zip(*rows)
                wide = np.concatenate(calls).reshape(len(rows), -1)
                codes = wide.clip(HAPLOID, _LAST_CODE).astype(np.int8)
                codes[wide == _OVER_TWO] = POLYPLOID
                places = np.array(names, object), np.array(positions)
                yield Records(*places, codes, *map(np.array, rest))

    def _row(self, record: Any, request: Request) -> tuple[Any, ...]:
        alleles, stated = (record.REF, ",".join(record.ALT)), UNKNOWN
        if request.ancestral:
            stated = vcf.stated_allele(record.INFO.get("AA"), *alleles)
        codes, bases = self._codes(record, len(request.samples)), vcf.single_bases(*alleles)
        return record.CHROM, record.POS, codes, bases, stated, record.FILTER is None

    def _codes(self, record: Any, samples: int) -> IntArray:
        if "GT" not in (keys := record.FORMAT):
            return np.zeros((samples, 2), np.int32)
        if keys[0] != "GT":  # htslib may end the process on reading it
            raise vcf.misplaced_genotype(f"{record.CHROM}:{record.POS}", self.name)
        # This use of `format` is undocumented, and a third faster than `genotype.array()`.
        if (codes := record.format("GT", int)).shape[1] == 2:
            return codes
        padded = np.pad(codes, ((0, 0), (0, 2)), constant_values=HAPLOID)
        padded[padded[:, 2] >= 0, 1] = _OVER_TWO
        return padded[:, :2]


def _seek(file: Any, contig: str, position: int) -> Any:
    """The contig's first record at or after a position. Reading then goes on from there."""
    found = file(f"{{{contig}}}:{max(position, 1)}-")
    return next((x for x in found if position <= x.POS), None)


def _last_position(file: Any, contig: str) -> int:
    return bisect.bisect(range(2**31), False, key=lambda x: not _seek(file, contig, x)) - 1
