"""Finding copies of a recording that differ in format, rate, gain or padding."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fewsound import audio
from fewsound.data.clip import Clip

RATE = 4000
SAMPLES = 2 * RATE
SHORTEST = RATE // 25
PERIODIC = 0.9  # a sound that matches itself this well a tenth of a second later is a hum: any two takes would match
LIKENESS = 0.87  # repeated strikes of one drum reach 0.84, and nine in ten lossy copies pass 0.89


def excerpt(samples: audio.Samples, rate: int) -> audio.Samples:
    """The low band of a clip's first loud seconds, which survives codecs and resampling."""
    size = np.abs(samples)
    start = int((size >= 0.1 * size.max(initial=0)).argmax()) if len(samples) else 0
    return audio.resample(samples[start : start + rate * SAMPLES // RATE], rate, RATE)[:SAMPLES]


def likeness(first: audio.Samples, second: audio.Samples) -> float:
    """The peak of the cross-correlation, whitened so that a shared pitch counts for little: near 1 for a copy."""
    length = min(len(first), len(second))
    if length < SHORTEST or not (first.any() and second.any()):
        return 0.0
    size = 1 << length.bit_length()
    spectra: NDArray[np.complex128] = np.fft.rfft(np.stack([first[:length], second[:length]]) * _fade(length), size)
    repeats = np.fft.irfft(np.abs(spectra[0]) ** 2)
    if repeats[RATE // 10 : size // 2].max(initial=0) > PERIODIC * repeats[0]:
        return 0.0
    spectra /= np.abs(spectra) + 1e-3 * np.abs(spectra).max(1, keepdims=True)
    peak = np.abs(np.fft.irfft(spectra[0] * spectra[1].conj(), 4 * size)).max()
    return float(peak * 2 * size / np.linalg.norm(spectra, axis=1).prod())


def _fade(length: int) -> NDArray[np.float64]:
    """Hides the cuts, whose clicks all excerpts would share."""
    return np.minimum(np.hanning(length) * 30, 1)


def with_copies_marked(
    clips: Sequence[Clip], excerpts: Sequence[audio.Samples], suspects: Iterable[tuple[int, int]]
) -> list[Clip]:
    """The clips, in which those of the suspected pairs that are copies share a digest, as identical files do."""
    digests = [clip.digest for clip in clips]
    for first, second in suspects:
        if digests[first] != digests[second] and likeness(excerpts[first], excerpts[second]) > LIKENESS:
            kept, dropped = sorted([digests[first], digests[second]])
            digests = [kept if digest == dropped else digest for digest in digests]
    return [replace(clip, digest=digest) for clip, digest in zip(clips, digests, strict=True)]
