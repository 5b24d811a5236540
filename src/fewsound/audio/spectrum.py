"""Coarse spectra of a clip at its own rate, and the cut-off that a codec or an earlier, lower rate left in it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fewsound.audio.samples import Samples

Power = NDArray[np.float32]

BIN_HZ = 62.5  # at every rate, so that spectra can be compared bin by bin
TINY = 1e-12  # of a spectrum's peak; anything lower is rounding
LOWEST_CUTOFF_HZ = 3000
CLIFF_DB, CLIFF_WIDTH = 25, 0.15  # a cut-off is a drop of this much within this share of its frequency,
EMPTY_DB = 15  # to a level this far under nearly everything below it. A call above a noise floor has no such level.
FAINTEST_DB = 50  # under the peak; a louder rise beyond the drop is a sound of its own, so there was no filter
EDGE_DB = 10  # the cut-off lies where the level has dropped by this much
LACKING = 0.85  # a clip lacks a band if it holds less than this share of the band's top frequency


def spectrogram(samples: Samples, rate: float, most_frames: int) -> Power:
    """Power [frames, bins], with bin i at i * BIN_HZ. A long clip has `most_frames`, spread evenly."""
    length = round(rate / BIN_HZ)
    sound = np.pad(samples, (length // 2, length - length // 2), "reflect" if len(samples) else "constant")
    frames = sliding_window_view(sound, length)[:: max(length // 2, len(samples) // most_frames)]
    window = np.hanning(length + 1)[:-1].astype(np.float32) ** 2  # squared, for lower side lobes
    frames = frames / np.float32(max(np.abs(frames).max(), 1e-20))
    return np.square(np.abs(np.fft.rfft((frames - frames.mean(1, keepdims=True)) * window)))


def decibels(power: Power) -> Power:
    return 10 * np.log10(power + TINY * power.max() + 1e-30)


def bin_of(hertz: float) -> int:
    return round(hertz / BIN_HZ)


def mean_levels(power: Power) -> Power:
    """The mean of a `spectrogram` in dB, without the clip's ends, where its cuts are clicks."""
    return decibels((power[1:-2] if len(power) > 5 else power).mean(0))


def cutoff(levels: Power) -> float | None:
    """The frequency of the lowest steep low-pass filter in `mean_levels`, if they show one."""
    above = np.maximum.accumulate(levels[::-1])[::-1]
    bins = np.arange(bin_of(LOWEST_CUTOFF_HZ), int(0.96 * len(levels)))
    beyond = above[np.minimum(bins * (1 + CLIFF_WIDTH), 0.99 * len(levels)).astype(int)]
    steep = above[bins] - beyond > CLIFF_DB
    for at, rest in zip(bins[steep][::3], beyond[steep][::3], strict=True):
        plateau = np.median(levels[int(at * (1 - CLIFF_WIDTH)) : at])
        if plateau - rest > CLIFF_DB and np.quantile(levels[:at], 0.05) - rest > EMPTY_DB:
            higher = levels[at:]
            rising = higher > np.minimum.accumulate(higher) + EMPTY_DB
            if not (higher[rising] > max(levels.max() - FAINTEST_DB, plateau - 2 * CLIFF_DB)).any():
                return float((above >= plateau - EDGE_DB).sum() * BIN_HZ)
    return None


def bandwidth(samples: Samples, rate: float) -> float:
    """The highest frequency that a clip can hold: its `cutoff`, or else half its rate."""
    return cutoff(mean_levels(spectrogram(samples, rate, 48))) or rate / 2


def shortfall(samples: Samples, rate: float, band: tuple[float, float]) -> str:
    """What to say of a clip that lacks some of the `band` that a model hears; nothing if it has it."""
    width = rate / 2 if rate / 2 < LACKING * band[1] else bandwidth(samples, rate)
    if width >= LACKING * band[1]:
        return ""
    cause = f"its sample rate is {rate:g} Hz" if width == rate / 2 else "it was compressed or resampled"
    effect = "is only a guess" if width <= band[0] else "is less reliable"
    return (
        f"holds nothing above {width / 1000:.3g} kHz, as {cause}; the model hears {band_text(*band)}, "
        f"so its answer {effect}"
    )


def band_text(low: float, high: float) -> str:
    return f"{low / 1000:.3g} to {high / 1000:.3g} kHz"
