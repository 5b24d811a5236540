"""Bringing another part of the spectrum into an encoder's band: shifted down, slowed down, or cut off at the top."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Self

import numpy as np
import soxr
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from fewsound import audio
from fewsound.audio.samples import BLOCK
from fewsound.config import Config
from fewsound.limits import HIGHEST_RATE

RATE = 16_000  # at which sound comes out of a view
TOP_HZ = 7600  # the highest frequency that the network hears
SHIFT_STEP = 125  # a shift is a multiple of this times the slowdown, so that its carrier has a short period
STOP_DB, LONGEST_PERIOD = 90, 1024
TRANSITION_HZ = 250  # of a view's filter, at RATE
RESAMPLER_CUTOFF, RESAMPLER_TRANSITION = 0.4782, 0.036  # of the new rate; they follow `audio.resample`
ROWS = 16  # periods of a filter that a stream computes together
NO_SAMPLES = np.empty(0, np.float32)


class BandFilter(nn.Module):
    """Keeps `low` to `high` Hz of sound at `rate`, moves `low` to 0 Hz, and gives the result at `new_rate`.

    All three steps are linear and periodic, so together they are one strided convolution with a channel for each
    output sample of a period. The low-pass prototype is a Kaiser-windowed sinc whose edges are `transition` Hz wide.
    """

    kernel: Tensor  # [outputs in a period, context + stride + context]

    def __init__(self, rate: int, new_rate: int, low: float, high: float, transition: float) -> None:
        super().__init__()
        self.ratio = Fraction(rate, new_rate)
        period = math.lcm(self.ratio.denominator, (Fraction(low) / new_rate).denominator)
        period *= -(-64 // period)
        if period > LONGEST_PERIOD:
            raise ValueError(f"{rate} Hz and {new_rate} Hz have no short common period")
        self.stride = int(period * self.ratio)
        self.context = math.ceil((STOP_DB - 8) / (2.285 * math.tau * transition) * rate / 2)
        times = np.arange(period)[:, None] / new_rate
        lags = times - np.arange(-self.context, self.stride + self.context) / rate
        inside = (1 - (lags * rate / self.context) ** 2).clip(min=0)
        beta, width = 0.1102 * (STOP_DB - 8.7), high - low
        window = np.i0(beta * np.sqrt(inside)) / np.i0(beta) * (inside > 0)
        carrier = np.cos(math.tau * ((low + high) / 2 * lags - low * times))
        kernel = 2 * width / rate * np.sinc(width * lags) * window * carrier
        self.register_buffer("kernel", torch.tensor(kernel, dtype=torch.float32), persistent=False)

    def within(self, waveforms: Tensor) -> Tensor:
        """The whole periods of [clips, samples] that have `context` samples on either side."""
        if torch.compiler.is_exporting():
            return nn.functional.conv1d(waveforms[:, None], self.kernel[:, None], stride=self.stride).mT.flatten(1)
        return (waveforms.unfold(1, self.kernel.shape[1], self.stride) @ self.kernel.T).flatten(1)

    def forward(self, waveforms: Tensor) -> Tensor:
        """Whole clips [clips, samples], with silence beyond their ends."""
        count = (waveforms.shape[1] * self.ratio.denominator + self.ratio.numerator - 1) // self.ratio.numerator
        return self.within(nn.functional.pad(waveforms, (self.context, self.stride + self.context)))[:, :count]

    @classmethod
    def resampler(cls, rate: int, new_rate: int) -> Self:
        """Nearly `audio.resample` to a lower rate, in operations that a graph can hold."""
        return cls(rate, new_rate, 0, RESAMPLER_CUTOFF * new_rate, RESAMPLER_TRANSITION * new_rate)


class View(Config, frozen=True):
    """How sound is changed before the network hears it. The defaults change nothing.

    Attributes:
        shift: Frequencies are lowered by this many Hz, and those below it are removed.
        slowdown: The sound is then played this many times slower, which divides its frequencies likewise.
        ceiling: Frequencies of the recording above this many Hz are removed.
    """

    shift: float = Field(default=0, ge=0)
    slowdown: float = Field(default=1, ge=1, le=64, multiple_of=0.5)
    ceiling: int | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.shift % (SHIFT_STEP * self.slowdown):
            raise ValueError(f"the shift must be a multiple of {SHIFT_STEP} times the slowdown")
        if not self.shift < self.band[1] <= HIGHEST_RATE / 2:
            raise ValueError(f"the band must lie between the shift and {HIGHEST_RATE // 2} Hz")
        return self

    @property
    def band(self) -> tuple[float, float]:
        """The frequencies of the recording that are heard."""
        return self.shift, min(self.true_hz(TOP_HZ), math.inf if self.ceiling is None else self.ceiling)

    @property
    def rate(self) -> int:
        """The rate to which a recording is brought first. It is a whole multiple of the rate of what comes out."""
        slowed = round(RATE * self.slowdown)
        return slowed * math.ceil(self.band[1] / (0.45 * slowed)) if self.shift else slowed

    @property
    def filter(self) -> BandFilter | None:
        """From sound at `rate` to what is heard; None if those are the same samples."""
        return _filter(self) if self.shift or self.ceiling else None

    def true_hz(self, heard_hz: float) -> float:
        return self.shift + heard_hz * self.slowdown

    def apply(self, samples: audio.Samples, rate: float) -> audio.Samples:
        """A clip at any rate as it is heard, at RATE."""
        if not (self.filter and len(samples)):
            return audio.resample(samples, rate, self.rate)
        stream = ViewStream(self, rate)
        blocks = (samples[start : start + BLOCK] for start in range(0, len(samples), BLOCK))
        return np.concatenate([*map(stream.push, blocks), stream.finish()])


PLAIN = View()


@lru_cache(maxsize=8)
def _filter(view: View) -> BandFilter:
    transition = TRANSITION_HZ * view.slowdown
    high = min(view.true_hz(RATE / 2), view.ceiling or math.inf) - transition / 2
    return BandFilter(view.rate, round(RATE * view.slowdown), view.shift, high, transition)


class ViewStream:
    """`View.apply` for sound at `rate` that arrives in blocks. Their sizes change nothing.

    The plain view also serves a network that works at another rate than RATE, its `plain_rate`.
    """

    def __init__(self, view: View, rate: float, plain_rate: int = RATE) -> None:
        new_rate = plain_rate if view == PLAIN else view.rate
        self._resampler = soxr.ResampleStream(rate, new_rate, 1) if rate != new_rate else None
        self._filter = view.filter
        self._held = np.zeros(self._filter.context if self._filter else 0, np.float32)

    def push(self, samples: audio.Samples, last: bool = False) -> audio.Samples:
        """The heard samples that these complete, in a new array."""
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last=last)
        held = np.concatenate([self._held, samples])
        if not (band := self._filter):
            return held
        step, due = ROWS * band.stride, math.ceil((len(held) - band.context) / band.ratio)
        size, held = step + 2 * band.context, np.pad(held, (0, step + band.context)) if last else held
        starts = range(0, len(held) - size + 1, step)
        parts = [band.within(torch.from_numpy(held[None, start : start + size]))[0].numpy() for start in starts]
        self._held = held[len(starts) * step :]
        return np.concatenate([NO_SAMPLES, *parts])[:due]

    def finish(self) -> audio.Samples:
        return self.push(NO_SAMPLES, last=True)
