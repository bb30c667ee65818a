"""Random access to a file from bgzip, and the record offsets that a CSI index holds."""

import gzip
import io
import struct
import zlib
from pathlib import Path

END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BLOCK = 1 << 16  # the most bytes in a block, compressed or not


def is_blocked(start: bytes) -> bool:
    """Whether a block begins with these bytes."""
    return start[:4] == END[:4] and start[10:16] == END[10:16]


class Reader(io.BufferedIOBase):
    """Offsets are htslib's: a block's address, shifted by 16 bits, plus the place within it."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._address = self._next = self._within = 0
        self._block = b""

    def close(self) -> None:
        self._file.close()
        super().close()

    def _load(self, address: int) -> bool:
        self._file.seek(address)
        self._address, self._next, self._block, self._within = address, address, b"", 0
        if head := self._file.read(18):
            if not is_blocked(head):
                raise gzip.BadGzipFile("a block has no header")
            size = int.from_bytes(head[16:], "little") + 1
            self._block = zlib.decompress(head + self._file.read(size - 18), 31, _BLOCK)
            self._next += size
        return bool(head)

    def _fill(self) -> None:
        while self._within >= len(self._block) and self._load(self._next):
            pass

    def seek(self, offset: int, _whence: int = 0, /) -> int:
        self._load(offset >> 16)
        self._within = offset % _BLOCK
        return offset

    def seek_block(self, address: int) -> None:
        """Go to the first block at or after an address."""
        self._file.seek(address)
        raw, found = self._file.read(2 * _BLOCK), -1
        while (found := raw.find(END[:4], found + 1)) >= 0 and not is_blocked(raw[found:][:16]):
            pass
        self._load(address + (found if found >= 0 else len(raw)))

    def tell(self) -> int:
        self._fill()
        return self._address << 16 | self._within

    def expansion(self) -> float:
        """How many bytes come from each one stored, in the current block."""
        return len(self._block) / max(self._next - self._address, 1)

    def peek(self, size: int = 0) -> bytes:
        self._fill()
        return self._block[self._within : self._within + 4096]

    def read1(self, size: int = _BLOCK) -> bytes:
        self._fill()
        data = self._block[self._within : self._within + size]
        self._within += len(data)
        return data

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0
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
