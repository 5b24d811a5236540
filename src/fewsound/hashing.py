"""Fingerprints and seeds that are the same on every machine."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from functools import reduce
from typing import Any, BinaryIO

from pydantic_core import to_jsonable_python


def fingerprint(*parts: object) -> str:
    """A digest of plain values, dataclasses and settings."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def digest(stream: BinaryIO) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()[:32]  # type: ignore[call-overload]


def checksum(parts: Iterable[Any]) -> int:
    """Of a series of buffers. It shows damage, and is several times as fast as a digest."""
    return reduce(lambda total, part: zlib.crc32(part, total), parts, 0)


def derive_seed(*parts: object) -> int:
    """A 60-bit seed, so that each epoch, clip or layer has a random stream of its own."""
    return int(fingerprint(*parts)[:15], 16)
