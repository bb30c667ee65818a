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
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from coalscope.genome.chromosomes import Region, chromosome_key
from coalscope.genotypes.formats import bgzf
from coalscope.genotypes.formats.records import BCF, DAMAGE, decompressed, read_header

SLICE_BYTES = 12 << 20  # of records once decompressed: about 0.2 s of work
SLICE_BASES = 1_000_000  # far more than lie between a pair of sites, which are read twice at a cut
MOST_SLICES = 2048

_HEADERS = 100  # how many times the size of the header a slice is, at the least
_END = 2**62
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
    by_block: bool = field(repr=False)  # as in `records.decompressed`

    @property
    def offsets(self) -> range:
        return range(self.start.offset, self.stop.offset)


def _index_of(path: Path) -> Path | None:
    found = (path.with_name(path.name + suffix) for suffix in (".csi", ".tbi"))
    return next(filter(Path.is_file, found), None)


def cut(path: Path, region: Region | None, fewest: int) -> list[Slice] | None:
    """The slices that may hold the region; or None, for a file that is best read whole.

    There are `fewest` or more, if the file has that many positions.
    """
    size, index = path.stat().st_size, _index_of(path)
    # A small file may have fewer blocks than there are parts.
    by_block = size > 1 << 20 or fewest == 1 or path.suffix == ".bcf"
    try:
        with decompressed(path, by_block=by_block) as file:
            if isinstance(file, gzip.GzipFile) and fewest == 1:
                return None
            cuts = _Cutter(file, size, index).pairs(region, fewest)
    except (*DAMAGE, ValueError, KeyError):  # a stale index, or a fault for the reader to report
        return None
    if len(cuts) == 1 and not (region and index):
        return None
    # An empty slice still has its header and samples checked.
    return [Slice(*pair, by_block) for pair in cuts or [(Cut(0), Cut(0))]]


class _Cutter:
    def __init__(self, file: Any, size: int, index: Path | None) -> None:
        self._file, self._index, self._header = file, index, read_header(file)
        if b"\n#CHROM" not in self._header:
            raise ValueError
        self._first = file.tell()
        self._samples = self._header.rpartition(b"#CHROM")[2].count(b"\t") - 8
        self._is_bcf = self._header.startswith(BCF)
        self._is_blocked = isinstance(file, bgzf.Reader)
        self._end = size << 16 if self._is_blocked else file.seek(0, 2)
        self._bytes_per_offset = 1.0
        if self._is_blocked:
            midway = (self._first + self._end) // 2 >> 16
            file.seek_block(midway if size > 1 << 18 else 0)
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
