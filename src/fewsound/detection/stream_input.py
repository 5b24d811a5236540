"""The checks that every detector makes of its threshold, its rate and the blocks that it is given."""

import numpy as np
from numpy.typing import ArrayLike

from fewsound import audio, limits
from fewsound.errors import FewsoundError


def checked_threshold(threshold: float | None, default: float) -> float:
    """A caller's threshold, or `default` for None."""
    if threshold is None:
        return default
    if not (isinstance(threshold, int | float | np.number) and 0 <= threshold <= 1):
        raise FewsoundError(f"the threshold must be a number from 0 to 1, not {threshold!r}")
    return float(threshold)


def checked_rate(rate: float) -> float:
    """A caller's sample rate for a stream."""
    if not (isinstance(rate, int | float | np.number) and limits.LOWEST_RATE <= rate <= limits.HIGHEST_RATE):
        raise FewsoundError(
            f"the rate must be a number from {limits.LOWEST_RATE:,} to {limits.HIGHEST_RATE:,} Hz, not {rate!r}"
        )
    return rate


class StreamInput:
    """Turns the blocks of one stream into mono samples, counts them, and refuses any that come after its end."""

    def __init__(self, rate: float) -> None:
        self.rate, self.samples, self._ended = checked_rate(rate), 0, False

    def take(self, block: ArrayLike) -> audio.Samples:
        """The block as mono floats, which may share its memory."""
        if self._ended:
            raise FewsoundError("this stream is finished: start a new one for more sound")
        mono = audio.as_mono(block)
        self.samples += len(mono)
        return mono

    def end(self) -> bool:
        """End the stream. False if it had ended before."""
        was_open, self._ended = not self._ended, True
        return was_open
