"""The records of a VCF or BCF file, parsed by htslib, with one clear error for any fault.

Text goes to htslib a portion at a time, each under a header that declares its chromosomes. On an
undeclared one, cyvcf2 overlooks that a record is malformed, and may crash in reading it. Where a
portion's calls are bare diploid genotypes, htslib gets only the columns before them.
"""

import gzip
import re
import struct
import tempfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath, existing
from coalscope.genotypes.formats import bgzf

GZIP, BCF = b"\x1f\x8b", b"BCF\2"  # how such files begin
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, struct.error)

_PORTION = 4 << 20  # bytes handed to htslib at once
_META_LINES = re.compile(rb"(?:##.*\n)++")
_CHROMOSOMES = re.compile(rb"\n([^\t\n\0]*)")


@contextmanager
def decompressed(path: Path, *, by_block: bool = True) -> Iterator[Any]:
    """A file's or a pipe's bytes. With `by_block`, offsets into bgzip's output are htslib's."""
    with path.open("rb") as raw:
        if by_block and bgzf.is_blocked(raw.peek(16)):
            yield bgzf.Reader(raw)
        elif raw.peek(2).startswith(GZIP):
            with gzip.open(raw) as file:
                yield file
        else:
            yield raw


def read_header(file: Any) -> bytes:
    """Read it, from the file's start."""
    if file.peek(4).startswith(BCF):
        start = file.read(9)
        return start + file.read(int.from_bytes(start[5:], "little"))
    lines: list[bytes] = []
    while file.peek(1).startswith((b"#", b"\n", b"\r")):
        run = _META_LINES.match(file.peek(1 << 16))  # there may be one for each of many scaffolds
        lines.append(file.read(run.end()) if run else file.readline())
        if lines[-1].startswith(b"#CHROM"):
            break
    return b"".join(lines)


