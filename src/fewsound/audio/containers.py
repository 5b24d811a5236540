"""Container checks that the decoders do not make: which bytes hold audio, and whether a file is truncated."""

import re
import statistics
import struct
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import BinaryIO

from fewsound.audio.byte_ranges import CHUNK_BYTES, Range, read_at, search, size_of, start_of_zero_tail, view

SLACK_BYTES = 64  # some writers count their header in the size of the sound
TRAILER_BYTES = 1024  # less than this after the declared end of the sound is not taken for more sound
FRAME_BYTES = 8192  # an MP3 or AAC frame, which may itself end in zeros, is never longer
MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
ID3_TAG = re.compile(rb"ID3[\x02-\x04]\x00[\x00\x10\x20\x40\x80\xc0][\x00-\x7f]{4}")
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass
class Part:
    """One of the recordings that are joined in a file. It is irregular if its declared length misleads libsndfile."""

    ranges: list[Range]
    irregular: bool = False
    fault: str = ""
    resumed: set[int] = field(default_factory=set)  # the offsets, within the part, of Ogg pages that follow a loss


def parts(encoded: BinaryIO) -> list[Part]:
    """Split a file into the recordings that it joins, without tags in mid-stream or a long tail of zeros."""
    head, size = read_at(encoded, 0, 12), size_of(encoded)
    if head.startswith(b"RIFF"):
        return _wav_parts(encoded, size)
    if head.startswith(b"OggS"):
        return _ogg_parts(encoded) or [Part([(0, 0)])]
    if head.startswith(b"fLaC") or MPEG_START.match(head):
        size = min(size, start_of_zero_tail(encoded) + FRAME_BYTES)
    if MPEG_START.match(head):
        return _mpeg_parts(encoded, size)
    return [Part([(0, size)], irregular=head.startswith(b"fLaC") and not _flac_ends_as_declared(encoded, size))]


def _flac_ends_as_declared(encoded: BinaryIO, size: int) -> bool:
    """Whether the frame that should be the last, by the count in the header, is at the end of the file."""
    head = read_at(encoded, 0, 26)
    block, frame_bytes = int.from_bytes(head[10:12]), int.from_bytes(head[15:18]) or CHUNK_BYTES
    last = (int.from_bytes(head[21:26]) % 2**36 - 1) // (block or 1)
    if head[8:10] != head[10:12] or not 0 <= last <= sys.maxunicode:  # frames are numbered in UTF-8
        return False
    tail = read_at(encoded, max(0, size - frame_bytes - TRAILER_BYTES), frame_bytes + TRAILER_BYTES)
    number = chr(last).encode(errors="surrogatepass")
    return any(tail.startswith(number, sync.end() + 2) for sync in re.finditer(rb"\xff\xf8", tail))


def _wav_parts(encoded: BinaryIO, size: int) -> list[Part]:
    starts = [0]
    while True:
        end = starts[-1] + 8 + int.from_bytes(read_at(encoded, starts[-1] + 4, 4), "little")
        if not re.match(rb"RIFF....WAVE", read_at(encoded, end, 12), re.S):
            return [Part([edges]) for edges in pairwise([*starts, size])]
        starts.append(end)


def _mpeg_parts(encoded: BinaryIO, size: int) -> list[Part]:
    """FFmpeg takes pieces of a cover picture in mid-stream for sound, so ID3 tags are cut out."""
    found, start = [Part([])], 0
    for tag in search(view(encoded, (0, size)), ID3_TAG.pattern):
        if start <= tag:
            found[-1].ranges += [(start, tag)] if start < tag else []
            start = min(size, tag + id3_bytes(read_at(encoded, tag, 10)))
            if found[-1].ranges and xing_counts(read_at(encoded, start, 64)):
                found.append(Part([]))
    found[-1].ranges.append((start, size))
    return found


def id3_bytes(header: bytes) -> int:
    """The length of the ID3 tag that has this header."""
    return 10 + sum(byte << 7 * place for place, byte in enumerate(header[9:5:-1]))


def xing_counts(head: bytes) -> tuple[int, int] | None:
    """The frames and bytes that the first frame of an MP3 declares. Without them, its length is only a guess."""
    header = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f](.{8})", head[:64], re.S)
    return struct.unpack(">II", header[1]) if header else None


@dataclass
class _OggLink:
    """One link of a chained Ogg file."""

    start: int
    first_packet: bytes
    end: int = 0
    fault: str = ""
    resumed: set[int] = field(default_factory=set)
    pages: list[tuple[int, int]] = field(default_factory=list)  # the time at each page's end, and its packets

    def has_gaps(self) -> bool:
        """Whether the time advances, on some page, by more than the packets on it can hold."""
        steps = [(end - start) / packets for (start, _), (end, packets) in pairwise(self.pages)]
        if self.first_packet.startswith(b"\x01vorbis"):
            return max(steps, default=0) > 2 ** (int.from_bytes(self.first_packet[28:29]) >> 4) / 2
        return bool(steps) and max(steps) > statistics.median_low(steps[:-1] or steps)


