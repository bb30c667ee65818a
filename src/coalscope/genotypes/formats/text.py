"""Ranges of a text file, which may be plain, gzipped or bgzipped, and needs no index.

htslib can enter a file only where an index says, and making one would cost a pass over the file.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from isal import igzip, isal_zlib

from coalscope.core.errors import InputError

_LAST_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BLOCK_MARK = _LAST_BLOCK[10:16]  # in the header of each of bgzip's blocks, 10 bytes in
_BLOCK = 1 << 16  # the most bytes in a block, compressed or not


@contextmanager
def open_text(path: Path, name: str) -> Iterator["Text"]:
    try:
        with path.open("rb") as raw:
            yield Text(raw)
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        cause = "the compressed file is malformed or cut short."
        raise InputError(cause, "Copy or make it again.", file=name) from error


class Text:
    """An offset counts bytes of text; but in a bgzipped file, 65,536ths of a compressed byte, with
    each block's text spread evenly from its start. So even a file of one block can be cut.
    """

    def __init__(self, raw: IO[bytes]) -> None:
        start, self._size, self._raw = raw.read(16), raw.seek(0, 2), raw
        self._is_gzip = start.startswith(_LAST_BLOCK[:2])
        self._is_bgzip = self._is_gzip and start[10:] == _BLOCK_MARK
        raw.seek(max(self._size - len(_LAST_BLOCK), 0))
        if self._is_bgzip and raw.read() != _LAST_BLOCK:  # it would read as whole, but shorter
            raise EOFError
        raw.seek(0)
        self._file = igzip.IGzipFile(fileobj=raw) if self._is_gzip else raw
        self.is_sequential = self._is_gzip and not self._is_bgzip

    def end(self) -> int:
        return self._size << 16 if self._is_bgzip else self._file.seek(0, 2)

    def estimated_bytes(self) -> int:
        if not self._is_gzip:
            return self._size
        self._raw.seek(self._block_at(self._size // 2) if self._is_bgzip else 0)
        sample, inflater = self._raw.read(_BLOCK), isal_zlib.decompressobj(31)
        text = inflater.decompress(sample)
        return self._size * len(text) // (len(sample) - len(inflater.unused_data))

    def chunks(self, start: int) -> Iterator[tuple[int, int, bytes]]:
        """The text from `start` on. Each chunk follows its offset, and the step between bytes."""
        if not self._is_bgzip:
            offset = self._file.seek(start)
            while chunk := self._file.read(_BLOCK):
                yield offset, 1, chunk
                offset += len(chunk)
            return
        offset = self._raw.seek(self._block_at(start >> 16)) << 16
        while head := self._raw.read(18):
            size = max(int.from_bytes(head[16:], "little") + 1, 18)
            block = isal_zlib.decompress(head + self._raw.read(size - 18), 31, _BLOCK)
            skipped = len(range(offset, start, size))
            yield offset + skipped * size, size, block[skipped:]
            offset += size << 16

    def _block_at(self, address: int) -> int:
        """The start of the block that holds a compressed byte."""
        first = self._raw.seek(max(address - _BLOCK, 0))
        return first + max(self._raw.read(address - first + 16).rfind(_BLOCK_MARK) - 10, 0)

    def lines(self, start: int) -> Iterator[tuple[int, bytes]]:
        """Each line with its offset."""
        pieces: list[bytes] = []
        for offset, step, chunk in self.chunks(start):
            for piece in io.BytesIO(chunk):
                start, offset = start if pieces else offset, offset + step * len(piece)
                pieces.append(piece)
                if piece.endswith(b"\n"):
                    yield start, b"".join(pieces)
                    pieces = []
        if pieces:
            yield start, b"".join(pieces)

    def portions(self, offsets: range, size: int) -> Iterator[bytearray]:
        """Whole lines, about `size` bytes of them at a time."""
        text = bytearray()
        for offset, step, chunk in self.chunks(offsets.start):
            if offset >= offsets.stop:
                break
            text += chunk[: len(range(offset, offsets.stop, step))]
            if len(text) >= size and (end := text.rfind(b"\n", -len(chunk)) + 1):
                rest = text[end:]
                del text[end:]
                yield text
                text = rest
        yield text + b"\n"
