"""Samples in memory: checking, mixing, resampling and trimming them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from fewsound import limits
from fewsound.errors import FewsoundError

Samples = NDArray[np.float32]

FULL_SCALE = 32768
LARGEST = 2.0**32  # floats that hold 32-bit integer values pass; the powers of larger ones could overflow
CANCELLED = 0.01  # the share of a channel's energy below which a mix has lost the sound
PROBE = 1024
BLOCK = 1 << 18  # samples decoded at a time


@dataclass(frozen=True)
class Stream:
    """A recording that is being decoded.

    Attributes:
        rate: Samples per second.
        blocks: The mono samples, in order. If the recording is truncated or damaged, all the sound that can be
            decoded comes first, and then a FewsoundError is raised.
        length: The number of samples, if it is known before decoding.
        fault: What is wrong with the recording, if that is known before decoding.
    """

    rate: int
    blocks: Iterator[Samples]
    length: int | None = None
    fault: str = ""


def require_finite(samples: Samples) -> None:
    """Refuse samples that later arithmetic would turn into NaN."""
    if not -LARGEST <= samples.min(initial=0) <= samples.max(initial=0) <= LARGEST:
        raise FewsoundError("holds samples that are NaN, infinite or absurdly large")


def mix(channels: Samples) -> Samples:
    """The mean of the channels (columns). If they cancel, because some have reversed polarity, the loudest one."""
    count = channels.shape[1]
    if count == 1:
        return channels[:, 0]
    mean = (channels[:, 0] + channels[:, 1] if count == 2 else np.einsum("ij->i", channels)) / count
    if np.einsum("i,i", mean, mean) >= CANCELLED * np.einsum("ij,ij", channels, channels) / count:
        return mean
    energies = np.einsum("ij,ij->j", channels, channels)
    return channels[:, np.argmax(energies >= energies.max() / 2)].copy()  # near ties go to the first channel


def mix_finite(channels: Samples) -> Iterator[Samples]:
    """The mix of a block of floats. If a sample is not finite, the mix up to that sample, and then an error."""
    try:
        require_finite(channels)
    except FewsoundError:
        if usable := int((np.abs(channels) <= LARGEST).all(1).argmin()):
            yield mix(channels[:usable])
        raise
    yield mix(channels)


def as_mono(samples: ArrayLike) -> Samples:
    """A caller's array as mono floats. Integers are full scale; the shorter of two axes holds the channels."""
    try:
        array = np.asarray(samples)
    except ValueError:
        raise FewsoundError("samples must be an array whose channels have one length") from None
    if array.ndim not in (1, 2) or not (array.dtype.kind == "f" or array.dtype.str[1:] in ("i2", "i4")):
        raise FewsoundError(f"samples must be a 1- or 2-D float, int16 or int32 array, not {array.dtype} {array.shape}")
    if array.ndim == 2 and min(array.shape) > limits.CHANNELS:
        raise FewsoundError(f"an array of shape {array.shape} has more than {limits.CHANNELS} channels")
    floats = np.asarray(array, np.float32)
    if array.dtype.kind == "i":
        floats /= -np.iinfo(array.dtype).min
    require_finite(floats)
    if floats.ndim == 1 or not floats.size:
        return floats.ravel()
    return mix(floats if len(floats) > floats.shape[1] else floats.T)


def resample(samples: Samples, rate: float, new_rate: float) -> Samples:
    """The samples at `new_rate`; the same array if the rate does not change."""
    return samples if rate == new_rate else soxr.resample(samples, rate, new_rate)


def resample_blocks(blocks: Iterable[Samples], rate: float, new_rate: float) -> Iterator[Samples]:
    """Resample a stream. If it fails, the samples that the resampler still holds come before the error."""
    if rate == new_rate:
        yield from blocks
        return
    resampler, nothing = soxr.ResampleStream(rate, new_rate, 1), np.empty(0, np.float32)
    try:
        yield from map(resampler.resample_chunk, blocks)
    except FewsoundError:
        yield resampler.resample_chunk(nothing, last=True)
        raise
    yield resampler.resample_chunk(nothing, last=True)


def trimmed(samples: Samples) -> Samples:
    """A copy without the zeros at either end, and with at least one sample."""
    sounding = samples != 0
    return np.array(samples[sounding.argmax() : len(samples) - sounding[::-1].argmax()] if sounding.any() else [0], "f")


def sound_span(samples: Samples) -> tuple[int, int]:
    """Start and end of a clip without the digital silence that pads it; all of it, if all is silent."""
    return _leading_silence(samples), len(samples) - _leading_silence(samples[::-1])


def _leading_silence(samples: Samples) -> int:
    for part in (samples[:PROBE], samples):
        if (audible := np.abs(part) >= 0.5 / FULL_SCALE).any():
            return int(audible.argmax())
    return 0
