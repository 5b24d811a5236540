"""Fingerprints and seeds that are the same on every machine."""

import hashlib
import json
from typing import BinaryIO

from pydantic_core import to_jsonable_python


def fingerprint(*parts: object) -> str:
    """A digest of plain values, dataclasses and settings."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def digest(stream: BinaryIO) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()[:32]  # type: ignore[call-overload]


def derive_seed(*parts: object) -> int:
    """A 60-bit seed, so that each epoch, clip or layer has a random stream of its own."""
    return int(fingerprint(*parts)[:15], 16)
