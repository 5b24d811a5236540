"""Background noise."""

import numpy as np

from fewsound import audio

COLOUR_KNOTS, COLOUR_DB = 8, 6.0  # a background's spectrum is bent at these points, with this deviation
GUST_HZ, MOST_GUST_DB = 8, 5.0  # how often its level changes, and the largest deviation of that level


def sloped_noise(
    count: int, slope: float, rng: np.random.Generator, bends_db: audio.Samples | None = None
) -> audio.Samples:
    """Of unit deviation: white at slope 0, pink at 0.5 and brown at 1. It levels off below a 400th of the rate.

    `bends_db` are further gains at frequencies from 0 to half the rate, spaced about as on the mel scale.
    """
    size = 1 << (count - 1).bit_length()
    spectrum = rng.standard_normal(size + 2, np.float32).view(np.complex64)
    bins = np.arange(len(spectrum), dtype=np.float32)
    spectrum *= (bins + size / 400) ** -slope
    if bends_db is not None:
        spectrum *= _gains(bends_db, np.log1p(bins / (size / 50)))
    coloured = np.fft.irfft(spectrum)[:count]
    return coloured / coloured.std()


def background_noise(count: int, rate: float, rng: np.random.Generator) -> audio.Samples:
    """Noise with a random, uneven spectrum and a level that wanders, as real backgrounds have."""
    noise = sloped_noise(count, rng.uniform(), rng, COLOUR_DB * rng.standard_normal(COLOUR_KNOTS, np.float32))
    gusts_db = rng.uniform(0, MOST_GUST_DB) * rng.standard_normal(2 + int(GUST_HZ * count / rate), np.float32)
    return noise * _gains(gusts_db, np.arange(count, dtype=np.float32))


def _gains(knots_db: audio.Samples, places: audio.Samples) -> audio.Samples:
    """Factors at rising `places`, interpolated between evenly spaced knots."""
    decibels = np.interp(places, np.linspace(0, places[-1], len(knots_db)), knots_db)
    return np.power(10, decibels / 20, dtype=np.float32)
