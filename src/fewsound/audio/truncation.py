"""Signs that a file was cut short. The decoders would return what is left without a word."""

import re
from typing import BinaryIO

from fewsound.errors import FewsoundError

UNKNOWN_BYTES = 0x7F00_0000  # a recorder that cannot seek writes a size near 2 or 4 GB
SLACK_BYTES = 64  # some writers count their header in the size of the sound
LONGEST_PAGE = 65_307
_SHORT = "is truncated: it has {} of the {} bytes that its header gives"
_SHORTFALL = r"^\s*(?:{})\s*: (\d+) \(should be (\d+)\)"


def require_whole(log: str) -> None:
    """Judge by libsndfile's account of a file. It is cut off in a file with many tags, before the sound's own size."""
    chunks = "data|SSND|Data Size|riff|Riff size" + ("" if re.search(r"^(data|End)\b", log, re.M) else "|RIFF")
    for declared, present in re.findall(_SHORTFALL.format(chunks), log, re.M):
        if int(present) + SLACK_BYTES < int(declared) < UNKNOWN_BYTES:
            raise FewsoundError(_SHORT.format(present, declared))


def require_whole_ending(encoded: BinaryIO, head: bytes, size: int) -> None:
    """For the containers of which libsndfile does not say. An Ogg stream may end after any whole page."""
    if head.startswith(b"caff") and (start := head.find(b"data") + 12) >= 12:
        declared = int.from_bytes(head[start - 8 : start], signed=True)
        if size - start < declared:
            raise FewsoundError(_SHORT.format(size - start, declared))
    if head.startswith(b"OggS"):
        encoded.seek(max(0, size - LONGEST_PAGE))
        page = b"OggS\0" + encoded.read().rpartition(b"OggS\0")[2]
        if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
            raise FewsoundError("is truncated: it ends in the middle of an Ogg page")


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
