"""A VCF or BCF file cut between records, so that each slice can be read without the others.

Slices are ranges of bytes that meet exactly, so no record is lost even from a faulty file. Text
needs no index to be cut. An index shows that a file is sorted, so that a region needs only some
slices, and where a BCF's records begin.
"""

import bisect
import gzip
import itertools as it
import math
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from coalscope.genome import Region, chromosome_key
from coalscope.io import bgzf

SLICE_BYTES = 12 << 20  # of records once decompressed: about 0.2 s of work
SLICE_BASES = 1_000_000  # far more than lie between a pair of sites, which are read twice at a cut
MOST_SLICES = 2048
GZIP = b"\x1f\x8b"  # how such a file begins
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, struct.error)

_PORTION = 4 << 20  # bytes handed to htslib at once
_HEADERS = 100  # how many times the size of the header a slice is, at the least
_END = 2**62
_BCF = b"BCF\2"
_CHROMOSOMES = re.compile(rb"\n(\w[\w.:|+#*=/-]*)\t")
_CONTIG = b"\n##contig="
_BCF_RECORD = struct.Struct("<IIii12xI")  # two lengths, chromosome, position, and samples


class Cut(NamedTuple):
    """The place before a record."""

    offset: int
    chromosome: str = ""
    position: int = 0