class Records:
    """All of a file or a pipe, or the records between two `offsets`. They can be read once."""

    def __init__(self, path: FilePath, offsets: range | None = None, by_block: bool = True) -> None:
        self._path, self._name, self._offsets = existing(path), path, offsets
        if self._path.is_file() and bgzf.is_cut_short(self._path):
            raise InputError("the file is cut short.", "Copy or make it again.", file=path)
        self._codes: IntArray | None = None  # of the current portion, unless htslib reads them
        self._parsers = self._parse(by_block)
        try:
            self.samples: list[str] = next(self._parsers)[0].samples
        except (InputError, MemoryError, PermissionError, UnicodeDecodeError):
            raise
        except Exception as error:  # cyvcf2 raises nothing more specific
            cause = "not a VCF or BCF file with a valid header, or one that is empty or cut short."
            remedy = "Check it with `bcftools view --header-only`."
            raise InputError(cause, remedy, file=path) from error

    def of(self, samples: list[str]) -> Iterator[Any]:
        """cyvcf2's variants, whose `calls` are those of these samples, in the file's order."""
        wanted = set(samples)
        self._chosen = np.flatnonzero([name in wanted for name in self.samples])
        variant, text, self._done = None, None, 0
        try:
            with closing(self._parsers):
                for vcf, text in self._parsers:
                    if len(samples) < len(self.samples) and self._codes is None:
                        vcf.set_samples(samples)
                    for variant in vcf:
                        yield variant
                        self._done += 1
                    text, self._done = None, 0
        except Exception as error:
            if type(error) is not Exception and not isinstance(error, (OSError, *DAMAGE)):
                raise  # it is not cyvcf2's
            raise self._fault(text.split(b"\n")[self._done] if text else None, variant) from error

    def calls(self, variant: Any) -> IntArray:
        """BCF's codes [sample, 2] for the latest variant's genotypes."""
        if self._codes is not None:
            return self._codes[self._done]
        # htslib ends the process on a GT that is not first, if no sample's fields reach it.
        # This use of `format` is undocumented, and a third faster than `genotype.array()`.
        codes = variant.format("GT", int) if variant.FORMAT[:1] == ["GT"] else None
        if codes is not None and codes.shape[1] == 2:
            return codes
        place = f"{variant.CHROM}:{variant.POS}"
        if codes is None:
            cause = f"the record at {place} has no GT field first in its FORMAT."
            remedy = "Use a file of called genotypes, or mend the record."
            raise InputError(cause, remedy, file=self._name)
        if (codes[:, 2:] >= 0).any():
            cause = f"a call at {place} has more than two alleles."
            raise InputError(cause, "Only haploids and diploids can be used.", file=self._name)
        paired = np.full((len(codes), 2), -4, np.int32)
        paired[:, : codes.shape[1]] = codes[:, :2]
        return paired

    def _parse(self, by_block: bool) -> Generator[tuple[Any, bytearray | None]]:
        """htslib's reader of the header alone; then of each portion, with its lines if it is text.

        A portion is a file without a name, since cyvcf2 can neither seek nor read from memory.
        """
        with decompressed(self._path, by_block=by_block) as file, _scratch() as scratch:
            header = read_header(file)
            if not (is_bcf := header.startswith(BCF)):
                header = re.sub(rb"\n##contig=.*", b"", header).rstrip() + b"\n"
            with _reader(_holding(scratch, header)) as vcf:
                yield vcf, None
            if is_bcf and self._offsets is None and self._path.is_file():
                with _reader(self._path.absolute()) as vcf:
                    yield vcf, None
                return
            for records in _portions(file, self._offsets, header):
                *contents, text = (header, records, None) if is_bcf else self._text(header, records)
                with _reader(_holding(scratch, *contents)) as vcf:
                    yield vcf, text

    def _text(self, header: bytes, lines: bytearray) -> tuple[bytes, bytes | bytearray, bytearray]:
        """The header and the lines for htslib, and the lines for a message to quote."""
        from coalscope.genotypes.formats import _call_kernels

        count, text = len(self.samples), np.frombuffer(lines, "B")
        sites = np.empty_like(text)
        self._codes = np.empty((len(text) // (4 * count + 11), len(self._chosen), 2), np.int32)
        if size := _call_kernels.split(text, count, self._chosen, sites, self._codes):
            header = re.sub(rb"(\n#CHROM.*?)\tFORMAT\t.*", rb"\1", header)
            parsed = sites[:size].tobytes()
            return _declaring(header, _chromosomes(parsed)), parsed, lines
        self._codes, names = None, _chromosomes(lines)
        is_even = np.count_nonzero(text == ord("\t")) == (8 + count) * len(names)
        if b" " in lines or b"" in names or not is_even:
            rows = [*filter(None, map(bytearray.rstrip, lines.split(b"\n")))]
            for row in (x for x in rows if x.count(b"\t") > 8 + count):
                raise self._fault(row, None)  # htslib would drop the last calls without a word
            names = _chromosomes(lines := bytearray(b"\n").join(rows))
        return _declaring(header, names), lines, lines

    def _fault(self, line: bytearray | None, before: Any) -> InputError:
        after = f" after {before.CHROM}:{before.POS}" if before else ""
        cells = (line or b"").decode(errors="replace").rstrip().split("\t")
        columns, remedy = 9 + len(self.samples), "Check it with `bcftools view`."
        if line is None:
            cause = f"a record{after} is malformed or cut short."
        elif len(cells) < 2 or not cells[1].isdecimal():
            cause = f"a line{after} that begins '{cells[0]:.40}' is not a whole record."
            remedy = "Mend or remove it. Join files with `bcftools concat`, or give them all."
        else:
            cause = f"the record at {cells[0]:.40}:{cells[1]:.20} is malformed or cut short"
            cause += "." if len(cells) == columns else f": {len(cells)} columns, not {columns}."
        return InputError(cause, remedy, file=self._name)


def _portions(file: Any, offsets: range | None, header: bytes) -> Iterator[bytearray]:
    """Whole records, a few at a time. The first portion is the smallest, as it may be enough."""
    whole = _whole_records if header.startswith(BCF) else lambda x: x.rfind(b"\n") + 1
    records = bytearray()
    size = step = _PORTION // 16
    if offsets is not None:
        file.seek(offsets.start)
    while (left := step if offsets is None else offsets.stop - file.tell()) > 0:
        if not (more := file.read1(min(left, step))):
            break
        records += more
        if len(records) >= max(size, 8 * len(header)) and (end := whole(records)):
            rest = records[end:]
            del records[end:]
            yield records
            records, size = rest, min(2 * size, _PORTION)
    yield records


def _whole_records(records: bytearray) -> int:
    end = after = 0
    while after + 8 <= len(records):
        end, after = after, after + 8 + sum(struct.unpack_from("<II", records, after))
    return after if after <= len(records) else end


def _chromosomes(lines: bytes | bytearray) -> list[bytes]:
    """Each line's."""
    first = _CHROMOSOMES.findall(b"\n" + lines[: lines.find(b"\n") + 1 or None])
    return first[:1] + _CHROMOSOMES.findall(lines, 0, len(lines) - lines.endswith(b"\n"))


def _declaring(header: bytes, chromosomes: list[bytes]) -> bytes:
    contigs = (b"##contig=<ID=%s>\n" % name for name in dict.fromkeys(chromosomes))
    above, mark, below = header.rpartition(b"#CHROM")
    return b"".join([above, *contigs, mark, below])


def _reader(path: FilePath) -> closing[Any]:
    from cyvcf2 import VCF
    from cyvcf2.cyvcf2 import set_htslib_log_level

    set_htslib_log_level(0)
    return closing(VCF(str(path)))


def _scratch() -> IO[bytes]:
    with _needing_space():
        return tempfile.TemporaryFile(buffering=0)


def _holding(scratch: IO[bytes], *contents: bytes | bytearray) -> str:
    """The name by which to open the scratch file, once it has these contents."""
    with _needing_space(), open(scratch.fileno(), "wb", closefd=False) as writer:
        writer.seek(0)
        writer.writelines(contents)
        writer.truncate()
    scratch.seek(0)
    return f"/dev/fd/{scratch.fileno()}"


@contextmanager
def _needing_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"a few megabytes could not be written to a temporary file: {error.strerror}."
        raise InputError(cause, "Free some space, or set TMPDIR to another folder.") from error