def _ogg_parts(encoded: BinaryIO) -> list[Part]:
    """The links of a chained Ogg file. Ending after a whole page, or with other bytes after it, is no fault."""
    links: list[_OggLink] = []
    was_first, last_number = False, 0
    for offset, page in _ogg_pages(encoded):
        flags, time, _, number, _, segments = struct.unpack_from("<BqIIIB", page, 5)
        if not links or (flags & 2 and not was_first):
            links.append(_OggLink(offset, page[27 + segments :]))
        elif number != last_number + 1:
            links[-1].resumed.add(offset - links[-1].start)
            if offset != links[-1].end:
                links[-1].fault = "is damaged: an Ogg page does not match its checksum"
        links[-1].end, was_first, last_number = offset + len(page), bool(flags & 2), number
        if time > 0 and (packets := segments - page.count(255, 27, 27 + segments)):
            links[-1].pages.append((time, packets))
    if links and (rest := read_at(encoded, links[-1].end, 4)) and b"OggS".startswith(rest):
        links[-1].fault = "is truncated or damaged: its last Ogg page is incomplete"
    return [Part([(link.start, link.end)], link.has_gaps(), link.fault, link.resumed) for link in links]


def _ogg_pages(encoded: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The offset and content of each intact page. Ogg's checksum is zlib's with the bits in the other order."""
    offset: int | None = 0
    while offset is not None and len(header := read_at(encoded, offset, 27)) == 27:
        lengths = encoded.read(header[-1])
        page = header[:22] + bytes(4) + header[26:] + lengths + encoded.read(sum(lengths))
        checksum = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        if header.startswith(b"OggS") and checksum.to_bytes(4).translate(_REVERSED_BITS) == header[22:26]:
            yield offset, page
            offset += len(page)
        else:
            offset = next(search(encoded, rb"OggS", offset + 1), None)


def is_placeholder(size: int) -> bool:
    """Whether a size in a header stands for "unknown". A writer that cannot seek puts one near 2 or 4 GiB."""
    return min(abs(size - 2**31), abs(size - 2**32)) <= 2**24 or size >= 2**62


def is_trailer(following: bytes) -> bool:
    """Whether the bytes after the declared end of the sound are a tag or another chunk, and not more sound."""
    chunk = rb"\0?(ID3[\0-\x04]|TAG[\0 -~]{8}|APETAGEX|RIFF|[\w ]{4}(...\0|\0\0..|\xf3\xac\xd3\x11))"
    return len(following) < TRAILER_BYTES or bool(re.match(chunk, following, re.S))


def true_end(encoded: BinaryIO, declared_end: int, frame_bytes: int) -> int:
    """Where uncompressed sound ends: later than declared if its recorder crashed, or if its size passed 32 bits."""
    size = size_of(encoded)
    following = read_at(encoded, declared_end, TRAILER_BYTES)
    if not is_placeholder(declared_end) and is_trailer(following):
        return declared_end
    if wraps := (size - declared_end) >> 32:
        end = declared_end + -(-(wraps << 32) // frame_bytes) * frame_bytes
        for candidate in (end, end - frame_bytes):  # the declared size need not be a whole number of frames
            rest = read_at(encoded, candidate, TRAILER_BYTES)
            if candidate <= size and is_trailer(rest) and (len(rest) < frame_bytes or re.match(rb"\0?\w{3}", rest)):
                return candidate
    if is_placeholder(declared_end):
        return size
    zeros = start_of_zero_tail(encoded)  # space that the recorder reserved and did not fill
    if zeros <= declared_end:
        return declared_end
    return zeros + (declared_end - zeros) % frame_bytes if size - zeros > CHUNK_BYTES else size


def missing_bytes(present: int, declared: int) -> str:
    """The message for a file that holds fewer bytes of sound than it declares; empty if it is whole."""
    short = present + SLACK_BYTES < declared and not is_placeholder(declared)
    return f"is truncated: it has {present} of the {declared} bytes that its header gives" if short else ""


def missing_samples(found: int, declared: int) -> str:
    """The message for a file that holds fewer samples than it declares; empty if it is whole."""
    short = found < declared
    return f"is truncated or damaged: it has {found} of the {declared} samples that its header gives" if short else ""


def truncation_in_log(log: str) -> str:
    """A message if libsndfile's log shows truncation. Many tags can fill the log; the RIFF size is then used."""
    chunks = "data|SSND|Data Size|riff|Riff size" + ("" if re.search(r"^(data|End)\b", log, re.M) else "|RIFF")
    sizes = re.findall(rf"^\s*(?:{chunks})\s*: (\d+) \(should be (\d+)\)", log, re.M)
    return max((missing_bytes(int(present), int(declared)) for declared, present in sizes), default="")


def truncation_of_caf(head: bytes, size: int) -> str:
    if head.startswith(b"caff") and (start := head.find(b"data") + 12) >= 12:
        return missing_bytes(size - start, int.from_bytes(head[start - 8 : start], signed=True))
    return ""


def sphere_samples(head: bytes) -> int:
    """The count in a SPHERE header; 0 for any other file."""
    count = re.search(rb"\nsample_count -i (\d+)", head) if head.startswith(b"NIST_1A") else None
    return int(count[1]) if count else 0
