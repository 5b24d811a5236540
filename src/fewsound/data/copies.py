"""Finding copies of a recording that differ in format, rate, gain or padding."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fewsound import audio
from fewsound.data.clip import Clip

HEARD_RATE, RATE = 16_000, 4000
SAMPLES = 2 * RATE
SEARCHED_SECONDS = 120
SHORTEST = RATE // 25
PERIODIC = 0.9  # a sound that matches itself this well a tenth of a second later is a hum: any two takes would match
LIKENESS = 0.87  # repeated strikes of one drum reach 0.84, and nine in ten lossy copies pass 0.89
SKETCH_VALUES = 512
SUSPECTS, SUSPICION = 3, 0.3  # clips whose sketches correlate this well are compared, until so many have not matched


def excerpt(samples: audio.Samples, rate: float) -> audio.Samples:
    """The low band of a clip's first loud seconds, which survives codecs and resampling."""
    samples = audio.resample(samples[: int(SEARCHED_SECONDS * rate)], rate, HEARD_RATE)
    size = np.abs(samples)
    start = int((size >= 0.1 * size.max(initial=0)).argmax()) if len(samples) else 0
    return audio.resample(samples[start : start + HEARD_RATE * SAMPLES // RATE], HEARD_RATE, RATE)[:SAMPLES]


def sketch(sound: audio.Samples) -> NDArray[np.float32]:
    """The fine ripple of an excerpt's spectrum, as a unit vector: a cheap way to find the likely copies."""
    if len(sound) < SHORTEST or not sound.any():
        return np.zeros(SKETCH_VALUES, np.float32)
    power = np.abs(np.fft.rfft(sound / np.abs(sound).max() * _fade(len(sound)), 8192)[:-1]) ** 2
    bands = power.reshape(SKETCH_VALUES, -1).sum(1)
    levels = np.log(bands + 1e-6 * bands.max() + 1e-30)
    ripple = np.tanh(2 * (levels - np.convolve(np.pad(levels, 4, "edge"), np.full(9, 1 / 9), "valid")))
    return (ripple / max(np.linalg.norm(ripple), 1e-9)).astype(np.float32)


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


class Excerpts:
    """Excerpts among which copies are looked for."""

    def __init__(self, sounds: Sequence[audio.Samples]) -> None:
        self.sounds, self.sketches = sounds, np.array([sketch(sound) for sound in sounds]).reshape(-1, SKETCH_VALUES)

    def holds(self, sound: audio.Samples) -> bool:
        suspects = _suspects(self.sketches @ sketch(sound))[:SUSPECTS]
        return any(likeness(sound, self.sounds[other]) > LIKENESS for other in suspects)

    def families(self) -> list[int]:
        """For each excerpt, the first of those that it is a copy of, directly or through others."""
        families = np.arange(len(self.sounds))
        for first in range(0, len(families), 512):
            for one, scores in enumerate(self.sketches[first : first + 512] @ self.sketches.T, first):
                suspects, misses = _suspects(scores), 0
                while misses < SUSPECTS and len(suspects := suspects[families[suspects] != families[one]]):
                    other, suspects = suspects[0], suspects[1:]
                    if likeness(self.sounds[min(one, other)], self.sounds[max(one, other)]) > LIKENESS:
                        kept, joined = sorted(families[[one, other]])
                        families[families == joined] = kept
                    else:
                        misses += 1
        return families.tolist()


def _suspects(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    close = np.flatnonzero(scores > SUSPICION)
    return close[np.argsort(-scores[close], kind="stable")]


def originals(excerpts: Mapping[str, audio.Samples]) -> dict[str, str]:
    """For each digest that has copies among these, the least of theirs."""
    digests = sorted(excerpts)
    families = Excerpts([excerpts[digest] for digest in digests]).families()
    sizes = Counter(families)
    return {digest: digests[family] for digest, family in zip(digests, families, strict=True) if sizes[family] > 1}


def marked(clips: Iterable[Clip], found: Mapping[str, str]) -> list[Clip]:
    """The clips, with the `originals` that were found."""
    return [replace(clip, original=found.get(clip.digest, "")) for clip in clips]
