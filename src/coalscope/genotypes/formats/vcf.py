"""VCF as text, and the rules that it shares with BCF."""

import codecs
import functools
import itertools as it
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError, listing
from coalscope.core.storage import SIMULATION
from coalscope.core.tables.cells import is_number, plain_name
from coalscope.genotypes.formats import stacks
from coalscope.genotypes.formats.text import open_text
from coalscope.genotypes.sites import Sites
from coalscope.genotypes.source import (
    DEPTH,
    DETAILS,
    FAILED,
    FIELDS,
    LAST_ALLELE,
    PHASE_SET,
    READS,
    THIRD,
    UNKNOWN,
    Chooser,
    Place,
    Records,
    Request,
    Source,
)

PORTION_BYTES = 1 << 20  # of text parsed at once
READABLE = "Genotypes may be VCF, BCF, VCF Zarr, PLINK (.bed, .ped, .pgen) or EIGENSTRAT."
NOT_VCF = (
    "not a VCF or BCF file with a valid header, or one that is empty or cut short.",
    f"Check it with `bcftools view --header-only`. {READABLE}",
)
PLINK = "##source=PLINK"  # in the header of a VCF that PLINK wrote
_is_genotype = re.compile(r"[/|]?(\d+|\.)([/|](\d+|\.))*(:|$)").match

_FIRST_RECORDS = 20
_BASES = ("A", "C", "G", "T")
_COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"


@functools.lru_cache(4096)
def single_bases(reference: str, others: str) -> int:
    """`Records.bases` for a record's REF and ALT."""
    alleles = [reference, *(others.split(",") if others not in ("", ".") else ())]
    bits = sum(1 << i for i, x in enumerate(alleles[:LAST_ALLELE]) if x.upper() in _BASES)
    return bits | 1 << min(len(alleles), LAST_ALLELE + 1)


@functools.lru_cache(4096)
def stated_allele(tag: object, reference: str, others: str) -> int:
    """The allele that an AA tag names. The 1000 Genomes write `A|||`, and `a` where less sure."""
    base, alleles = str(tag).split("|")[0].upper(), f"{reference},{others}".upper().split(",")
    return UNKNOWN if base not in _BASES else alleles.index(base) if base in alleles else THIRD


def block_end(position: int, others: str, end: object) -> int:
    """The last position of a gVCF's block of reference calls. Any other record is one base."""
    is_block = others in ("", ".", "<NON_REF>", "<*>") and re.fullmatch("[0-9]{1,18}", str(end))
    return max(int(str(end)), position) if is_block else position


def tag(key: str, info: str) -> str:
    return f";{info}".partition(f";{key}=")[2].partition(";")[0]


def fields_among(keys: Collection[str], name: str) -> frozenset[str]:
    """Which of a file's FORMAT keys are read."""
    if keys and "GT" not in keys:
        cause = f"it has no genotypes (GT), but only {listing(sorted(keys))}."
        remedy = "Call each individual's genotypes. Pools, which have none, cannot be used."
        raise InputError(cause, remedy, file=name)
    return frozenset(keys).intersection(FIELDS)


class _Header(NamedTuple):
    samples: list[str]
    keys: set[str]  # of FORMAT: those declared, and those of the first records
    end: int  # the offset of the first record
    line_bytes: float  # the mean of the first records
    needs_sorting: bool
    is_from_plink: bool


