"""Where in the spectrum one clip's sound lies. `encoders.view_choice` chooses views from these measurements."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fewsound import audio
from fewsound.audio.spectrum import BIN_HZ, Power, bin_of, cutoff, decibels, mean_levels, spectrogram
from fewsound.encoders.view import TOP_HZ

MOST_FRAMES = 2048
SMOOTHED_BINS, POOLED_BINS = 7, 16
FLOOR_QUANTILE, FLOOR_MARGIN = 0.2, 4  # of the frames; a mean that is this many times the floor is more than noise
STEADY_WEIGHT = 0.01  # of steady sound, which may be a background, beside sound that comes and goes
RUMBLE_HZ = 300  # wind and handling noise lie below
GAP_WIDTH, GAP_DB, RANGE_DB = 0.12, 15, 60  # see `ClipSurvey.gaps`


class UpperSound(NamedTuple):
    """The sound above some frequency, beside that in the network's own band."""

    frames: int  # of the clip
    peak_hz: float
    share: float  # of the clip's power
    contrast_db: float  # by which its loudest frame exceeds its floor
    audible_share: float
    audible_contrast_db: float
    correlation: float  # of the two envelopes or of their onsets: high for one sound, such as a strike and its ring


@dataclass(frozen=True)
class ClipSurvey:
    """Spectra of one clip, in the bins of `audio.spectrum` and at an arbitrary gain.

    Attributes:
        cutoff: The frequency of a low-pass filter that the clip went through, if it shows one.
        mean: The mean power.
        levels: The same in dB, without the clip's ends.
        sound: The mean power above the floor, and a little of the floor where that is more than white noise.
        envelopes: The power [frames, bands] in bands of POOLED_BINS, without the rumble.
    """

    rate: float
    cutoff: float | None
    mean: Power
    levels: Power
    sound: Power
    envelopes: Power

    @classmethod
    def of(cls, samples: audio.Samples, rate: float) -> Self:
        power = spectrogram(audio.trimmed(samples), rate, MOST_FRAMES)
        mean = power.mean(0)
        floor = np.quantile(_smoothed(power[:: 1 + len(power) // 128]), FLOOR_QUANTILE, axis=0)
        limit = cutoff(levels := mean_levels(power))
        white = np.quantile(mean[: bin_of(0.9 * (limit or rate / 2))], 0.1)
        stands_out = _smoothed(mean) > FLOOR_MARGIN * floor
        sound = (mean - floor).clip(min=0) * stands_out + STEADY_WEIGHT * (mean - FLOOR_MARGIN * white).clip(min=0)
        power[:, : bin_of(RUMBLE_HZ)] = 0
        envelopes = np.add.reduceat(power, np.arange(0, power.shape[1], POOLED_BINS), axis=1)
        return cls(rate, limit, mean, levels, sound.astype(np.float32), envelopes)

    def share(self, low: float, high: float) -> float:
        """Of the `sound` below `high` Hz, the share above `low`."""
        sound = self.sound[: bin_of(high)]
        return float(sound[bin_of(low) :].sum() / (sound.sum() + 1e-30))

    def level_db(self, low: float, high: float) -> float:
        """The median level between two frequencies, relative to the highest level."""
        levels = self.levels
        return float(np.median(levels[min(bin_of(low), len(levels) - 1) : bin_of(high)]) - levels.max())

    def gaps(self, frequencies: NDArray[np.float64], high: float) -> NDArray[np.bool_]:
        """For each frequency, whether some sound above it is GAP_DB louder than all in a stretch just below it."""
        levels = decibels(_smoothed(self.mean)[: bin_of(high)])
        above = np.maximum.accumulate(np.append(levels, -np.inf)[::-1])[::-1]
        bins = (frequencies / BIN_HZ).round().astype(int).clip(max=len(levels))
        below = np.array([levels[int(at * (1 - GAP_WIDTH)) : at - SMOOTHED_BINS // 2].max() for at in bins])
        return above[bins] > np.maximum(below + GAP_DB, levels.max() - RANGE_DB)

    def quantile_hz(self, low: float, high: float, quantile: float, exponent: float = 1) -> float:
        """A quantile of the `sound` between two frequencies, with its power raised to `exponent`."""
        totals = np.cumsum(self.sound[bin_of(low) : bin_of(high)] ** exponent)
        return (bin_of(low) + int((totals < quantile * totals.max(initial=0)).sum())) * BIN_HZ

    def upper(self, low: float, high: float) -> UpperSound:
        peak = bin_of(low) + int(self.mean[bin_of(low) : bin_of(high)].argmax())
        own = self.envelopes[:, peak // POOLED_BINS]
        audible = self.envelopes[:, : bin_of(TOP_HZ) // POOLED_BINS].sum(1)
        amplitudes = np.sqrt([own, audible])
        onsets = np.diff(amplitudes, prepend=amplitudes[:, :1]).clip(min=0)
        correlation = max(_correlation(*amplitudes), _correlation(*onsets))
        total = self.mean[: bin_of(high)].sum() + 1e-30
        share, below = self.mean[bin_of(low) : bin_of(high)].sum() / total, self.mean[: bin_of(low)].sum() / total
        return UpperSound(len(own), peak * BIN_HZ, share, _contrast_db(own), below, _contrast_db(audible), correlation)


def _smoothed(power: Power) -> Power:
    """A running mean over frequency."""
    edges = [(0, 0)] * (power.ndim - 1) + [(SMOOTHED_BINS // 2,) * 2]
    windows = sliding_window_view(np.pad(power, edges, "edge"), SMOOTHED_BINS, -1)
    return np.einsum("...i->...", windows) / SMOOTHED_BINS


def _correlation(one: Power, other: Power) -> float:
    one, other = one - one.mean(), other - other.mean()
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-30))


def _contrast_db(envelope: Power) -> float:
    return float(10 * np.log10((envelope.max() + 1e-20) / (np.quantile(envelope, FLOOR_QUANTILE) + 1e-20)))
