"""Biallelic single-base sites from a VCF or BCF file, in batches, through htslib."""

import functools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from coalscope.arrays import IntArray
from coalscope.errors import InputError
from coalscope.genome import Region, chromosome_key
from coalscope.io import bgzf, slices
from coalscope.io.cells import plain_name
from coalscope.io.sites import THIRD, UNKNOWN, SiteReader, Sites
from coalscope.storage import SIMULATION, FilePath, existing

_BUNDLE = 1000  # records


@functools.lru_cache(4096)
def _single_bases(*alleles: str) -> int:
    is_base = [allele.upper() in ("A", "C", "G", "T") for allele in alleles[:62]]
    return sum(bit << i for i, bit in enumerate([*is_base, True]))


@functools.lru_cache(4096)
def _stated_allele(tag: object, *alleles: str) -> int:
    """The allele that an AA tag names. The 1000 Genomes write `A|||`, and `a` where less sure."""
    base, spelled = str(tag).split("|")[0].upper(), [allele.upper() for allele in alleles]
    if base not in ("A", "C", "G", "T"):
        return UNKNOWN
    return spelled.index(base) if base in spelled else THIRD


class VcfReader(SiteReader):
    def __init__(
        self,
        path: FilePath,
        samples: Sequence[str] | None,
        region: Region | None,
        outgroup: Sequence[str] | None = None,
        share: slices.Slice | None = None,
    ) -> None:
        self._vcf, self._path, self._share = _open(path), Path(path), share
        with _as_text(path):
            spelled = {plain_name(name): name for name in self._vcf.samples}
        super().__init__(str(path), list(spelled), samples, region, outgroup)
        self.can_reopen = existing(path).is_file()
        self._spelled = [spelled[name] for name in self.loaded]

    def _read(self) -> Iterator[Sites]:
        with closing(self._vcf), _as_text(self.name):
            for batches in self._bundles():
                records = [record for _, batch in batches for record in batch]
                positions, bases, stated = (np.array([x[i] for x in records]) for i in (0, 1, 2))
                pairs = [
                    gt if gt is not None and gt.shape[1] == 2 else self._paired(chromosome, at, gt)
                    for chromosome, batch in batches
                    for at, _, _, gt in batch
                ]
                codes = np.concatenate(pairs).reshape(len(records), -1)
                runs = [(chromosome, len(batch)) for chromosome, batch in batches]
                yield from self._biallelic(runs, positions, bases, codes, stated)

    def _bundles(self) -> Iterator[list[tuple[str, list[Any]]]]:
        """Small scaffolds are decoded many at a time."""
        waiting, records = [], 0
        for batch in self._batches():
            waiting.append(batch)
            if (records := records + len(batch[1])) >= min(self.batch_size, _BUNDLE):
                yield waiting
                waiting, records = [], 0
        if waiting:
            yield waiting

    def _batches(self) -> Iterator[tuple[str, list[Any]]]:
        """Records that pass their filters, cut between chromosomes and never within a position."""
        size, reads_tag = self.batch_size, self.outgroup is not None and not self.outgroup
        first, last = (self.region.first, self.region.last) if self.region else (0, 2**62)
        chromosome, previous, wanted, done = "", 0, False, set[str]()
        batch: list[Any] = []
        for variant in self._variants():
            position = variant.POS
            # htslib gives what it could parse of a bad line, if the header lacks its chromosome.
            if variant.end < position:
                if not variant.CHROM:  # an empty line
                    continue
                raise self._unparsed(variant.CHROM)
            if chromosome != variant.CHROM:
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
            alleles = variant.REF, *variant.ALT
            stated = _stated_allele(variant.INFO.get("AA"), *alleles) if reads_tag else UNKNOWN
            batch.append((position, _single_bases(*alleles), stated, codes))
        if batch:
            yield chromosome, batch

    def _variants(self) -> Iterator[Any]:
        variant = None
        try:
            if self.can_reopen and not self._share:
                self._share = slices.if_undeclared(self._path)
            for vcf in self._portions(self._share) if self._share else [self._vcf]:
                if self.has_others:
                    vcf.set_samples(self._spelled)
                for variant in vcf:
                    yield variant
        except (InputError, MemoryError):
            raise
        except Exception as error:  # cyvcf2 raises nothing more specific
            where = "first record"
            if variant:
                where = f"record after {variant.CHROM}:{variant.POS}"
            elif self._share and self._share.start.chromosome:
                where = f"record at {self._share.start.chromosome}:{self._share.start.position}"
            cause = f"the {where} is malformed or cut short."
            raise InputError(cause, "Check it with `bcftools view`.", file=self.name) from error

    def _portions(self, share: slices.Slice) -> Iterator[Any]:
        """Each is a small file of its own, since cyvcf2 can neither seek nor read from memory."""
        from cyvcf2 import VCF

        for portion in share.portions(self._path):
            with _scratch(portion) as file, closing(VCF(f"/dev/fd/{file.fileno()}")) as vcf:
                yield vcf

    def _unparsed(self, start: str) -> InputError:
        cause = f"a line that begins '{start:.40}' is not a whole record."
        remedy = "Mend or remove it. Join files with `bcftools concat`, or give them all."
        return InputError(cause, remedy, file=self.name)

    def _unsorted(self, chromosome: str, position: int) -> InputError:
        cause = f"the record at {chromosome}:{position} is out of order."
        return InputError(cause, "Sort the file with `bcftools sort`.", file=self.name)

    def _paired(self, chromosome: str, position: int, codes: IntArray | None) -> IntArray:
        """Two codes for each sample, from a record that has some other number."""
        if codes is None:
            cause = f"the record at {chromosome}:{position} has no GT field."
            raise InputError(cause, "Use a file of called genotypes.", file=self.name)
        if (codes[:, 2:] >= 0).any():
            cause = f"a call at {chromosome}:{position} has more than two alleles."
            raise InputError(cause, "Only haploids and diploids can be used.", file=self.name)
        paired = np.full((len(codes), 2), -4, np.int32)
        paired[:, : codes.shape[1]] = codes[:, :2]
        return paired


