"""Finding copies of a recording that differ in format, rate, gain or padding."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fewsound import audio
from fewsound.data.clip import Clip

ONSET_RATE, RATE = 16_000, 4000  # for finding where the sound starts, and for the excerpt
SAMPLES = 2 * RATE
SEARCHED_SECONDS = 120
SHORTEST = RATE // 25
PERIODIC = 0.9  # a higher autocorrelation beyond 0.1 s means a steady hum, of which any two takes would match
COPY_CORRELATION = 0.87  # repeated strikes of one drum reach 0.84, and nine in ten lossy copies exceed 0.89
SKETCH_VALUES = 512
CANDIDATE_CORRELATION = 0.3  # clips whose sketches correlate this well are compared in full, best first
MAX_MISSES = 3  # the search for a clip's copies stops after this many candidates have failed


def excerpt(samples: audio.Samples, rate: float) -> audio.Samples:
    """The first two seconds from the clip's onset, below 2 kHz: a band that codecs and resampling preserve."""
    samples = audio.resample(samples[: int(SEARCHED_SECONDS * rate)], rate, ONSET_RATE)
    size = np.abs(samples)
    start = int((size >= 0.1 * size.max(initial=0)).argmax()) if len(samples) else 0
    return audio.resample(samples[start : start + ONSET_RATE * SAMPLES // RATE], ONSET_RATE, RATE)[:SAMPLES]


def sketch(sound: audio.Samples) -> NDArray[np.float32]:
    """The fine ripple of an excerpt's spectrum, as a unit vector: a cheap way to find the likely copies."""
    if len(sound) < SHORTEST or not sound.any():
        return np.zeros(SKETCH_VALUES, np.float32)
    power = np.abs(np.fft.rfft(sound / np.abs(sound).max() * _fade(len(sound)), 8192)[:-1]) ** 2
    bands = power.reshape(SKETCH_VALUES, -1).sum(1)
    levels = np.log(bands + 1e-6 * bands.max() + 1e-30)
    ripple = np.tanh(2 * (levels - np.convolve(np.pad(levels, 4, "edge"), np.full(9, 1 / 9), "valid")))
    return (ripple / max(np.linalg.norm(ripple), 1e-9)).astype(np.float32)


def whitened_correlation(first: audio.Samples, second: audio.Samples) -> float:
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
    """A window that tapers both ends. Abrupt ends would add the same clicks to every excerpt."""
    return np.minimum(np.hanning(length) * 30, 1)


class Excerpts:
    """An index of excerpts that can be searched for copies."""

    def __init__(self, sounds: Sequence[audio.Samples]) -> None:
        self.sounds, self.sketches = sounds, np.array([sketch(sound) for sound in sounds]).reshape(-1, SKETCH_VALUES)

    def has_copy_of(self, sound: audio.Samples) -> bool:
        candidates = _candidates(self.sketches @ sketch(sound))[:MAX_MISSES]
        return any(whitened_correlation(sound, self.sounds[other]) > COPY_CORRELATION for other in candidates)

    def components(self) -> list[int]:
        """Connected components of the copy relation: for each excerpt, the smallest index in its component."""
        components = np.arange(len(self.sounds))
        for first in range(0, len(components), 512):
            for one, scores in enumerate(self.sketches[first : first + 512] @ self.sketches.T, first):
                candidates, misses = _candidates(scores), 0
                while misses < MAX_MISSES and len(candidates := candidates[components[candidates] != components[one]]):
                    other, candidates = candidates[0], candidates[1:]
                    if (
                        whitened_correlation(self.sounds[min(one, other)], self.sounds[max(one, other)])
                        > COPY_CORRELATION
                    ):
                        kept, joined = sorted(components[[one, other]])
                        components[components == joined] = kept
                    else:
                        misses += 1
        return components.tolist()


def _candidates(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    close = np.flatnonzero(scores > CANDIDATE_CORRELATION)
    return close[np.argsort(-scores[close], kind="stable")]


def originals(excerpts: Mapping[str, audio.Samples]) -> dict[str, str]:
    """Map the digest of each clip that has copies to the smallest digest among those copies."""
    digests = sorted(excerpts)
    components = Excerpts([excerpts[digest] for digest in digests]).components()
    sizes = Counter(components)
    return {
        digest: digests[component]
        for digest, component in zip(digests, components, strict=True)
        if sizes[component] > 1
    }


def marked(clips: Iterable[Clip], found: Mapping[str, str]) -> list[Clip]:
    """The clips, with `original` set from the result of `originals`."""
    return [replace(clip, original=found.get(clip.digest, "")) for clip in clips]
