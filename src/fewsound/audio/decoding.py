"""Decoding, through libsndfile where it is exact and through FFmpeg elsewhere."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from fewsound import limits
from fewsound.audio import truncation
from fewsound.audio.samples import FULL_SCALE, Samples, mix, require_finite
from fewsound.errors import FewsoundError

BLOCK = 1 << 18  # samples decoded at a time
UNKNOWN_LENGTH = 2**62
UNDECODABLE = "is truncated, damaged, or not in a supported audio format"
_EXTENSIONS = "3gp aac aif aifc aiff amr au caf flac m4a mp3 mp4 oga ogg opus raw sph wav wave webm wma wv1 wv2"
SUFFIXES = frozenset(f".{extension}" for extension in _EXTENSIONS.split())
# Without playlists, which would make FFmpeg open other files and addresses.
_CONTAINERS = "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav"


@dataclass(frozen=True)
class Decoder:
    """`blocks` are mono. `length` is the number of samples that the header gives, if it does."""

    rate: int
    length: int | None
    blocks: Iterator[Samples]


@contextmanager
def decoder(encoded: BinaryIO, name: str) -> Iterator[Decoder]:
    size, _ = encoded.seek(0, os.SEEK_END), encoded.seek(0)
    if not (head := encoded.read(8192)):
        raise FewsoundError("is empty")
    truncation.require_whole_container(encoded, head, size)
    declared, overlong = truncation.sphere_samples(head), truncation.sound_follows(encoded, head, size)
    if (sound := _open(encoded, head, _headerless(Path(name)))) is not None:
        with sound:
            limits.require_format(sound.samplerate, sound.channels)
            truncation.require_whole(sound.extra_info)
            truncation.require_samples(sound.frames, declared)
            if 0 < sound.frames < UNKNOWN_LENGTH and not overlong:
                yield Decoder(sound.samplerate, sound.frames, _blocks(sound))
                return
            if truncation.is_finished_wav(head, size):
                raise FewsoundError("holds no samples")
    with _ffmpeg(encoded, declared, unfinished=sound is not None) as fallback:
        yield fallback


def _open(encoded: BinaryIO, head: bytes, layout: dict[str, Any]) -> soundfile.SoundFile | None:
    """None for an MP3 too, whose blocks libsndfile joins wrongly and whose length it may guess too short."""
    if not layout and re.match(rb"ID3|\xff[\xe0-\xff]", head):
        return None
    encoded.seek(0)
    try:  # given a path, libsndfile does not call back into Python
        return soundfile.SoundFile(os.fsencode(encoded.name) if hasattr(encoded, "name") else encoded, **layout)
    except soundfile.LibsndfileError:
        return None


def _headerless(path: Path) -> dict[str, Any]:
    """What a .raw file cannot say of itself. As in RWCP, its folder gives the rate: 16khz, 48khz."""
    if path.suffix.lower() != ".raw":
        return {}
    rate = re.fullmatch(r"(\d{1,3})khz", path.parent.name.lower())
    if not rate:
        raise FewsoundError("a .raw file must lie in a folder named for its rate, such as 16khz")
    return {"samplerate": int(rate[1]) * 1000, "channels": 1, "subtype": "PCM_16", "endian": "LITTLE"}


def _blocks(sound: soundfile.SoundFile) -> Iterator[Samples]:
    count, short = 0, sound.subtype == "PCM_16"
    try:
        while count < sound.frames and len(block := sound.read(BLOCK, "int16" if short else "float32", True)):
            count += len(block)
            if short:  # NumPy converts these faster than libsndfile does
                block = block * np.float32(1 / FULL_SCALE)
            else:
                require_finite(block)
            yield mix(block)
    except soundfile.LibsndfileError as error:
        raise FewsoundError(f"is truncated or damaged ({error.error_string})") from None
    truncation.require_samples(count, sound.frames)


@contextmanager
def _ffmpeg(encoded: BinaryIO, declared: int, unfinished: bool) -> Iterator[Decoder]:
    """For MP3, M4A, shortened SPHERE, and files whose header gives no length."""
    import av

    encoded.seek(0)
    try:
        options = {"format_whitelist": _CONTAINERS, "ignore_length": str(int(unfinished))}
        container = av.open(encoded, mode="r", container_options=options, metadata_errors="replace")
    except (av.FFmpegError, OSError):
        raise FewsoundError(UNDECODABLE) from None
    with container:
        if not container.streams.audio or not (stream := container.streams.audio[0]).codec_context:
            raise FewsoundError(UNDECODABLE)
        rate, kind = stream.rate, container.format.name.partition(",")[0]
        limits.require_format(rate, stream.channels)
        slack = 0
        if kind in ("mov", "caf", "flac") or (kind == "mp3" and truncation.counts_its_frames(encoded)):
            declared, slack = int((stream.duration or 0) * (stream.time_base or 0) * rate), 4096  # an encoder's delay

        def blocks() -> Iterator[Samples]:
            count, to_float = 0, av.AudioResampler(format="flt", rate=rate, frame_size=BLOCK)
            try:
                for frame in chain(container.decode(stream), [None]):
                    for part in to_float.resample(frame):
                        block = np.asarray(part.to_ndarray(), np.float32).reshape(part.samples, -1)
                        count += len(block)
                        require_finite(block)
                        yield mix(block)
            except FewsoundError:
                raise
            except (av.FFmpegError, ValueError):
                raise FewsoundError("is truncated or damaged") from None
            truncation.require_samples(count, declared, slack)
            if not count:
                raise FewsoundError("holds no samples")

        yield Decoder(rate, declared or None, blocks())
