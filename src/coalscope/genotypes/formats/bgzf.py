"""Random access to a file from bgzip, and the record offsets that a CSI index holds."""

import gzip
import struct
import zlib
from pathlib import Path
from typing import IO

_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BLOCK = 1 << 16  # the most bytes in a block, compressed or not


def is_blocked(start: bytes) -> bool:
    """Whether a block begins with these bytes."""
    return start[:4] == _END[:4] and start[10:16] == _END[10:16]


def is_cut_short(path: Path) -> bool:
    """Cut between two blocks, a file would read as a whole and shorter one."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(path.stat().st_size - len(_END), 0))
        return is_blocked(start) and file.read() != _END


class Reader:
    """Offsets are htslib's: a block's address, shifted by 16 bits, plus the place within it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._address = self._next = self._within = 0
        self._block = b""

    def _load(self) -> bool:
        """Go on to the next block."""
        head = self._file.read(18)
        if self._block and not head:
            raise EOFError("the last block is missing")
        self._address, self._block, self._within = self._next, b"", 0
        if head:
            if not is_blocked(head):
                raise gzip.BadGzipFile("a block has no header")
            size = int.from_bytes(head[16:], "little") + 1
            self._block = zlib.decompress(head + self._file.read(max(size - 18, 0)), 31, _BLOCK)
            self._next += size
        return bool(head)

    def _fill(self) -> None:
        while self._within >= len(self._block) and self._load():
            pass

    def seek(self, offset: int) -> None:
        self._next, self._block = self._file.seek(offset >> 16), b""
        self._load()
        self._within = offset % _BLOCK

    def seek_block(self, address: int) -> None:
        """Go to the first block at or after an address."""
        self._file.seek(address)
        raw, found = self._file.read(2 * _BLOCK), -1
        while (found := raw.find(_END[:4], found + 1)) >= 0 and not is_blocked(raw[found:][:16]):
            pass
        self.seek((address + (found if found >= 0 else len(raw))) << 16)

    def tell(self) -> int:
        self._fill()
        return self._address << 16 | self._within

    def expansion(self) -> float:
        """How many bytes come from each one stored, in the current block."""
        return len(self._block) / max(self._next - self._address, 1)

    def peek(self, size: int) -> bytes:
        self._fill()
        return self._block[self._within : self._within + size]

    def read1(self, size: int) -> bytes:
        self._fill()
        data = self._block[self._within : self._within + size]
        self._within += len(data)
        return data

    def readline(self) -> bytes:
        line = b""
        while not line.endswith(b"\n") and self.peek(1):
            line += self.read1((self._block.find(b"\n", self._within) + 1 or _BLOCK) - self._within)
        return line

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size and (more := self.read1(size - len(data))):
            data += more
        return bytes(data)


def indexed_offsets(index: Path) -> list[int]:
    """Where the first record of each bin begins, in order."""
    content, offsets = gzip.decompress(index.read_bytes()), set()
    at = 16 + struct.unpack_from("<I", content, 12)[0]
    (chromosomes,), at = struct.unpack_from("<I", content, at), at + 4
    for _ in range(chromosomes):
        (bins,), at = struct.unpack_from("<I", content, at), at + 4
        for _ in range(bins):
            chunks, first = struct.unpack_from("<IQ", content, at + 12)
            offsets.add(first)
            at += 16 + 16 * chunks
    return sorted(offsets)
