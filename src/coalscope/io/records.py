"""The records of a VCF or BCF file, parsed by htslib, with one clear error for any fault.

Text goes to htslib a portion at a time, each under a header that declares its chromosomes. On an
undeclared one, cyvcf2 overlooks that a record is malformed, and may crash in reading it.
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

from coalscope.errors import InputError
from coalscope.io import bgzf
from coalscope.storage import FilePath, existing

GZIP, BCF = b"\x1f\x8b", b"BCF\2"  # how such files begin
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, struct.error)

_PORTION = 4 << 20  # bytes handed to htslib at once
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
        lines.append(file.readline())
        if lines[-1].startswith(b"#CHROM"):
            break
    return b"".join(lines)


class Records:
    """All of a file or a pipe, or the records between two `offsets`. They can be read once."""

    def __init__(self, path: FilePath, offsets: range | None = None, by_block: bool = True) -> None:
        self._path, self._name, self._offsets = existing(path), path, offsets
        if self._path.is_file() and bgzf.is_cut_short(self._path):
            raise InputError("the file is cut short.", "Copy or make it again.", file=path)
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
        """cyvcf2's variants, with these samples alone."""
        variant, text, done = None, None, 0
        try:
            with closing(self._parsers):
                for vcf, text in self._parsers:
                    if len(samples) < len(self.samples):
                        vcf.set_samples(samples)
                    for variant in vcf:
                        done += 1
                        yield variant
                    text, done = None, 0
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise self._fault(text.split(b"\n")[done] if text else None, variant) from error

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
                whole = (header, records) if is_bcf else self._declared(header, records)
                with _reader(_holding(scratch, *whole)) as vcf:
                    yield vcf, None if is_bcf else whole[1]

    def _declared(self, header: bytes, lines: bytearray) -> tuple[bytes, bytearray]:
        """The header with these lines' chromosomes, and the lines without stray white space."""
        first = b"\n" + lines[: lines.find(b"\n") + 1 or None]
        names = _CHROMOSOMES.findall(first)[:1] + _CHROMOSOMES.findall(lines, 0, len(lines) - 1)
        tabs = 8 + len(self.samples)
        is_even = np.count_nonzero(np.frombuffer(lines, "B") == ord("\t")) == tabs * len(names)
        if b" " in lines or b"" in names or not is_even:
            rows = [*filter(None, map(bytearray.rstrip, lines.split(b"\n")))]
            for row in (x for x in rows if x.count(b"\t") > tabs):
                raise self._fault(row, None)  # htslib would drop the last calls without a word
            lines = bytearray(b"\n").join(rows)
            names = _CHROMOSOMES.findall(b"\n" + lines)
        contigs = (b"##contig=<ID=%s>\n" % name for name in dict.fromkeys(names))
        above, mark, below = header.rpartition(b"#CHROM")
        return b"".join([above, *contigs, mark, below]), lines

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
