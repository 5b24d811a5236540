"""Decoding through libsndfile."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

import numpy as np
import soundfile

from fewsound.audio import containers
from fewsound.audio.byte_ranges import Range, size_of, view
from fewsound.audio.samples import BLOCK, FULL_SCALE, LARGEST, Samples, mix, mix_finite
from fewsound.errors import FewsoundError

UNKNOWN_LENGTH = 2**62
LOUDEST_FLOAT = 256  # a float recorder may pass full scale, but not by 48 dB
_SAMPLE_BYTES = dict(PCM_S8=1, PCM_U8=1, ULAW=1, ALAW=1, PCM_16=2, PCM_24=3, PCM_32=4, FLOAT=4, DOUBLE=8)  # noqa: C408
_CHUNKED_FORMATS = ("WAV", "WAVEX", "RF64", "W64", "AIFF")


class DamageError(FewsoundError):
    """libsndfile could not decode a file to its end."""


@dataclass(frozen=True)
class Layout:
    """How uncompressed samples are stored. The names of subtypes are libsndfile's."""

    rate: int
    channels: int = 1
    subtype: str = "PCM_16"
    endian: str = "LITTLE"

    @property
    def frame_bytes(self) -> int:
        return self.channels * _SAMPLE_BYTES[self.subtype]


def layout_of(sound: soundfile.SoundFile, head: bytes) -> Layout | None:
    """The layout of a WAV or AIFF that begins with `head`; None if its samples are compressed."""
    if sound.subtype not in _SAMPLE_BYTES:
        return None
    big = head.startswith((b"RIFX", b"FORM")) and sound.endian != "LITTLE"
    return Layout(sound.samplerate, sound.channels, sound.subtype, "BIG" if big else "LITTLE")


def open_sound(encoded: BinaryIO) -> soundfile.SoundFile | None:
    """Open a file by its header; None if libsndfile cannot, or if it is an MP3."""
    try:
        sound = soundfile.SoundFile(_name_or_file(encoded))
    except soundfile.LibsndfileError:
        return None
    if sound.format == "MP3":
        sound.close()
        return None
    return sound


def open_headerless(encoded: BinaryIO, layout: Layout) -> soundfile.SoundFile:
    source = _name_or_file(encoded)
    return soundfile.SoundFile(source, "r", layout.rate, layout.channels, layout.subtype, layout.endian, "RAW")


def _name_or_file(encoded: BinaryIO) -> str | BinaryIO:
    """A name is faster, as libsndfile then needs no callbacks. Windows opens a non-ASCII name only if it is a str."""
    name = getattr(encoded, "name", None)
    if isinstance(name, str) and name.isprintable() and not name.lower().endswith(".mp3"):  # it would trust .mp3
        return name
    return view(encoded, (0, size_of(encoded)))  # a view has its own file position


def declared_extent(encoded: BinaryIO) -> Range:
    """libsndfile does not tell where the samples lie, but the position at which it leaves a file does."""
    probe = view(encoded, (0, size_of(encoded)))
    with soundfile.SoundFile(probe) as sound:
        start = probe.tell()
        if sound.frames and not _frame_bytes(sound):  # compressed samples end where their last block does
            sound.seek(sound.frames - 1)
        return start, probe.tell() + sound.frames * _frame_bytes(sound)


def _frame_bytes(sound: soundfile.SoundFile) -> int:
    """The bytes of one sample in all channels; 0 if the samples are compressed."""
    return int(sound.channels * _SAMPLE_BYTES.get(sound.subtype, 0))


def true_extent(encoded: BinaryIO, sound: soundfile.SoundFile) -> Range | None:
    """The bytes that hold the samples, if they go on past the end that the header gives; otherwise None."""
    frame_bytes = _frame_bytes(sound)
    other_bytes = size_of(encoded) - sound.frames * frame_bytes
    if sound.format not in _CHUNKED_FORMATS or other_bytes < containers.TRAILER_BYTES:
        return None
    if sound.frames and not sound.seekable():
        return None
    start, declared_end = declared_extent(encoded)
    end = containers.true_end(encoded, declared_end, frame_bytes or 1)
    return (start, end) if end > declared_end else None


def blocks(sound: soundfile.SoundFile, rescale: bool = True) -> Iterator[Samples]:
    """The mono blocks of an open file. With `rescale`, floats on the scale of integers are brought to [-1, 1]."""
    count, short = 0, sound.subtype == "PCM_16"
    scale = None if rescale and sound.subtype in ("FLOAT", "DOUBLE") else 1
    try:
        while count < sound.frames and len(block := sound.read(BLOCK, "int16" if short else "float32", True)):
            count += len(block)
            if short:  # NumPy converts these faster than libsndfile does
                yield mix(block * np.float32(1 / FULL_SCALE))
            elif scale is None and block.min() >= -1 and block.max() <= 1:
                yield mix(block)
            else:
                scale = scale or _full_scale(sound, block)
                yield from mix_finite(block if scale == 1 else block / np.float32(scale))
    except soundfile.LibsndfileError:
        raise DamageError("is truncated or damaged: it cannot be decoded to the end that its header gives") from None
    if fault := containers.missing_samples(count, sound.frames):
        raise DamageError(fault)


def _full_scale(sound: soundfile.SoundFile, block: Samples) -> int:
    """The narrowest scale that holds `block` and the rest of the file, with room for slight overshoot."""
    position = sound.tell()
    sizes = map(np.abs, chain([block], sound.blocks(BLOCK, dtype="float32")))
    peak = max(size.max(initial=0, where=size <= LARGEST) for size in sizes)
    sound.seek(position)
    return 1 if peak <= LOUDEST_FLOAT else next(scale for scale in (2**15, 2**23, 2**31) if peak <= 2 * scale)
