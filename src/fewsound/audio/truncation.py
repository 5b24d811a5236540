"""Signs that a file or its header is cut short. The decoders would return a part without a word."""

import re
import zlib
from typing import BinaryIO

from fewsound.errors import FewsoundError

UNKNOWN_BYTES = 0x7F00_0000  # a recorder that cannot seek writes a size near 2 or 4 GB
SLACK_BYTES = 64  # some writers count their header in the size of the sound
TRAILER_BYTES = 1024  # less than this after a WAV is not taken for sound
_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_SHORT = "is truncated: it has {} of the {} bytes that its header gives"
_SHORTFALL = r"^\s*(?:{})\s*: (\d+) \(should be (\d+)\)"


def require_whole(log: str) -> None:
    """Judge by libsndfile's account of a file. It is cut off in a file with many tags, before the sound's own size."""
    chunks = "data|SSND|Data Size|riff|Riff size" + ("" if re.search(r"^(data|End)\b", log, re.M) else "|RIFF")
    for declared, present in re.findall(_SHORTFALL.format(chunks), log, re.M):
        if int(present) + SLACK_BYTES < int(declared) < UNKNOWN_BYTES:
            raise FewsoundError(_SHORT.format(present, declared))


def require_whole_container(encoded: BinaryIO, head: bytes, size: int) -> None:
    """For the containers of which libsndfile does not say. An Ogg stream may end after any whole page."""
    if head.startswith(b"caff") and (start := head.find(b"data") + 12) >= 12:
        declared = int.from_bytes(head[start - 8 : start], signed=True)
        if size - start < declared:
            raise FewsoundError(_SHORT.format(size - start, declared))
    if head.startswith(b"OggS"):
        _require_whole_ogg(encoded)


def _require_whole_ogg(encoded: BinaryIO) -> None:
    """Ogg's checksum is zlib's with the bits in the other order. Anything may follow the last page of a stream."""
    encoded.seek(0)
    ended = False
    while (header := encoded.read(27)) and (header.startswith(b"OggS") or not ended):
        lengths = encoded.read(header[-1])
        page = header[:22] + bytes(4) + header[26:] + lengths + encoded.read(sum(lengths))
        found = zlib.crc32(page.translate(_REVERSED), 0xFFFFFFFF) ^ 0xFFFFFFFF
        if found.to_bytes(4).translate(_REVERSED) != header[22:26]:
            raise FewsoundError("is truncated or damaged: an Ogg page does not match its checksum")
        ended = bool(header[5] & 4)


def sound_follows(encoded: BinaryIO, head: bytes, size: int) -> bool:
    """Whether a WAV goes on past the end that its header gives, as when its recorder crashed."""
    end = int.from_bytes(head[4:8], "little") + 8
    data = head.find(b"data") + 8
    last = head.startswith(b"RIFF") and 0 <= end - data - int.from_bytes(head[data - 4 : data], "little") <= 1
    if not last or size - end < TRAILER_BYTES:
        return False
    encoded.seek(end)
    rest = encoded.read(TRAILER_BYTES)
    chunk = re.match(rb"\0?[ -~]{4}(....)", rest, re.S)
    tagged = re.match(rb"\0?(ID3|TAG|APETAGEX)", rest) or (chunk and int.from_bytes(chunk[1], "little") <= size - end)
    return not tagged


def is_finished_wav(head: bytes, size: int) -> bool:
    """A recorder that is stopped early leaves the sizes in its header at nothing."""
    return head.startswith(b"RIFF") and int.from_bytes(head[4:8], "little") + 8 == size


def require_samples(found: int, declared: int, slack: int = 0) -> None:
    if found + slack < declared:
        raise FewsoundError(f"is truncated or damaged: it has {found} of the {declared} samples that its header gives")


def sphere_samples(head: bytes) -> int:
    """The count in a SPHERE header; 0 for any other file."""
    count = re.search(rb"\nsample_count -i (\d+)", head) if head.startswith(b"NIST_1A") else None
    return int(count[1]) if count else 0


def counts_its_frames(mp3: BinaryIO) -> bool:
    """Whether an MP3 begins with a table of contents. Without one, its length is only a guess."""
    place = mp3.tell()
    mp3.seek(0)
    head = mp3.read(10)
    mp3.seek(10 + sum(byte << 7 * n for n, byte in enumerate(head[:5:-1])) if head.startswith(b"ID3") else 0)
    first = mp3.read(48)
    mp3.seek(place)
    return b"Xing" in first or b"Info" in first
