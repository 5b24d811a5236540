"""A recorder's constant (DC) offset. Nobody can hear it, but it makes a click wherever the clip is cut or padded."""

import numpy as np

from fewsound.audio.samples import Samples

NEGLIGIBLE = 0.003  # of the peak (-50 dB); the mean of a clip without any offset seldom exceeds this


def constant_offset(samples: Samples) -> np.float32:
    """The offset of a clip, or 0 if it is negligible. Digital silence at the ends is ignored.

    It is the mean under a parabolic window, which the cut-off cycles at a clip's ends disturb less than a plain mean.
    """
    sound = samples[_nonzero_span(samples)]
    if not len(sound):
        return np.float32(0)
    window = np.arange(1, len(sound) + 1, dtype=np.float32)
    window *= window[::-1].copy()
    offset = sound[0] + np.einsum("i,i", sound - sound[0], window, dtype=np.float64) / window.sum(dtype=np.float64)
    peak = max(sound.max() - offset, offset - sound.min())
    return np.float32(offset if abs(offset) > NEGLIGIBLE * peak else 0)


def without_offset(samples: Samples) -> Samples:
    """The clip minus its `constant_offset`. Digital silence at the ends stays silent."""
    if offset := constant_offset(samples):
        samples = samples.copy()
        samples[_nonzero_span(samples)] -= offset
    return samples


def _nonzero_span(samples: Samples) -> slice:
    nonzero = samples != 0
    return slice(nonzero.argmax(), len(samples) - nonzero[::-1].argmax()) if nonzero.any() else slice(0)
