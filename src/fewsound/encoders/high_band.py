"""A cheap description of the sound above the network's band, from its spectrogram alone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fewsound import audio
from fewsound.encoders.base import Encoder, Prior
from fewsound.encoders.embedding import Block, Embedding, Statistics
from fewsound.encoders.view import RATE, TOP_HZ
from fewsound.features.filterbank import filterbank
from fewsound.features.options import FbankOptions
from fewsound.limits import HIGHEST_RATE

LOWEST_TOP_HZ, LOWEST_RATE = 9000, 48_000
FRAME_MS, SHIFT_MS = 10, 5
BAND_WIDTH, MOST_BANDS = 0.018, 96  # a band's width is this share of its frequency, or more
FLOOR, GATE = 1e-8, 1e-5  # of the loudest frame's power: the lowest level of a band, and of a frame that counts
NEIGHBOURS, LEAST_PROMINENCE = 9, 0.2  # a peak exceeds the mean level of this many bands by this much, in bels
WIDE_BANDS, LAGS = 4, (1, 2, 4, 8, 16, 32, 64)  # in which, and over how many frames, changes of level are measured
NOISE_VARIANCES = (0.015, 0.002, 0.0006)  # of a value of each block, among pieces of one steady sound, at most
CLEAR_PEAK, PEAKS_WEIGHT = 0.33, 4
DECISIVE = 150  # the largest factor on the prior
PEAKS_EVIDENCE = 0.15  # the share of that factor for peaks alone, which may be the overtones of a call


class HighBand(Encoder):
    """Describes TOP_HZ to `top` Hz: each band's level, its prominence among its neighbours, and the rhythm.

    These tell apart hisses, whines and pulses. Levels are relative to the whole clip's, so gain changes nothing.
    """

    kind = name = "high-band"
    augmented = False
    prior = Prior(0.03, 0.03)

    def __init__(self, top: int) -> None:
        super().__init__()
        if not LOWEST_TOP_HZ <= top <= 0.45 * HIGHEST_RATE:
            raise ValueError(f"the high band cannot end at {top} Hz")
        self.top, self.rate = top, max(LOWEST_RATE, RATE * math.ceil(top / (0.45 * RATE)))
        self.bands = min(MOST_BANDS, WIDE_BANDS * int(math.log(top / TOP_HZ) / BAND_WIDTH / WIDE_BANDS))
        self.blocks = [
            Block("high_level", self.bands, 0.25, 0.25),
            Block("high_prominence", self.bands, 0.4, 0.4),
            Block("high_rhythm", WIDE_BANDS * len(LAGS), 0.35, 0.35),
        ]

    @property
    def edges_hz(self) -> list[float]:
        """The frequencies at which each band takes over from the one below it."""
        steps = np.linspace(math.log1p(TOP_HZ / 700), math.log1p(self.top / 700), self.bands + 2)
        return (700 * np.expm1((steps[:-1] + steps[1:]) / 2)).tolist()

    def description(self) -> dict[str, Any]:
        return {"top": self.top}

    def weights(self) -> dict[str, Tensor]:
        return {}

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        return cls(description["top"])

    def blocks_for(self, embeddings: Embedding) -> list[Block]:
        """A block that varies no more than it would for pieces of one steady sound has little weight."""
        variances = self._variances(embeddings)
        weights = [
            block.coarse_weight * (variance + 1e-9) / (variance + noise) * (PEAKS_WEIGHT if has_peaks else 1)
            for block, variance, noise, has_peaks in zip(
                self.blocks, variances, NOISE_VARIANCES, (False, self._has_peaks(embeddings), False), strict=True
            )
        ]
        shares = [weight / sum(weights) for weight in weights]
        return [Block(block.name, block.size, share, share) for block, share in zip(self.blocks, shares, strict=True)]

    def prior_factor(self, embeddings: Embedding, alike_below: float) -> float:
        """Raises the prior if the clips differ here and not below, or if most have a whine that others lack."""
        excess = max(np.divide(self._variances(embeddings), NOISE_VARIANCES))
        differ = alike_below * float(np.interp(excess, (1, 2), (0, 1)))
        return 1 + DECISIVE * max(differ, PEAKS_EVIDENCE * self._has_peaks(embeddings))

    def _blocks_of(self, embeddings: Embedding) -> Sequence[Tensor]:
        return embeddings.values.float().split([block.size for block in self.blocks], -1)

    def _variances(self, embeddings: Embedding) -> list[float]:
        return [float(block.var(0).mean()) if len(block) > 1 else 0.0 for block in self._blocks_of(embeddings)]

    def _has_peaks(self, embeddings: Embedding) -> bool:
        """Whether more than half of the clips have a clear peak where most of the others have none."""
        peaks = self._blocks_of(embeddings)[1]
        return bool((peaks - peaks.median(0).values).amax(1).median() > CLEAR_PEAK)

    @torch.no_grad()
    def embed(self, samples: audio.Samples, rate: float) -> Embedding:
        """Resampling would cost more than all the rest, so a clip keeps its own rate if that holds the band."""
        own = int(rate) if 2 * self.top < rate <= self.rate else self.rate
        return self._at_rate(torch.from_numpy(audio.trimmed(audio.resample(samples, rate, own)))[None], own)[0]

    def forward(self, waveforms: Tensor) -> Embedding:
        return self._at_rate(waveforms, self.rate)

    def _at_rate(self, waveforms: Tensor, rate: int) -> Embedding:
        power, weights = self._spectrogram(waveforms, rate)
        levels = (weights[:, None] @ _bels(power))[:, 0]
        peaks = (2 * (levels - _running_mean(levels, NEIGHBOURS) - LEAST_PROMINENCE)).relu().tanh()
        wide = _bels(power.unflatten(2, (WIDE_BANDS, -1)).mean(3))
        changes = []
        for lag in LAGS:
            later = nn.functional.pad(wide, (0, 0, 0, lag), value=math.log10(FLOOR))[:, lag:]
            changes.append((weights[:, None] @ (later - wide).abs())[:, 0].sqrt())
        values = torch.cat([levels, _running_mean(peaks, 3), *changes], 1)
        return Embedding(values, Statistics.from_matrix(torch.zeros_like(values[:, : len(Statistics._fields)])))

    def _spectrogram(self, waveforms: Tensor, rate: int) -> tuple[Tensor, Tensor]:
        """Power [clips, frames, bands] in 100 Hz as a share of the loudest frame's, and the weights of the frames."""
        options = FbankOptions(
            sample_frequency=rate,
            frame_length=FRAME_MS,
            frame_shift=SHIFT_MS,
            num_mel_bins=self.bands,
            low_freq=TOP_HZ,
            high_freq=self.top,
            window_type="hanning",
            dither=0,
            preemphasis_coefficient=0,
            remove_dc_offset=False,
            use_log_fbank=False,
        )
        bank, shift = filterbank(options), options.shift
        waveforms = waveforms / waveforms.abs().amax(1, keepdim=True).clamp_min(1e-20)
        waveforms = nn.functional.pad(waveforms, (shift, options.length))
        energy = nn.functional.avg_pool1d(waveforms.square()[:, None], options.length, shift)[:, 0]
        loudest = energy.amax(1, keepdim=True).clamp_min(1e-20)
        weights = (energy / (energy + GATE * loudest)).clamp_min(1e-12)
        power = bank(waveforms) * (200 / rate / bank.window.square().sum() / bank.mel.sum(0)) / loudest[:, None]
        return power, weights / weights.sum(1, keepdim=True)


def _bels(power: Tensor) -> Tensor:
    """The log of `power` plus FLOOR. The ONNX optimiser would drop the plain addition of so small a number."""
    return (power / FLOOR + 1).log10() + math.log10(FLOOR)


def _running_mean(values: Tensor, count: int) -> Tensor:
    return nn.functional.avg_pool1d(values[:, None], count, 1, count // 2, count_include_pad=False)[:, 0]
