"""Augmented copies of a training clip, in noise and at telephone bandwidth, so that a head knows it there too."""

import numpy as np

from fewsound import audio
from fewsound.hashing import derive_seed
from fewsound.synthesis.noise import sloped_noise

WEIGHTS = (0.6, 0.3, 0.2)  # in a fit: of the clip itself, the noisy copy and the narrow-band copy
NOISE_DB = (-65, -28)  # relative to the clip's peak
MARGIN_SECONDS = 0.5  # of noise alone, on either side of the noisy copy
NARROW_RATE = 8000


def variants_of(sound: audio.Samples, rate: int) -> list[audio.Samples]:
    """The clip and its copies. Gain does not change the noise that is drawn."""
    rng = np.random.default_rng(derive_seed(len(sound), int(np.abs(sound).argmax())))
    padded = np.pad(sound, round(MARGIN_SECONDS * rate))
    noise = (
        sloped_noise(len(padded), rng.uniform(0, 0.9), rng) * np.abs(sound).max() * 10 ** (rng.uniform(*NOISE_DB) / 20)
    )
    return [sound, padded + noise, audio.resample(audio.resample(sound, rate, NARROW_RATE), NARROW_RATE, rate)]
