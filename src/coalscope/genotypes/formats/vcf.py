"""Biallelic single-base sites from a VCF or BCF file, in batches, through htslib."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from coalscope.core.errors import InputError
from coalscope.core.storage import SIMULATION, FilePath, existing
from coalscope.core.tables.cells import plain_name
from coalscope.genome.chromosomes import Region, chromosome_key
from coalscope.genotypes.formats.records import Records
from coalscope.genotypes.formats.slices import Slice
from coalscope.genotypes.sites import THIRD, UNKNOWN, SiteReader, Sites, bundled, out_of_order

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
        share: Slice | None = None,
    ) -> None:
        with _as_text(path):
            self._records = Records(path, *((share.offsets, share.by_block) if share else ()))
        spelled = {plain_name(name): name for name in self._records.samples}
        super().__init__(str(path), list(spelled), samples, region, outgroup)
        self.can_reopen = existing(path).is_file()
        self._spelled = [spelled[name] for name in self.loaded]

    def _read(self) -> Iterator[Sites]:
        with _as_text(self.name):
            fewest = min(self.batch_size, _BUNDLE)
            for batches in bundled(self._batches(), fewest, lambda batch: len(batch[1])):
                records = [record for _, batch in batches for record in batch]
                positions, bases, stated = (np.array([x[i] for x in records]) for i in (0, 1, 2))
                codes = np.concatenate([x[3] for x in records]).reshape(len(records), -1)
                runs = [(chromosome, len(batch)) for chromosome, batch in batches]
                yield from self._biallelic(runs, positions, bases, codes, stated)

    def _batches(self) -> Iterator[tuple[str, list[Any]]]:
        """Records that pass their filters, cut between chromosomes and never within a position."""
        size, reads_tag = self.batch_size, self.outgroup is not None and not self.outgroup
        first, last = (self.region.first, self.region.last) if self.region else (0, 2**62)
        chromosome, previous, wanted, done = "\n", 0, False, set[str]()
        batch: list[Any] = []
        for variant in self._records.of(self._spelled):
            position = variant.POS
            if chromosome != variant.CHROM:
                if batch:
                    yield chromosome, batch
                chromosome, previous, batch = variant.CHROM, 0, []
                if not chromosome:
                    cause = f"a record at position {position} names no chromosome."
                    raise InputError(cause, "Mend or remove it.", file=self.name)
                if (key := chromosome_key(chromosome)) in done:
                    raise out_of_order(chromosome, position, self.name)
                done.add(key)
                wanted = self.region is None or key == chromosome_key(self.region.chromosome)
            if position < previous:
                raise out_of_order(chromosome, position, self.name)
            if len(batch) >= size and position > previous:
                yield chromosome, batch
                batch = []
            previous = position
            if not (wanted and first <= position <= last):
                continue
            if variant.FILTER is not None:
                self.dropped["failed a filter"] += 1
                continue
            alleles = variant.REF, *variant.ALT
            stated = _stated_allele(variant.INFO.get("AA"), *alleles) if reads_tag else UNKNOWN
            batch.append((position, _single_bases(*alleles), stated, self._records.calls(variant)))
        if batch:
            yield chromosome, batch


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
