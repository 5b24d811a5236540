"""Wrong clips to look at and listen to, for the HTML page."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soundfile
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator

from fewsound import audio
from fewsound.features.filterbank import mel
from fewsound.report.examples import LOWEST_HZ, SHOWN_RANGE, spectrogram

PLAYED_SECONDS, PLAYED_RATE = 10, 16_000
BANDS = 64
FREQUENCY_TICKS = (250, 1000, 2000, 4000, 7000)

Ticks = Sequence[tuple[str, float]]  # labels, and their places along an axis from 0 to 1


@dataclass(frozen=True)
class Excerpt:
    """A part of a clip, as an MP3 and as a spectrogram whose axes the page draws."""

    mp3: bytes
    png: bytes
    seconds: Ticks
    kilohertz: Ticks

    @classmethod
    def of(cls, samples: audio.Samples) -> "Excerpt":
        """At most PLAYED_SECONDS around the loudest of the samples at PLAYED_RATE, at a comfortable level."""
        length = PLAYED_SECONDS * PLAYED_RATE
        start = max(0, min(int(np.abs(samples).argmax()) - length // 2, len(samples) - length))
        played = np.pad(samples[start : start + length], (0, max(0, PLAYED_RATE // 10 - len(samples))))
        played = played * (0.7 / max(np.abs(played).max(), 1e-4))
        png, mp3, bands = io.BytesIO(), io.BytesIO(), spectrogram(played, PLAYED_RATE, BANDS)
        imsave(png, bands, bands.max() - SHOWN_RANGE, cmap="magma", format="png", origin="lower")
        soundfile.write(mp3, played, PLAYED_RATE, format="MP3")
        seconds = _time_ticks(start / PLAYED_RATE, (start + len(played)) / PLAYED_RATE)
        return cls(mp3.getvalue(), png.getvalue(), seconds, _frequency_ticks())


@dataclass(frozen=True)
class Mistake:
    """A clip of class `label`, and its commonest wrong answer."""

    name: str
    label: str
    predicted: str
    excerpt: Excerpt


@dataclass(frozen=True)
class Gallery:
    """The section of the page that holds the mistakes."""

    title: str
    mistakes: Sequence[Mistake]
    note: str


def _time_ticks(start: float, end: float) -> Ticks:
    times = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(start, end)
    return [(f"{time:g}", (time - start) / (end - start)) for time in times if start <= time <= end]


def _frequency_ticks() -> Ticks:
    """The bands' centres divide the mel range into BANDS + 1 equal steps, and each band is one row of the image."""
    low, high = mel([LOWEST_HZ, PLAYED_RATE / 2])
    rows = (mel(FREQUENCY_TICKS) - low) / (high - low) * (BANDS + 1) - 0.5
    return [(f"{hertz / 1000:g}", float(row) / BANDS) for hertz, row in zip(FREQUENCY_TICKS, rows, strict=True)]
