"""Color5, PColor50 and ExPColor: equations 1 to 4 of Inoue and Goto."""

from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from fewsound.synthesis.generator import Generator, Signal, SynthesisSettings

BETAS = {"white": 0, "pink": 1, "blue": -1, "violet": -2, "brown": 2}  # power falls as 1 / f**beta
EXCITATIONS = ("noise", "pulse")
FILTER_ORDER = 63
FLOOR_DB = -120
PULSE_GAPS = (4, 12)  # samples

# The paper gives no values for these: see docs/papers.md.
SPIKES_PER_SECOND = 4
SECONDS_PER_ATTENUATION = 0.2
DECAY_DEVIATION = 0.05
SHORTEST_DECAY = 0.01


def coefficients(beta: float) -> Signal:
    """a[0..63] of equation 4."""
    k = np.arange(1, FILTER_ORDER + 1)
    return np.concatenate([[1.0], np.cumprod((k - 1 - beta / 2) / k)])


def excitation(kind: str, length: int, rng: np.random.Generator) -> Signal:
    """White noise or a random pulse train, less its mean: brown's integrator would turn a mean into a ramp."""
    if kind == "noise":
        source = rng.standard_normal(length)
    else:
        times = np.cumsum(rng.integers(*PULSE_GAPS, size=length // PULSE_GAPS[0], endpoint=True))
        source = np.zeros(length)
        source[times[times < length]] = 1
    return source - source.mean()


def colored(source: Signal, color: str, violet: str) -> Signal:
    """Equation 4, in float64: violet's poles lie on the unit circle, so rounding errors never die away."""
    from scipy.signal import lfilter

    if color == "violet" and violet == "difference":
        signal = np.diff(source, prepend=0)
    else:
        signal = lfilter([1.0], np.trim_zeros(coefficients(BETAS[color])), source)
    return signal - signal.mean()


def spikes(seconds: float, attenuation: int, rng: np.random.Generator) -> tuple[Signal, Signal]:
    """The times of a Poisson process and the decay time of each spike, in seconds. There is at least one."""
    count = max(1, rng.poisson(SPIKES_PER_SECOND * seconds))
    decays = rng.normal(SECONDS_PER_ATTENUATION * attenuation, DECAY_DEVIATION, count)
    return np.sort(rng.uniform(0, seconds, count)), np.maximum(decays, SHORTEST_DECAY)


def envelope(starts: NDArray[np.int64], decays: Signal, length: int) -> Signal:
    """Equation 3, in samples: each spike falls linearly in decibels until its end or the next spike."""
    gain = np.zeros(length)
    for start, decay, following in zip(starts, decays, [*starts[1:], length], strict=True):
        steps = np.arange(min(following - start, decay))
        gain[start : start + len(steps)] = np.exp(np.log(10) * FLOOR_DB / 20 / decay * steps)
    return gain


def _color(label: str, rate: int, settings: SynthesisSettings, rng: np.random.Generator, kind: str = "noise") -> Signal:
    return colored(excitation(kind, round(settings.seconds * rate), rng), label, settings.violet)


def _bursts(
    kinds: tuple[str, ...], label: str, rate: int, settings: SynthesisSettings, rng: np.random.Generator
) -> Signal:
    """Equation 2. The excitation is the one that the label names, or else one of `kinds`."""
    color, attenuation, *named = label.split("_")
    signal = _color(color, rate, settings, rng, rng.choice(named or kinds))
    times, decays = spikes(len(signal) / rate, int(attenuation), rng)
    return signal * envelope((times * rate).astype(np.int64), decays * rate, len(signal))


_FIFTY = [f"{color}_{attenuation:02d}" for color, attenuation in product(BETAS, range(1, 11))]

GENERATORS = (
    Generator("color5", list(BETAS), _color),
    Generator("pcolor50", _FIFTY, partial(_bursts, ("noise",))),
    Generator("expcolor50", _FIFTY, partial(_bursts, EXCITATIONS)),
    Generator("expcolor100", ["_".join(parts) for parts in product(_FIFTY, EXCITATIONS)], partial(_bursts, ())),
)
