"""Telling the user when a stream lacks the band that the model hears."""

from collections.abc import Callable, Sequence

import numpy as np

from fewsound import audio
from fewsound.audio.spectrum import shortfall
from fewsound.detection.detector import Listener
from fewsound.detection.events import Event

CHECKED_SECONDS = 5


class BandCheck:
    """A listener that calls `warn` once if its stream's rate, or a cut-off in its first sound, is too low."""

    def __init__(self, listener: Listener, rate: float, band: tuple[float, float], warn: Callable[[str], None]) -> None:
        self._listener, self._rate, self._band, self._warn = listener, rate, band, warn
        self._held: list[audio.Samples] = []
        self._missing = round(CHECKED_SECONDS * rate)  # samples still to come before the check; 0 after it
        self._check(np.empty(0, np.float32))

    def push(self, samples: audio.Samples) -> Sequence[Event]:
        events = self._listener.push(samples)
        if self._missing and (mono := audio.as_mono(samples)).any():
            self._held.append(mono[0 if self._held else int((mono != 0).argmax()) :][: self._missing].copy())
            self._missing -= len(self._held[-1])
            if not self._missing:
                self._check(np.concatenate(self._held))
        return events

    def finish(self) -> Sequence[Event]:
        if self._missing and self._held:
            self._check(np.concatenate(self._held))
            self._missing = 0
        return self._listener.finish()

    def _check(self, samples: audio.Samples) -> None:
        if message := shortfall(samples, self._rate, self._band):
            self._missing = 0
            self._warn(message)
