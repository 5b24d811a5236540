"""Background noise."""

import numpy as np

from fewsound import audio


def sloped_noise(count: int, slope: float, rng: np.random.Generator) -> audio.Samples:
    """Of unit deviation: white at slope 0, pink at 0.5 and brown at 1. It levels off below a 400th of the rate."""
    size = 1 << (count - 1).bit_length()
    spectrum = rng.standard_normal(size + 2, np.float32).view(np.complex64)
    coloured = np.fft.irfft(spectrum * (np.arange(len(spectrum), dtype=np.float32) + size / 400) ** -slope)[:count]
    return coloured / coloured.std()
