"""Augmented copies of a training clip, in noise and at telephone bandwidth, so that a head knows it there too."""

import numpy as np

from fewsound import audio
from fewsound.features.noise import mix
from fewsound.hashing import derive_seed
from fewsound.synthesis.noise import background_noise, sloped_noise

WEIGHTS = (0.6, 0.3, 0.2, 0.2)  # in a fit: of the clip, and its copies in faint noise, at 8 kHz and in loud noise
MILD = 3  # the first variants, which also show what is not novel; a model of format 2 has no others
FAINT_NOISE_DB = (-65, -28)  # relative to the clip's peak
MARGIN_SECONDS = 0.5  # of faint noise alone, on either side of that copy
NARROW_RATE = 8000
LOUD_NOISE_SNR = (-2, 12)  # dB
LOUD_NOISE_SECONDS = 2.0  # only this much of a long clip is copied into loud noise, which saves time


def variants_of(sound: audio.Samples, rate: int) -> list[audio.Samples]:
    """The clip and its copies. Gain does not change the noise that is drawn."""
    rng = np.random.default_rng(derive_seed(len(sound), int(np.abs(sound).argmax())))
    padded = np.pad(sound, round(MARGIN_SECONDS * rate))
    faint = sloped_noise(len(padded), rng.uniform(0, 0.9), rng) * np.abs(sound).max()
    faint *= 10 ** (rng.uniform(*FAINT_NOISE_DB) / 20)
    narrow = audio.resample(audio.resample(sound, rate, NARROW_RATE), NARROW_RATE, rate)
    excerpt = _loudest(sound, round(LOUD_NOISE_SECONDS * rate))
    loud = mix(excerpt, background_noise(max(len(excerpt), 2), rate, rng), rng.uniform(*LOUD_NOISE_SNR))
    return [sound, padded + faint, narrow, loud]


def _loudest(sound: audio.Samples, count: int) -> audio.Samples:
    """The `count` consecutive samples with the most energy."""
    if len(sound) <= count:
        return sound
    energy = np.square(sound, dtype=np.float64).cumsum()
    start = int((energy[count:] - energy[:-count]).argmax()) + 1
    return sound[start : start + count]