class Vcf(Source):
    @cached_property
    def _header(self) -> _Header:
        meta, names = bytearray(), b""
        with open_text(self.path, self.name) as text:
            lines = ((at, x.removeprefix(codecs.BOM_UTF8)) for at, x in text.lines(0) if x.strip())
            for _, names in lines:
                if not names.startswith(b"##"):
                    break
                meta += names
            offsets, first = zip(*[*it.islice(lines, _FIRST_RECORDS)] or [(text.end(), b"\n")])
        if not names.startswith(_COLUMNS.encode()):
            raise InputError(*NOT_VCF, file=self.name)
        rows = [(x.decode(errors="replace").split("\t", 9) + [""] * 9)[:9] for x in first]
        declared = re.findall(r"##FORMAT=<ID=(\w+)", meta.decode(errors="replace"))
        return _Header(
            samples=self._names(names),
            keys={*declared, *(key for row in rows for key in re.findall(r"\w+", row[8]))},
            end=offsets[0],
            line_bytes=sum(map(len, first)) / len(first),
            needs_sorting=stacks.needs_sorting(rows[0][0], rows[0][2], is_named=b"Stacks" in meta),
            is_from_plink=PLINK.encode() in meta,
        )

    def _names(self, line: bytes) -> list[str]:
        try:
            return [*map(plain_name, line.decode().rstrip().split("\t")[9:])]
        except UnicodeDecodeError as error:
            remedy = "Convert the file with `iconv -t UTF-8`."
            raise InputError(
                "a sample's name is not UTF-8 text.", remedy, file=self.name
            ) from error

    @cached_property
    def fields(self) -> frozenset[str]:
        return fields_among(self._header.keys, self.name)

    @cached_property
    def samples(self) -> list[str]:
        return self._header.samples

    @cached_property
    def is_from_plink(self) -> bool:  # type: ignore[override]
        return self._header.is_from_plink

    @cached_property
    def is_sequential(self) -> bool:  # type: ignore[override]
        with open_text(self.path, self.name) as text:
            return text.is_sequential or self._header.needs_sorting

    @cached_property
    def is_sorted(self) -> bool:  # type: ignore[override]
        """Only a sorted file can have been indexed. The index itself is not needed."""
        indexes = (self.path.with_name(self.path.name + x) for x in (".csi", ".tbi"))
        return any(x.is_file() for x in indexes) and not self.is_sequential

    @cached_property
    def estimated_records(self) -> int:
        with open_text(self.path, self.name) as text:
            return int(text.estimated_bytes() / self._header.line_bytes)

    def offsets(self) -> range:
        with open_text(self.path, self.name) as text:
            return range(self._header.end, text.end())

    def places(self, offsets: Iterable[int], choose: Chooser) -> Iterator[Place]:
        with open_text(self.path, self.name) as text:
            for offset in offsets:
                lines = it.islice(text.lines(offset), offset != self._header.end, None)
                yield choose(filter(None, it.starmap(self._place, lines)))

    def _place(self, offset: int, line: bytes) -> Place | None:
        if not (found := re.match(rb"([^\t#]+)\t(\d{1,18})\t([^\t]*)", line)):
            return None
        name, position, id = (x.decode(errors="replace") for x in found.groups())
        # A chromosome that is yet to be sorted must not be cut.
        return Place(
            offset, stacks.locus(name, id), 0 if self._header.needs_sorting else int(position)
        )

    def cohort_counts(self, records: int) -> IntArray:
        with open_text(self.path, self.name) as text:
            lines = it.islice(text.lines(self._header.end), records)
            infos = [b"".join(x.split(b"\t", 8)[7:8]).decode(errors="replace") for _, x in lines]
        tags = [tag(key, info) for info in infos for key in ("AC", "AN")]
        return np.array(
            [int(x) if re.fullmatch("[0-9]{1,9}", x) else -1 for x in tags], int
        ).reshape(-1, 2)

    def records(self, request: Request) -> Iterator[Records]:
        found = self._parsed(request)
        return stacks.sorted_records(found) if self._header.needs_sorting else found

    def _parsed(self, request: Request) -> Iterator[Records]:
        from coalscope.genotypes.formats import _call_kernels

        chosen, count, last = self.columns_of(request.samples), len(self.samples), ""
        offsets = range(self._header.end, 2**62) if request.offsets is None else request.offsets
        with open_text(self.path, self.name) as file:
            for lines in file.portions(offsets, PORTION_BYTES):
                text, most = np.frombuffer(lines, np.uint8), len(lines) // (count + 10) + 1
                heads, positions = np.empty_like(text), np.empty(most, np.int64)
                codes = np.empty((most, 2 * len(chosen)), np.int8)
                doubts = np.empty(
                    (most, len(chosen) * (request.doubts or request.details)), np.int8
                )
                details = np.empty((most, len(chosen) * request.details, DETAILS), np.int32)
                n, size, read = _call_kernels.parse(
                    text, count, chosen, heads, positions, codes, doubts, details
                )
                cells = heads[:size].tobytes().decode(errors="replace").split("\t")[:-1]
                last = f" after {cells[-9]}:{cells[-8]}" if n else last
                if read < len(text):
                    raise self._fault(lines[read : lines.index(b"\n", read)], last)
                yield self._records(cells, positions[:n], codes[:n], request)._replace(
                    doubts=doubts[:n] if request.doubts else None,
                    details=details[:n] if request.details else None,
                )

    def _records(
        self, cells: list[str], positions: IntArray, codes: IntArray, request: Request
    ) -> Records:
        """`cells` holds the first nine columns of each line in turn."""
        names, alleles, formats = cells[::9], (cells[3::9], cells[4::9]), cells[8::9]
        for i in (formats.index(x) for x in set(formats) if "GT" in x.split(":")[1:]):
            raise misplaced_genotype(f"{names[i]}:{positions[i]}", self.name)
        if stacks.UNPLACED in names:
            names = [*map(stacks.locus, names, cells[2::9])]
        stated, ends, infos = np.full(len(names), UNKNOWN), positions.copy(), cells[7::9]
        if request.ancestral and "AA=" in "".join(infos):
            stated[:] = [*map(stated_allele, (tag("AA", x) for x in infos), *alleles)]
        if "END=" in "".join(infos):
            ends[:] = [
                *map(block_end, positions.tolist(), alleles[1], (tag("END", x) for x in infos))
            ]
        bases = np.fromiter(map(single_bases, *alleles), np.int64)
        passed = np.fromiter(map({".", "PASS"}.__contains__, cells[6::9]), bool)
        return Records(np.array(names, object), positions, codes, bases, stated, passed, ends)

    def _fault(self, line: bytearray, after: str) -> InputError:
        cells = line.decode(errors="replace").rstrip().split("\t")
        columns = 9 + len(self.samples)
        if len(cells) == columns and is_number(cells[1]) and not cells[1].isdecimal():
            cause = f"the position {cells[0]:.40}:{cells[1]:.20} is not written as a whole number."
            remedy = "Write it in digits alone. In R, set options(scipen = 99) before writing."
            return InputError(cause, remedy, file=self.name)
        if len(cells) < 2 or not cells[1].isdecimal():
            cause = f"a line{after} that begins '{cells[0]:.40}' is not a whole record."
            remedy = "Mend or remove it. Join files with `bcftools concat`, or give them all."
            return InputError(cause, remedy, file=self.name)
        cause = f"the record at {cells[0]:.40}:{cells[1]:.20} is malformed or cut short"
        if len(cells) == columns:
            for name, call in (x for x in zip(self.samples, cells[9:]) if not _is_genotype(x[1])):
                cause += f": sample {name} has the call '{call:.20}'."
                return InputError(cause, "Write calls as 0/1, or ./. if missing.", file=self.name)
        cause += "." if len(cells) == columns else f": {len(cells)} columns, not {columns}."
        return InputError(cause, "Check it with `bcftools view`.", file=self.name)


