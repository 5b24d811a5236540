"""Reading sound: files in any common format, and the pipes of a Kaldi wav.scp."""

import io
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

from fewsound.errors import FewsoundError

Samples = NDArray[np.float32]

FULL_SCALE = 32768
BLOCK = 1 << 18  # samples decoded at a time
UNDECODABLE = "is empty, damaged, or not in a supported audio format"
_EXTENSIONS = "3gp aac aif aifc aiff amr au caf flac m4a mp3 mp4 oga ogg opus raw sph wav wave webm wma wv1 wv2"
SUFFIXES = frozenset(f".{extension}" for extension in _EXTENSIONS.split())


def is_pipe(location: str) -> bool:
    return location.endswith("|")


def file_location(path: str | PathLike[str]) -> str:
    """The location of a file, which is never taken for a command, whatever its name."""
    return f"{Path(path)}/." if is_pipe(str(Path(path))) else str(Path(path))


@contextmanager
def open_bytes(location: str) -> Iterator[BinaryIO]:
    """The encoded sound at a wav.scp location: a file, or the output of a command that ends in `|`."""
    if is_pipe(location):
        command = ["bash", "-o", "pipefail", "-c", location[:-1]]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise FewsoundError(f"{location}: the command failed with status {done.returncode}: {reason}")
        yield io.BytesIO(done.stdout)
    elif not Path(location).is_file():
        raise FewsoundError(f"{location}: {'is a folder' if Path(location).is_dir() else 'no such file'}")
    else:
        with Path(location).open("rb") as stream:
            yield stream


def read(location: str) -> tuple[Samples, int]:
    """Mono samples in [-1, 1], and their rate."""
    with open_bytes(location) as stream:
        return _decode(stream, location)


def duration(stream: BinaryIO, location: str) -> float:
    """Seconds of sound, from the header where libsndfile can read it."""
    stream.seek(0)
    try:
        with soundfile.SoundFile(_path_or_stream(stream), **_headerless(location)) as sound:
            if sound.frames:
                return sound.frames / sound.samplerate
    except soundfile.LibsndfileError:
        pass
    samples, rate = _decode(stream, location)
    return len(samples) / rate


def _decode(stream: BinaryIO, location: str) -> tuple[Samples, int]:
    stream.seek(0)
    try:
        samples, rate = soundfile.read(_path_or_stream(stream), dtype="float32", **_headerless(location))
    except soundfile.LibsndfileError:
        stream.seek(0)
        if not (blocks := list(_ffmpeg_blocks(stream, location))):
            raise FewsoundError(f"{location}: {UNDECODABLE}") from None
        samples, rate = np.concatenate([block for block, _ in blocks]), blocks[0][1]
    return _checked(samples, location), rate


def read_blocks(location: str, new_rate: int) -> Iterator[Samples]:
    """Mono samples at `new_rate`, a few seconds at a time."""
    with open_bytes(location) as encoded:
        resampler = None
        for samples, rate in _blocks(encoded, location):
            resampler = resampler or soxr.ResampleStream(rate, new_rate, 1)
            yield resampler.resample_chunk(_checked(samples, location))
        if not resampler:
            raise FewsoundError(f"{location}: holds no samples")
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _blocks(encoded: BinaryIO, location: str) -> Iterator[tuple[Samples, int]]:
    try:
        with soundfile.SoundFile(_path_or_stream(encoded), **_headerless(location)) as sound:
            seamless = sound.format != "MP3"  # libsndfile garbles the joins of MP3 blocks
    except soundfile.LibsndfileError:
        seamless = False
    encoded.seek(0)
    if not seamless:
        yield from _ffmpeg_blocks(encoded, location)
        return
    with soundfile.SoundFile(_path_or_stream(encoded), **_headerless(location)) as sound:
        try:
            while len(block := sound.read(BLOCK, "float32")):
                yield block, sound.samplerate
        except soundfile.LibsndfileError as error:
            raise FewsoundError(f"{location}: is damaged ({error.error_string})") from None


def _checked(samples: Samples, location: str) -> Samples:
    if not len(samples):
        raise FewsoundError(f"{location}: holds no samples")
    if not np.isfinite(samples).all():
        raise FewsoundError(f"{location}: holds samples that are NaN or infinite")
    return samples if samples.ndim == 1 else _mix(samples)


def _path_or_stream(stream: BinaryIO) -> BinaryIO | str:
    """A file's path, which libsndfile reads without calling back into Python, or else the stream."""
    return getattr(stream, "name", stream)


def _headerless(location: str) -> dict[str, Any]:
    """What a .raw file cannot say of itself. As in RWCP, its folder gives the rate: 16khz, 48khz."""
    path = Path(location)
    if path.suffix.lower() != ".raw":
        return {}
    rate = re.fullmatch(r"(\d+)khz", path.parent.name.lower())
    if not rate:
        raise FewsoundError(f"{location}: a .raw file must lie in a folder named for its rate, such as 16khz")
    return {"samplerate": int(rate[1]) * 1000, "channels": 1, "subtype": "PCM_16", "endian": "LITTLE"}


def _ffmpeg_blocks(encoded: BinaryIO, location: str) -> Iterator[tuple[Samples, int]]:
    """For what libsndfile cannot decode: shortened SPHERE and M4A."""
    import av

    try:
        with av.open(encoded, mode="r") as container:
            to_float = av.AudioResampler(format="fltp", frame_size=BLOCK)
            for frame in chain(container.decode(audio=0), [None]):
                for part in to_float.resample(frame):
                    yield np.asarray(part.to_ndarray(), np.float32).T, part.sample_rate
    except (av.FFmpegError, IndexError, OSError):
        raise FewsoundError(f"{location}: {UNDECODABLE}") from None


def _mix(channels: Samples) -> Samples:
    """The mean of the columns; a matrix product does that ten times as fast as `mean`."""
    return channels @ np.full(channels.shape[1], 1 / channels.shape[1], np.float32)


def as_mono(samples: ArrayLike) -> Samples:
    """A caller's array as mono floats. Integers are full scale; the shorter of two axes holds the channels."""
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype in (np.int16, np.int32)):
        raise FewsoundError(f"samples must be a 1- or 2-D float, int16 or int32 array, not {array.dtype} {array.shape}")
    if array.dtype.kind == "i":
        array = array / -np.iinfo(array.dtype).min
    floats = np.asarray(array, np.float32)
    if not np.isfinite(floats).all():
        raise FewsoundError("samples hold NaN or infinite values")
    if floats.ndim == 1 or not floats.size:
        return floats.ravel()
    return _mix(floats if len(floats) > floats.shape[1] else floats.T)


def resample(samples: Samples, rate: float, new_rate: float) -> Samples:
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def trimmed(samples: Samples) -> Samples:
    """A copy without the zeros at either end, and with at least one sample."""
    sounding = samples != 0
    return np.array(samples[sounding.argmax() : len(samples) - sounding[::-1].argmax()] if sounding.any() else [0], "f")


def sound_span(samples: Samples) -> tuple[int, int]:
    """Start and end of a clip without the digital silence that pads it; all of it, if all is silent."""
    if not len(samples):
        return 0, 0
    audible = np.abs(samples) >= 0.5 / FULL_SCALE
    return int(audible.argmax()), len(samples) - int(audible[::-1].argmax())


def write(path: Path, samples: Samples, rate: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        soundfile.write(stream, samples, rate, subtype="PCM_16", format="WAV")
