"""Parts of a binary file, presented as a file of their own."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

CHUNK_BYTES = 1 << 20
LONGEST_MATCH = 32

Range = tuple[int, int]  # the first byte, and the byte after the last


class _Ranges(io.RawIOBase):
    def __init__(self, stream: BinaryIO, ranges: Sequence[Range]) -> None:
        self._stream, self._ranges, self._position = stream, ranges, 0
        self._size = sum(end - start for start, end in ranges)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = min(max(0, offset + (0, self._position, self._size)[whence]), self._size)
        return self._position

    def readinto(self, buffer: Any) -> int:
        skip = self._position
        for start, end in self._ranges:
            if skip < end - start:
                content = read_at(self._stream, start + skip, min(len(buffer), end - start - skip))
                buffer[: len(content)] = content
                self._position += len(content)
                return len(content)
            skip -= end - start
        return 0


def view(stream: BinaryIO, *ranges: Range) -> BinaryIO:
    """A read-only file that holds the given ranges of `stream`, one after another. Nothing is copied."""
    return io.BufferedReader(_Ranges(stream, ranges))


def size_of(stream: BinaryIO) -> int:
    return stream.seek(0, os.SEEK_END)


def read_at(stream: BinaryIO, offset: int, count: int) -> bytes:
    stream.seek(offset)
    return stream.read(count)


def search(stream: BinaryIO, pattern: bytes, start: int = 0) -> Iterator[int]:
    """The offset of each match of a short regular expression, from `start` on."""
    while chunk := read_at(stream, start, CHUNK_BYTES + LONGEST_MATCH):
        yield from (start + match.start() for match in re.finditer(pattern, chunk) if match.start() < CHUNK_BYTES)
        start += CHUNK_BYTES


def start_of_zero_tail(stream: BinaryIO) -> int:
    """The offset after the last byte that is not zero."""
    end, count = size_of(stream), 256
    while end:
        start = max(0, end - count)
        if (chunk := read_at(stream, start, end - start)) != bytes(len(chunk)):
            return start + len(chunk.rstrip(b"\0"))
        end, count = start, CHUNK_BYTES
    return 0
