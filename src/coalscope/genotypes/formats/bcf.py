"""BCF, through htslib. With an index it can be cut, and its offsets then count bases."""

import bisect
import itertools as it
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError
from coalscope.core.tables.cells import plain_name
from coalscope.genotypes.formats import stacks, text, vcf
from coalscope.genotypes.source import (
    DETAILS,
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

# Finding where its records end takes half a millisecond a contig, too long for many scaffolds.
_MOST_MEASURED, _SCAFFOLD_BP = 200, 1_000_000
_LAST_CODE, _OVER_TWO = 2 * LAST_ALLELE + 3, 2**30
_STALE = "its index is of another file.", "Index it again with `bcftools index --force`."


class _Header(NamedTuple):
    samples: list[str]
    keys: list[str]  # of FORMAT
    has_index: bool
    records: int
    needs_sorting: bool
    is_from_plink: bool


class _Contig(NamedTuple):
    name: str
    first: int  # the position at the first of its offsets
    offsets: range  # the last one stands for all later positions too

    def place(self, position: int) -> Place:
        steps = min(max(position - self.first, 0), len(self.offsets) - 1)
        return Place(self.offsets[steps], self.name, self.first + steps)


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
    def _header(self) -> _Header:
        """An index is trusted if it leads to the first record."""
        with self._open() as file, text.open_text(self.path, self.name) as content:
            first, written = next(file, None), file.raw_header
            name, id = (first.CHROM, first.ID or "") if first else (stacks.UNPLACED, "")
            has_index = name != stacks.UNPLACED and Path(f"{self.path}.csi").is_file()
            has_index = has_index and str(first) == str(_seek(file, name, 0))
            record_bytes = 50 + 2 * len(file.samples) * len(first.FORMAT if first else ())
            return _Header(
                samples=[*map(plain_name, file.samples)],
                keys=re.findall(r"##FORMAT=<ID=(\w+)", written),
                has_index=has_index,
                records=file.num_records
                if has_index
                else content.estimated_bytes() // record_bytes,
                needs_sorting=stacks.needs_sorting(name, id, is_named="Stacks" in written),
                is_from_plink=vcf.PLINK in written,
            )

    @cached_property
    def samples(self) -> list[str]:
        return self._header.samples

    @cached_property
    def fields(self) -> frozenset[str]:
        return vcf.fields_among(self._header.keys, self.name)

    @cached_property
    def is_from_plink(self) -> bool:  # type: ignore[override]
        return self._header.is_from_plink

    @cached_property
    def is_sorted(self) -> bool:  # type: ignore[override]
        return self._header.has_index

    @cached_property
    def estimated_records(self) -> int:
        return self._header.records

    @cached_property
    def _contigs(self) -> list[_Contig]:
        """Those that may have records, in the header's order."""
        found, end = [], 0
        with self._open() as file:
            lengths = dict(re.findall(r"##contig=<ID=([^,>]+).*?,length=(\d+)", file.raw_header))
            for name in (names := file.seqnames):
                first, last = 0, int(lengths.get(name, 0))
                if len(names) <= _MOST_MEASURED or last >= _SCAFFOLD_BP:
                    if (record := _seek(file, name, 0)) is None:
                        continue
                    first, last = record.POS, _last_position(file, name)
                found.append(
                    _Contig(name, first, range(end, end := end + max(last - first, 0) + 1))
                )
        return found

    def offsets(self) -> range | None:
        return range(self._contigs[-1].offsets.stop) if self.is_sorted else None

    def places(self, offsets: Iterable[int], choose: Chooser) -> Iterator[Place]:
        with self._open() as file:
            for offset in offsets:
                found = self._between(file, range(offset, 2**62))
                yield choose(contig.place(record.POS) for contig, record in found)

    def _between(self, file: Any, offsets: range) -> Iterator[tuple[_Contig, Any]]:
        """Read a range.

        The index only finds its start, since htslib's regions end silently at damage.
        """
        record, names = None, {x.name for x in self._contigs}
        passed = bisect.bisect(self._contigs, offsets.start, key=lambda x: x.offsets.stop)
        for contig in self._contigs[passed:]:
            own, shift = contig.offsets, contig.first - contig.offsets.start
            if max(own.start, offsets.start) >= offsets.stop:
                return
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
        found, needs_sorting = self._parsed(request), self._header.needs_sorting
        return stacks.sorted_records(found) if needs_sorting and not self.is_sorted else found

    def _parsed(self, request: Request) -> Iterator[Records]:
        chosen, offsets = self.columns_of(request.samples), request.offsets
        with self._open() as file:
            if len(chosen) < len(self.samples):
                file.set_samples(np.array(file.samples)[chosen].tolist())
            found = file if offsets is None else (x for _, x in self._between(file, offsets))
            while len((records := self._batch(found, request)).positions):
                yield records

    def _batch(self, found: Iterator[Any], request: Request) -> Records:
        shape, rows = (request.batch_size, len(request.samples)), []
        wide, doubts = np.empty((*shape, 2), np.int32), np.zeros(shape, np.int8)
        details = np.full((*shape, DETAILS), -1, np.int32) if request.details else None
        keys = self.fields if request.doubts or request.details else frozenset()
        for i, record in enumerate(it.islice(found, request.batch_size)):
            rows.append(_row(record, request))
            wide[i] = self._codes(record)
            if keys:
                fields = {key: record.format(key) for key in keys.intersection(record.FORMAT)}
                vcf.from_fields(fields, doubts[i], None if details is None else details[i])
        filled = wide[: len(rows)].reshape(len(rows), 2 * shape[1])
        codes = filled.clip(HAPLOID, _LAST_CODE).astype(np.int8)
        codes[filled == _OVER_TWO] = POLYPLOID
        names, *columns = [*zip(*rows)] or [()] * 6
        positions, bases, stated, passed, ends = map(np.array, columns)
        return Records(
            *(np.array(names, object), positions, codes, bases, stated, passed, ends),
            doubts[: len(rows)] if request.doubts else None,
            None if details is None else details[: len(rows)],
        )

    def _codes(self, record: Any) -> IntArray | int:
        if "GT" not in (keys := record.FORMAT):
            return 0
        if keys[0] != "GT":  # htslib may end the process on reading it
            raise vcf.misplaced_genotype(f"{record.CHROM}:{record.POS}", self.name)
        # This use of `format` is undocumented, and a third faster than `genotype.array()`.
        if (codes := record.format("GT", int)).shape[1] == 2:
            return codes
        padded = np.pad(codes, ((0, 0), (0, 2)), constant_values=HAPLOID)
        padded[padded[:, 2] >= 0, 1] = _OVER_TWO
        return padded[:, :2]


def _row(record: Any, request: Request) -> tuple[Any, ...]:
    name, position, alleles = record.CHROM, record.POS, (record.REF, ",".join(record.ALT))
    stated = vcf.stated_allele(record.INFO.get("AA"), *alleles) if request.ancestral else UNKNOWN
    end = (
        position
        if record.end == position
        else vcf.block_end(position, alleles[1], record.INFO.get("END"))
    )
    name = stacks.locus(name, record.ID or "") if name == stacks.UNPLACED else name
    return name, position, vcf.single_bases(*alleles), stated, record.FILTER is None, end


def _seek(file: Any, contig: str, position: int) -> Any:
    """The contig's first record at or after a position. Reading then goes on from there."""
    found = file(f"{{{contig}}}:{max(position, 1)}-")
    return next((x for x in found if position <= x.POS), None)


def _last_position(file: Any, contig: str) -> int:
    return bisect.bisect(range(2**31), False, key=lambda x: not _seek(file, contig, x)) - 1