def write_header(
    file: IO[bytes], samples: Sequence[str], contigs: Iterable[str], *, has_ancestral: bool = False
) -> None:
    """Of a simulated VCF. Each of `contigs` is a name, perhaps followed by `,length=...`."""
    ancestral = '##INFO=<ID=AA,Number=1,Type=String,Description="Ancestral allele">'
    header = [
        "##fileformat=VCFv4.2",
        f"##source={SIMULATION}",
        *([ancestral] if has_ancestral else []),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        *(f"##contig=<ID={contig}>" for contig in contigs),
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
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


@contextmanager
def _as_text(path: FilePath) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        cause = f"{error.object[:40]!r} is not UTF-8 text."
        raise InputError(cause, "Convert the file with `iconv -t UTF-8`.", file=path) from error


@contextmanager
def _scratch(contents: Iterable[bytes | memoryview]) -> Iterator[IO[bytes]]:
    """A file without a name, which nothing outlives."""
    with tempfile.TemporaryFile(buffering=0) as file:
        try:
            with open(file.fileno(), "wb", closefd=False) as writer:
                writer.writelines(contents)
        except OSError as error:
            cause = f"a few megabytes could not be written here: {error.strerror}."
            remedy = "Free some space, or set TMPDIR to another folder."
            raise InputError(cause, remedy, file=tempfile.gettempdir()) from error
        file.seek(0)
        yield file


def _open(path: FilePath) -> Any:
    from cyvcf2 import VCF
    from cyvcf2.cyvcf2 import set_htslib_log_level

    if (file := existing(path)).is_file():
        with file.open("rb") as raw:
            start = raw.read(16)
            raw.seek(max(file.stat().st_size - len(bgzf.END), 0))
            # Cut between two blocks, such a file would read as a whole and shorter one.
            if bgzf.is_blocked(start) and raw.read() != bgzf.END:
                raise InputError("the file is cut short.", "Copy or make it again.", file=path)
    set_htslib_log_level(0)
    try:
        return VCF(str(file.absolute()))
    except Exception as error:
        remedy = "Check it with `bcftools view --header-only`."
        cause = "not a VCF or BCF file with a valid header, or one that is empty or cut short."
        raise InputError(cause, remedy, file=path) from error