@dataclass(frozen=True)
class Slice:
    start: Cut
    stop: Cut
    opener: Any = field(repr=False)  # from a path to the bytes that the offsets refer to

    def portions(self, path: Path) -> Iterator[tuple[bytes, memoryview]]:
        """The header, with the slice's records a few at a time. The first is the smallest."""
        with self.opener(path) as file:
            header, records, size = _header(file), bytearray(), _PORTION // 16
            whole = _whole_records if header.startswith(_BCF) else lambda x: x.rfind(b"\n") + 1
            file.seek(self.start.offset)
            while (left := self.stop.offset - file.tell()) > 0:
                if not (more := file.read1(min(left, _PORTION // 16))):
                    break
                records += more
                if len(records) >= max(size, 8 * len(header)) and (end := whole(records)):
                    yield _declaring(header, records), memoryview(records)[:end]
                    records, size = records[end:], min(2 * size, _PORTION)
            yield _declaring(header, records), memoryview(records)


def _declaring(header: bytes, records: bytearray) -> bytes:
    """cyvcf2 crashes on a malformed record of a chromosome that the header does not declare."""
    if header.startswith(_BCF) or _CONTIG in header:
        return header
    names = dict.fromkeys(_CHROMOSOMES.findall(b"\n" + records))
    above, mark, below = header.rpartition(b"#CHROM")
    return above + b"".join(b"##contig=<ID=%s>\n" % name for name in names) + mark + below


def if_undeclared(path: Path) -> Slice | None:
    """The whole of a file whose header has no chromosomes, which only `portions` can add."""
    with path.open("rb") as raw:
        opener: Any = gzip.open if raw.read(2) == GZIP else _plain
    with opener(path) as file:
        header = _header(file)
    return None if _CONTIG in header else Slice(Cut(len(header)), Cut(_END), opener)


def _whole_records(records: bytearray) -> int:
    end = after = 0
    while after + 8 <= len(records):
        end, after = after, after + 8 + sum(struct.unpack_from("<II", records, after))
    return after if after <= len(records) else end


def _plain(path: Path) -> Any:
    return path.open("rb")


def _header(file: Any) -> bytes:
    """Read it, from the file's start."""
    if file.peek(4).startswith(_BCF):
        start = file.read(9)
        return start + file.read(int.from_bytes(start[5:], "little"))
    lines: list[bytes] = []
    while file.peek(1).startswith((b"#", b"\n", b"\r")):
        lines.append(file.readline())
        if lines[-1].startswith(b"#CHROM"):
            break
    return b"".join(lines)


def index_of(path: Path) -> Path | None:
    found = (path.with_name(path.name + suffix) for suffix in (".csi", ".tbi"))
    return next(filter(Path.is_file, found), None)


def cut(path: Path, region: Region | None, fewest: int) -> list[Slice] | None:
    """The slices that may hold the region; or None, for a file that is best read whole.

    There are `fewest` or more, if the file has that many positions.
    """
    with path.open("rb") as raw:
        start, size = raw.read(16), path.stat().st_size
    opener: Any = gzip.open if start.startswith(GZIP) else _plain
    if bgzf.is_blocked(start) and (size > 1 << 20 or fewest == 1 or path.suffix == ".bcf"):
        opener = bgzf.Reader  # else it may have fewer blocks than there are parts
    if opener is gzip.open and fewest == 1:
        return None
    try:
        with opener(path) as file:
            cuts = _Cutter(file, size, index_of(path)).pairs(region, fewest)
    except (*DAMAGE, ValueError, KeyError):  # a stale index, or a fault for the reader to report
        return None
    if len(cuts) == 1 and not (region and index_of(path)):
        return None
    # An empty slice still has its header and samples checked.
    return [Slice(*pair, opener) for pair in cuts or [(Cut(0), Cut(0))]]


class _Cutter:
    def __init__(self, file: Any, size: int, index: Path | None) -> None:
        self._file, self._index, self._header = file, index, _header(file)
        if b"\n#CHROM" not in self._header:
            raise ValueError
        self._first = file.tell()
        self._samples = self._header.rpartition(b"#CHROM")[2].count(b"\t") - 8
        self._is_bcf = self._header.startswith(_BCF)
        self._is_blocked = isinstance(file, bgzf.Reader)
        self._end = size << 16 if self._is_blocked else file.seek(0, 2)
        self._bytes_per_offset = 1.0
        if self._is_blocked:
            file.seek_block(
                ((self._first + self._end) // 2) >> 16 if size > 1 << 18 else 0
            )  # midway
            self._bytes_per_offset = file.expansion() / 2**16

    def pairs(self, region: Region | None, fewest: int) -> list[tuple[Cut, Cut]]:
        self._file.seek(self._first)
        ends = next(self._records(), Cut(0))._replace(offset=self._first), Cut(_END)
        if isinstance(self._file, gzip.GzipFile):  # which reads from its start for every slice
            return list(it.pairwise(self._between(*ends, fewest)))
        if region is None or self._index is None:
            return list(it.pairwise(self._sized(*ends, fewest)))
        for _ in range(2):
            if not (held := _holding(self._between(*ends, 64), region)):
                return []
            ends = held[0][0], held[-1][1]
        return _holding(self._sized(*ends, fewest), region)

    def _sized(self, start: Cut, stop: Cut, fewest: int) -> list[Cut]:
        size = (min(stop.offset, self._end) - start.offset) * self._bytes_per_offset
        # Every slice parses the header afresh, and no worker would start for only a few.
        count = int(size // max(SLICE_BYTES, _HEADERS * len(self._header)))
        kept = [start]
        for later in self._between(start, stop, min(count, MOST_SLICES) if count >= 4 else 1)[1:]:
            is_near = later.position - kept[-1].position < SLICE_BASES
            if later == stop or not (is_near and later.chromosome == kept[-1].chromosome):
                kept.append(later)
        # With several slices to each part, the parts come out nearly equal.
        wanted = 4 * fewest if fewest > 1 else 1
        return kept if len(kept) > wanted else self._between(start, stop, wanted)

    def _between(self, start: Cut, stop: Cut, count: int) -> list[Cut]:
        cuts, width = [start], min(stop.offset, self._end) - start.offset
        for i in range(1, count):
            offset = start.offset + width * i // count
            if offset > cuts[-1].offset and cuts[-1].offset < (x := self._after(offset)).offset:
                if x.offset >= stop.offset:
                    break
                cuts.append(x)
        return [*cuts, stop]

    def _after(self, offset: int) -> Cut:
        """The first cut that follows a whole record, and parts two that are in order."""
        if self._is_bcf:
            if (i := bisect.bisect(self._offsets, offset)) == len(self._offsets):
                return Cut(_END)
            self._file.seek(self._offsets[i])
        else:
            if self._is_blocked:
                self._file.seek_block(offset >> 16)
            else:
                self._file.seek(offset)
            self._file.readline()
        for before, after in it.pairwise(self._records()):
            is_new = chromosome_key(before.chromosome) != chromosome_key(after.chromosome)
            rises = before.chromosome == after.chromosome and before.position < after.position
            if is_new or rises:
                return after
        return Cut(_END)

    def _records(self) -> Iterator[Cut]:
        while self._file.peek(1):
            offset = self._file.tell()
            if self._is_bcf:
                *sizes, chromosome, position, samples = _BCF_RECORD.unpack(self._file.read(32))
                if samples % 2**24 != self._samples:
                    raise ValueError
                yield Cut(offset, self._contigs[chromosome], position + 1)
                self._file.read(max(sum(sizes) - 24, 0))
            elif found := re.match(rb"([^\t#]+)\t(\d+)\t", self._file.readline()):
                yield Cut(offset, found[1].decode(), int(found[2]))

    @cached_property
    def _offsets(self) -> list[int]:
        return bgzf.indexed_offsets(self._index) if self._index and self._is_blocked else []

    @cached_property
    def _contigs(self) -> dict[int, str]:
        text = self._header[9:].decode(errors="replace")
        lines = re.findall(r"(?m)^##contig=<ID=([^,>]+).*?(?:,IDX=(\d+))?>$", text)
        return {int(number or i): name for i, (name, number) in enumerate(lines)}


def _holding(cuts: list[Cut], region: Region) -> list[tuple[Cut, Cut]]:
    """The slices of a sorted file that may hold some of a region."""
    key = chromosome_key(region.chromosome)
    on_it = {x for x in cuts if chromosome_key(x.chromosome) == key}

    def may_hold(start: Cut, stop: Cut) -> bool:
        if start not in on_it and stop not in on_it:
            return not on_it and start.chromosome != stop.chromosome
        first, after = (x.position if x in on_it else y for x, y in ((start, 0), (stop, math.inf)))
        return first <= region.last and after > region.first

    return [pair for pair in it.pairwise(cuts) if may_hold(*pair)]
