"""In which bands, and when, a sound differs from normal sound.

This explains an alarm and has no part in raising it. A clip is summarised by each band's lowest, mean and highest
level over time, and normal sound by the mean and spread of those summaries.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewsound import audio
from fewsound.encoders.view import PLAIN, View
from fewsound.features.filterbank import filterbank
from fewsound.features.options import FbankOptions

BANDS, LOW_HZ, HIGH_HZ = 48, 30, 7600
FBANK = FbankOptions(
    sample_frequency=16_000,
    frame_length=64,
    frame_shift=20,
    num_mel_bins=BANDS,
    low_freq=LOW_HZ,
    high_freq=HIGH_HZ,
    window_type="hanning",
    dither=0,
    preemphasis_coefficient=0,
    use_log_fbank=False,
)
FRAME_SECONDS = FBANK.shift / FBANK.sample_frequency
SMOOTHING = 5  # frames
RANGE_DB = 70  # below the clip's highest level, all levels are equal
LOWEST, MEAN, HIGHEST = range(3)
SPREAD_FLOOR_DB = 1.0  # added in quadrature to the spread of normal levels
CLEAR, FAINT = 3.0, 2.0  # spreads. A difference is a run of bands beyond FAINT; those beyond CLEAR hide the others.
MOST = 3


@dataclass(frozen=True)
class Difference:
    """From `start` to `end`, in seconds, the band is this many `decibels` louder than normal; if negative, quieter."""

    low_hz: float
    high_hz: float
    start: float
    end: float
    decibels: float

    def __str__(self) -> str:
        change = f"{abs(self.decibels):.0f} dB {'louder' if self.decibels > 0 else 'quieter'}"
        return f"{self.low_hz:.0f}-{self.high_hz:.0f} Hz is {change} from {self.start:.2f} to {self.end:.2f} s"


def band_levels(samples: audio.Samples, rate: float, view: View = PLAIN) -> Tensor:
    """A smoothed spectrogram [frames, BANDS] in dB, of the sound as the view gives it."""
    sound = view.apply(samples, rate)
    power = filterbank(FBANK)(torch.from_numpy(np.pad(sound, (0, max(0, FBANK.length - len(sound))))))
    smooth = torch.nn.functional.avg_pool1d(power.T, SMOOTHING, 1, SMOOTHING // 2, count_include_pad=False).T
    return 10 * (smooth + smooth.max() * 10 ** (-RANGE_DB / 10) + 1e-3).log10()


def summarise_levels(levels: Tensor) -> Tensor:
    """[3, BANDS]: the lowest, mean and highest level of each band."""
    return torch.stack([levels.amin(0), levels.mean(0), levels.amax(0)])


def normal_levels(summaries: Tensor, uses_level: bool) -> tuple[Tensor, Tensor]:
    """The mean and the spread of summaries [clips, 3, BANDS]. Unless the level is used, each clip's gain is undone."""
    if not uses_level:
        summaries = summaries - _gain(summaries, summaries.mean(0))[:, None, None]
    return summaries.mean(0), (summaries.var(0) + SPREAD_FLOOR_DB**2).sqrt()


def find_differences(
    samples: audio.Samples,
    rate: float,
    mean: Tensor,
    spread: Tensor,
    uses_level: bool,
    offset: float = 0.0,
    view: View = PLAIN,
) -> tuple[Difference, ...]:
    """The clearest differences from `normal_levels`, the clearest first. `offset` is the time of the first sample.

    There may be none: a sound can differ in its texture or its fine pitch alone.
    """
    first = int((samples != 0).argmax()) if len(samples) else 0
    sound, offset = audio.trimmed(samples), offset + first / rate
    levels, seconds = band_levels(sound, rate, view), len(sound) / rate
    if not uses_level:
        levels = levels - _gain(summarise_levels(levels), mean)
    changes = summarise_levels(levels) - mean
    found: list[tuple[float, Difference]] = []
    for sign, extreme in ((1, HIGHEST), (-1, LOWEST)):
        deviations = (sign * changes / spread)[[MEAN, extreme]]
        for low, high in runs_of(deviations.amax(0) > FAINT):
            lasting, brief = deviations[:, low:high].mean(1).tolist()
            excess = sign * (levels[:, low:high] - mean[extreme, low:high]).mean(1)
            beyond = (excess >= excess.max() / 2).nonzero()[:, 0]
            start, end = 0.0, seconds
            if brief > lasting and len(beyond):
                start = float(beyond[0]) * FRAME_SECONDS / view.slowdown
                last = float(beyond[-1] * FBANK.shift + FBANK.length) / FBANK.sample_frequency
                end = min(seconds, last / view.slowdown)
            decibels = changes[extreme if brief > lasting else MEAN, low:high]
            change = round(sign * float((sign * decibels).max()), 1)
            start, end = round(offset + start, 3), round(offset + end, 3)
            difference = Difference(view.true_hz(_edge_hz(low)), view.true_hz(_edge_hz(high)), start, end, change)
            found.append((float(deviations[:, low:high].max()), difference))
    found.sort(key=lambda item: -item[0])
    return tuple(difference for rank, (size, difference) in enumerate(found[:MOST]) if size > CLEAR or not rank)


def _gain(summaries: Tensor, mean: Tensor) -> Tensor:
    """How much louder than `mean` the clips are in most bands."""
    return (summaries[..., MEAN, :] - mean[MEAN]).median(-1).values


def runs_of(marks: Tensor) -> list[list[int]]:
    """The first index of each run of True, and the index after its last."""
    return np.flatnonzero(np.diff(marks.numpy(), prepend=False, append=False)).reshape(-1, 2).tolist()


def _edge_hz(band: int) -> float:
    """The frequency at which a band takes over from the one below it."""
    low, high = np.log1p(np.array([LOW_HZ, HIGH_HZ]) / 700)
    return float(round(700 * np.expm1(low + (high - low) * (band + 0.5) / (BANDS + 1))))
