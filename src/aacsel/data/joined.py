"""Recordings that were joined byte for byte, as by `cat`. Decoders stop after the first."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import BinaryIO

CUT_SHORT = "is cut short. The {:.1f} s that it holds are used."
DAMAGED = "is damaged. What can be decoded is used."
MAX_PARTS = 100_000
_BYTES_AT_ONCE, _LONGEST_START = 2**20, 16
# By a file's first bytes, how another of its format starts. Each is too long to occur by chance.
_STARTS = {
    b"ID3|\xff": rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}[A-Z][A-Z0-9]{2}",
    b"OggS": rb"OggS\x00\x02\x00{8}",
    b"\x1a\x45\xdf\xa3": rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81",
    b"fLaC": rb"fLaC[\x00\x80]\x00\x00\x22",
    b"RIFF": rb"RIFF....WAVE",
}


class Part:
    """A range of an open file, as a file."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._start, self.size, self._position = file, start, end - start, 0

    def peek(self, offset: int, count: int) -> bytes:
        self._file.seek(self._start + offset)
        return self._file.read(max(0, min(count, self.size - offset)))

    def read(self, size: int = -1) -> bytes:
        data = self.peek(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = min(self.size, max(0, offset + (0, self._position, self.size)[whence]))
        return self._position

    def tell(self) -> int:
        return self._position

    def boxes(self) -> Iterator[tuple[bytes, int, int]]:
        """The type, start and end of each of an MP4 file's outer boxes."""
        start = 0
        while len(head := self.peek(start, 16)) >= 8:
            size = int.from_bytes(head[:4], "big")
            size = int.from_bytes(head[8:], "big") if size == 1 else size
            yield head[4:8], start, (start := start + size if size >= 8 else self.size)

    def has_whole_boxes(self) -> bool:
        return all(end <= self.size for _, _, end in self.boxes())


def parts_of(file: BinaryIO) -> list[Part]:
    whole = Part(file, 0, file.seek(0, io.SEEK_END))
    starts = [0, *islice(filter(None, _starts(whole)), MAX_PARTS)]
    return [Part(file, start, end) for start, end in pairwise([*starts, whole.size])]


def _starts(file: Part) -> Iterator[int]:
    head = file.peek(0, 8)
    if head[4:] == b"ftyp":
        yield from (start for kind, start, _ in file.boxes() if kind == b"ftyp")
        return
    pattern = next((start for first, start in _STARTS.items() if re.match(first, head)), None)
    page_end = 0
    for offset in range(0, file.size if pattern else 0, _BYTES_AT_ONCE):
        data = file.peek(offset, _BYTES_AT_ONCE + _LONGEST_START)
        for match in re.finditer(pattern or b"", data, re.DOTALL):
            if match.start() >= _BYTES_AT_ONCE:
                continue
            if (start := offset + match.start()) != page_end:
                yield start
            if head.startswith(b"OggS"):  # The first pages of one part's tracks follow each other.
                segments = file.peek(start + 27, sum(file.peek(start + 26, 1)))
                page_end = start + 27 + len(segments) + sum(segments)