def from_fields(
    fields: Mapping[str, np.ndarray], doubts: IntArray, details: IntArray | None
) -> None:
    """Fill doubts[call] and details[call] from each field's values[call], as the kernel does."""
    from coalscope.genotypes.formats import _array_kernels

    for key, values in fields.items():
        if key == "FT":
            doubts[(values != "PASS") & (values != ".") & (values != "")] = FAILED
        elif values.dtype.kind in "if":
            values = values.reshape(len(doubts), -1)
            if key != "PS":
                _array_kernels.doubt_zeros(values, 1 if key == "DP" else 2, doubts)
            if details is not None and key != "PL":
                first = {"DP": DEPTH, "PS": PHASE_SET, "AD": READS}[key]
                values = np.nan_to_num(values[:, : DETAILS - READS if key == "AD" else 1], nan=-1)
                details[:, first : first + values.shape[1]] = values


def misplaced_genotype(place: str, name: str) -> InputError:
    cause = f"the record at {place} has no GT field first in its FORMAT."
    return InputError(cause, "Use a file of called genotypes, or mend the record.", file=name)


def write_header(
    file: IO[bytes], samples: Sequence[str], contigs: Iterable[str], *, has_ancestral: bool = False
) -> None:
    """Write a simulated VCF's header. Each of `contigs` is a name, perhaps with `,length=...`."""
    ancestral = '##INFO=<ID=AA,Number=1,Type=String,Description="Ancestral allele">'
    header = [
        "##fileformat=VCFv4.2",
        f"##source={SIMULATION}",
        *([ancestral] if has_ancestral else []),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *(f"##contig=<ID={contig}>" for contig in contigs),
        "\t".join([_COLUMNS, "FORMAT", *samples]),
    ]
    file.write("\n".join([*header, ""]).encode())


def write_vcf(
    file: IO[bytes], samples: Sequence[str], lengths: dict[str, int], sites: Iterable[Sites]
) -> None:
    """Phased diploid calls, on chromosomes of these lengths."""
    write_header(file, samples, (f"{name},length={length}" for name, length in lengths.items()))
    for batch in sites:
        calls = np.tile(np.frombuffer(b"\t0|0", np.uint8), (len(batch.positions), len(samples)))
        calls[:, 1::2] = np.frombuffer(b"01.", np.uint8)[batch.alleles]
        line = batch.chromosome.encode() + b"\t%d\t.\tA\tG\t.\tPASS\t.\tGT%s\n"
        file.writelines(
            line % (x, row.tobytes()) for x, row in zip(batch.positions.tolist(), calls)
        )
